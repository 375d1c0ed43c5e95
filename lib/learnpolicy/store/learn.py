"""One learn store's file: its cached state, and the transaction through which every write goes."""

from __future__ import annotations

import contextlib
import os
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from learnpolicy import lock, report, retention
from learnpolicy.retention import NEVER, Limits, format_time
from learnpolicy.store import large, reading, sidecar, streaming
from learnpolicy.store.errors import StoreError
from learnpolicy.store.records import Record, encode, marked, unmarked
from learnpolicy.store.source import Pruned, Restored, Source, count_evictions, seconds
from learnpolicy.store.table import Entry, Table, use_count


@dataclass
class Change:
    """A write in the making. Nothing of it reaches the disk unless all of it does."""

    table: Table
    now: float
    was_damaged: bool
    evicted: list[Record] = field(default_factory=list)

    def evict(self, entry: Entry, reason: str) -> None:
        self.evicted.append(marked(self.table.pop(entry.key).record(), reason, self.now))

    def expire(self, limits: Limits) -> None:
        for entry, reason in retention.expired(self.table.entries.values(), limits, self.now):
            self.evict(entry, reason)

    def cap(self, limits: Limits, spared: Container[str] = ()) -> None:
        for entry in retention.over_cap(self.table.entries.values(), limits, spared):
            self.evict(entry, "cap")


