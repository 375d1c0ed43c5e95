"""Chroma memory: `<data>/chroma_db_<user>/`. A person's own directory is exported and erased. Nothing in it ages.

Chroma's index cannot be edited without Chroma, so a directory with anybody else's rows is reported as out of reach.
"""

import contextlib
import re
import sqlite3
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import groupby
from pathlib import Path

from learnpolicy import durable, owners
from learnpolicy.layout import listing, subdirectories, user_key
from learnpolicy.retention import Limits
from learnpolicy.store.records import Record, created
from learnpolicy.store.source import Pruned, Restored
from learnpolicy_operator.archive.address import Address, Owner
from learnpolicy_operator.backends.protocols import Backend, Found, IsErased, OutOfReach, RecordStore, other_memory
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.directories import Parts, walked
from learnpolicy_operator.backends.stores.file_stores import whole
from learnpolicy_operator.backends.stores.in_use import is_open_elsewhere
from learnpolicy_operator.backends.stores.sqlite_files import database_of, files_of, opened, schema_of, scrub
from learnpolicy_operator.backends.user_ids import lossy_name, mentions, sole_owner
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure

_PREFIX, _DATABASE, _LABEL = "chroma_db", "chroma.sqlite3", "Chroma memory"
_TEXT_TABLES = ("embedding_metadata", "embedding_metadata_array", "embedding_fulltext_search")
_VECTORS = re.compile(r"[0-9a-f-]{36}/(\w+\.bin|index_metadata\.pickle)")
_COLLECTIONS = ("memory_", "memory_store_")
_DELETE = 3
_ROWS = """
    SELECT e.id, e.embedding_id, e.created_at, m.key, coalesce(m.string_value, m.int_value, m.float_value, m.bool_value)
    FROM embeddings e LEFT JOIN embedding_metadata m ON m.id = e.id ORDER BY e.id
"""
_SHARED = OutOfReach("Chroma memory (chroma_db*) that may be shared among users must be erased with Chroma's own tools")
_OPEN = OutOfReach("Chroma memory is open in a running agent, so its vectors remain; restart the agent and erase again")


