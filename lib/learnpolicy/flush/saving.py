"""Writing the facts of one reply into a memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Protocol

from learnpolicy.fact import Fact
from learnpolicy.flush.exchange import SEARCH_RESULTS
from learnpolicy.flush.facts import identity
from learnpolicy.flush.guard import CommitGuard


class Memory(Protocol):
    """Where facts go. Its methods are called from the flush's thread.

    It may also have `known(facts) -> Iterable[str]`, giving stored texts that may equal these facts. Without it, each
    fact is searched for. And it may have `renew(facts, guard)`, which gets the stored facts that were said again, each
    with its new time. Without it, they keep their first date.
    """

    def search(self, query: str, limit: int, /) -> Iterable[str]:
        """Stored texts that match."""

    def commit(self, facts: Sequence[Fact], guard: CommitGuard, /) -> None:
        """Store new facts durably, or raise. Call `guard.check()` just before each write."""


def save(facts: Sequence[Fact], memory: Memory, guard: CommitGuard) -> int:
    """Returns how many were new."""
    stored = {identity(text): text for text in _candidates(facts, memory, guard)}
    new, again = [], []
    for fact in facts:
        if (old := stored.get(identity(fact))) is None:
            new.append(fact)
        elif getattr(old, "said_at", 0) < fact.said_at:
            again.append(Fact(old, fact.said_at, key=getattr(old, "key", None), through=fact.through))
    # First, because a commit may evict the facts that were said longest ago.
    if again and (renew := getattr(memory, "renew", None)):
        guard.check()
        renew(again, guard)
    if new:
        guard.check()
        memory.commit(new, guard)
    return len(new)


def _candidates(facts: Sequence[Fact], memory: Memory, guard: CommitGuard) -> Iterable[str]:
    if facts and (known := getattr(memory, "known", None)):
        yield from known(facts)
    else:
        for fact in facts:
            guard.check()
            yield from memory.search(fact, SEARCH_RESULTS)
