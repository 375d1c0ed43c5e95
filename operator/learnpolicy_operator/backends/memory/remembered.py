"""One person's facts, verbatim turns and waiting messages, in each kind of store that can evict chosen ones."""

import hashlib
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from learnpolicy import lock
from learnpolicy.fact import FORGOTTEN, is_fact, stored_fact, turn_in
from learnpolicy.memory import sqlite
from learnpolicy.memory.files import MemoryFile
from learnpolicy.retention import parse_time
from learnpolicy.store.records import Record, as_record
from learnpolicy.turns.backlog_file import turn_of
from learnpolicy_operator.api.facts import LATEST, Kind, Remembered
from learnpolicy_operator.archive.address import Owner
from learnpolicy_operator.backends.memory.backlog_source import BacklogSource
from learnpolicy_operator.run.errors import Failure


@dataclass(frozen=True)
class MemoryInFile:
    label: str
    source: MemoryFile
    user_key: str
    owner_of: Callable[[Record], Owner]

    def remembered(self) -> Iterator[Remembered]:
        return filter(None, map(self._entry, self.source.records()))

    def forget(self, keys: Collection[str], now: datetime) -> int:
        with self.source.editing(lock.TIMEOUT) as document:
            entries = {at: self._entry(as_record(item)) for at, item in document.items.items()}
            evicted = [(document.items.pop(at), FORGOTTEN) for at, it in entries.items() if it and it.key in keys]
            if evicted:
                self.source.save(document, evicted, now=now.timestamp())
        return len(evicted)

    def _entry(self, record: Record) -> Remembered | None:
        metadata = record.get("metadata")
        return _stored(self.source.path, record, metadata) if self.owner_of(record).key == self.user_key else None


@dataclass(frozen=True)
class MemoryInSqlite:
    label: str
    database: sqlite.MemoryDatabase
    user_key: str
    owner_of: Callable[[Record], Owner]

    def remembered(self) -> Iterator[Remembered]:
        return filter(None, map(self._entry, self.database.records()))

    def forget(self, keys: Collection[str], now: datetime) -> int:
        rows: dict[str, list[int]] = {}
        with self.database.connected(write=True) as connection:
            for row, record in sqlite.rows_in(connection):
                if (entry := self._entry(record)) and entry.key in keys:
                    rows.setdefault(record["table"], []).append(row)
        return sum(self.database.evict(table, found, FORGOTTEN, now.timestamp()) for table, found in rows.items())

    def _entry(self, record: Record) -> Remembered | None:
        metadata = sqlite.metadata_of(record.get(sqlite.TABLES[record["table"]].metadata))
        return _stored(self.database.path, record, metadata) if self.owner_of(record).key == self.user_key else None


@dataclass(frozen=True)
class MemoryInBacklog:
    label: str
    source: BacklogSource

    def remembered(self) -> Iterator[Remembered]:
        return self._entries(self.source.waiting.read())

    def forget(self, keys: Collection[str], now: datetime) -> int:
        def reasons(messages: list[Record]) -> list[str | None]:
            return [FORGOTTEN if entry.key in keys else None for entry in self._entries(messages)]

        try:
            # A flush that has read these messages would save their facts after they had gone.
            with self.source.waiting.flushing():
                return self.source.evict(reasons, now)
        except lock.LockTimeout:
            raise Failure("StoreBusy", f"{self.label} is being flushed; run again", retry=True) from None

    def _entries(self, messages: list[Record]) -> Iterator[Remembered]:
        turn = begun_by = ""
        for message in messages:
            if message["role"] == "user":
                turn, begun_by = turn_of(message), message["id"]
            at = parse_time(message["at"])
            yield _remembered(
                "waiting", self.source.path, message["id"], message["text"], at, turn=turn, begun_by=begun_by
            )


def _stored(place: Path, record: Record, metadata: Any) -> Remembered | None:
    """None for a hidden fact, and for whatever the agent's own code has stored."""
    if not isinstance(text := record.get("content"), str):
        return None
    fact = stored_fact(text, metadata, created=record.get("created_at"))
    if is_fact(metadata) and not fact.hidden:
        return _remembered("fact", place, record.get("id"), text, fact.said_at, turn=fact.turn, cues=fact.cues)
    if turn := turn_in(text):
        return _remembered("verbatim", place, record.get("id"), text, fact.said_at, turn=turn)
    return None


def _remembered(kind: Kind, place: Path, id: object, text: str, at: float | None, **notes: str) -> Remembered:
    texts = {"place": str(place), "id": str(id), "text": text}
    key = hashlib.sha256(ascii(texts).encode()).hexdigest()[:32]
    encodable = {name: value.encode(errors="replace").decode() for name, value in (texts | notes).items()}
    return Remembered(kind=kind, key=key, said_at=at if at and 0 < at <= LATEST else 0, **encodable)
