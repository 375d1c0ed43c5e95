"""The chroma adapter: embed everything first, then add it in one batch."""

from __future__ import annotations

import importlib
import os
import re
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from learnpolicy import layout
from learnpolicy.fact import SOURCE, Fact
from learnpolicy.flush import CommitGuard
from learnpolicy.flush.result import FlushError
from learnpolicy.praisonai.memories.backends.base import CANDIDATES, FactBackend, SearchHit, file_name_part, like

_PATIENCE = 60.0
_COLLECTION = re.compile(r"(?!.*\.\.)[\w.-]{0,55}[^\W_]", re.ASCII)


class ChromaBackend(FactBackend):
    _embedded: dict[str, Any] = {}

    @property
    def directory(self) -> str:
        return os.path.dirname(_path(self.memory))

    @classmethod
    def memory_for(cls, memory: Any, person: str) -> Any:
        """A directory beside the shared one, as PraisonAI would make for this user id."""
        if (name := file_name_part(person)) is None:
            return None
        path, collection = _usual(memory, person)
        return like(memory, user_id=name, rag_db_path=path, collection_name=collection)

    @property
    def _place(self) -> tuple[str, str]:
        return _path(self.memory), str(self.memory.cfg.get("collection_name"))

    @property
    def family(self) -> str:
        if self._place == _usual(self.memory, self.person):
            return f"chroma\0{self.directory}"
        return "\0".join(("chroma", *self._place, "" if self.person else self._identity))

    def _for(self, owner: dict[str, Any]) -> FactBackend:
        person = str(owner.get("user_id", ""))
        if person == self.person or self._place != _usual(self.memory, self.person):
            return super()._for(owner)
        if (memory := self.memory_for(self.memory, person)) is None:
            raise FlushError("a person's chroma memory cannot be opened")
        return type(self)(memory, owner)

    def find(self, query: str, limit: int) -> Iterable[SearchHit]:
        """The nearest, and then others: the index is approximate, and can miss facts that lie beside many alike."""
        nearest = list(self._nearest(self._embed([query or " "]), limit))
        if len(nearest) == limit:
            return nearest
        stored = self.adapter.collection.get(where={"source": SOURCE}, limit=limit, include=["documents", "metadatas"])
        found, rows = (
            {hit.key for hit in nearest},
            map(SearchHit, stored["documents"], stored["metadatas"], stored["ids"]),
        )
        return [*nearest, *(row for row in rows if row.key not in found)]

    def known(self, facts: Sequence[str]) -> list[Fact]:
        # Kept for the commit that follows, which would otherwise pay for the same embeddings again.
        self._embedded = dict(zip(facts, self._embed(facts), strict=True))
        return self.facts_among(self._nearest(list(self._embedded.values()), CANDIDATES))

    def commit(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        embedded, self._embedded = self._embedded, {}
        embeddings = [embedded[fact] for fact in facts] if embedded.keys() >= set(facts) else self._embed(facts)
        ids, metadata = [uuid.uuid4().hex for _ in facts], list(map(self.metadata, facts))
        collection = self.adapter.collection
        guard.check()
        guard.undo_with(lambda: collection.delete(ids=ids))
        collection.add(ids=ids, documents=list(map(str, facts)), embeddings=embeddings, metadatas=metadata)

    def renew(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        self.adapter.collection.update(ids=[fact.key for fact in facts], metadatas=list(map(self.metadata, facts)))

    def _embed(self, texts: Sequence[str]) -> list[Any]:
        # With the default model, which is what the adapter stores with whatever the memory's `embedder` says.
        embedding = importlib.import_module("praisonaiagents.embedding").embedding
        return list(embedding(list(map(str, texts)), timeout=_PATIENCE).embeddings)

    def _nearest(self, embeddings: list[Any], limit: int) -> Iterable[SearchHit]:
        found = self.adapter.collection.query(
            query_embeddings=embeddings, n_results=limit, where={"source": SOURCE}, include=["documents", "metadatas"]
        )
        for columns in zip(found["documents"], found["metadatas"], found["ids"], strict=True):
            yield from (SearchHit(*row) for row in zip(*columns, strict=True))


def _usual(memory: Any, person: str) -> tuple[str, str]:
    """A person's directory and collection. Chroma takes only some ASCII names; PraisonAI's is used if it is one."""
    collection = f"memory_{person}" if _COLLECTION.fullmatch(person) else f"memory_{layout.user_key(person)[:32]}"
    return os.path.join(os.path.dirname(_path(memory)), f"chroma_db_{file_name_part(person)}"), collection


def _path(memory: Any) -> str:
    return os.path.abspath(str(memory.cfg.get("rag_db_path") or memory.long_db))
