"""Work that a request hands on. A call given to an executor keeps the scope; a worker that serves a queue loses it."""

from __future__ import annotations

import functools
from typing import Any

from learnpolicy.patching import Stock
from learnpolicy.turns.scope import NOWHERE, Scope, current, within

_POSTERS = "_learnpolicy_posters"
_MAX_REMEMBERED = 16


def submit(stock: Stock, executor: Any, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if (scope := current.get()) is not NOWHERE:
        function = functools.partial(_call_within, scope, function)
    return stock(executor, function, *arguments, **keywords)


def _call_within(scope: Scope, function: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with within(scope):
        return function(*arguments, **keywords)


def put(stock: Stock, queue: Any, item: Any) -> Any:
    """Note which request posts an item. One that it gives back, as to a pool of agents, is no message."""
    request = current.get().request
    if request and item is not None and id(item) not in request.taken:
        vars(queue).setdefault(_POSTERS, {})[id(item)] = request
    return stock(queue, item)


def get(stock: Stock, queue: Any) -> Any:
    """A worker that a request has started has that request's scope, until it takes what another has posted."""
    item, scope = stock(queue), current.get()
    poster = vars(queue).get(_POSTERS, {}).pop(id(item), None)
    if request := scope.request:
        request.taken = (*request.taken[-_MAX_REMEMBERED:], id(item))
        if poster and poster is not request:  # A WebSocket's own worker goes on to that connection's next message.
            current.set(scope._replace(request=poster if poster.origin is request.origin else None, run=None))
    return item
