"""sqlite memory: `<data>/long_term_<user>.db` and its short-term twin.

A person's rows may be in any of these databases, and the user in a file's name may stand for several people.
"""

import contextlib
import sqlite3
from collections.abc import Callable, Container, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from learnpolicy import durable, owners
from learnpolicy.durable import remove_file
from learnpolicy.layout import OWN_DIRECTORY, is_held, user_key
from learnpolicy.memory import sqlite
from learnpolicy.memory.walk import database_at, find_databases
from learnpolicy.retention import Limits
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record, created
from learnpolicy.store.source import Pruned, Restored
from learnpolicy_operator.archive.address import Address, Owner, store_label
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.backends.memory.remembered import MemoryInSqlite
from learnpolicy_operator.backends.protocols import Backend, Found, IsErased, OutOfReach, RecordStore, Remembering
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores import wal
from learnpolicy_operator.backends.stores.directories import Parts, walked
from learnpolicy_operator.backends.stores.file_stores import whole
from learnpolicy_operator.backends.stores.in_use import is_open_elsewhere
from learnpolicy_operator.backends.stores.sqlite_files import database_of, files_of, opened, schema_of
from learnpolicy_operator.backends.stores.unowned import Unowned
from learnpolicy_operator.backends.user_ids import lossy_name, mentions, sole_owner
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure

BUSY_SECONDS = 30
EMPTIED = "emptied"


