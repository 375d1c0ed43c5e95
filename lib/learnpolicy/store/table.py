"""A learn store in memory. Each entry keeps its line of the file, so that writing the store is a join."""

from __future__ import annotations

import codecs
import json
import math
from operator import attrgetter
from typing import Any

from learnpolicy.retention import NEVER, parse_time
from learnpolicy.store.records import Record, as_record, encode

_OPENING, _BETWEEN, _CLOSING = b"{\n", b",\n", b"\n}\n"


class Entry:
    """One record, never changed, with what retention and search need to know of it."""

    __slots__ = ("active", "created", "key", "line", "lowered", "normal", "rank", "readable", "updated")

    def __init__(self, key: str, value: Any, line: bytes | None = None) -> None:
        record = as_record(value)
        content = record.get("content")
        created = parse_time(record.get("created_at"))
        updated = parse_time(record.get("updated_at"))
        used = parse_time(record.get("last_used"))
        self.key = key
        self.line = line or encode({key: value})[1:-1]
        # A record without text is never returned, but is kept, counted and archived like any other.
        self.readable = isinstance(content, str)
        self.lowered = content.lower() if isinstance(content, str) else ""
        self.normal = self.lowered.strip() if self.readable else None
        self.created = _first(created, updated, NEVER)
        self.updated = _first(updated, created, -math.inf)
        self.active = NEVER if created is updated is used is None else max(created or 0.0, updated or 0.0, used or 0.0)
        self.rank: tuple[float, float] = (use_count(record) if self.readable else -1, _first(created, None, -math.inf))

    def record(self) -> Record:
        """A copy of the record, with all its fields."""
        record = as_record(json.loads("{" + self.line.decode("utf-8", "surrogatepass") + "}").popitem()[1])
        if record.get("id") is None:
            record["id"] = self.key
        return record


def _first(one: float | None, other: float | None, default: float) -> float:
    return one if one is not None else other if other is not None else default


def use_count(record: Record) -> int:
    try:
        return max(0, int(record.get("use_count") or 0))
    except (TypeError, ValueError, OverflowError):
        return 0


class Table:
    """The entries of one store, in the order of the file."""

    def __init__(self, entries: dict[str, Entry] | None = None) -> None:
        self.entries = entries or {}
        self.changed = False
        self._newest_first: list[Entry] | None = None

    @classmethod
    def parse(cls, data: bytes, previous: Table) -> Table:
        """Raises ValueError or RecursionError if `data` is not a JSON object."""
        if data.startswith(_OPENING + b'"') and data.endswith(_CLOSING):
            try:
                return cls(_parse_lines(data, previous))
            except ValueError:
                pass  # Laid out by someone else after all.
        if not data.removeprefix(codecs.BOM_UTF8).strip():
            return cls()
        document = json.loads(data)
        if not isinstance(document, dict):
            raise ValueError("not a JSON object")
        return cls({key: Entry(key, value) for key, value in document.items()})

    def serialise(self) -> bytes:
        if not self.entries:
            return b"{}\n"
        lines = [entry.line for entry in self.entries.values()]
        lines[0] = _OPENING + lines[0]
        lines[-1] += _CLOSING
        return _BETWEEN.join(lines)

    def put(self, key: str, record: Record) -> Entry:
        entry = self.entries[key] = Entry(key, record)
        self.changed, self._newest_first = True, None
        return entry

    def pop(self, key: str) -> Entry:
        self.changed, self._newest_first = True, None
        return self.entries.pop(key)

    def same_as(self, content: str) -> Entry | None:
        normal = content.lower().strip()
        for entry in self.entries.values():
            if entry.normal == normal:
                return entry
        return None

    def newest_first(self) -> list[Entry]:
        if self._newest_first is None:
            self._newest_first = sorted(self.entries.values(), key=attrgetter("updated"), reverse=True)
        return self._newest_first


def _parse_lines(data: bytes, previous: Table) -> dict[str, Entry]:
    """Read a file of our own layout. After another process's write, only the lines that it changed are parsed."""
    known = {entry.line: entry for entry in previous.entries.values()}
    entries = {}
    for line in data[len(_OPENING) : -len(_CLOSING)].split(_BETWEEN):
        entry = known.get(line)
        if entry is None:
            ((key, value),) = json.loads("{" + line.decode() + "}").items()
            entry = Entry(key, value, line)
        entries[entry.key] = entry
    return entries
