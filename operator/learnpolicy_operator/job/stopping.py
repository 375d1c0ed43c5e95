"""Stopping on a signal. Every step survives a kill, so stopping only has to let go of locks and temporary files."""

import os
import signal
import sys
from typing import NoReturn

from learnpolicy_operator.run.interruption import interrupt


def stop_on_signals() -> None:
    def stop(*_: object) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_IGN)
        interrupt()

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, stop)


def exit_now(code: int) -> NoReturn:
    """Leave without waiting for threads, which may be stuck in a request to a slow server."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
