"""In a data directory: SQLite files of conversations that the policy does not list, and archives of evicted rows."""

import os
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

from learnpolicy.databases import MARKS
from learnpolicy.durable import remove_file
from learnpolicy.layout import OWN_DIRECTORY, user_key
from learnpolicy.memory.sqlite import is_known
from learnpolicy.retention import Limits
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record
from learnpolicy.store.source import Pruned, Restored
from learnpolicy_operator.archive.address import Address, Owner
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.backends.databases import conversations, drivers
from learnpolicy_operator.backends.databases.conversations import Conversations
from learnpolicy_operator.backends.databases.drivers.sqlite import SqliteDatabase, header_of
from learnpolicy_operator.backends.databases.listed import DatabaseFiles, UnopenedDatabase
from learnpolicy_operator.backends.databases.rows import RowArchive, owner_of, unowned
from learnpolicy_operator.backends.protocols import NO_SUCH_STORE, Backend, Found, IsErased, OutOfReach, RecordStore
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores import wal
from learnpolicy_operator.backends.stores.sqlite_files import SUFFIXES, database_of, schema_of
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure

MAX_DEPTH = 3
# These have a directory for each user or run. A database that is put in one is named, and not reached.
_SKIPPED = (OWN_DIRECTORY, "learn", "memory", "cache")


class NotReached(Backend[UnopenedDatabase]):
    looks_in = UnopenedDatabase

    def stores(self, at: UnopenedDatabase, user: str | None = None) -> Iterator[OutOfReach]:
        yield OutOfReach(at.what, at.failure)

    def memories(self, at: UnopenedDatabase, user: str) -> Iterator[OutOfReach]:
        return self.stores(at, user)


