"""Turns evicted records into objects. The same records give the same objects, so a retry stores nothing twice."""

import io
import json
import tempfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import date
from typing import IO

from learnpolicy.layout import user_key
from learnpolicy.retention import format_time, parse_time
from learnpolicy.store.records import Record, encode
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.address import Address, OwnerOf

ENVELOPE = "learnpolicy"
"""The one field that shipping adds to a record: whose it is and where it came from."""
OBJECT_BYTES = 2 << 20
SPILL_BYTES = 8 << 20
_YEAR_9999 = 253_370_764_800

_Group = tuple[str, int]


def evicted_at(record: Record) -> float | None:
    """None for a record that stock PraisonAI archived, whose clock starts when we first see it."""
    seconds = parse_time(record.get("evicted_at"))
    return seconds if seconds is not None and 0 <= seconds < _YEAR_9999 else None


def stamped(record: Record, seconds: float) -> Record:
    return record | {"evicted_at": format_time(seconds)}


def rows(content: bytes) -> Iterator[tuple[bytes, Record]]:
    """Each line of an object, with its record."""
    return ((line, json.loads(line)) for line in io.BytesIO(content))


def address_of(key: keys.ObjectKey, record: Record, user: str | None) -> Address:
    """The store that a shipped record came from. `user` stands in where the record does not carry its owner's id."""
    envelope = record[ENVELOPE]
    user = envelope["user"] or user
    return Address(
        location=envelope["directory"],
        scope=keys.text_of(key.scope),
        name=envelope["store"],
        kind=keys.text_of(key.store),
        label="An object",
        user_key=key.user,
        user=user if user and user_key(user) == key.user else None,
    )


class Batch:
    """One store's records, grouped by owner and day.

    They are all read before any is shipped, so a damaged file ships nothing.
    """

    def __init__(self, records: Iterable[Record], address: Address, owner_of: OwnerOf, first_seen: float) -> None:
        """`first_seen` dates the records that have no time of eviction."""
        self.records = 0
        self._address = address
        self._lines: dict[_Group, bytearray] = defaultdict(bytearray)
        self._spilled: dict[_Group, list[tuple[int, int]]] = defaultdict(list)
        self._spill: IO[bytes] | None = None
        held, store = 0, {"directory": address.location, "store": address.name}
        for record in records:
            if (seconds := evicted_at(record)) is None:
                record, seconds = stamped(record, first_seen), first_seen
            key, user = owner_of(record)
            line = encode(record | {ENVELOPE: {"user": user, **store}}).rstrip() + b"\n"
            self._lines[key, int(seconds // keys.DAY)] += line
            self.records += 1
            if (held := held + len(line)) > SPILL_BYTES:
                self._move_to_disk()
                held = 0

    def _move_to_disk(self) -> None:
        # An unnamed temporary file, so that a killed Job leaves no entries behind on the disk.
        self._spill = self._spill or tempfile.TemporaryFile()  # noqa: SIM115
        for group, lines in self._lines.items():
            start = self._spill.tell()
            self._spilled[group].append((start, self._spill.write(zlib.compress(lines, 1))))
            lines.clear()

    def objects(self, volume: str) -> Iterator[tuple[keys.ObjectKey, bytes]]:
        """Each object with its content.

        Objects are split within one owner and day, so purging one day does not change the keys of another.
        """
        volume, scope, kind = map(keys.segment, (volume, self._address.scope, self._address.kind))

        def named(user: str, day: date, content: bytes) -> tuple[keys.ObjectKey, bytes]:
            return keys.ObjectKey(user, volume, scope, kind, day, keys.digest(content)), content

        try:
            for group in sorted(self._lines):
                user, day, pending = group[0], keys.day_of(group[1] * keys.DAY), b""
                for chunk in self._chunks(group):
                    pending += chunk
                    while end := pending.find(b"\n", OBJECT_BYTES) + 1:
                        yield named(user, day, pending[:end])
                        pending = pending[end:]
                if pending:
                    yield named(user, day, pending)
        finally:
            if self._spill:
                self._spill.close()

    def _chunks(self, group: _Group) -> Iterator[bytes]:
        for start, length in self._spilled[group]:
            assert self._spill
            self._spill.seek(start)
            yield zlib.decompress(self._spill.read(length))
        yield bytes(self._lines.pop(group))
