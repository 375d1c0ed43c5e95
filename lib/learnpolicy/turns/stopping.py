"""A last flush at the program's end and, under `flush.onExit`, on SIGTERM. The process waits `timeoutSeconds` in all.

Our handler is set only where the program has none. One that has its own ends by itself, and flushes then.
"""

from __future__ import annotations

import _thread
import atexit
import concurrent.futures.thread  # noqa: F401  Its exit hook must be registered before ours, and so run after it.
import contextlib
import os
import signal
import threading
import time

from learnpolicy import policy, report
from learnpolicy.flush import FlushConfig
from learnpolicy.flush.attempt import MAX_TIMEOUT
from learnpolicy.flush.config import resolve
from learnpolicy.turns.schedule import schedule


class _Stopping:
    def __init__(self) -> None:
        self.config = FlushConfig()
        self.waited = 0.0
        self.is_reported = False
        self.lock = threading.Lock()


_state = _Stopping()


def flush() -> None:
    with _state.lock:
        started = time.monotonic()
        schedule.flush_all(min(resolve(_state.config).timeout_seconds, MAX_TIMEOUT) - _state.waited)
        _state.waited += time.monotonic() - started


def arm(config: FlushConfig | None = None) -> None:
    """Watch for SIGTERM, if the policy asks for it. Only the main thread can, so this is called often."""
    _state.config = config or _state.config
    if policy.current().flush_on_exit and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, _on_signal)
            if _state.is_reported:
                _state.is_reported = False
                report.note("onExitNeedsRestart", -1)
        elif not _state.is_reported:
            _state.is_reported = True
            report.note("onExitNeedsRestart")


def _on_signal(number: int, frame: object) -> None:
    """The main thread goes on, since it may hold a lock that the flush needs. A second signal kills at once."""
    if signal.getsignal(signal.SIGTERM) is _on_signal:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _thread.start_new_thread(_flush_and_die, ())


def _flush_and_die() -> None:
    try:
        if policy.current().flush_on_exit:
            flush()
        report.finish()
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def _after_fork() -> None:
    _state.__init__()  # type: ignore[misc]
    if signal.getsignal(signal.SIGTERM) is _on_signal:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


os.register_at_fork(after_in_child=_after_fork)
# The first runs while threads and executors still work, which model clients need. The second, after the last turn.
with contextlib.suppress(RuntimeError):
    threading._register_atexit(flush)  # type: ignore[attr-defined]
atexit.register(flush)
