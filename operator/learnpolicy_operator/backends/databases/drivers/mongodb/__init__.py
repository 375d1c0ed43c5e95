"""Memory in MongoDB. pymongo is imported only by a run that has such a database."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Self

from learnpolicy.databases import name_in, reported_as
from learnpolicy_operator.api.databases import DatabaseSource
from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.backends.databases import failures
from learnpolicy_operator.backends.databases.driver import DatabaseRoot
from learnpolicy_operator.backends.databases.marks import Marks
from learnpolicy_operator.backends.databases.urls import with_plain_scheme
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, RecordStore, other_memory
from learnpolicy_operator.run.errors import Failure

if TYPE_CHECKING:
    from pymongo import MongoClient
    from pymongo.database import Database

    from learnpolicy_operator.backends.databases.drivers.mongodb.client import Document
    from learnpolicy_operator.backends.databases.drivers.mongodb.memory import MongoStore

SCOPE = "mongodb"
DEFAULT_DATABASE = "praisonai"
# The last two are from before PraisonAI had adapters.
COLLECTIONS = ("long_term_memory", "short_term_memory", "entity_memory", "user_memory")
_OTHERS = {"state": "PraisonAI's state store", "knowledge": "PraisonAI's knowledge"}


class MongoDatabase(DatabaseRoot):
    has_memory = True

    @classmethod
    def from_url(cls, url: str, source: DatabaseSource, *, read_only: bool) -> Self:
        reported = reported_as("mongodb", _database_in(url))
        return cls(listed_as=source.name, url=with_plain_scheme(url), reported_as=reported, read_only=read_only)

    def connected(self) -> AbstractContextManager["Database[Document]"]:
        from learnpolicy_operator.backends.databases.drivers.mongodb import client

        def with_memory(server: "MongoClient[Document]") -> str:
            """PraisonAI ignores the URL's database, and uses its default unless the agent's code names one."""
            named = _database_in(self.url)
            possible = () if named == DEFAULT_DATABASE else (named, DEFAULT_DATABASE)
            return next((name for name in possible if client.has_any(server[name], COLLECTIONS)), named)

        return client.connected(self.url, with_memory, self.subject)

    def is_reported_as(self, name: str) -> bool:
        if name == self.reported_as or name != reported_as("mongodb", DEFAULT_DATABASE):
            return name == self.reported_as
        try:
            with self.connected() as database:
                return database.name == DEFAULT_DATABASE
        except Failure:
            return True  # The run has reported the failure, which is the thing to mend.

    def collections(self) -> set[str]:
        with self.connected() as database:
            names = set(database.list_collection_names())
        if names.isdisjoint(COLLECTIONS):
            raise failures.no_tables(self.subject, "memory collections, such as long_term_memory")
        return names

    def check(self) -> None:
        self.collections()

    @contextmanager
    def run_lock(self, locked: Sequence[Path]) -> Iterator[None]:
        from learnpolicy_operator.backends.databases.drivers.mongodb import client

        with self.connected() as database, client.lease(database, self.subject):
            yield

    @contextmanager
    def marks(self) -> Iterator[Marks]:
        from learnpolicy_operator.backends.databases.drivers.mongodb import client

        with self.connected() as database:
            yield client.MongoMarks(database)


DRIVER = MongoDatabase


def _database_in(url: str) -> str:
    """`admin` in a URL says only where the user is defined."""
    name = name_in(url)
    return DEFAULT_DATABASE if name in ("", "admin") else name


class MongoMemory(Backend[MongoDatabase]):
    looks_in = MongoDatabase

    def stores(self, at: MongoDatabase, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        names = at.collections() if user is not None or at.tended else set()
        for store in (_store(at, name) for name in COLLECTIONS if name in names):
            yield from [store] if user is None else store.search(user)
        for name in sorted(names & _OTHERS.keys()):
            yield OutOfReach(f"{at.subject} has the collection {name}, {_OTHERS[name]}; use MongoDB's own tools on it")

    def memories(self, at: MongoDatabase, user: str) -> Iterable[OutOfReach]:
        return [other_memory("mongodb")]

    def ids_like(self, at: MongoDatabase, user: str) -> Iterable[str]:
        return [each for name in at.collections().intersection(COLLECTIONS) for each in _store(at, name).ids_like(user)]

    def kinds(self) -> Iterable[str]:
        return map(_kind, COLLECTIONS)

    def recognises(self, address: Address) -> bool:
        return address.scope == SCOPE and address.name in COLLECTIONS

    def store_at(self, at: MongoDatabase, address: Address) -> RecordStore:
        at.collections()
        return _store(at, address.name)

    def unowned_keys(self, user: str) -> Iterable[str]:
        return [SHARED]


def _kind(collection: str) -> str:
    return collection.removesuffix("_memory")


def _store(at: MongoDatabase, name: str) -> "MongoStore":
    from learnpolicy_operator.backends.databases.drivers.mongodb.memory import MongoStore

    kind = _kind(name)
    return MongoStore(at, Address(location=at.name, scope=SCOPE, name=name, kind=kind, label=at.subject, mixed=True))
