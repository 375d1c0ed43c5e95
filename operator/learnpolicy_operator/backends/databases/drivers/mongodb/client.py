"""MongoDB, through pymongo: connecting, our marks, and the lease that keeps two runs apart."""

import os
import re
import secrets
import threading
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pymongo import MongoClient, ReadPreference, WriteConcern, errors
from pymongo.database import Database

from learnpolicy.databases import MARKS
from learnpolicy_operator.backends.databases import failures
from learnpolicy_operator.run.errors import Failure

Document = dict[str, Any]

LEASE_SECONDS = 20
_LEASE = "run"
_AUTHENTICATION_FAILED, _UNAUTHORIZED = (18, 8000), 13


@contextmanager
def connected(url: str, choose: Callable[[MongoClient[Document]], str], subject: str) -> Iterator[Database[Document]]:
    waits = {"serverSelectionTimeoutMS": failures.CONNECT_SECONDS, "socketTimeoutMS": failures.STATEMENT_SECONDS}
    options: dict[str, Any] = {key: wait * 1000 for key, wait in waits.items() if key.lower() not in url.lower()}
    try:
        client: MongoClient[Document] = MongoClient(url, tz_aware=True, datetime_conversion="DATETIME_AUTO", **options)
    except (errors.PyMongoError, ValueError, OSError) as error:
        raise _failure(subject, error) from None
    try:
        with client:
            # Whatever the URL says: a secondary may not have the newest rows, or a new hold.
            concern = WriteConcern(w="majority", j=True, wtimeout=failures.BUSY_SECONDS * 1000)
            yield client.get_database(choose(client), read_preference=ReadPreference.PRIMARY, write_concern=concern)
    except errors.PyMongoError as error:
        raise _failure(subject, error) from None


def has_any(database: Database[Document], collections: Collection[str]) -> bool:
    """False also where the user may not look."""
    try:
        return any(name in collections for name in database.list_collection_names())
    except errors.OperationFailure as error:
        if error.code != _UNAUTHORIZED:
            raise
        return False


def _failure(subject: str, error: Exception) -> Failure:
    if isinstance(error, errors.OperationFailure):
        if error.code in _AUTHENTICATION_FAILED:
            return failures.login_refused(subject)
        return failures.denied(subject) if error.code == _UNAUTHORIZED else failures.failed(subject, error.code)
    if isinstance(error, errors.NotPrimaryError):
        return failures.read_only(subject)
    is_lookup = type(error) is errors.ConfigurationError and re.search("DNS|resolution|nameserver", str(error))
    if is_lookup or isinstance(error, errors.ConnectionFailure):
        return failures.unreachable(subject)
    if isinstance(error, errors.ConfigurationError | errors.InvalidName | ValueError | OSError):
        return failures.bad_url(subject)
    return failures.failed(subject, type(error).__name__)


class MongoMarks:
    def __init__(self, database: Database[Document]) -> None:
        self._collection = database[MARKS]

    def read(self, prefix: str) -> dict[str, str]:
        found = self._collection.find({"_id": {"$regex": f"^{re.escape(prefix)}"}})
        return {mark["_id"]: str(mark.get("value")) for mark in found}

    def add(self, name: str, value: str) -> bool:
        with suppress(errors.DuplicateKeyError):
            self._collection.insert_one({"_id": name, "value": value})
            return True
        return False

    def remove(self, name: str) -> bool:
        return bool(self._collection.delete_one({"_id": name}).deleted_count)


@contextmanager
def lease(database: Database[Document], subject: str) -> Iterator[None]:
    """A mark that a thread renews. A killed run's lapses by the server's clock, or at once if it ran on this host."""
    marks, done = database[MARKS], threading.Event()
    mine = {"_id": _LEASE, "value": f"{_host()} {os.getpid()} {secrets.token_hex(4)}"}
    renewal = {"$currentDate": {"renewed": True}}
    lapsed = {"$expr": {"$lt": ["$renewed", {"$subtract": ["$$NOW", LEASE_SECONDS * 1000]}]}}
    deadline = time.monotonic() + failures.BUSY_SECONDS
    while True:
        with suppress(errors.DuplicateKeyError):
            marks.update_one(mine, renewal, upsert=True)
            break
        holder = str((marks.find_one({"_id": _LEASE}) or {}).get("value"))
        if not marks.delete_one({"_id": _LEASE, "value": holder, **({} if _is_dead(holder) else lapsed)}).deleted_count:
            if time.monotonic() > deadline:
                raise failures.busy(subject)
            time.sleep(0.2)

    def keep() -> None:
        while not done.wait(LEASE_SECONDS / 5):
            with suppress(errors.PyMongoError):
                marks.update_one(mine, renewal)

    threading.Thread(target=keep, daemon=True).start()
    try:
        yield
    finally:
        done.set()
        marks.delete_one(mine)


def _host() -> str:
    """The same for two processes only if they see the same process ids."""
    try:
        return f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{os.readlink('/proc/self/ns/pid')}"
    except OSError:
        return secrets.token_hex(8)


def _is_dead(holder: str) -> bool:
    match = re.fullmatch(r"(\S+) (\d+) \w+", holder)
    return bool(match and match[1] == _host() and not os.path.exists(f"/proc/{match[2]}"))
