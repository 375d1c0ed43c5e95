"""Let any thread learn that a signal has come, while the main thread is in C code and runs no Python handler.

Linux puts a handler marked SA_RESETHAND back to the default as it delivers the signal, and leaves its flags. Python
has no call for that flag, so this uses the C library's `sigaction`. Elsewhere it does nothing. A handler that a C
extension has set is left alone.
"""

from __future__ import annotations

import functools
import os
from typing import Any

_SA_ONSTACK, _SA_RESETHAND = 0x08000000, 0x80000000
_MARKED = _SA_ONSTACK | _SA_RESETHAND

_marked: dict[int, Any] = {}
"""For each signal, the action that calls Python's handler once."""


def prepare(number: int) -> None:
    """Call first, just after setting a Python handler for the signal."""
    # Python sets SA_ONSTACK, so finding it also shows that the structure is laid out as we think.
    if (action := _exchange(number)) and action.handler and action.flags & _SA_ONSTACK:
        action.flags |= _SA_RESETHAND
        _marked[number] = action


def expect(number: int) -> None:
    """Have the next delivery go to Python's handler, and later ones to the default."""
    if _is_ours(number):
        _exchange(number, _marked[number])


def withdraw(number: int) -> bool:
    """Put the default back, and say whether the signal came since `expect`."""
    return _is_ours(number) and _is_spent(_exchange(number, type(_marked[number])()))


def has_fired(number: int) -> bool:
    """Whether the signal has come since `expect`. Setting any handler, the default too, ends that."""
    return number in _marked and _is_spent(_exchange(number))


def _is_ours(number: int) -> bool:
    return number in _marked and _exchange(number).handler in (None, _marked[number].handler)


def _is_spent(action: Any) -> bool:
    return bool(not action.handler and action.flags & _MARKED == _MARKED)


def _exchange(number: int, action: Any = None) -> Any:
    """Set the signal's action, if one is given, and return the one before."""
    if not (library := _library()):
        return None
    sigaction, structure = library
    sigaction(number, action, before := structure())
    return before


@functools.cache
def _library() -> tuple[Any, Any] | None:
    system = os.uname()
    if system.sysname != "Linux" or system.machine not in ("x86_64", "aarch64"):
        return None
    try:
        import ctypes

        sigaction = ctypes.PyDLL(None).sigaction
    except (ImportError, OSError, AttributeError):
        return None

    class Action(ctypes.Structure):
        """As glibc and musl have it."""

        _fields_ = (
            ("handler", ctypes.c_void_p),
            ("mask", ctypes.c_char * 128),
            ("flags", ctypes.c_uint),
            ("restorer", ctypes.c_void_p),
        )

    sigaction.argtypes = (ctypes.c_int, ctypes.POINTER(Action), ctypes.POINTER(Action))
    return sigaction, Action
