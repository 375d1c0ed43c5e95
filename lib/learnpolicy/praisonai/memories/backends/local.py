"""What file and sqlite memory share: all of a person's facts can be read at once, and are ranked and bounded by us.

These backends hold a path and not PraisonAI's memory, whose cache they would keep alive.
"""

from __future__ import annotations

import copy
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from learnpolicy import policy
from learnpolicy.fact import Fact
from learnpolicy.memory import recalls
from learnpolicy.praisonai.memories.backends.base import FactBackend, SearchHit
from learnpolicy.recall.ranker import Ranker


class LocalBackend(FactBackend):
    def __init__(self, path: Path, owner: dict[str, Any]) -> None:
        super().__init__(None, owner)
        self.path = path
        self._cached: tuple[object, list[Fact]] = (None, [])

    @property
    def key(self) -> Hashable:
        return str(self.path), self._identity

    @property
    def family(self) -> str:
        usual = self._beside(self.person) if self.person else None
        return str(self._beside("_")) if usual == self.path else f"{self.path}\0{'' if self.person else self._identity}"

    def _for(self, owner: dict[str, Any]) -> FactBackend:
        other = copy.copy(self)
        other.owner, other._cached = owner, (None, [])
        if self.person and self._beside(self.person) == self.path:
            other.path = self._beside(other.person) or self.path
        return other

    def _beside(self, person: str) -> Path | None:
        """Where PraisonAI would keep this person's facts."""
        raise NotImplementedError

    @property
    def cached(self) -> int:
        """How many facts `facts` has kept."""
        return len(self._cached[1])

    def _version(self) -> Any:
        """Something that differs whenever a stored fact does, as cheaply as it can be had."""
        return self._read(patience=1)

    def _parse(self, version: Any) -> list[Fact]:
        return self.facts_among(self._rows(version))

    def _read(self, patience: float) -> list[Any]:
        """What is stored of the facts."""
        raise NotImplementedError

    def _rows(self, stored: list[Any]) -> Iterable[SearchHit]:
        raise NotImplementedError

    def _save_recalls(self, recalled: Mapping[Any, float]) -> None:
        raise NotImplementedError

    def facts(self) -> list[Fact]:
        """The store is read each time, so that nothing erased or evicted is returned. Only the parsing is saved."""
        before, facts = self._cached
        version = self._version()
        if (version, policy.current().max_age_days) != before:
            facts = self._parse(version)
            self._cached = ((version, policy.current().max_age_days), facts)
        return facts

    def known(self, facts: Sequence[str] = ()) -> list[Fact]:
        # A read may wait as long as the longest flush would. The caller has its own deadline.
        return sorted(self.facts_among(self._rows(self._read(patience=60))), key=attrgetter("said_at"))

    def search(self, query: str, limit: int) -> list[Fact]:
        facts = self.known()
        return [facts[at] for at in Ranker().rank([fact.with_cues for fact in facts], query)[:limit]]

    def bookmarks(self) -> Collection[str]:
        return {fact.through for fact in self.known()}

    def note_recalled(self, facts: Iterable[Fact]) -> None:
        if keys := [fact.key for fact in facts]:
            recalls.unsaved.note(self.path, keys, self._save_recalls)
