"""This process's `Watch` for each person, within a memory limit, and the thread that starts their timed flushes."""

from __future__ import annotations

import contextlib
import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable
from concurrent.futures import FIRST_COMPLETED, Future, wait

from learnpolicy.flush.config import FlushConfig
from learnpolicy.flush.flusher import Model
from learnpolicy.flush.saving import Memory
from learnpolicy.flush.watch import Watch

MAX_BYTES = 16 << 20
"""Past this, the people who have been silent longest are flushed and forgotten. Past twice this, they are given up."""
WATCH_BYTES = 2500
MAX_AT_ONCE = 8
"""The most flushes that may be running when the background thread starts another."""

_LOOK_EVERY, _LOOK_FOR_ERASURES_EVERY = 1.0, 60.0


class Watches:
    chores: list[Callable[[], object]] = []
    """Other work for the tending thread, which does it every second."""

    def __init__(self) -> None:
        self._watches: OrderedDict[Hashable, tuple[Watch, int]] = OrderedDict()
        """Each with the bytes that its memory keeps alive. The person who spoke last comes last."""
        self._lock = threading.RLock()
        self._tended = False

    def of(self, key: Hashable, model: Model, memory: Memory, config: FlushConfig, *, weight: int = 0) -> Watch:
        with self._lock:
            watch = self._watches.pop(key)[0] if key in self._watches else Watch(model, memory)
            self._watches[key] = (watch, WATCH_BYTES + weight)
            if not self._tended:
                with contextlib.suppress(RuntimeError):
                    threading.Thread(target=self._keep_tending, name="learnpolicy-backlog", daemon=True).start()
                    self._tended = True
        watch.use(model, memory, config)
        return watch

    def _all(self) -> list[tuple[Hashable, tuple[Watch, int]]]:
        with self._lock:
            return list(self._watches.items())

    def waiting(self) -> list[Watch]:
        """The watches that have something to flush, starting with the person who spoke last."""
        return [watch for _, (watch, _) in reversed(self._all()) if watch.has_user_messages]

    def _keep_tending(self) -> None:
        looked = time.monotonic()
        while True:
            for chore in self.chores:
                chore()
            if running := self.tend():
                wait(running, _LOOK_EVERY, FIRST_COMPLETED)
            else:
                time.sleep(_LOOK_EVERY)
            if time.monotonic() - looked > _LOOK_FOR_ERASURES_EVERY:
                looked = time.monotonic()
                for watch in self.waiting():
                    watch.heed_erasures()

    def tend(self) -> list[Future[None]]:
        """Start the flushes that are due or that make room, and return them."""
        watches, now = self._all(), time.monotonic()
        total = sum(watch.size + weight for _, (watch, weight) in watches)
        places = MAX_AT_ONCE - sum(bool(watch.running) for _, (watch, _) in watches)
        started: list[Future[None]] = []
        excess = total - MAX_BYTES
        for key, entry in watches:
            watch, weight = entry
            size = watch.size + weight
            crowded, excess = excess > 0 and entry is not watches[-1][1], excess - size
            if crowded and (total > 2 * MAX_BYTES or not (watch.running or watch.has_user_messages)):
                total -= size
                self._forget(key, entry)
                continue
            # After a failure, wait for the retry even when memory is short, so as not to flood a model that is down.
            is_due = (crowded and not watch.failures) or (watch.due_at or math.inf) <= now
            if is_due and len(started) < places and not watch.running:
                started.append(watch.start(until=math.inf))
        return started

    def _forget(self, key: Hashable, entry: tuple[Watch, int]) -> None:
        with self._lock:
            if self._watches.get(key) is entry:  # Otherwise the person has just spoken.
                del self._watches[key]
                entry[0].abandon("too much is waiting")

    def flush_all(self, until: float) -> None:
        """Flush what waits, again after a failure, until nothing does or the monotonic clock reaches `until`."""
        while (waiting := self.waiting()) and (seconds := until - time.monotonic()) > 0:
            ready = [watch for watch in waiting if watch.running or not watch.failures]
            if not ready:
                time.sleep(min(1.0, seconds))
            running = [watch.start(until=until) for watch in (ready or waiting)[: MAX_AT_ONCE * 4]]
            wait(running, max(0, until - time.monotonic()), FIRST_COMPLETED)
            time.sleep(0.01)


watches = Watches()
os.register_at_fork(after_in_child=watches.__init__)  # type: ignore[misc]
