"""One person's backlog for one agent, with its archive in `.learnpolicy/archives/backlog/<directory>/<user key>/`.

Pods append and flush meanwhile, so each file is changed only under its own lock, the waiting file's first. An eviction
is the one step of `store/sidecar.py`. No pod reads this archive, so the next Job repairs a step cut short.
"""

import contextlib
import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from operator import itemgetter
from pathlib import Path

from learnpolicy import durable, layout
from learnpolicy.lock import FileLock
from learnpolicy.retention import NEVER, Limits, format_time, parse_time
from learnpolicy.store import sidecar
from learnpolicy.store.records import Record, marked, unmarked
from learnpolicy.store.source import Pruned, Restored, Source, refuse_symlinks, seconds
from learnpolicy.turns.ages import turn_times
from learnpolicy.turns.backlog_file import DIRECTORY, WAITING, BacklogFile
from learnpolicy_operator.backends.protocols import PrunedBacklog
from learnpolicy_operator.backends.stores.collection_source import ARCHIVES

NAME = "backlog"
WAITING_IN = tuple(DIRECTORY.split("/"))
ARCHIVED_IN = (layout.OWN_DIRECTORY, ARCHIVES, NAME)


@dataclass(frozen=True)
class Lines:
    """What a file holds. Pods pass over a damaged line, but it is still the person's data."""

    messages: list[tuple[bytes, Record]]
    damaged: list[bytes]

    @classmethod
    def of(cls, file: BacklogFile) -> "Lines":
        """The library decides what is a message. Without the lock, a line that changes meanwhile may seem damaged."""
        known, lines = {message["id"]: message for message in file.read()}, cls([], [])
        with contextlib.suppress(FileNotFoundError):
            for line in filter(None, file.path.read_bytes().split(b"\n")):
                try:
                    message = json.loads(line)
                    is_message = known[message["id"]] == message
                except (ValueError, RecursionError, TypeError, KeyError):
                    is_message = False
                if is_message:
                    lines.messages.append((line, message))
                else:
                    lines.damaged.append(line)
        return lines


Reasons = Callable[[list[Record]], list[str | None]]
"""For each message, why it is evicted, or None if it stays."""


