"""Writing the facts of one reply into a memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Protocol

from learnpolicy.fact import FORGOTTEN, REPLACED, Fact
from learnpolicy.flush.exchange import SEARCH_RESULTS
from learnpolicy.flush.facts import Staged, Staging, identity
from learnpolicy.flush.guard import CommitGuard
from learnpolicy.flush.transcript import Utterance

# Facts are ordered by their times, so each is dated at least this much later than the one before.
_TICK = 1e-6


class Memory(Protocol):
    """Where facts go. Its methods are called from the flush's thread.

    It may also have `known(facts) -> Iterable[str]`, giving stored texts that may equal these facts. Without it, each
    fact is searched for. And it may have `renew(facts, guard)`, which gets the stored facts that were said again, each
    with its new time. Without it, they keep their first date. And it may have `revise(facts, evictions, guard)`, which
    commits new facts and takes out stored ones, each given with its reason. Only then is the model shown stored facts.
    """

    def search(self, query: str, limit: int, /) -> Iterable[str]:
        """Stored texts that match."""

    def commit(self, facts: Sequence[Fact], guard: CommitGuard, /) -> None:
        """Store new facts durably, or raise. Call `guard.check()` just before each write."""


class FactChange(NamedTuple):
    facts: list[Fact]
    unsaid: set[str]
    """The facts that may only be new, because the user's words have too little of them to renew a stored one."""
    evictions: list[tuple[Fact, str]]


def change_of(staging: Staging, said: Sequence[Utterance], through: str, after: float) -> FactChange:
    """Date the staged facts, each later than `after` and than the one before. Nothing evicts what was said after it."""
    facts: list[Fact] = []
    evictions: dict[str, tuple[Fact, str]] = {}
    replaced_in: dict[str, int] = {}

    def dated_by(staged: Staged) -> int:
        return staged.basis.turn if staged.basis.is_quoted else len(said) - 1

    def evict(old: Any, reason: str, at: float) -> None:
        if isinstance(old, Fact) and old.said_at <= at:
            evictions[identity(old)] = (old, reason)
        else:
            staging.refused["newerFact"] += 1

    for staged in sorted(staging.facts.values(), key=dated_by):
        after = max(said[dated_by(staged)].at, after + _TICK)
        turn = said[staged.basis.turn].digest
        facts.append(Fact(staged.text, after, through=through, cues=staged.cues, turn=turn))
        if staged.basis.is_said and staged.basis.turn > replaced_in.get(key := identity(staged.text), len(said)):
            evictions.pop(key, None)  # The user has gone back on their correction.
        for old in staged.replaces:
            if identity(old) != identity(staged.text):
                evict(old, REPLACED, after)
                replaced_in[identity(old)] = staged.basis.turn
    for old in staging.forget:
        evict(old, FORGOTTEN, max(after, said[-1].at))
    unsaid = {each.text for each in staging.facts.values() if not each.basis.is_said}
    return FactChange([fact for fact in facts if identity(fact) not in evictions], unsaid, list(evictions.values()))


def save(change: FactChange, memory: Memory, guard: CommitGuard) -> int:
    """Returns how many facts were new."""
    stored = {identity(text): text for text in _candidates(change.facts, memory, guard)}
    new, again = [], []
    for fact in change.facts:
        if (old := stored.get(identity(fact))) is None:
            new.append(fact)
        elif getattr(old, "said_at", 0) < fact.said_at and fact not in change.unsaid:
            again.append((old if isinstance(old, Fact) else Fact(old)).renewed_by(fact))
    # First, because a commit may evict the facts that were said longest ago.
    if again and (renew := getattr(memory, "renew", None)):
        guard.check()
        renew(again, guard)
    if change.evictions:
        guard.check()
        memory.revise(new, change.evictions, guard)  # type: ignore[attr-defined]
    elif new:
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