class LearnFile(Source):
    def __init__(self, path: Path, *, scope: str = "shared", user: str | None = None, user_key: str | None = None):
        super().__init__(path, scope=scope, name=path.stem, user=user, user_key=user_key)
        self.mutex = threading.RLock()
        """Guards the table and the uses. It is never held while waiting for another process."""
        self.uses: dict[str, tuple[int, float]] = {}
        """Uses not yet written: how many, and the time of the last, by key."""
        self.version: reading.Version | None = None
        self.size = 0
        self.is_alone = False
        """When it was found, it had no archive and no temporary or quarantined file."""
        self._table = Table()
        self._damaged = False
        self._reported_bad = 0
        self._writers = threading.Lock()

    def table(self) -> Table:
        """The store as it is on disk now; empty if the file is damaged. The caller holds the mutex."""
        version, data = reading.read_if_changed(self.path, self.version)
        if data is not None:
            self.size = len(data)
            try:
                self._table, self._damaged = Table.parse(data, self._table), False
            except (ValueError, RecursionError):
                self._table, self._damaged = Table(), True
            bad = sum(not entry.readable for entry in self._table.entries.values())
            if bad > self._reported_bad:
                report.note("badRecords", bad - self._reported_bad)
            self._reported_bad = bad
        self.version = version
        return self._table

    def needs_repair(self) -> bool:
        return self._damaged or super().needs_repair()

    def forget(self) -> None:
        """Let go of the cached state. The caller holds the mutex."""
        self._table, self.version, self.size = Table(), None, 0

    @contextlib.contextmanager
    def change(
        self, *, now: float | None = None, timeout: float = lock.TIMEOUT, guard: Callable[[], object] | None = None
    ) -> Iterator[Change]:
        """Lock, read, let the caller change the table, and commit. Waiting uses are written with it."""
        started = time.monotonic()
        # Threads queue here, in order, rather than all polling for the file lock.
        if not self._writers.acquire(timeout=max(0, timeout)):
            raise lock.LockTimeout(f"another thread has been writing {self.path} for {timeout:g} s; try again later")
        try:
            with self.locked(max(0, timeout - (time.monotonic() - started))), self.mutex:
                change = Change(self.table(), time.time() if now is None else now, self._damaged)
                try:
                    if self._damaged:
                        sidecar.quarantine(self.path)
                        self.version, self._damaged = reading.ABSENT, False
                    self._apply_uses(change.table)
                    yield change
                    if change.table.changed:
                        self._commit(change, guard)
                    self.uses = {}
                except BaseException:
                    self.forget()
                    raise
        finally:
            self._writers.release()
        count_evictions(change.evicted)

    def _apply_uses(self, table: Table) -> None:
        for key in self.uses:
            # The use of an entry that has since been evicted or erased must not bring it back.
            if key in table.entries:
                table.put(key, self.with_uses(table.entries[key]))

    def with_uses(self, entry: Entry) -> Record:
        record = entry.record()
        if entry.key in self.uses:
            count, last = self.uses[entry.key]
            record["use_count"] = use_count(record) + count
            if last > (retention.parse_time(record.get("last_used")) or 0):
                record["last_used"] = format_time(last)
        return record

    def _commit(self, change: Change, guard: Callable[[], object] | None) -> None:
        data = change.table.serialise()
        if len(data) > reading.MAX_FILE_BYTES:
            raise StoreError(
                f"{self.path} would outgrow the limit of {reading.MAX_FILE_BYTES >> 20} MiB; set or lower max_entries"
            )
        self.version = self._sidecar.replace(self.path, data, change.evicted, guard)
        self.size, change.table.changed = len(data), False

    def prune(self, limits: Limits, *, now: datetime | None = None, dry_run: bool = False) -> Pruned:
        if self._is_large():
            return self._prune_large(limits, seconds(now), dry_run=dry_run)
        with self.mutex:
            trial = Change(Table(dict(self.table().entries)), seconds(now), self._damaged)
            self._apply_uses(trial.table)
        outcome = _prune(trial, limits)
        if dry_run or not (outcome.evicted or self.needs_repair()):
            return outcome
        with self.change(now=None if now is None else now.timestamp()) as change:
            return _prune(change, limits)

    def release(self) -> None:
        with self.mutex:
            self.version, self._table = None, Table()

    def _is_large(self) -> bool:
        """Whether to stream the file: it is large, and not already in memory as it is in an agent."""
        return self.version is None and not self.uses and streaming.is_large(self.path)

    def _prune_large(self, limits: Limits, now: float, *, dry_run: bool) -> Pruned:
        with self._sidecar.opened(file=self.path) as descriptor:
            read = reading.stamp(os.fstat(descriptor))
            plan = self._plan(descriptor, limits, now)
            if dry_run or (plan and not plan.outcome.evicted and not self.needs_repair()):
                return plan.outcome if plan else Pruned(damaged=True)
            with self.locked():
                if reading.stamp(os.stat(self.path)) == read:
                    return self._carry_out(plan, read)
        del plan
        # Written meanwhile. This time the lock is held throughout.
        with self.locked(), self._sidecar.opened(file=self.path) as descriptor:
            read = reading.stamp(os.fstat(descriptor))
            return self._carry_out(self._plan(descriptor, limits, now), read)

    def _plan(self, descriptor: int, limits: Limits, now: float) -> large.EntryFates | None:
        """None if the file is damaged."""
        if os.fstat(descriptor).st_size > reading.MAX_FILE_BYTES:
            raise reading.too_large(self.path)
        try:
            return large.EntryFates(descriptor, limits, now)
        except (ValueError, RecursionError):
            return None

    def _carry_out(self, plan: large.EntryFates | None, read: tuple[int, ...]) -> Pruned:
        def unchanged() -> None:
            if reading.stamp(os.stat(self.path)) != read:
                raise StoreError(f"{self.path} was written meanwhile by a process that took no lock; try again")

        if plan is None:
            sidecar.quarantine(self.path)
            return Pruned(damaged=True)
        if plan.outcome.evicted:
            self._sidecar.replace_streaming(self.path, plan.next_file(), plan.evicted(), unchanged)
        for reason, count in plan.outcome.evicted.items():
            report.count_evictions(reason, count)
        return plan.outcome

    def stamp(self) -> str | None:
        with contextlib.suppress(FileNotFoundError):
            if self.is_alone and reading.is_settled((status := os.lstat(self.path)).st_ctime_ns):
                return f"{self.path} {reading.stamp(status)} {status.st_ctime_ns}"
        return None

    def records(self) -> Iterator[Record]:
        if self._is_large():
            return (large.with_id(key, value) for key, value in streaming.read(self.path))
        with self.mutex:
            entries = list(self.table().entries.values())
            if self._damaged:
                raise StoreError(f"{self.path} is not a JSON object; a prune will keep it as a .corrupt file")
        return (entry.record() for entry in entries)

    def drop(self, doomed: Callable[[Record], bool]) -> None:
        with self.change() as change:
            for key in [key for key, entry in change.table.entries.items() if doomed(entry.record())]:
                change.table.pop(key)

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime | None = None) -> Restored:
        wanted = [unmarked(record) for record in records]
        if not wanted:
            return Restored([])
        with self.change(now=None if now is None else now.timestamp()) as change:
            restored: set[str] = set()
            outcomes = [_restore(change, record, limits, restored) for record in wanted]
            if restored:
                change.expire(limits)
                change.cap(limits, restored)
            return Restored(outcomes, sum(record["reason"] == "cap" for record in change.evicted))


def _prune(change: Change, limits: Limits) -> Pruned:
    change.expire(limits)
    change.cap(limits)
    pruned = Pruned.of(
        (record["reason"] for record in change.evicted),
        (entry.created for entry in change.table.entries.values()),
        damaged=change.was_damaged,
    )
    return replace(pruned, idle_since=min((entry.active for entry in change.table.entries.values()), default=NEVER))


def _restore(change: Change, record: Record, limits: Limits, restored: set[str]) -> str:
    key = record.get("id")
    if not isinstance(key, str):
        key = encode(key).decode()
    if Entry(key, record).created < limits.created_before(change.now):
        return "too_old"
    live = change.table.entries.get(key)
    if live and live.record().get("content") != record.get("content"):
        return "conflict"
    if limits.max_entries and key not in restored and len(restored) >= limits.max_entries:
        return "full"
    restored.add(key)
    if not live or live.active < limits.active_before(change.now):
        # A restore counts as a use, or the next prune would evict the entry again as idle.
        change.table.put(key, {**(live.record() if live else record), "last_used": format_time(change.now)})
    return "present" if live else "restored"
