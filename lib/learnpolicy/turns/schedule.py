"""When each backlog is flushed, and the few threads that do it. No turn waits for any of this."""

from __future__ import annotations

import contextlib
import dataclasses
import heapq
import math
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from learnpolicy import policy, report
from learnpolicy.flush import FlushResult
from learnpolicy.flush.config import resolve
from learnpolicy.flush.portion import Portions
from learnpolicy.turns import backlog_file
from learnpolicy.turns.backlog import Backlog
from learnpolicy.turns.backlog_file import BacklogFile
from learnpolicy.turns.draining import drain
from learnpolicy.turns.route import Route

WORKERS = 8
TURNS = 10
FIRST_RETRY, LAST_RETRY = 30.0, 900.0
MAX_ROUTES = 64
MAX_BACKLOGS = 20_000
"""Any more that are on the volume are left for a later look."""

_BYTES_TO_A_TOKEN = 4
_SOON = 1.0


@dataclass(slots=True)
class _Entry:
    route: Route
    owner: Mapping[str, Any]
    """Empty for a backlog that was found."""
    at: float = math.inf
    """When it is due, by the monotonic clock."""
    queued_at: float = math.inf
    turns: int = 0
    """Those that this process has added since its last flush began."""
    is_idling: bool = False
    """It is due only if nobody has added to it for idleSeconds."""
    is_running: bool = False
    failures: int = 0
    portions: Portions | None = None


