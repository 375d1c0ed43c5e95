"""Learn of turns that PraisonAI leaves out of one request, though they stay in the history.

All of that is done by two classes. Turns that leave the history itself are noticed when the next turn begins.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from types import ModuleType
from typing import Any

from learnpolicy.praisonai.chat import catch_up
from learnpolicy.praisonai.fit import require, wrap
from learnpolicy.praisonai.turn import shielded, under_way
from learnpolicy.recall.section import HEADING

Stock = Callable[..., Any]


def attach_compactor(module: ModuleType) -> None:
    compactor = module.ContextCompactor
    require(compactor, {"compact": None, "count_message_tokens": ["message"]})
    wrap(compactor, compact=_trim, count_message_tokens=_count_without_recall)
    if hasattr(compactor, "shrink_to_fit"):
        wrap(compactor, shrink_to_fit=_trim)


def attach_manager(module: ModuleType) -> None:
    require(module.ContextManager, dict.fromkeys(("process", "emergency_truncate")))
    wrap(module.ContextManager, process=_trim, emergency_truncate=_trim)


def attach_llm(module: ModuleType) -> None:
    """Through litellm, the system prompt joins the history only after that has been trimmed."""
    require(module.LLM, {"_build_messages": None})
    wrap(module.LLM, _build_messages=_with_latest_recall)


def _trim(stock: Stock, trimmer: Any, messages: Any, *arguments: Any, **keywords: Any) -> Any:
    turn = under_way()
    before = list(messages) if turn else []
    result = stock(trimmer, messages, *arguments, **keywords)
    if turn:
        with shielded():
            kept = result["messages"] if isinstance(result, dict) else result[0] if type(result) is tuple else result
            turn.trimming(before, kept)
            if (
                asyncio._get_running_loop() is None
            ):  # An async turn waits before it returns, so as not to stop the loop.
                catch_up(turn, kept)
    return result


def _count_without_recall(stock: Stock, compactor: Any, message: Any) -> Any:
    """Recall comes on top of `max_context_tokens`. Counted, it could push the user's question out of the prompt."""
    turn = under_way()
    if turn and turn.recalled and message.get("role") == "system" and isinstance(message.get("content"), str):
        message = {**message, "content": message["content"].replace(turn.recalled, "").replace(HEADING, "")}
    return stock(compactor, message)


def _with_latest_recall(stock: Stock, *arguments: Any, **keywords: Any) -> Any:
    built = stock(*arguments, **keywords)
    if turn := under_way():
        with shielded():
            turn.refresh(built[0])
    return built
