"""Threads that begin when PraisonAI is imported, before the program has arranged its signals."""

from __future__ import annotations

import _thread
import signal
from collections.abc import Callable

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}


def start_with_signals_blocked(work: Callable[[], object]) -> None:
    """Start a daemon that takes no signal, so that one which the program later blocks for `sigwait` stays pending.

    The threads and processes that `work` starts inherit the mask, so it must unblock to call the program's code.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - _FAULTS)
    try:
        # `Thread.start` waits for the thread, and under gevent the program's greenlets would run with this mask.
        _thread.start_new_thread(work, ())
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