class SqliteMemory(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        unowned = Unowned(at, "Rows of sqlite memory", is_memory=True)
        if user is None and not at.read_only:
            _remove_emptied(at)
        for found in walked(lambda on_error: find_databases(at.path, on_error=on_error)):
            if isinstance(found, OutOfReach):
                yield found
            elif user is None:
                yield SqliteStore(at, found)
            else:
                yield from _searched(SqliteStore(at, found, unowned), user)
        yield from unowned.named()
        if user is not None:
            endings = ("_term.db", f"_term_{lossy_name(user)}.db")
            if any(entry.is_symlink() and entry.name.endswith(endings) for entry in volume.entries(at.path)):
                yield OutOfReach("A symbolic link to a sqlite memory was not followed")

    def memories(self, at: DataDirectory, user: str) -> Iterator[Remembering | OutOfReach]:
        for found in self.stores(at, user):
            if isinstance(found, OutOfReach):
                yield found
            elif isinstance(found, SqliteStore) and found.search(user).in_database:
                yield MemoryInSqlite(found.address.label, found.database, user_key(user), found.owner_of)

    def claims(self, at: DataDirectory, parts: Parts) -> bool:
        """Not a file that also has tables of some other kind."""
        if len(parts) > 1 or not sqlite.is_known(file := at.path.joinpath(*database_of(parts))):
            return False
        return schema_of(at, file).keys() <= sqlite.TABLES.keys()

    def shared_keys(self, at: DataDirectory) -> Iterable[str]:
        names = {SqliteStore(at, database).lossy_name for database in find_databases(at.path)}
        return [key for name in names if at.may_be_shared(name) for key in (user_key(name), _unowned_key(name))]

    def finish_erasure(self, at: DataDirectory, user: str) -> Iterable[OutOfReach]:
        stems = [f"{tier}_term_{lossy_name(user)}" for tier in ("long", "short")]
        for file in volume.files(at.path):
            if file.name in (f"{stem}.db" for stem in stems):
                durable.write_atomic(volume.own_directory(at.path, EMPTIED) / user_key(file.name), b"")
        for entry in volume.entries(at.path, OWN_DIRECTORY, sqlite.SCOPE):
            if entry.name in stems:
                with contextlib.suppress(OSError):  # It may still have the archive of someone with a similar id.
                    Path(entry).rmdir()
        _remove_emptied(at)
        return ()

    def kinds(self) -> Iterable[str]:
        return "long_term", "short_term"

    def recognises(self, address: Address) -> bool:
        return address.scope == sqlite.SCOPE and bool(sqlite.STEM.fullmatch(address.name))

    def store_at(self, at: DataDirectory, address: Address) -> RecordStore:
        return SqliteStore(at, database_at(at.path, address.name))

    def unowned_keys(self, user: str) -> Iterable[str]:
        return [SHARED, _unowned_key(lossy_name(user))]


def _remove_emptied(at: DataDirectory) -> None:
    """Remove the databases that erasures have emptied, whose names hold ids. One that is open waits for a later run."""
    marks = {mark.name: mark for mark in volume.files(at.path, OWN_DIRECTORY, EMPTIED)}
    if not marks or is_held(at.path):
        return
    waiting = set()
    for file in volume.files(at.path):
        if user_key(file.name) not in marks:
            continue
        if wal.is_left_alone(at, file):
            waiting.add(user_key(file.name))
        elif _is_empty(at, file):
            before = file.stat().st_mtime_ns
            with is_open_elsewhere(file) as is_open:
                if is_open is False and file.stat().st_mtime_ns == before:
                    for each in files_of(file):
                        remove_file(each)
                else:
                    waiting.add(user_key(file.name))
    for name in marks.keys() - waiting:
        remove_file(marks[name])


def _is_empty(at: DataDirectory, file: Path) -> bool:
    schema = schema_of(at, file)
    if schema.keys() - sqlite.TABLES.keys() or (file.stat().st_size and not schema):
        return False
    with opened(at, file) as connection:
        return not any(connection.execute(f"SELECT 1 FROM {table} LIMIT 1").fetchall() for table in schema)


def _unowned_key(name: str) -> str:
    """The user key of rows that name no user, in the files with this lossy name."""
    return f"{SHARED}-{user_key(name)}" if name else SHARED


def _searched(store: "SqliteStore", user: str) -> list[RecordStore | OutOfReach]:
    try:
        search = store.search(user)
    except Exception as error:  # One database that cannot be read must not hide the others.
        return [OutOfReach(store.address.label, error)]
    return [*search.doubts, store] if search.found_any else [*search.doubts]


class _Database(sqlite.MemoryDatabase):
    """The library's, which never connects to a file that must be left alone."""

    def __init__(self, at: DataDirectory, path: Path, label: str) -> None:
        super().__init__(path)
        self._at, self._label = at, label

    def opened(self, **options: Any) -> Any:
        wal.refuse(self._at, self.path, self._label)
        return super().opened(**options)


class SqliteStore:
    def __init__(self, at: DataDirectory, database: sqlite.MemoryDatabase, unowned: Unowned | None = None) -> None:
        """`unowned` counts the rows under shared ids that a search finds."""
        self.at, self.unowned = at, unowned or Unowned(at, "Rows of sqlite memory", is_memory=True)
        self.lossy_name = database.name[len(database.tier) + 1 :]
        """Empty in the file that all users share."""
        self.address = Address(
            location=at.name,
            scope=database.scope,
            name=database.name,
            kind=database.tier,
            label=store_label(database.scope, database.tier, user_key(self.lossy_name) if self.lossy_name else None),
            mixed=True,
        )
        self.database = _Database(at, database.path, self.address.label)
        only = self.owner_of({}) if sole_owner(self.lossy_name) else None
        self.archive = VolumeArchive(self.address, self.owner_of, self.database, only)
        self._read_only = at.read_only
        self._searches: dict[str, _Search] = {}

    def prune(self, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        return self.database.prune(limits, now=now, dry_run=dry_run)

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        return self.database.restore(records, limits, now=now)

    def records_of(self, user: str) -> Iterator[Found]:
        search = self.search(user)
        for record in self.rows() if search.in_database else ():
            if self.owner_of(record).key == user_key(user):
                yield Found("live", str(self.database.path), _as_exported(record))
        for file in search.archives:
            for record in self.database.archived(file):
                if self.owner_of(record).key == user_key(user):
                    yield Found("archived", str(file), record)
        for file in search.whole_files:
            yield from whole([file], str(file))

    def erase(self, user: str) -> None:
        search = self.search(user)
        try:
            # The database goes first, or a pod could evict a row into an archive that has already been erased.
            if search.in_database:
                self._scrub(lambda record: self.owner_of(record).key == user_key(user))
        finally:
            for file in search.archives:
                self._drop_archived(user, file)
            for file in search.whole_files:
                remove_file(file)

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        if _is_regular(self.database.path):
            with contextlib.suppress(sqlite3.DatabaseError):  # A prune reports a damaged file.
                yield from ((self.owner_of(record), created(record)) for record in self.rows())

    def drop(self, doomed: IsErased) -> None:
        if _is_regular(self.database.path):
            self._scrub(lambda record: doomed(self.owner_of(record).key, created(record)))
            # The file's name may be the person's id. It goes only if it is empty.
            durable.write_atomic(volume.own_directory(self.at.path, EMPTIED) / user_key(self.database.path.name), b"")
            _remove_emptied(self.at)

    def search(self, user: str) -> "_Search":
        """Made once for each person, since it reads every file of the store."""
        if user not in self._searches:
            self._searches[user] = _Search(self, user)
        return self._searches[user]

    def owner_of(self, record: Record) -> Owner:
        named = record.get("user_id")
        user = sole_owner(self.lossy_name) if named in (None, "") else str(named)
        table = sqlite.TABLES.get(record.get("table", ""))
        tied = owners.key_in(sqlite.metadata_of(record.get(table.metadata))) if table else None
        if tied and not (user and user_key(user) == tied):
            return Owner(tied, None)
        return Owner(user_key(user), user) if user else Owner(_unowned_key(self.lossy_name), None)

    def rows(self) -> Iterator[Record]:
        """Raises sqlite3.DatabaseError if the file is damaged."""
        with self._opened() as connection:
            yield from (record for _, record in sqlite.rows_in(connection))

    def _drop_archived(self, user: str, file: Path) -> None:
        self.database.rewrite_archive(
            lambda record: None if self.owner_of(record).key == user_key(user) else record, file
        )
        with contextlib.suppress(OSError):
            file.parent.rmdir()  # The directory's name holds the id, so remove it once it is empty.

    def _scrub(self, is_theirs: Callable[[Record], bool]) -> None:
        """Delete a person's rows and their bytes.

        The file stays, because an agent that has it open could not write to it once it was removed.
        """
        with self.database.locked(), self._opened() as connection:
            connection.execute("BEGIN IMMEDIATE")
            rows = sqlite.rows_in(connection)
            theirs = [(record["table"], row) for row, record in rows if is_theirs(record)]
            for table, row in theirs:
                connection.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))
            connection.execute("COMMIT")
            connection.execute("VACUUM")
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise Failure("StoreBusy", f"{self.address.label} is being read; run again", retry=True)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        try:
            # Only a connection that may write can roll back what a killed agent left in the journal.
            with self.database.opened(write=not self._read_only, timeout=BUSY_SECONDS) as connection:
                yield connection
        except sqlite3.OperationalError as error:
            name = error.sqlite_errorname
            reason = "StoreBusy" if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")) else "StoreFailed"
            raise Failure(reason, f"{self.address.label} gave {name}; run again", retry=True) from None


