"""`flush.onExit`: flush what waits when the process is asked to stop, and leave its way of stopping as it is.

Our handler for SIGTERM stays installed, and `signal.signal` and `signal.getsignal` work on a handler that we keep for
the program. On the signal a flush begins in the background, and then:

- The program's own handler is called at once. Its exit, by any means, waits for the flush.
- If it has none, the signal is sent again when the flush has ended, and kills the process as it would have.

The process waits `timeoutSeconds` in all.

Python runs a handler only when the main thread returns from C code, which may be never. So the tending thread
also looks for the signal each second, and does all of this except call the program's handler.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import atexit
import contextlib
import os
import signal
import threading
import time
from types import FrameType
from typing import Any

from learnpolicy import policy, report
from learnpolicy.flush import wakeup
from learnpolicy.flush.config import resolve
from learnpolicy.flush.watches import Watches, watches

_set_handler, _get_handler, _exit_now = _signal.signal, _signal.getsignal, os._exit


class _Stopping:
    def __init__(self) -> None:
        self.armed = self.is_reported = self.heard = self.signalled = False
        self.own_handler: Any = None
        self.waited = 0.0


_state = _Stopping()


def is_signalled() -> bool:
    """Whether SIGTERM has come under `flush.onExit`. Each turn is then flushed as it ends, since a kill may follow."""
    return _state.signalled and policy.current().flush_on_exit


def arm() -> None:
    """Watch for SIGTERM, if the policy asks for it. Only the main thread can, so this is called often."""
    if threading.current_thread() is not threading.main_thread() or not policy.current().flush_on_exit:
        return
    # None is a handler set outside Python, which we could not call.
    if not _state.armed and _get_handler(signal.SIGTERM) is not None:
        _state.armed, _state.own_handler = True, _set_handler(signal.SIGTERM, _on_signal)
        _signal.signal, _signal.getsignal = _set_own_handler, _get_own_handler
    if _state.armed:
        wakeup.listen()
        watches.start_tending()


def _report_if_unarmed() -> None:
    """Report when `flush.onExit` is on and we have no SIGTERM handler, because the main thread has not called `arm`."""
    unarmed = policy.current().flush_on_exit and not _state.armed
    if unarmed != _state.is_reported:
        _state.is_reported = unarmed
        report.note("onExitNeedsRestart", 1 if unarmed else -1)


def _set_own_handler(number: int, handler: Any, /) -> Any:
    if number != signal.SIGTERM:
        return _set_handler(number, handler)
    _set_handler(number, _on_signal if callable(handler) or handler in (0, 1) else handler)  # Raises as it would have.
    before, _state.own_handler = _state.own_handler, handler
    return before


def _get_own_handler(number: int, /) -> Any:
    return _state.own_handler if number == signal.SIGTERM else _get_handler(number)


def _on_signal(number: int, frame: FrameType | None) -> None:
    """Handle SIGTERM without waiting: the main thread that it interrupts may hold a lock that the flush needs."""
    _state.heard, handler = True, _state.own_handler
    fatal = handler == signal.SIG_DFL
    if fatal and os.getpid() != 1:  # The first process of a container is not killed by SIGTERM.
        _set_handler(number, _signal.SIG_DFL)
    _begin(fatal)
    if callable(handler):
        handler(number, frame)


def _begin_if_unheard() -> None:
    """Stand in for a main thread that has not run `_on_signal`."""
    if signal.SIGTERM not in wakeup.arrived():
        return
    # Read before `heard`, because the program's handler may itself put the default back.
    fatal = _state.own_handler == signal.SIG_DFL
    if _state.heard:
        return
    _state.heard = True
    if fatal and os.getpid() != 1:
        with contextlib.suppress(ImportError, OSError):
            import ctypes

            ctypes.CDLL(None).signal(signal.SIGTERM, None)  # Python lets only the main thread put the default back.
    _begin(fatal)


def _begin(fatal: bool) -> None:
    if policy.current().flush_on_exit:
        _state.signalled = True
        os._exit = _flush_and_exit
        with contextlib.suppress(RuntimeError):
            # With no handler of the program's, the thread is not a daemon, so that it survives to send the signal again
            # even if the program ends first.
            work = _flush_and_die if fatal else _flush_meanwhile
            threading.Thread(target=work, name="learnpolicy-stop", daemon=not fatal).start()
            return
    if fatal:
        _die()


def _seconds_allowed() -> float:
    return max((resolve(watch.config).timeout_seconds for watch in watches.waiting()), default=0)


def _flush_meanwhile() -> None:
    watches.flush_all(time.monotonic() + _seconds_allowed())


def flush() -> None:
    """Flush all backlogs, and wait for them for as much of the timeout as is left."""
    if policy.current().flush_on_exit:
        started = time.monotonic()
        watches.flush_all(started + _seconds_allowed() - _state.waited)
        _state.waited += time.monotonic() - started


def _flush_or_give_up() -> None:
    flush()
    for watch in watches.waiting() if policy.current().flush_on_exit else ():
        watch.abandon("the process is stopping")


def _flush_and_exit(status: int) -> Any:
    try:
        _flush_or_give_up()
        report.finish()
    finally:
        _exit_now(status)


def _flush_and_die() -> None:
    try:
        _flush_or_give_up()
        if os.getpid() != 1:
            report.finish()
    finally:
        _die()


def _die() -> None:
    if os.getpid() != 1:
        os.kill(os.getpid(), signal.SIGTERM)


def _after_fork() -> None:
    _state.heard = _state.signalled = _state.is_reported = False
    _state.waited = 0.0


os.register_at_fork(after_in_child=_after_fork)
Watches.chores += [_begin_if_unheard, _report_if_unarmed]
# The first runs while threads can still be started, and the second after the program's own have ended.
with contextlib.suppress(AttributeError, RuntimeError):
    threading._register_atexit(flush)  # type: ignore[attr-defined]
atexit.register(_flush_or_give_up)
