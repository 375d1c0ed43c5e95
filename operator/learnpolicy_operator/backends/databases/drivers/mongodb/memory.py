"""One of PraisonAI's memory collections in MongoDB. All users share it, and a document's metadata names its user."""

import json
import re
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from itertools import chain
from typing import Any

from bson import json_util
from pymongo.collection import Collection
from pymongo.errors import DuplicateKeyError

from learnpolicy import owners
from learnpolicy.layout import user_key
from learnpolicy.retention import NEVER, Limits, parse_time, to_datetime
from learnpolicy.store.records import Record, created, marked, unmarked
from learnpolicy.store.source import Pruned, Restored
from learnpolicy_operator.archive.address import Owner
from learnpolicy_operator.backends.databases.drivers.mongodb import MongoDatabase
from learnpolicy_operator.backends.databases.drivers.mongodb.client import Document, MongoMarks
from learnpolicy_operator.backends.databases.marks import eviction_time
from learnpolicy_operator.backends.databases.rows import OWNER_KEY, RowStore, unowned
from learnpolicy_operator.backends.databases.turns import Sized, planned
from learnpolicy_operator.backends.protocols import Found, IsErased, OutOfReach, RecordStore, Ship

_NAMED = "metadata.user_id"
_TAG = f"metadata.{owners.FIELD}"
_UNNAMED = {"$in": [None, ""]}
_ADDED = "learnpolicy_added"


