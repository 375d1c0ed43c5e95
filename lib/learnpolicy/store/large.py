"""Prunes a learn store without holding its entries: a few numbers are kept for each, and the file is read again."""

from __future__ import annotations

import heapq
from array import array
from collections import Counter
from collections.abc import Iterator

from learnpolicy import retention
from learnpolicy.retention import NEVER, Limits
from learnpolicy.store.records import Record, encode, marked
from learnpolicy.store.source import Pruned
from learnpolicy.store.streaming import members
from learnpolicy.store.table import Entry

_FATES = ("kept", "age", "idle", "cap", "repeated")
_KEPT, _CAP, _REPEATED = 0, 3, 4
_UNWRITTEN = b"-"
"""Stands for an entry's line where it is not needed, and saves encoding it."""


class EntryFates:
    """What becomes of each entry of an open file. Raises ValueError or RecursionError if the file is damaged."""

    def __init__(self, descriptor: int, limits: Limits, now: float) -> None:
        self._descriptor, self._now = descriptor, now
        self._fates = fates = bytearray()
        created, active, uses, born = (array("d") for _ in range(4))
        hashes = [array("q") for _ in range(256)]
        for key, value in members(descriptor):
            entry = Entry(key, value, _UNWRITTEN)
            expired = retention.expired([entry], limits, now)
            fates.append(_FATES.index(expired[0][1]) if expired else _KEPT)
            created.append(entry.created)
            active.append(entry.active)
            uses.append(min(entry.rank[0], 1e300))
            born.append(entry.rank[1])
            hashes[hash(key) % 256].append(hash(key))
        for at in shadowed(descriptor, hashes):
            fates[at] = _REPEATED
        if 0 < limits.max_entries < fates.count(_KEPT):
            self._cap(limits.max_entries, uses, born)
        oldest = min((created[at] for at in self._kept()), default=NEVER)
        self.outcome = Pruned(
            evicted={_FATES[fate]: count for fate in range(1, _REPEATED) if (count := fates.count(fate))},
            entries=fates.count(_KEPT),
            oldest=None if oldest == NEVER else retention.to_datetime(oldest),
            undated=sum(created[at] == NEVER for at in self._kept()),
            idle_since=min((active[at] for at in self._kept()), default=NEVER),
        )

    def _kept(self) -> Iterator[int]:
        return (at for at, fate in enumerate(self._fates) if fate == _KEPT)

    def _cap(self, limit: int, uses: array[float], born: array[float]) -> None:
        """As `retention.over_cap` chooses. Only the smaller side of the dividing line is held in memory."""
        excess = self._fates.count(_KEPT) - limit
        ranks = ((uses[at], born[at], at) for at in self._kept())
        lowest_kept = heapq.nlargest(limit, ranks)[-1] if limit < excess else heapq.nsmallest(excess + 1, ranks)[-1]
        for at in self._kept():
            if (uses[at], born[at], at) < lowest_kept:
                self._fates[at] = _CAP

    def next_file(self) -> Iterator[bytes]:
        """In the layout of `Table.serialise`."""
        lead = b"{\n"
        for fate, (key, value) in zip(self._fates, members(self._descriptor), strict=True):
            if fate == _KEPT:
                yield lead + encode({key: value})[1:-1]
                lead = b",\n"
        yield b"\n}\n" if self.outcome.entries else b"{}\n"

    def evicted(self) -> Iterator[Record]:
        for fate, (key, value) in zip(self._fates, members(self._descriptor), strict=True):
            if _KEPT < fate < _REPEATED:
                yield marked(with_id(key, value), _FATES[fate], self._now)


def shadowed(descriptor: int, hashes: list[array[int]]) -> Iterator[int]:
    """The places of members whose key comes again, so that no JSON reader sees them. `hashes` are all the keys'."""
    suspects = {each for some in hashes for each, count in Counter(some).items() if count > 1}
    last: dict[str, int] = {}
    for at, (key, _) in enumerate(members(descriptor) if suspects else ()):
        if hash(key) in suspects:
            if key in last:
                yield last[key]
            last[key] = at


def with_id(key: str, value: object) -> Record:
    """A member of the file as `Entry.record` gives it."""
    record = value if isinstance(value, dict) else {"value": value}
    return record | {"id": key} if record.get("id") is None else record
