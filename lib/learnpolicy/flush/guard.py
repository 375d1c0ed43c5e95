"""The deadline that a flush's model calls and writes share."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable

from learnpolicy.flush.result import describe

log = logging.getLogger("learnpolicy.flush")


class CommitGuard:
    """Tells a memory whether a write may still start, and collects what would take its writes back."""

    def __init__(self, seconds: float) -> None:
        self._until = time.monotonic() + seconds
        self._undo: list[Callable[[], object]] = []
        self._afterwards: list[Callable[[], object]] = []

    def remaining(self) -> float:
        """Seconds in which a write may still start. Raises TimeoutError if there are none."""
        seconds = self._until - time.monotonic()
        if seconds <= 0:
            raise TimeoutError
        return seconds

    def check(self) -> None:
        """Call just before each write. Raises TimeoutError if the flush is out of time, or was cancelled."""
        self.remaining()

    def undo_with(self, undo: Callable[[], object]) -> None:
        """Have `undo` called if the flush does not complete, as when a write ends after the deadline."""
        self._undo.append(undo)

    def after_completion(self, tidy: Callable[[], object]) -> None:
        """Have `tidy` called once the writes are final, as to delete what they replace."""
        self._afterwards.append(tidy)


class Guard(CommitGuard):
    """Adds the methods that only the flush may call. A memory sees just `CommitGuard`."""

    @property
    def expired(self) -> bool:
        return time.monotonic() >= self._until

    def cancel(self) -> None:
        self._until = 0.0

    def keep(self) -> None:
        """The writes so far are final."""
        self._undo, self._afterwards = self._afterwards, []

    def settle(self) -> None:
        """Take back the writes that were not kept, or tidy up after those that were."""
        self._afterwards.clear()
        while self._undo:
            try:
                self._undo.pop()()
            except Exception as error:
                log.warning("A flush could not take back or tidy up a write: %s", describe(error))
