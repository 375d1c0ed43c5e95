"""Patching PraisonAI's classes, after checking that this version has the shape that a hook expects."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any


def require(owner: type, methods: Mapping[str, Sequence[str] | None]) -> None:
    """Each method must exist and, where parameters are listed, take just those after `self`."""
    for name, parameters in methods.items():
        method = getattr(owner, name, None)
        if not callable(method):
            raise TypeError(f"{owner.__name__} has no {name}")
        if parameters is not None and list(inspect.signature(method).parameters)[1:] != list(parameters):
            raise TypeError(f"{owner.__name__}.{name} does not take ({', '.join(parameters)})")


def wrap(owner: type, **wrappers: Callable[..., Any]) -> None:
    """Put each wrapper in the place of the method of that name. It gets the stock method before its arguments."""
    for name, wrapper in wrappers.items():
        setattr(owner, name, _around(getattr(owner, name), wrapper))


def _around(stock: Callable[..., Any], wrapper: Callable[..., Any]) -> Callable[..., Any]:
    def method(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(stock, *arguments, **keywords)

    async def coroutine(*arguments: Any, **keywords: Any) -> Any:
        return await wrapper(stock, *arguments, **keywords)

    return functools.wraps(stock)(coroutine if inspect.iscoroutinefunction(stock) else method)
