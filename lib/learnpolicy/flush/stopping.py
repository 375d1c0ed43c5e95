"""`flush.onExit`: flush what waits when the process is asked to stop, and leave its way of stopping as it is.

Our handler for SIGTERM stays installed, and `signal.signal` and `signal.getsignal` work on a handler that we keep for
the program. On the signal a flush begins in the background, and then:

- The program's own handler is called at once. Its exit, by any means, waits for the flush.
- If it has none, the signal is sent again when the flush has ended, and kills the process as it would have. That
  needs no main thread, which may be in C code for ever, so a thread of ours also looks for the signal each second.
  A forked child has nothing to flush and no such thread, so until it calls `arm` the signal simply kills it.

The process waits `timeoutSeconds` in all.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import _thread
import atexit
import contextlib
import os
import signal
import threading
import time
from collections.abc import Callable
from types import FrameType
from typing import Any

from learnpolicy import policy, report
from learnpolicy.flush import one_shot
from learnpolicy.flush.config import resolve
from learnpolicy.flush.watches import Watches, watches
from learnpolicy.threads import start_with_signals_blocked

_set_handler, _get_handler, _exit_now = _signal.signal, _signal.getsignal, os._exit


class _Stopping:
    def __init__(self) -> None:
        self.armed = self.fired_before_fork = False
        self.own_handler: Any = None
        self.start_afresh()

    def start_afresh(self) -> None:
        self.is_reported = self.is_looking = self.signalled = self.dying = False
        self.waited = 0.0
        self.pid = os.getpid()


_state = _Stopping()


def is_signalled() -> bool:
    """Whether SIGTERM has come under `flush.onExit`. Each turn is then flushed as it ends, since a kill may follow."""
    return _state.signalled and policy.current().flush_on_exit


def arm() -> None:
    """Watch for SIGTERM, if the policy asks for it. Only the main thread can, so this is called often."""
    if _state.is_looking or not policy.current().flush_on_exit:
        return
    if not _state.armed:
        # None is a handler set outside Python, which we could not call.
        if threading.current_thread() is not threading.main_thread() or _get_handler(signal.SIGTERM) is None:
            return
        _state.armed, _state.own_handler = True, _get_handler(signal.SIGTERM)
        _set_handler(signal.SIGTERM, _on_signal)
        one_shot.prepare(signal.SIGTERM)
        _signal.signal, _signal.getsignal = _set_own_handler, _get_own_handler
    _state.is_looking = True
    _stand_in_for_default()
    with contextlib.suppress(RuntimeError):
        start_with_signals_blocked(_look_for_signal)


def _stand_in_for_default() -> None:
    if _state.own_handler == signal.SIG_DFL:
        (one_shot.expect if _state.is_looking and not _state.dying else one_shot.withdraw)(signal.SIGTERM)


def _report_if_unarmed() -> None:
    """Report when `flush.onExit` is on and we have no SIGTERM handler, because the main thread has not called `arm`."""
    unarmed = policy.current().flush_on_exit and not _state.armed
    if unarmed != _state.is_reported:
        _state.is_reported = unarmed
        report.note("onExitNeedsRestart", 1 if unarmed else -1)


def _set_own_handler(number: int, handler: Any, /) -> Any:
    if number != signal.SIGTERM:
        return _set_handler(number, handler)
    if not _state.dying:  # Otherwise the program would be dead by now, so its handler comes too late.
        is_valid = callable(handler) or handler in (0, 1)
        _set_handler(number, _on_signal if is_valid else handler)  # Raises as it would have.
    before, _state.own_handler = _state.own_handler, handler
    _stand_in_for_default()
    return before


def _get_own_handler(number: int, /) -> Any:
    return _state.own_handler if number == signal.SIGTERM else _get_handler(number)


def _on_signal(number: int, frame: FrameType | None) -> None:
    """Handle SIGTERM without waiting: the main thread that it interrupts may hold a lock that the flush needs."""
    handler = _state.own_handler
    fatal = handler == signal.SIG_DFL
    if fatal:
        _set_handler(number, _signal.SIG_DFL)
    _begin(fatal)
    if callable(handler):
        handler(number, frame)


def _look_for_signal() -> None:
    while not one_shot.has_fired(signal.SIGTERM):
        time.sleep(1)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    _begin(fatal=True)


def _begin(fatal: bool) -> None:
    # Until `_after_fork` has run, what waits is the parent's.
    if policy.current().flush_on_exit and _state.pid == os.getpid():
        if _state.dying:
            return
        _state.signalled, _state.dying = True, fatal and os.getpid() != 1
        os._exit = _flush_and_exit
        with contextlib.suppress(RuntimeError):
            # `Thread.start` would wait for the thread, which gevent forbids in a signal handler.
            _thread.start_new_thread(_flush_and_die if fatal else _flush_meanwhile, ())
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


def _at_exit(work: Callable[[], None]) -> None:
    """A program that ends by itself after a signal that should have killed it still dies by that signal."""
    (_flush_and_die if _state.dying else work)()


def _die() -> None:
    if os.getpid() != 1:  # The first process of a container is not killed by SIGTERM.
        one_shot.withdraw(signal.SIGTERM)
        os.kill(os.getpid(), signal.SIGTERM)


def _before_fork() -> None:
    _state.fired_before_fork = one_shot.has_fired(signal.SIGTERM)


def _after_fork() -> None:
    _state.start_afresh()
    # Python forgets a signal that came to a child before it was ready to run.
    if _state.own_handler == signal.SIG_DFL and one_shot.withdraw(signal.SIGTERM) and not _state.fired_before_fork:
        _die()


os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
Watches.chores.append(_report_if_unarmed)
# The first runs while threads can still be started, and the second after the program's own have ended.
with contextlib.suppress(AttributeError, RuntimeError):
    threading._register_atexit(_at_exit, flush)  # type: ignore[attr-defined]
atexit.register(_at_exit, _flush_or_give_up)