def _as_exported(record: Record) -> Record:
    """The row's own columns, and the user that it names."""
    added = {"table", "created_at"} - {sqlite.TABLES[record["table"]].time}
    return {name: value for name, value in record.items() if name not in added} | {"user_id": record.get("user_id")}


class _Search:
    """Which files of one store hold something of one person's."""

    def __init__(self, store: SqliteStore, user: str) -> None:
        self._store, self._user = store, user
        self._named_for_user = store.lossy_name == lossy_name(user)
        self._may_be_theirs = self._named_for_user or not store.lossy_name or store.at.may_be_shared(store.lossy_name)
        self.doubts: list[OutOfReach] = []
        self.archives: list[Path] = []
        self.whole_files: list[Path] = []
        """Damaged and temporary files, of a store that is the person's alone."""
        self.in_database = self._search_database()
        self._search_archives()

    @property
    def found_any(self) -> bool:
        return bool(self.in_database or self.archives or self.whole_files)

    def _search_database(self) -> bool:
        path = self._store.database.path
        if not _is_regular(path):
            return False
        try:
            if self._any_theirs(self._store.rows()) or self._named_for_user:
                return True
        except sqlite3.DatabaseError:
            self._doubt_damaged(path)
            return False
        # Rows that were deleted long ago may still be in free pages, or in a journal.
        return any(mentions(file, self._user) for file in files_of(path))

    def _search_archives(self) -> None:
        database = self._store.database
        remains = [*database.quarantined(), *database.leftovers()]
        for file in (database.archive, *database.sealed()):
            try:
                if self._any_theirs(database.archived(file)):
                    self.archives.append(file)
            except DamagedArchive:
                remains.append(file)
        for file in remains:
            if sole_owner(self._store.lossy_name) == self._user:
                self.whole_files.append(file)
            else:
                self._doubt_damaged(file)

    def _any_theirs(self, records: Iterable[Record]) -> bool:
        """Reads to the end, to notice damage and rows that name nobody."""
        found, store, key = False, self._store, user_key(self._user)
        for record in records:
            owner = store.owner_of(record)
            names_none = owner.key.startswith(SHARED)
            under = store.lossy_name if names_none else owner.user
            if owner.key == key:
                found = True
            elif store.at.is_shared(under) and "evicted_at" in record:
                store.unowned.add_archived(record, under)
            elif store.at.is_shared(under):
                store.unowned.add(created(record), under)
            elif self._may_be_theirs and names_none:
                self._doubt("may be shared among users, and has rows that name none; remove them by hand, or age them")
            elif owner.user is None and record.get("user_id") == self._user:
                store.unowned.add_guest()
        return found

    def _doubt_damaged(self, file: Path) -> None:
        if self._may_be_theirs or mentions(file, self._user):
            self._doubt("has a damaged file that may be shared among users")

    def _doubt(self, why: str) -> None:
        if (doubt := OutOfReach(f"{self._store.address.label} {why}")) not in self.doubts:
            self.doubts.append(doubt)


def _is_regular(file: Path) -> bool:
    return file.is_file() and not file.is_symlink()