class FlushSchedule:
    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}
        self._queue: list[tuple[float, str]] = []
        self._routes: OrderedDict[Path, Route] = OrderedDict()
        self._changed = threading.Condition()
        self._workers = self._running = 0
        self._looked_at = time.monotonic()
        self._until = math.inf
        """While the process is ending, the time by which every flush must."""

    def use(self, route: Route) -> None:
        """An agent is taking a turn. At its first, whatever other processes have left for it is due."""
        with self._changed:
            is_new = self._routes.pop(route.directory, None) is None
            self._routes[route.directory] = route
            if len(self._routes) > MAX_ROUTES:
                self._routes.popitem(last=False)
        if is_new:
            self._look(route, is_idling=False)

    def beside(self, route: Route, count: int) -> list[Path]:
        """The directories of the latest agents that write to the same memory."""
        memory = backlog_file.memory_of(route.directory)
        with self._changed:
            return [each for each in reversed(self._routes) if backlog_file.memory_of(each) == memory][:count]

    def added(self, file: BacklogFile, route: Route, owner: Mapping[str, Any], size: int) -> None:
        key, config = str(file.path), resolve(route.config)
        with self._changed:
            entry = self._entries.setdefault(key, _Entry(route, owner))
            entry.route, entry.owner, entry.turns = route, owner, entry.turns + 1
            is_full = entry.turns >= max(TURNS, config.min_turns_to_flush / 2) or (
                size >= config.max_flush_tokens * _BYTES_TO_A_TOKEN and not entry.is_running
            )
            if (is_full or self._until < math.inf) and not entry.failures:
                self._put(key, entry, 0)
            elif entry.is_idling or entry.at == math.inf:
                self._put(key, entry, policy.current().idle_seconds, is_idling=True)

    def compacting(self, file: BacklogFile, kept: int) -> None:
        """The person's prompt is about to keep only so many of their earlier turns."""
        with self._changed:
            entry = self._entries.get(key := str(file.path))
            is_leaving = entry and entry.turns > kept and not entry.failures
            if entry and is_leaving and 2 * entry.turns >= resolve(entry.route.config).min_turns_to_flush:
                self._put(key, entry, 0)

    def flush_all(self, seconds: float) -> None:
        """Try each backlog that this process knows of, and wait until that is done or the time is up."""
        with self._changed:
            self._until = until = time.monotonic() + seconds
            for key, entry in self._entries.items():
                entry.route.paused_until, entry.failures = 0, 0
                self._put(key, entry, 0)
        try:
            while (left := until - time.monotonic()) > 0:
                with self._changed:
                    if not any(map(_is_worth_waiting_for, self._entries.values())):
                        return
                    # Python starts no thread once it is exiting.
                    if not (taken := None if self._workers else self._take()):
                        self._changed.wait(min(left, 0.02))
                if taken:
                    self._flush(*taken)
        finally:
            self._until = math.inf

    def _look(self, route: Route, *, is_idling: bool) -> None:
        with contextlib.suppress(OSError):
            found = [str(file.path) for file in backlog_file.files_in(route.directory) if not file.is_evicted]
            with self._changed:
                for key in found:
                    if key not in self._entries and len(self._entries) < MAX_BACKLOGS:
                        self._put(key, self._entries.setdefault(key, _Entry(route, {})), 0, is_idling=is_idling)

    def _put(self, key: str, entry: _Entry, delay: float, *, is_idling: bool = False) -> None:
        """An entry that moves later keeps its place in the queue, and is moved on when that comes up."""
        entry.at, entry.is_idling = time.monotonic() + delay, is_idling
        if entry.at < entry.queued_at and not entry.is_running:
            entry.queued_at = entry.at
            heapq.heappush(self._queue, (entry.at, key))
            if self._queue[0][1] == key:
                self._changed.notify_all()
            self._hire()

    def _hire(self) -> None:
        """Keep one worker free."""
        if self._running == self._workers < WORKERS:
            with contextlib.suppress(RuntimeError):
                threading.Thread(target=self._work, name="learnpolicy-backlog", daemon=True).start()
                self._workers += 1

    def _take(self) -> tuple[str, _Entry] | None:
        while self._queue and self._queue[0][0] <= (now := time.monotonic()):
            queued_at, key = heapq.heappop(self._queue)
            if (entry := self._entries.get(key)) is None or entry.queued_at != queued_at:
                continue
            entry.queued_at = math.inf
            if (delay := max(entry.at, entry.route.paused_until) - now) > 0:
                self._put(key, entry, delay, is_idling=entry.is_idling)
                continue
            entry.at, entry.is_running = math.inf, True
            self._running += 1
            self._hire()
            return key, entry
        return None

    def _work(self) -> None:
        while True:
            with self._changed:
                look_in = self._looked_at + policy.current().idle_seconds - time.monotonic()
                routes = list(self._routes.values()) if look_in <= 0 else []
                if look_in <= 0:
                    self._looked_at = time.monotonic()
                if not (taken := self._take()) and not routes:
                    self._changed.wait(
                        min(look_in, self._queue[0][0] - time.monotonic() if self._queue else LAST_RETRY)
                    )
            if taken:
                with contextlib.suppress(Exception):  # The backlog stays, for the next look.
                    self._flush(*taken)
            for route in routes:  # For what a replica has left that has since gone.
                self._look(route, is_idling=True)

    def _flush(self, key: str, entry: _Entry) -> None:
        file, config, delay = BacklogFile(Path(key)), resolve(entry.route.config), math.inf
        seconds = min(config.timeout_seconds, self._until - time.monotonic())
        is_idling, result = entry.is_idling, None
        try:
            if is_idling and (quiet_in := _quiet_in(file)) > 0:
                delay = quiet_in
            elif config.enabled and seconds > 0:
                config = dataclasses.replace(config, timeout_seconds=seconds, min_turns_to_flush=1)
                entry.turns, entry.portions, is_idling = 0, entry.portions or Portions(), False
                result, is_left = drain(Backlog(file), entry.route, entry.owner, config, entry.portions)
                delay = math.inf if not is_left else 0 if result and result.completed else _SOON
        finally:
            with self._changed:
                entry.is_running = False
                self._running -= 1
                self._settle(key, entry, result, delay, is_idling=is_idling)

    def _settle(self, key: str, entry: _Entry, result: FlushResult | None, delay: float, *, is_idling: bool) -> None:
        route, first_retry = entry.route, min(FIRST_RETRY, policy.current().idle_seconds)
        if result and not result.completed and delay < math.inf:
            entry.failures += 1
            route.failing.add(key)
            report.note_failing(id(entry), (result.reason, result.detail) if result.attempted else None)
            is_ending = self._until < math.inf
            delay = _SOON if is_ending else min(first_retry * 2 ** min(entry.failures - 1, 20), LAST_RETRY)
            if len(route.failing) >= WORKERS:  # The model is down, and thousands may be waiting for it.
                route.paused_until = time.monotonic() + min(delay, first_retry)
            self._put(key, entry, delay)
            return
        if result and entry.failures:
            entry.failures = 0
            report.note_failing(id(entry), None)
        if result and result.completed:
            route.failing.clear()
        if entry.at < time.monotonic() + delay:  # A turn was added meanwhile.
            self._put(key, entry, entry.at - time.monotonic(), is_idling=entry.is_idling)
        elif delay < math.inf:
            self._put(key, entry, delay, is_idling=is_idling)
        else:
            report.note_failing(id(entry), None)
            self._entries.pop(key, None)


def _is_worth_waiting_for(entry: _Entry) -> bool:
    """What fails twice stays on the volume, and a model that is down does not hold up the exit."""
    return entry.is_running or (entry.failures < 2 and entry.route.paused_until < time.monotonic())


def _quiet_in(file: BacklogFile) -> float:
    """Another replica may be talking to the person. A volume whose clock is ahead of ours does not put it off."""
    try:
        silence = time.time() - file.path.stat().st_mtime
    except OSError:
        return 0
    return policy.current().idle_seconds - silence if silence >= 0 else 0


schedule = FlushSchedule()
os.register_at_fork(after_in_child=schedule.__init__)  # type: ignore[misc]
