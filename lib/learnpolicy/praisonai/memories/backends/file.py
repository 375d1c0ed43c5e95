"""FileMemory: one rename of long_term.json."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from learnpolicy import lock, policy
from learnpolicy.fact import Fact, is_fact
from learnpolicy.flush import CommitGuard
from learnpolicy.memory import recalls
from learnpolicy.memory.files import MemoryFile, directory_name, directory_names
from learnpolicy.memory.forgetting import forget_file_turns, turns_to_forget
from learnpolicy.memory.limits import over_max_facts
from learnpolicy.praisonai.memories.backends.base import SearchHit
from learnpolicy.praisonai.memories.backends.local import LocalBackend
from learnpolicy.praisonai.memories.file_memory import data_directory, long_term_items
from learnpolicy.retention import tighter
from learnpolicy.store.records import as_record

# Above the 0.8 of the turns that PraisonAI stores verbatim: with recall off, it shows the ten most important items.
IMPORTANCE = 0.9


class FileBackend(LocalBackend):
    def __init__(self, memory: Any, owner: dict[str, Any]) -> None:
        super().__init__(Path(os.path.abspath(memory.long_term_file)), owner)
        self._directory = data_directory(memory)
        self._state = weakref.ref(memory._learnpolicy) if hasattr(memory, "_learnpolicy") else None
        self.is_its_users = not self.person or self.path.parent.name in directory_names(self.person)
        self._own_limit = int(memory.config.get("long_term_limit") or 0)

    @classmethod
    def memory_for(cls, memory: Any, person: str) -> Any:
        settings = {name: value for name, value in memory.config.items() if name in memory.DEFAULT_CONFIG}
        return type(memory)(
            user_id=directory_name(person), base_path=os.path.abspath(memory.base_path), config=settings
        )

    def _beside(self, person: str) -> Path:
        return self.path.parent.with_name(directory_name(person)) / self.path.name

    @property
    def name(self) -> str:
        return "file"

    @property
    def directory(self) -> str:
        return self._directory

    @property
    def _source(self) -> MemoryFile:
        return MemoryFile(self.path.parent, "long_term")

    def _read(self, patience: float) -> list[Any]:
        items = long_term_items(self.path, self._state() if self._state else None)
        return [item for item in items if isinstance(item, dict) and is_fact(item.get("metadata"))]

    def _rows(self, stored: list[Any]) -> Iterable[SearchHit]:
        return (
            SearchHit(item.get("content"), item["metadata"], item.get("id"), item.get("created_at")) for item in stored
        )

    def _fields(self, fact: Fact) -> dict[str, Any]:
        return {"metadata": self.metadata(fact), "created_at": fact.said_at, "updated_at": fact.said_at}

    def commit(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        self._revise(facts, (), guard)

    def _revise(self, facts: Sequence[Fact], evictions: Sequence[tuple[Fact, str]], guard: CommitGuard) -> None:
        reasons = {old.key: reason for old, reason in evictions}
        forget_file_turns(self.path.parent, turns_to_forget(evictions), guard.remaining())
        fixed = {"access_count": 0, "importance": IMPORTANCE}
        added = {os.urandom(8).hex(): fact for fact in facts}

        def last_check() -> None:
            """All that is slow comes before it, so that only the rename is left to race with the deadline."""
            guard.check()
            guard.undo_with(lambda: self._remove(set(added)))

        source, limit = self._source, tighter(policy.current().max_facts, self._own_limit)
        with source.editing(guard.remaining()) as document:
            items = document.items
            leaving = {
                at: reasons.get(item.get("id")) for at, item in items.items() if reasons and isinstance(item, dict)
            }
            evicted = [(items.pop(at), reason) for at, reason in leaving.items() if reason]
            for key, fact in added.items():
                items[key] = {"id": key, "content": str(fact), **self._fields(fact), **fixed}
            excess = over_max_facts(items, limit, recalls.unsaved.of(self.path))
            source.save(document, evicted + [(items.pop(key), "cap") for key in excess], guard=last_check)

    def renew(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        source, by_id = self._source, {fact.key: fact for fact in facts}
        with source.editing(guard.remaining()) as document:
            for item in map(as_record, document.items.values()):
                if is_fact(item.get("metadata")) and item.get("id") in by_id:
                    item.update(self._fields(by_id[item.get("id")]))
            source.save(document, guard=guard.check)

    def _remove(self, ids: set[str]) -> None:
        if self.path.exists():
            with (source := self._source).editing(lock.TIMEOUT) as document:
                document.items = {
                    at: item for at, item in document.items.items() if as_record(item).get("id") not in ids
                }
                source.save(document)

    def _save_recalls(self, recalled: Mapping[Any, float]) -> None:
        if self.path.exists():
            with (source := self._source).editing(1) as document:
                facts = [item for item in map(as_record, document.items.values()) if is_fact(item.get("metadata"))]
                if found := [item for item in facts if item.get("id") in recalled]:
                    for item in found:
                        item["metadata"]["recalled_at"] = recalled[item["id"]]
                    source.save(document)
