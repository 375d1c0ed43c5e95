"""The mongodb adapter: one journalled insert, in a transaction where the server has them."""

from __future__ import annotations

import contextlib
import importlib
import re
import uuid
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

from learnpolicy import databases, layout
from learnpolicy.fact import SOURCE, Fact
from learnpolicy.flush import CommitGuard
from learnpolicy.flush.facts import MAX_FACT_CHARACTERS
from learnpolicy.praisonai.memories.backends.base import FactBackend, SearchHit
from learnpolicy.retention import to_datetime

_TRANSACTIONAL = {"RSPrimary", "Mongos", "LoadBalancer"}
_NOTICE_SECONDS = 2


class MongoBackend(FactBackend):
    """All users share one collection, so every query names its user."""

    is_one_store = True

    @classmethod
    def memory_for(cls, memory: Any, person: str) -> Any:
        return memory

    @property
    def name(self) -> str:
        return databases.reported_as("mongodb", self.adapter.db.name)

    @property
    def family(self) -> str:
        return f"{self.name}\0{'' if self.person else self._identity}"

    def bookmarks(self) -> Collection[str]:
        return {fact.through for fact in self.known(())}

    def erasure_tokens(self) -> frozenset[bytes]:
        """An erasure also leaves its notice in the database, since the pod may have no data directory."""
        tokens = super().erasure_tokens()
        if self.person:
            notices = {"_id": {"$regex": f"^{databases.ERASED}{layout.user_key(self.person)}/"}}
            # A turn does not wait for a server that is down. The notices are read again around each write.
            with contextlib.suppress(Exception), importlib.import_module("pymongo").timeout(_NOTICE_SECONDS):
                tokens |= {mark["_id"].encode() for mark in self.adapter.db[databases.MARKS].find(notices)}
        return tokens

    def find(self, query: str, limit: int) -> Iterable[SearchHit]:
        """The best matches, and then the newest: the text index finds only what shares a word with the query."""
        # Words alone: a quotation mark or a hyphen would be read as an operator.
        words = {"$text": {"$search": re.sub(r'["\\-]', " ", query[:MAX_FACT_CHARACTERS])}}
        yield from self._rows(words, sort=[("score", {"$meta": "textScore"})], limit=limit)
        yield from self._rows({}, sort=[("created_at", -1)], limit=limit)

    def known(self, facts: Sequence[str]) -> list[Fact]:
        return self.facts_among(self._rows({}))

    def _rows(self, condition: dict[str, Any], **options: Any) -> Iterable[SearchHit]:
        # PraisonAI stores a number as a number, and a backlog has every id as text.
        ids = [self.person or None, *([int(self.person)] if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", self.person) else [])]
        own = {"metadata.user_id": {"$in": ids}, "metadata.source": SOURCE, **condition}
        for document in self.adapter.long_collection.find(own, {"embedding": 0}, **options):
            made = document.get("created_at")
            created = made.isoformat() if isinstance(made, datetime) else None
            yield SearchHit(document.get("content"), document.get("metadata"), document["_id"], created)

    def renew(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        for fact in facts:
            guard.check()
            fields = {"metadata": self.metadata(fact), "created_at": to_datetime(fact.said_at)}
            self.adapter.long_collection.update_one({"_id": fact.key}, {"$set": fields})

    def commit(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        documents = [self._document(fact, guard) for fact in facts]
        client, collection = self.adapter.client, self.adapter.long_collection
        concern = importlib.import_module("pymongo").WriteConcern(w="majority", j=True)
        guard.check()
        # The undo is registered first, because a write whose reply is lost may still have been made.
        guard.undo_with(lambda: collection.delete_many({"_id": {"$in": [document["_id"] for document in documents]}}))
        servers = client.topology_description.server_descriptions().values()
        if _TRANSACTIONAL.isdisjoint(server.server_type_name for server in servers):
            collection.with_options(write_concern=concern).insert_many(documents)
            return
        with client.start_session() as session, session.start_transaction(write_concern=concern):
            collection.insert_many(documents, session=session)
            guard.check()

    def _document(self, fact: Fact, guard: CommitGuard) -> dict[str, Any]:
        document = {
            "_id": uuid.uuid4().hex,
            "content": str(fact),
            "metadata": self.metadata(fact),
            "created_at": to_datetime(fact.said_at),
            "memory_type": "long_term",
        }
        if getattr(self.adapter, "use_vector_search", False):
            guard.check()
            if embedding := self.adapter._get_embedding(fact):
                document["embedding"] = embedding
        return document
