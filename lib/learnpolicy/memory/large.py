"""Prunes a file of memory without holding its items: a few numbers are kept for each, and the file is read again."""

from __future__ import annotations

from array import array
from collections.abc import Iterator
from typing import Any

from learnpolicy.memory.limits import fact_rank
from learnpolicy.retention import NEVER, Limits, to_datetime
from learnpolicy.store.large import shadowed
from learnpolicy.store.records import created, encode
from learnpolicy.store.source import Pruned
from learnpolicy.store.streaming import members

_KEPT, _AGE, _CAP, _REPEATED = range(4)
_REASONS = {_AGE: "age", _CAP: "cap"}


class ItemFates:
    """What becomes of each item of an open file. Raises ValueError or RecursionError if the file is damaged."""

    def __init__(self, descriptor: int, brackets: str, limits: Limits, now: float) -> None:
        self._descriptor, self._brackets = descriptor, brackets
        self._fates = fates = bytearray()
        cutoff, facts = limits.created_before(now), array("q")
        times, used, said = (array("d") for _ in range(3))
        hashes = [array("q") for _ in range(256)]
        for at, (key, item) in enumerate(members(descriptor, brackets)):
            times.append(created(item))
            fates.append(_AGE if times[at] < cutoff else _KEPT)
            if limits.max_facts and (rank := fact_rank(item, {})):
                facts.append(at)
                used.append(rank[0])
                said.append(rank[1])
            if brackets == "{}":
                hashes[hash(key) % 256].append(hash(key))
        for at in shadowed(descriptor, hashes):
            fates[at] = _REPEATED
        # The same order as `over_max_facts`. Two stable sorts use less memory than a tuple for each fact.
        order = sorted((fact for fact, at in enumerate(facts) if fates[at] == _KEPT), key=said.__getitem__)
        order.sort(key=used.__getitem__)
        for fact in order[: -limits.max_facts]:
            fates[facts[fact]] = _CAP
        left = array("d", (time for time, fate in zip(times, fates, strict=True) if fate == _KEPT))
        oldest = min(left, default=NEVER)
        evicted = {reason: fates.count(fate) for fate, reason in _REASONS.items() if fate in fates}
        self.outcome = Pruned(evicted, len(left), None if oldest == NEVER else to_datetime(oldest), left.count(NEVER))

    def _members(self) -> Iterator[tuple[int, tuple[str, Any]]]:
        return zip(self._fates, members(self._descriptor, self._brackets), strict=True)

    def next_file(self) -> Iterator[bytes]:
        opening, closing = self._brackets[0], self._brackets[1]
        yield opening.encode()
        lead = b"\n"
        for fate, (key, item) in self._members():
            if fate == _KEPT:
                yield lead + (encode({key: item})[1:-1] if opening == "{" else encode(item))
                lead = b",\n"
        yield f"\n{closing}\n".encode()

    def evicted(self) -> Iterator[tuple[Any, str]]:
        """Each item with its reason."""
        return ((item, _REASONS[fate]) for fate, (_, item) in self._members() if fate in _REASONS)
