"""Let any thread learn that a signal has come, while the main thread is in C code and can run no Python handler.

Python writes each signal's number to its one wakeup descriptor. Ours fills that place only while the program leaves it
empty, and `signal.set_wakeup_fd` shows it to the program as empty.
"""

from __future__ import annotations

import contextlib
import os
import signal
import socket
import struct
from typing import Any

_set_wakeup_fd = signal.set_wakeup_fd
_CREDENTIALS = struct.Struct("iII")
_NONE = -1

_receivers: dict[int, socket.socket] = {}
"""By the descriptor that sends to each. A forked child keeps its parent's open, as an event loop may put one back."""
_sender = _NONE


def listen() -> None:
    """Begin, if this process has not. Only the main thread can, and only on Linux."""
    global _sender
    if _sender != _NONE or not hasattr(socket, "SO_PASSCRED"):
        return
    with contextlib.suppress(OSError, ValueError):
        receiver, sender = socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM)
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        receiver.setblocking(False)
        sender.setblocking(False)
        _receivers[sender.fileno()] = receiver
        _sender = sender.detach()
        _fill_if_empty()
        signal.set_wakeup_fd = _set_own_wakeup_fd


def arrived() -> set[int]:
    """The signals that have come to this process since the last call."""
    numbers: set[int] = set()
    if receiver := _receivers.get(_sender):
        with contextlib.suppress(OSError):
            while (message := receiver.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size)))[0]:
                # A child that is signalled just after the fork still writes to its parent's descriptor.
                if any(_CREDENTIALS.unpack(data)[0] == os.getpid() for _, _, data in message[1]):
                    numbers.update(message[0])
    return numbers


def _set_own_wakeup_fd(descriptor: int, /, **options: Any) -> int:
    if descriptor == _NONE:
        descriptor, options = _sender, {"warn_on_full_buffer": False}
    before = _set_wakeup_fd(descriptor, **options)
    return _NONE if before in _receivers else before


def _fill_if_empty() -> None:
    """Python has no way to read the descriptor but to replace it."""
    if (own := _set_own_wakeup_fd(_NONE)) != _NONE:
        _set_wakeup_fd(own, warn_on_full_buffer=False)


def _after_fork() -> None:
    global _sender
    if _sender != _NONE:
        _sender = _NONE
        with contextlib.suppress(OSError, ValueError):
            _fill_if_empty()


os.register_at_fork(after_in_child=_after_fork)
