"""Work that a request hands on. A call given to an executor keeps the scope; a worker that serves a queue loses it."""

from __future__ import annotations

import functools
from typing import Any

from learnpolicy.patching import Stock
from learnpolicy.turns.scope import NOWHERE, Request, Scope, current, within

_MAX_TAKEN = 1000


def submit(stock: Stock, executor: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if (scope := current.get()) is not NOWHERE:
        function = functools.partial(_call_within, scope, function)
    return stock(executor, function, *arguments, **keywords)


def _call_within(scope: Scope, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with within(scope):
        return function(*arguments, **keywords)


def _notes(queue: Any, name: str) -> dict[int, object]:
    """For each item, the token of the request that has posted or taken it."""
    notes: dict[int, object] = getattr(queue, "__dict__", {}).setdefault(f"_learnpolicy_{name}", {})
    return notes


def put(stock: Stock, queue: Any, /, item: Any, *arguments: Any, **keywords: Any) -> Any:
    _posted(queue, item)
    return stock(queue, item, *arguments, **keywords)


def get(stock: Stock, queue: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return _taken(queue, stock(queue, *arguments, **keywords))


def send(stock: Stock, stream: Any, /, item: Any, *arguments: Any, **keywords: Any) -> Any:
    _posted(stream._state, item)
    return stock(stream, item, *arguments, **keywords)


async def receive(stock: Stock, stream: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return _taken(stream._state, await stock(stream, *arguments, **keywords))


def _posted(queue: Any, item: Any) -> None:
    """An agent is no message, nor is whatever else a request gives back to a pool."""
    request = current.get().request
    if not request or item is None or hasattr(type(item), "achat"):
        return
    if _notes(queue, "takers").pop(id(item), None) is not request.token:
        _notes(queue, "posters")[id(item)] = request.token


def _taken(queue: Any, item: Any) -> Any:
    """A worker that a request has started has that request's scope, until it takes what another has posted."""
    scope, poster = current.get(), _notes(queue, "posters").pop(id(item), None)
    if scope.request and poster not in (None, scope.request.token):
        current.set(scope._replace(request=Request(), run=None))
    elif scope.request and not isinstance(item, str | bytes | int | tuple | dict):
        if len(takers := _notes(queue, "takers")) > _MAX_TAKEN:
            takers.clear()
        takers[id(item)] = scope.request.token
    return item
