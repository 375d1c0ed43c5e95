"""Memory in MongoDB. The driver is imported only by a run that has such a database."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.backends.databases import failures
from learnpolicy_operator.backends.databases.listed import MongoDatabase
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, RecordStore, other_memory

if TYPE_CHECKING:
    from learnpolicy_operator.backends.databases.mongo_memory import MongoStore

SCOPE = "mongodb"
# The last two are from before PraisonAI had adapters.
COLLECTIONS = ("long_term_memory", "short_term_memory", "entity_memory", "user_memory")
_OTHERS = {"state": "PraisonAI's state store", "knowledge": "PraisonAI's knowledge"}


def collections_in(at: MongoDatabase) -> set[str]:
    from learnpolicy_operator.backends.databases.mongo_client import connected

    with connected(at) as database:
        names = set(database.list_collection_names())
    if names.isdisjoint(COLLECTIONS):
        raise failures.no_tables(at.subject, "memory collections, such as long_term_memory")
    return names


class MongoMemory(Backend[MongoDatabase]):
    looks_in = MongoDatabase

    def stores(self, at: MongoDatabase, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        names = collections_in(at) if user is not None or at.tended else set()
        for store in (_store(at, name) for name in COLLECTIONS if name in names):
            yield from [store] if user is None else store.search(user)
        for name in sorted(names & _OTHERS.keys()):
            yield OutOfReach(f"{at.subject} has the collection {name}, {_OTHERS[name]}; use MongoDB's own tools on it")

    def memories(self, at: MongoDatabase, user: str) -> Iterable[OutOfReach]:
        return [other_memory("mongodb")]

    def kinds(self) -> Iterable[str]:
        return map(_kind, COLLECTIONS)

    def recognises(self, address: Address) -> bool:
        return address.scope == SCOPE and address.name in COLLECTIONS

    def store_at(self, at: MongoDatabase, address: Address) -> RecordStore:
        collections_in(at)
        return _store(at, address.name)

    def unowned_keys(self, user: str) -> Iterable[str]:
        return [SHARED]


def _kind(collection: str) -> str:
    return collection.removesuffix("_memory")


def _store(at: MongoDatabase, name: str) -> "MongoStore":
    from learnpolicy_operator.backends.databases.mongo_memory import MongoStore

    kind = _kind(name)
    return MongoStore(at, Address(location=at.name, scope=SCOPE, name=name, kind=kind, label=at.subject, mixed=True))