class BacklogSource(Source):
    def __init__(self, data: Path, directory: str, user_key: str) -> None:
        self.waiting = BacklogFile(data.joinpath(*WAITING_IN, directory, user_key + WAITING))
        self.files = (self.waiting, self.waiting.evicted)
        archive = data.joinpath(*ARCHIVED_IN, directory, user_key, "messages.archive.json")
        for path in (self.waiting.path, archive):
            refuse_symlinks(data, path.parent)
        super().__init__(self.waiting.path, scope=NAME, name=NAME, user_key=user_key, archive=archive)

    def exists(self) -> bool:
        return any(map(os.path.lexists, [*self._pods_files(), self.archive.parent]))

    def _pods_files(self) -> list[Path]:
        return [path for file in self.files for path in (file.path, _copy_of(file))]

    def records(self) -> Iterator[Record]:
        return map(dated, self.waiting.read())

    def leftovers(self) -> list[Path]:
        copies = map(_copy_of, self.files)
        return [*super().leftovers(), *(copy for copy in copies if copy.is_file() and not copy.is_symlink())]

    def prune(self, limits: Limits, *, now: datetime | None = None, dry_run: bool = False) -> Pruned:
        """Only maxAgeDays applies. What the pods have evicted is moved to the archive under any limits."""
        moment = seconds(now)
        cutoff = limits.created_before(moment)

        def too_old(messages: list[Record]) -> list[str | None]:
            return ["age" if time < cutoff else None for time in _turn_times(messages)]

        messages, damaged = self.waiting.read(), False
        is_due = any(too_old(messages)) or self._is_abandoned(cutoff)
        if not dry_run and (is_due or self.needs_repair() or self.waiting.evicted.path.exists()):
            with self.locked():
                with FileLock(self.waiting.evicted.path):
                    damaged = bool(self._evict(self.waiting.evicted, _as_the_pod_said, moment).damaged)
                if is_due:
                    lines = self._evict(self.waiting, too_old, moment)
                    messages, damaged = [message for _, message in lines.messages], damaged or bool(lines.damaged)
        if not dry_run:
            self._tidy()
        reasons = too_old(messages)
        left = (_time_of(message) for message, reason in zip(messages, reasons, strict=True) if not reason)
        return PrunedBacklog.of(filter(None, reasons), left, damaged=damaged)

    def evict(self, reasons: Reasons, now: datetime) -> int:
        """Archive chosen waiting messages. Returns how many."""
        with self.locked():
            lines = self._evict(self.waiting, reasons, seconds(now))
        return sum(map(bool, reasons([message for _, message in lines.messages])))

    def _is_abandoned(self, cutoff: float) -> bool:
        """Whether the file is empty or was last written too long ago. A damaged line has no other date."""
        try:
            status = self.path.lstat()
        except FileNotFoundError:
            return False
        return not status.st_size or status.st_mtime < cutoff

    def _evict(self, file: BacklogFile, reasons: Reasons, now: float) -> Lines:
        """Archive some messages, and quarantine the damaged lines. Returns what the file held. It must be locked."""
        if not file.path.exists():
            return Lines([], [])
        lines = Lines.of(file)
        fates = list(zip(lines.messages, reasons([message for _, message in lines.messages]), strict=True))
        kept = b"".join(b"\n" + line for (line, _), reason in fates if not reason)
        evicted = [marked(dated(unmarked(message)), reason, now) for (_, message), reason in fates if reason]
        if evicted or lines.damaged:
            durable.make_directories(self.archive.parent)
            if lines.damaged:
                remains = durable.temporary_name(self.archive)
                with durable.created(remains, like=[file.path]) as descriptor:
                    durable.write_all(descriptor, b"\n".join(lines.damaged))
                    os.fsync(descriptor)
                sidecar.quarantine(remains, self.archive)
            durable.remove_file(_copy_of(file))  # It is what a killed edit left, of messages that the file still has.
            self._sidecar.replace(file.path, kept, evicted)
        if not kept:
            durable.remove_file(file.path)
        return lines

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime | None = None) -> Restored:
        """The messages wait again, in the order in which they were said, and the pods flush them."""
        moment = seconds(now)
        with self.locked():
            # An edit would drop the damaged lines.
            lines = self._evict(self.waiting, lambda messages: [None] * len(messages), moment)
        present, returning, outcomes = {message["id"] for _, message in lines.messages}, [], []
        for record in records:
            message = {name: value for name, value in unmarked(record).items() if name != "created_at"}
            if layout.user_key(str(message.get("user"))) != self.user_key:
                outcomes.append("conflict")
            elif _time_of(message) < limits.created_before(moment):
                outcomes.append("too_old")
            elif message["id"] in present:
                outcomes.append("present")
            else:
                present.add(message["id"])
                returning.append(message)
                outcomes.append("restored")
        if returning:
            self.waiting.append(returning)
        # This also syncs the file, which an append does not, before the caller takes the archived copies away.
        self.waiting.edit(_in_order)
        return Restored(outcomes)

    def remove(self) -> int:
        with self.locked(), FileLock(self.waiting.evicted.path):
            removed = sum(map(durable.remove_file, [*self._pods_files(), *self._files()]))
        self._tidy()
        return removed

    def _tidy(self) -> None:
        """Remove the archive's directory if it is empty, or every prune would visit all who ever had a backlog."""
        with contextlib.suppress(OSError):
            self.archive.parent.rmdir()


def dated(message: Record) -> Record:
    """With the field that dates every kind of record."""
    time = _time_of(message)
    return message | {"created_at": None if time == NEVER else format_time(time)}


def _time_of(message: Record) -> float:
    time = parse_time(message.get("at"))
    return NEVER if time is None else time


def _turn_times(messages: list[Record]) -> list[float]:
    return turn_times((message["role"], message["at"]) for message in messages)


def _in_order(messages: list[Record]) -> list[Record]:
    """Whole turns, oldest first."""
    return [message for _, message in sorted(zip(_turn_times(messages), messages, strict=True), key=itemgetter(0))]


def _as_the_pod_said(messages: list[Record]) -> list[str | None]:
    return [str(message.get("reason") or "unknown") for message in messages]


def _copy_of(file: BacklogFile) -> Path:
    return file.path.with_name(f"{file.path.name}.next")
