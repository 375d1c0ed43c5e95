"""Puts recalled text into a request to a model, before the newest message of the user.

The request is copied and never changed, so the text reaches no history. What precedes that message stays as it was,
which keeps a provider's prompt cache useful.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from learnpolicy.recall.section import ENDING, HEADING

_PART_TYPES = {"messages": "text", "input": "input_text"}
_RECOGNISED = 200


def placed(request: Mapping[str, Any], system_prompt: str, recalled: Callable[[Callable[[], str]], str]) -> Any:
    """The request in OpenAI's chat or Responses format. One without the agent's system prompt is somebody else's.

    `recalled` is given a function that returns all the request's text.
    """
    key = "messages" if "messages" in request else "input"
    messages = request.get(key)
    if isinstance(messages, str):
        messages = [{"role": "user", "content": messages}]
    if not isinstance(messages, list):
        return request
    roles = [message.get("role") if isinstance(message, Mapping) else None for message in messages]
    system = [_text(each) for each, role in zip(messages, roles, strict=True) if role in ("system", "developer")]
    system.append(str(request.get("instructions") or ""))
    if not (any(roles) and any(system_prompt[:_RECOGNISED].strip() in each for each in system)):
        return request
    text = recalled(lambda: "\n".join([system[-1], *map(_text, messages)]))
    # Compaction may have folded every message into the system prompt.
    at = max((role == "user", at) for at, role in enumerate(roles) if role)[1]
    block = HEADING + text + ENDING
    if not text or _text(messages[at]).startswith(block):  # One client may pass the request on to another.
        return request
    content = messages[at].get("content") or ""
    content = block + content if isinstance(content, str) else [{"type": _PART_TYPES[key], "text": block}, *content]
    return {**request, key: [*messages[:at], {**messages[at], "content": content}, *messages[at + 1 :]]}


def _text(message: Any) -> str:
    content = message.get("content") if isinstance(message, Mapping) else None
    if isinstance(content, list):
        return "\n".join(str(part.get("text", "")) for part in content if isinstance(part, Mapping))
    return content if isinstance(content, str) else ""
