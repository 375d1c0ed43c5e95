"""The chroma adapter: embed everything first, then add it in one batch."""

from __future__ import annotations

import importlib
import os
import uuid
from collections.abc import Iterable, Sequence
from typing import Any

from learnpolicy.flush import CommitGuard
from learnpolicy.praisonai.backends.base import CANDIDATES, Backend, Row

_PATIENCE = 60.0


class ChromaBackend(Backend):
    _embedded: dict[str, Any]

    @property
    def directory(self) -> str:
        return os.path.dirname(os.path.abspath(str(self.memory.cfg.get("rag_db_path") or self.memory.long_db)))

    def find(self, query: str) -> Iterable[Row]:
        return self._nearest(self._embed([query]))

    def known(self, facts: Sequence[str]) -> list[str]:
        # Kept for the commit that follows, which would otherwise pay for the same embeddings again.
        self._embedded = dict(zip(facts, self._embed(facts), strict=True))
        return self.facts_among(self._nearest(list(self._embedded.values())))

    def commit(self, facts: Sequence[str], guard: CommitGuard) -> None:
        embeddings = [self._embedded[fact] for fact in facts]
        self._embedded = {}
        ids = [uuid.uuid4().hex for _ in facts]
        collection = self.adapter.collection
        guard.check()
        guard.undo_with(lambda: collection.delete(ids=ids))
        collection.add(ids=ids, documents=list(facts), embeddings=embeddings, metadatas=[self.metadata()] * len(ids))

    def _embed(self, texts: Sequence[str]) -> list[Any]:
        # With the default model, which is what the adapter stores with whatever the memory's `embedder` says.
        embedding = importlib.import_module("praisonaiagents.embedding").embedding
        return list(embedding(list(texts), timeout=_PATIENCE).embeddings)

    def _nearest(self, embeddings: list[Any]) -> Iterable[Row]:
        found = self.adapter.collection.query(
            query_embeddings=embeddings, n_results=CANDIDATES, include=["documents", "metadatas"]
        )
        for documents, metadatas in zip(found["documents"], found["metadatas"], strict=True):
            yield from zip(documents, metadatas, strict=True)