class MongoStore(RowStore):
    at: MongoDatabase

    def prune_into(self, ship: Ship, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        cutoff = max(limits.created_before(now.timestamp()), 0)
        # A comparison matches only values of its own type, and older releases wrote a number.
        expired = {"$or": [{"created_at": {"$lt": to_datetime(cutoff)}}, {"created_at": {"$lt": cutoff}}]}
        with self.at.connected() as database:
            collection, evicted = database[self.address.name], 0
            if limits.max_age_days:
                evicted = (
                    collection.count_documents(expired) if dry_run else self._evict(collection, expired, ship, now)
                )
            left = {"$nor": [expired]} if dry_run and evicted else {}
            firsts = (
                collection.find_one(
                    {"created_at": {"$type": kind}, **left}, {"created_at": 1}, sort=[("created_at", 1)]
                )
                for kind in ("date", "number")
            )
            times = [parse_time(_time_of(first["created_at"])) for first in firsts if first]
            undated = collection.count_documents({"created_at": {"$not": {"$type": ["date", "number"]}}})
            oldest = min((time for time in times if time is not None), default=None)
            return Pruned(
                {"age": evicted} if evicted else {},
                collection.count_documents(left),
                None if oldest is None else to_datetime(oldest),
                undated,
            )

    def _evict(self, collection: Collection[Document], expired: Document, ship: Ship, now: datetime) -> int:
        """A fact that is said again gets a new date, so the delete asks again whether each has expired."""
        remaining, evicted = _batches(collection, expired), 0
        if (first := next(remaining, None)) is None:
            return 0
        with eviction_time(MongoMarks(collection.database), self.address.name, now.timestamp()) as at:
            for keys in chain([first], remaining):
                if documents := list(collection.find({"_id": {"$in": keys}, **expired}, sort=[("_id", 1)])):
                    ship([marked(_record(document), "age", at) for document in documents])
                    shipped = [document["_id"] for document in documents]
                    evicted += collection.delete_many({"_id": {"$in": shipped}, **expired}).deleted_count
        return evicted

    def search(self, user: str) -> Iterator[RecordStore | OutOfReach]:
        if user != user.encode(errors="replace").decode():
            return  # BSON cannot hold such an id.
        with self.at.connected() as database:
            collection = database[self.address.name]
            doubtful, theirs = _has_unowned(self.at, collection, user), collection.find_one(_of(user), {"_id": 1})
        if doubtful:
            yield OutOfReach(unowned(self.at.subject, "documents"))
        if theirs is not None:
            yield self

    def ids_like(self, user: str) -> list[str]:
        if "\0" in user or user != user.encode(errors="replace").decode():
            return []
        like = {"$regex": f"^{re.escape(user)}$", "$options": "i"}
        with self.at.connected() as database:
            found = (database[self.address.name].distinct(field, {field: like}) for field in (_NAMED, "user_id"))
            return [each for each in chain.from_iterable(found) if isinstance(each, str)]

    def records_of(self, user: str) -> Iterator[Found]:
        with self.at.connected() as database:
            for document in database[self.address.name].find(_of(user)):
                record = _record(document) | {"collection": self.address.name}
                del record[_ADDED]
                yield Found("live", self.at.subject, record)

    def erase(self, user: str) -> None:
        with self.at.connected() as database:
            collection = database[self.address.name]
            for keys in _batches(collection, _of(user)):
                collection.delete_many({"_id": {"$in": keys}})
            if collection.find_one(_of(user), {"_id": 1}) is not None:
                raise self.left_behind()

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        with self.at.connected() as database:
            yield from ((Owner(key, None), time) for _, key, time in _dated(database[self.address.name]))

    def drop(self, doomed: IsErased) -> None:
        """A fact that is said again meanwhile gets a new date, and then stays."""
        with self.at.connected() as database:
            collection = database[self.address.name]
            for document in [document for document, key, time in _dated(collection) if doomed(key, time)]:
                collection.delete_one({name: {"$eq": document[name]} for name in ("_id", "created_at")})

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        cutoff = limits.created_before(now.timestamp())
        with self.at.connected() as database:
            collection = database[self.address.name]
            return Restored(["too_old" if created(r) < cutoff else _put(collection, _document(r)) for r in records])


def _dated(collection: Collection[Document]) -> Iterator[tuple[Document, str, float]]:
    """Each document, without its text, with its user key and creation time."""
    for document in collection.find({}, dict.fromkeys((_NAMED, _TAG, "user_id", "created_at"), 1)):
        metadata = document.get("metadata")
        user = (metadata.get("user_id") if isinstance(metadata, dict) else None) or document.get("user_id")
        key = owners.key_in(metadata) or user_key(str(user or ""))
        yield document, key, parse_time(_time_of(document.get("created_at"))) or NEVER


def _of(user: str) -> Document:
    """An application may have stored a numeric id as a number."""
    is_number = user.isascii() and user.isdigit() and len(user) < 19 and str(int(user)) == user
    same = {"$in": [user, int(user)] if is_number else [user], "$not": {"$type": "array"}}
    untagged = [{_TAG: None, _NAMED: same}, {_TAG: None, _NAMED: _UNNAMED, "user_id": same}]
    return {"$or": [{_TAG: user_key(user)}, *untagged]}


def _has_unowned(at: MongoDatabase, collection: Collection[Document], user: str) -> bool:
    """Whether documents with no tag are kept under an id that names nobody, or under one that others have used."""
    group = {
        "_id": {"$ifNull": [f"${_NAMED}", "$user_id", ""]},
        "least": {"$min": f"${_TAG}"},
        "most": {"$max": f"${_TAG}"},
        "untagged": {"$max": {"$not": [f"${_TAG}"]}},
    }
    with collection.aggregate([{"$group": group}, {"$match": {"untagged": True}}], allowDiskUse=True) as holders:
        for holder in holders:
            name = str(holder["_id"]) if isinstance(holder["_id"], str | int) else ""
            is_shared = any(holder[tag] not in (None, user_key(name)) for tag in ("least", "most"))
            if name != user and (at.is_shared(name) or is_shared):
                return True
    return False


def _batches(collection: Collection[Document], condition: Document) -> Iterator[list[Any]]:
    """Ids, by user, so that a batch makes few objects."""
    sized = {"size": {"$bsonSize": "$$ROOT"}, "user": {"$ifNull": [f"${_TAG}", f"${_NAMED}"]}}
    stages: list[Document] = [{"$match": condition}, {"$project": sized}, {"$sort": {"user": 1, "_id": 1}}]
    rows = collection.aggregate(stages, allowDiskUse=True)
    for batch in planned([Sized(json_util.dumps(row["_id"]), row["size"])] for row in rows):
        yield [json_util.loads(row.id) for row in batch]


def _time_of(value: Any) -> Any:
    return value.isoformat() if isinstance(value, datetime) else value


def _record(document: Document) -> Record:
    """The document in MongoDB's Extended JSON, with the fields that every record has."""
    metadata = document.get("metadata")
    usual = {
        "id": str(document["_id"]),
        "created_at": _time_of(document.get("created_at")),
        "user_id": (metadata.get("user_id") if isinstance(metadata, dict) else None) or document.get("user_id"),
        OWNER_KEY: owners.key_in(metadata),
    }
    record: Record = json.loads(json_util.dumps(document, json_options=json_util.RELAXED_JSON_OPTIONS))
    own = {name: record[name] for name in usual if name in record}
    return {**record, **json.loads(json.dumps(usual, default=str)), _ADDED: own}


def _document(record: Record) -> Document:
    live = {
        name: value
        for name, value in unmarked(record).items()
        if name not in ("id", "created_at", "user_id", OWNER_KEY)
    }
    own = live.pop(_ADDED, {})
    document: Document = json_util.loads(json.dumps(live | own))
    return document


def _put(collection: Collection[Document], document: Document) -> str:
    try:
        collection.insert_one(document)
    except DuplicateKeyError:
        same = {"_id": {"$eq": document["_id"]}, "content": {"$eq": document.get("content")}}
        return "present" if collection.find_one(same, {"_id": 1}) is not None else "conflict"
    return "restored"
