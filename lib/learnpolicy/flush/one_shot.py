"""Let any thread learn that a signal has come, while the main thread is in C code and runs no Python handler.

Linux puts a handler marked SA_RESETHAND back to the default as it delivers the signal, and leaves its flags. Python
has no call for that flag, so this uses the C library's `sigaction`. Elsewhere it does nothing.
"""

from __future__ import annotations

import functools
import os
from typing import Any

_SA_ONSTACK, _SA_RESETHAND = 0x08000000, 0x80000000
_MARKED = _SA_ONSTACK | _SA_RESETHAND


def mark(number: int) -> None:
    """Make the Python handler that was just set for a signal last for one delivery."""
    # Python sets SA_ONSTACK, so finding it also shows that the structure is laid out as we think.
    if (action := _read(number)) and action.handler and action.flags & _SA_ONSTACK:
        action.flags |= _SA_RESETHAND
        _sigaction()(number, action, None)


def has_fired(number: int) -> bool:
    """Whether the signal has come since `mark`. Setting any handler, the default too, ends that."""
    action = _read(number)
    return bool(action and not action.handler and action.flags & _MARKED == _MARKED)


def _read(number: int) -> Any:
    if sigaction := _sigaction():
        action = sigaction.argtypes[2]._type_()
        if sigaction(number, None, action) == 0:
            return action
    return None


@functools.cache
def _sigaction() -> Any:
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
    return sigaction
