"""Where one of PraisonAI's servers hands a message to a task that outlives the request, the person goes with it."""

from __future__ import annotations

import asyncio
from typing import Any

from learnpolicy import policy
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns.teams import running
from learnpolicy.turns import scope
from learnpolicy.turns.scope import NOWHERE, HandedOn, Scope


def _handed_on(words: str = "") -> Scope:
    request = scope.request()
    return Scope(HandedOn(request.saying(words), policy.current().identity)) if request else NOWHERE


class _Carried(str):
    scope: Scope

    def __reduce__(self) -> tuple[Any, ...]:
        return str, (str(self),)


async def queue_message(stock: Stock, session: Any, /, message: Any, *arguments: Any, **keywords: Any) -> Any:
    if isinstance(message, str):
        message = _Carried(message)
        message.scope = _handed_on(message)
    return await stock(session, message, *arguments, **keywords)


def next_message(stock: Stock, /, *arguments: Any, **keywords: Any) -> Any:
    if isinstance(last := scope.current.get().request, HandedOn):
        last.is_open = False
    message = stock(*arguments, **keywords)
    scope.current.set(getattr(message, "scope", NOWHERE))
    return str(message) if isinstance(message, _Carried) else message


async def send_message(stock: Stock, server: Any, /, request_id: Any, params: Any, *more: Any, **keywords: Any) -> Any:
    """An A2A caller may ask for the reply to be worked out in a task. Nothing is awaited before that is started."""
    settings = params.get("configuration") if isinstance(params, dict) else None
    if not (isinstance(settings, dict) and settings.get("return_immediately", settings.get("returnImmediately"))):
        return await stock(server, request_id, params, *more, **keywords)
    handed, before = _handed_on(), asyncio.all_tasks()
    with scope.within(handed):
        answer = await stock(server, request_id, params, *more, **keywords)
    for task in asyncio.all_tasks() - before if handed.request else ():
        task.add_done_callback(lambda _: setattr(handed.request, "is_open", False))
    return answer


async def run_file(
    stock: Stock, adapter: Any, /, config: Any, llm_config: Any, topic: Any, *more: Any, **keywords: Any
) -> Any:
    """For a team from agents.yaml, the person's message is the `{topic}` of its tasks."""
    with running(adapter, topic):
        return await stock(adapter, config, llm_config, topic, *more, **keywords)