class Chroma(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        for found in walked(lambda on_error: listing(at.path, on_error)):
            if isinstance(found, OutOfReach):
                yield found
            elif not (_is_memory(found.name) and found.is_dir(follow_symlinks=False)):
                continue
            elif user is None:
                yield OutOfReach("Chroma memory is not covered by maxAgeDays")
            else:
                yield from _Directory(at, Path(found.path), user).searched()

    def unpruned(self, at: DataDirectory, keys: Container[str]) -> Iterator[RecordStore]:
        for path in subdirectories(at.path):
            if _is_memory(path.name) and _has_database(at, path):
                yield _Directory(at, path, "")

    def memories(self, at: DataDirectory, user: str) -> Iterable[OutOfReach]:
        return [other_memory("chroma")] if any(_is_memory(each.name) for each in subdirectories(at.path)) else []

    def claims(self, at: DataDirectory, parts: Parts) -> bool:
        is_database = database_of(parts)[1:] == (_DATABASE,)
        return _is_memory(parts[0]) and (is_database or bool(_VECTORS.fullmatch("/".join(parts[1:]))))

    def finish_erasure(self, at: DataDirectory, user: str) -> Iterable[OutOfReach]:
        path = at.path / f"{_PREFIX}_{lossy_name(user)}"
        return [_OPEN] if any(each.name == path.name for each in listing(at.path)) and _is_emptied(at, path) else []


def _is_memory(name: str) -> bool:
    return name == _PREFIX or name.startswith(f"{_PREFIX}_")


def _is_emptied(at: DataDirectory, path: Path) -> bool:
    return not path.is_symlink() and _has_database(at, path) and next(_rows(at, path), None) is None


def _has_database(at: DataDirectory, path: Path) -> bool:
    file = path / _DATABASE
    return file.is_file() and not file.is_symlink() and "embedding_metadata" in schema_of(at, file)


def _files_in(path: Path) -> Iterator[Path]:
    """Chroma's files, in the order of removal. The database is last, so that after a kill it still shows the owner."""
    for inner in subdirectories(path):
        yield from (file for file in volume.files(inner) if _VECTORS.fullmatch(f"{inner.name}/{file.name}"))
    yield from files_of(path / _DATABASE)


def _rows(at: DataDirectory, path: Path) -> Iterator[Record]:
    with opened(at, path / _DATABASE, label=_LABEL) as connection:
        columns: Iterator[sqlite3.Row] = connection.execute(_ROWS)
        for (_, name, created_at), rows in groupby(columns, lambda row: (row[0], row[1], row[2])):
            metadata = {row[3]: row[4] for row in rows if row[3]}
            text = metadata.pop("chroma:document", None)
            yield {"id": name, "content": text, "metadata": metadata, "created_at": created_at}


@dataclass(frozen=True)
class _Directory:
    at: DataDirectory
    path: Path
    user: str
    """Empty if it is searched for nobody in particular."""
    archive = None

    @property
    def address(self) -> Address:
        return Address(
            location=self.at.name,
            scope="chroma",
            name=self.path.name,
            kind="chroma",
            label=_LABEL,
            user_key=user_key(self.user),
            user=self.user,
            mixed=not self.user,
        )

    @cached_property
    def _name(self) -> str:
        """The user id in the directory's name, as PraisonAI spells it. Empty if there is none, or for a copy."""
        name = self.path.name[len(_PREFIX) + 1 :]
        if not _has_database(self.at, self.path):
            return name
        with opened(self.at, self.path / _DATABASE, label=_LABEL) as connection:
            collections = {lossy_name(str(row[0])) for row in connection.execute("SELECT name FROM collections")}
        # PraisonAI names the collection after the same id, unless the agent's code names it.
        others = collections - {prefix + name for prefix in _COLLECTIONS}
        return "" if any(each.startswith(_COLLECTIONS) for each in others) else name

    def _owner(self, row: Record) -> str | None:
        named = row["metadata"].get("user_id") or sole_owner(self._name)
        is_somebody = named and (named == self.user or not self.at.is_shared(str(named)))
        return owners.key_in(row["metadata"]) or (user_key(str(named)) if is_somebody else None)

    def _owners(self) -> set[str | None]:
        if _has_database(self.at, self.path):
            return set(map(self._owner, _rows(self.at, self.path)))
        if not any(_files_in(self.path)):
            return set()
        return {user_key(owner) if (owner := sole_owner(self._name)) else None}

    def searched(self) -> Iterator["RecordStore | OutOfReach"]:
        key = user_key(self.user)
        try:
            found, is_named_for_them = self._owners(), self.path.name == f"{_PREFIX}_{lossy_name(self.user)}"
            may_be_theirs = is_named_for_them or not self._name or self.at.may_be_shared(self._name)
            if is_named_for_them and found <= {key}:
                yield self
            elif key in found:
                yield from (_SHARED, _ExportOnly(self.at, self.path, self.user))
            elif (None in found and may_be_theirs) or self._has_remains():
                yield _SHARED
        except (OSError, Failure) as error:  # One directory that cannot be read must not hide the others.
            yield OutOfReach(_LABEL, error)

    def _has_remains(self) -> bool:
        """Whether the id is still in the files' bytes, as in a damaged database or in the log of a deleted row."""
        return any(mentions(file, self.user) for file in files_of(self.path / _DATABASE))

    def records_of(self, user: str) -> Iterator[Found]:
        """A database that cannot be read is given whole."""
        if not _has_database(self.at, self.path):
            yield from whole((file for file in volume.files(self.path) if file.name == _DATABASE), str(self.path))
            return
        for row in _rows(self.at, self.path):
            if self._owner(row) == user_key(user):
                yield Found("live", str(self.path), row)

    def erase(self, user: str) -> None:
        """Delete the rows before the files, since an agent that has the database open can still read a removed file."""
        database = self.path / _DATABASE
        if _has_database(self.at, self.path):
            schema = schema_of(self.at, database)
            with opened(self.at, database, label=_LABEL) as connection:
                connection.execute("BEGIN IMMEDIATE")
                if "embeddings_queue" in schema:
                    _queue_deletions(connection)
                for table in filter(schema.__contains__, (*_TEXT_TABLES, "embeddings")):
                    connection.execute(f"DELETE FROM {table}")
                _rebuild_search(connection, schema)
                connection.execute("COMMIT")
                scrub(connection, _LABEL)
        with is_open_elsewhere(database) if database.is_file() else contextlib.nullcontext() as is_open:
            if not is_open:
                for file in list(_files_in(self.path)):
                    durable.remove_file(file)
                for directory in (*subdirectories(self.path), self.path):
                    with contextlib.suppress(OSError):  # Other files may remain. The inventory reports them.
                        directory.rmdir()
                durable.sync_directory(self.at.path)

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        for row in _rows(self.at, self.path) if _has_database(self.at, self.path) else ():
            yield Owner(self._owner(row) or "", None), created(row)

    def drop(self, doomed: IsErased) -> None:
        if all(doomed(owner.key, time) for owner, time in self.dates(())):
            self.erase(self.user)

    def prune(self, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        return Pruned()

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        return Restored(["conflict" for _ in records])


class _ExportOnly(_Directory):
    def erase(self, user: str) -> None:
        """Erase nothing, since the directory may be shared. `searched` has reported it as out of reach."""


def _queue_deletions(connection: sqlite3.Connection) -> None:
    """Blank Chroma's log, and have a running agent drop the vectors at its next write.

    The log's rows stay. Without them its numbering would start again, and Chroma would skip new writes as old ones.
    """
    blank = "UPDATE embeddings_queue SET operation = ?, vector = NULL, encoding = NULL, metadata = NULL"
    connection.execute(blank, (_DELETE,))
    connection.execute(
        "INSERT INTO embeddings_queue (operation, topic, id)"
        " SELECT ?, topic, embedding_id FROM (SELECT DISTINCT topic FROM embeddings_queue), embeddings",
        (_DELETE,),
    )


def _rebuild_search(connection: sqlite3.Connection, tables: Iterable[str]) -> None:
    """A deleted row's letters stay in the full-text index until it is rebuilt."""
    if "embedding_fulltext_search" in tables:
        connection.execute("INSERT INTO embedding_fulltext_search (embedding_fulltext_search) VALUES ('rebuild')")
