"""The mongodb adapter: one journalled insert, in a transaction where the server has them."""

from __future__ import annotations

import importlib
import uuid
from collections.abc import Iterable, Sequence
from datetime import datetime, timezone
from typing import Any

from learnpolicy.flush import CommitGuard
from learnpolicy.flush.facts import MAX_FACT_CHARACTERS
from learnpolicy.praisonai.backends.base import CANDIDATES, SOURCE, Backend, Row

_TRANSACTIONAL = {"RSPrimary", "Mongos", "LoadBalancer"}


class MongoBackend(Backend):
    """All users share one collection, so every query names its user."""

    def find(self, query: str) -> Iterable[Row]:
        score = {"score": {"$meta": "textScore"}}
        return self._rows(
            {"$text": {"$search": query[:MAX_FACT_CHARACTERS]}}, sort=list(score.items()), limit=CANDIDATES
        )

    def known(self, facts: Sequence[str]) -> list[str]:
        return self.facts_among(self._rows({"$or": [{"metadata.source": SOURCE}, {"content": {"$in": list(facts)}}]}))

    def _rows(self, condition: dict[str, Any], **options: Any) -> Iterable[Row]:
        own = {"metadata.user_id": {"$eq": self.owner.get("user_id")}, **condition}
        for document in self.adapter.long_collection.find(own, {"content": 1, "metadata": 1}, **options):
            yield document.get("content"), document.get("metadata")

    def commit(self, facts: Sequence[str], guard: CommitGuard) -> None:
        documents = [self._document(fact, guard) for fact in facts]
        client, collection = self.adapter.client, self.adapter.long_collection
        concern = importlib.import_module("pymongo").WriteConcern(w="majority", j=True)
        guard.check()
        # Before the write, as one whose reply is lost may still have been made.
        guard.undo_with(lambda: collection.delete_many({"_id": {"$in": [document["_id"] for document in documents]}}))
        servers = client.topology_description.server_descriptions().values()
        if _TRANSACTIONAL.isdisjoint(server.server_type_name for server in servers):
            collection.with_options(write_concern=concern).insert_many(documents)
            return
        with client.start_session() as session, session.start_transaction(write_concern=concern):
            collection.insert_many(documents, session=session)
            guard.check()

    def _document(self, fact: str, guard: CommitGuard) -> dict[str, Any]:
        document = {
            "_id": uuid.uuid4().hex,
            "content": fact,
            "metadata": self.metadata(),
            "created_at": datetime.now(timezone.utc),
            "memory_type": "long_term",
        }
        if getattr(self.adapter, "use_vector_search", False):
            guard.check()
            if embedding := self.adapter._get_embedding(fact):
                document["embedding"] = embedding
        return document
