"""What the backends share, and how facts go into a memory of which we know only its public methods."""

from __future__ import annotations

import functools
import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from learnpolicy import policy
from learnpolicy.flush import CommitGuard
from learnpolicy.flush.result import FlushError

SOURCE = "pre_compaction_flush"
CANDIDATES = 50

_RAW_TURN = re.compile(r"User: .*\nAssistant: ", re.DOTALL)
_CITATION = re.compile(r" \(Memory record: [^()]*\)$")

Row = tuple[Any, Any]
"""A stored text and its metadata, either of which may be anything."""


class Backend:
    def __init__(self, memory: Any, owner: dict[str, str]) -> None:
        self.memory = memory
        self.adapter: Any = getattr(memory, "memory_adapter", None)
        self.owner = owner

    @property
    def name(self) -> str:
        """What the report calls it."""
        provider = getattr(self.memory, "provider", None)
        return provider if isinstance(provider, str) else "custom"

    @property
    def directory(self) -> str:
        """The data directory that holds it, or "" if none does."""
        return ""

    def search(self, query: str, limit: int) -> list[str]:
        return self.facts_among(self.find(query))[:limit]

    def find(self, query: str) -> Iterable[Row]:
        search = getattr(self.memory, "search_long_term", None) or getattr(self.memory, "search", None)
        for hit in (search(query, limit=CANDIDATES) if search else None) or []:
            record = hit.get("item", hit) if isinstance(hit, Mapping) else {"text": getattr(hit, "content", hit)}
            yield record.get("text") or record.get("content") or record.get("memory"), record.get("metadata")

    def facts_among(self, rows: Iterable[Row]) -> list[str]:
        """Leave out other people's rows, and the turns that PraisonAI stores verbatim.

        Shown the very turn that it is reading, a model would take the fact for saved.
        """
        return [
            _CITATION.sub("", text)
            for text, metadata in rows
            if isinstance(text, str) and not _RAW_TURN.match(text) and self._owns(metadata)
        ]

    def _owns(self, metadata: Any) -> bool:
        if not isinstance(metadata, Mapping):
            return True
        return all(metadata.get(key) in (None, self.owner.get(key)) for key in ("user_id", "session_id"))

    def metadata(self) -> dict[str, str]:
        return {**self.owner, "source": SOURCE}

    def commit(self, facts: Sequence[str], guard: CommitGuard) -> None:
        store = getattr(self.memory, "store_long_term", None) or getattr(self.memory, "add_long_term", None)
        if store is None:
            raise FlushError(f"the agent's memory, a {type(self.memory).__name__}, has no store_long_term")
        delete = getattr(self.memory, "delete_long_term", None)
        for fact in facts:
            guard.check()
            identifier = store(fact, metadata=self.metadata())
            if delete and identifier:
                guard.undo_with(functools.partial(delete, identifier))


def oldest_kept() -> float:
    """A fact made before this time is on its way to the archive, so the same fact told again is no duplicate."""
    days = policy.current().max_age_days
    return time.time() - days * 86_400 if days else -math.inf


def best_matches(query: str, rows: Iterable[Row]) -> list[Row]:
    """The rows that share most words with a query, for stores that have no search worth the name."""
    words = set(query.casefold().split())
    scored = [(sum(word in text for word in words), row) for row in rows for text in [str(row[0]).casefold()]]
    return [row for score, row in sorted(scored, key=lambda pair: -pair[0]) if score]
