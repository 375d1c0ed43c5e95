"""The mem0 adapter. mem0 has no batch, so facts go in one by one and are deleted again if the flush fails."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from learnpolicy.fact import Fact
from learnpolicy.flush import CommitGuard
from learnpolicy.flush.result import FlushError
from learnpolicy.praisonai.memories.backends.base import FactBackend, SearchHit


class Mem0Backend(FactBackend):
    """It calls mem0's client itself, because the adapter names no user and mem0 refuses such calls."""

    @classmethod
    def memory_for(cls, memory: Any, person: str) -> Any:
        return memory

    @property
    def family(self) -> str:
        return "mem0"

    def find(self, query: str, limit: int) -> Iterable[SearchHit]:
        search, query = self.adapter.mem0_client.search, query.strip() or "?"
        if "user_id" in inspect.signature(search).parameters:  # Before mem0 2.
            found = search(query, user_id=self._user(), limit=limit)
        else:
            # No threshold: a fact that matches badly is still recalled if there is room.
            found = search(query, filters={"user_id": self._user()}, top_k=limit, threshold=0.0)
        return [SearchHit(hit.get("memory"), hit.get("metadata") or {}, hit.get("id")) for hit in _results(found)]

    def commit(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        client = self.adapter.mem0_client
        for fact in facts:
            guard.check()
            # Inferring would send the fact to mem0's own model, which may reword it or delete other memories.
            message = [{"role": "user", "content": str(fact)}]
            added = client.add(message, user_id=self._user(), metadata=self.metadata(fact), infer=False)
            for result in _results(added):
                if result.get("id"):
                    guard.undo_with(functools.partial(client.delete, result["id"]))

    def _deleter(self) -> Callable[[Any], object] | None:
        delete: Callable[[Any], object] = self.adapter.mem0_client.delete
        return delete

    def _user(self) -> Any:
        if "user_id" not in self.owner:
            raise FlushError("mem0 needs a user id; give the agent's memory one")
        return self.owner["user_id"]


def _results(reply: Any) -> list[dict[str, Any]]:
    return list(reply.get("results") or [] if isinstance(reply, dict) else reply)