class ConversationFiles(Backend[DatabaseFiles]):
    looks_in = DatabaseFiles

    def stores(self, at: DatabaseFiles, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        listed = {database.url for database in at.listed}
        for file in _candidates(at.path):
            try:
                if os.path.realpath(file) in listed or wal.is_left_alone(at, file):  # The inventory names those.
                    continue
                found = stores_in(at, file, directories=at.directories)
                if user is not None:
                    yield from [each for store in found for each in store.search(user)]
                elif at.ages_all:
                    yield from found
                elif found:
                    yield OutOfReach("Conversations in a SQLite file do not age; set ageScope: All")
            except (Failure, OSError) as error:
                yield OutOfReach("A SQLite file", error)

    def unpruned(self, at: DatabaseFiles, keys: Container[str]) -> Iterator[RecordStore]:
        found = () if at.ages_all else self.stores(replace(at, ages_all=True))
        return (store for store in found if not isinstance(store, OutOfReach))

    def claims(self, at: DataDirectory, parts: tuple[str, ...]) -> bool:
        """Not a file that also has tables of some other kind."""
        file = at.path.joinpath(*(parts := database_of(parts)))
        if not (_is_searched(parts) and file.is_file() and (found := stores_in(at, file))):
            return False
        return len(schema_of(at, file).keys() - {MARKS}) == 2 * len(found)

    def recognises(self, address: Address) -> bool:
        return (address.scope, address.kind) == (conversations.FILE_SCOPE, conversations.KIND)

    def store_at(self, at: DatabaseFiles, address: Address) -> RecordStore | OutOfReach:
        """The path comes from an archive, so it is only compared with those of files that are there."""
        wanted = at.path / unquote(address.name.partition(":")[2])
        files = (file for file in _candidates(at.path) if file == wanted)
        stores = (store for file in files for store in stores_in(at, file))
        gone = OutOfReach("Some rows came from a SQLite file that is no longer there")
        return next((store for store in stores if store.address.name == address.name), gone)


def _is_searched(parts: tuple[str, ...]) -> bool:
    """A file at the top that is named as sqlite memory is that backend's."""
    is_memory = len(parts) == 1 and is_known(Path(parts[0]))
    return len(parts) <= MAX_DEPTH + 1 and parts[0] not in _SKIPPED and parts[-1].endswith(SUFFIXES) and not is_memory


def _candidates(data: Path, *parts: str) -> Iterator[Path]:
    for entry in volume.entries(data, *parts):
        if entry.is_dir(follow_symlinks=False):
            if len(parts) < MAX_DEPTH and (parts or entry.name not in _SKIPPED) and os.access(entry, os.R_OK | os.X_OK):
                yield from _candidates(data, *parts, entry.name)
        elif entry.is_file(follow_symlinks=False) and _is_searched((*parts, entry.name)):
            yield Path(entry)


def stores_in(
    at: DatabaseFiles | DataDirectory, file: Path, *, directories: tuple[DataDirectory, ...] = ()
) -> list[Conversations]:
    """None in a file that is damaged or is not SQLite's, which is left for the inventory to name."""
    data, read_only = at.path, at.read_only
    wal.refuse(at, file, "A SQLite file")

    def opened_as(read_only: bool) -> SqliteDatabase:
        return SqliteDatabase(
            listed_as="in a SQLite file",
            url=str(file),
            reported_as="",
            home=data,
            read_only=read_only,
            directories=directories,
        )

    if not header_of(file):
        return []
    # Only a connection that may write can roll back what a killed agent left in the journal.
    peek = opened_as(read_only or not Path(f"{file}-journal").exists())
    try:
        with peek.connected() as connection:
            pairs = connection.tables
    except Failure as failure:
        if failure.reason == "DatabaseBusy":
            raise
        return []
    return [Conversations(opened_as(read_only), pair, inside=(data, str(file.relative_to(data)))) for pair in pairs]


class RowArchives(Backend[DatabaseFiles]):
    looks_in = DatabaseFiles

    def stores(self, at: DatabaseFiles, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        for archive in RowArchive.all_in(at.path):
            try:
                store = ArchivedRows(at, archive)
                yield from [store] if user is None else store.search(user)
            except (OSError, ValueError, TypeError) as error:
                yield OutOfReach("An archive of rows", error)

    def finish_erasure(self, at: DatabaseFiles, user: str) -> Iterable[OutOfReach]:
        for archive in RowArchive.all_in(at.path):
            archive.remove_if_empty()
        return ()


class ArchivedRows:
    """It has the address of the store that its rows came from, and restores into that."""

    def __init__(self, at: DatabaseFiles, files: RowArchive) -> None:
        self._at, self._files = at, files
        self.address = files.address()
        self.archive = VolumeArchive(self.address, owner_of, files)

    def prune(self, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        """A temporary file is what a killed run left, of rows that it had not yet deleted."""
        for file in () if dry_run else self._files.leftovers():
            remove_file(file)
        return Pruned()

    def search(self, user: str) -> list[RecordStore | OutOfReach]:
        keys, is_damaged = set(), bool(self._files.quarantined())
        shared = {SHARED}.union(*(directory.shared_keys for directory in self._at.directories)) - {user_key(user)}
        wanted = {*shared, user_key(user)}
        for file in self._files.sealed():
            try:
                keys |= {owner_of(record).key for record in self._files.archived(file)} & wanted
            except DamagedArchive:
                is_damaged = True
        subject = f"The archive of {self.address.label[0].lower()}{self.address.label[1:]}"
        found: list[RecordStore | OutOfReach] = [self] if user_key(user) in keys or self._files.leftovers() else []
        if keys & shared:
            found.append(OutOfReach(unowned(subject, "rows", "archive.purgeAfterDays destroys them")))
        if is_damaged:
            found.append(OutOfReach(f"{subject} has a damaged file, which may hold anybody's rows; delete it by hand"))
        return found

    def _files_of(self, user: str) -> Iterator[tuple[Path, list[Record]]]:
        for file in self._files.sealed():
            try:
                if theirs := [each for each in self._files.archived(file) if owner_of(each).key == user_key(user)]:
                    yield file, theirs
            except DamagedArchive:
                continue

    def records_of(self, user: str) -> Iterator[Found]:
        return (Found("archived", str(file), record) for file, theirs in self._files_of(user) for record in theirs)

    def erase(self, user: str) -> None:
        for file in self._files.leftovers():
            remove_file(file)
        for file, _ in self._files_of(user):
            self._files.rewrite_archive(lambda each: None if owner_of(each).key == user_key(user) else each, file)

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        return iter(())

    def drop(self, doomed: IsErased) -> None:
        """It has no live records."""

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        store = self._origin()
        if isinstance(store, OutOfReach):
            return self._files.restore(records, limits, now=now)
        return store.restore(records, limits, now=now)

    def _origin(self) -> RecordStore | OutOfReach:
        if (files := ConversationFiles()).recognises(self.address):
            return files.store_at(self._at, self.address)
        for backend in drivers.BACKENDS:
            possible = [at for at in self._at.listed if isinstance(at, backend.looks_in)]
            for at in possible if backend.recognises(self.address) else ():
                if at.name == self.address.location or len(possible) == 1:
                    return backend.store_at(at, self.address)
        return NO_SUCH_STORE
