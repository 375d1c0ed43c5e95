"""Threads that begin when PraisonAI is imported, before the program has arranged its signals."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable

_FAULTS = {signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL, signal.SIGABRT}


def start_with_signals_blocked(work: Callable[[], object], name: str) -> None:
    """Start a daemon that takes no signal, so that one which the program later blocks for `sigwait` stays pending.

    The threads and processes that `work` starts inherit the mask, so it should not call the program's code.
    """
    blocked = signal.valid_signals() - _FAULTS
    blocked -= signal.pthread_sigmask(signal.SIG_BLOCK, blocked)
    try:
        threading.Thread(target=work, name=name, daemon=True).start()
    finally:
        # Not the old mask put back: under gevent, two starts can overlap in one thread.
        signal.pthread_sigmask(signal.SIG_UNBLOCK, blocked)
