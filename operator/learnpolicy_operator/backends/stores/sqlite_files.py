"""The sqlite files that PraisonAI keeps beside its memory. They are known by their tables, whatever they are called."""

import contextlib
import re
import sqlite3
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import ClassVar

from learnpolicy.memory.sqlite import is_known
from learnpolicy.store.records import Record
from learnpolicy_operator.backends.roots import DataDirectory, Root
from learnpolicy_operator.backends.stores import wal
from learnpolicy_operator.backends.stores.collection import Collection, Doomed, Item, fields
from learnpolicy_operator.backends.stores.directories import Parts
from learnpolicy_operator.backends.stores.mixed import MixedBackend
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure

BUSY_SECONDS = 30
PAGE = 200
_COMPANIONS = ("-wal", "-shm", "-journal")
"""What sqlite adds to a database's name for the files that it keeps beside it."""
_COMPANION = re.compile(f"({'|'.join(_COMPANIONS)})$")
SUFFIXES = (".db", ".sqlite", ".sqlite3")

Schema = Mapping[str, frozenset[str]]
"""Tables, each with columns that it has."""


def database_of(parts: Parts) -> Parts:
    """The path of the database that a file belongs to, which may be the file itself."""
    return *parts[:-1], _COMPANION.sub("", parts[-1])


def files_of(database: Path) -> list[Path]:
    """Those that exist, the database itself last."""
    files = (Path(f"{database}{ending}") for ending in (*_COMPANIONS, ""))
    return [file for file in files if file.is_file() and not file.is_symlink()]


@contextlib.contextmanager
def opened(at: Root, path: Path, *, label: str = "A sqlite file") -> Iterator[sqlite3.Connection]:
    """sqlite's own words may quote a row, so its errors become failures that do not."""
    wal.refuse(at, path, label)
    mode = "ro&immutable=1" if at.read_only and is_settled(path) else "ro" if at.read_only else "rw"
    try:
        address = f"{path.absolute().as_uri()}?mode={mode}"
        database = sqlite3.connect(address, uri=True, timeout=BUSY_SECONDS, isolation_level=None)
        with contextlib.closing(database) as connection:
            connection.row_factory = sqlite3.Row
            connection.text_factory = lambda text: text.decode(errors="replace")
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("PRAGMA synchronous = EXTRA")
            yield connection
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", type(error).__name__)
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise Failure("StoreBusy", f"{label} stayed locked by another process; run again", retry=True) from None
        raise Failure("StoreFailed", f"{label} gave {name}; check the file") from None


def is_settled(path: Path) -> bool:
    """In WAL mode with no log, all is in the file itself. A reader that is not told so makes a log, and leaves it."""
    return not Path(f"{path}-wal").exists() and wal.is_in_wal_mode(path)


def schema_of(at: Root, path: Path) -> Schema:
    """Empty for a file that is not a database, or is too damaged to say."""
    try:
        with opened(at, path) as connection:
            query = "SELECT t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
            columns: dict[str, set[str]] = {}
            for table, column in connection.execute(f"{query} AND t.name NOT LIKE 'sqlite%'"):
                columns.setdefault(table, set()).add(column)
    except Failure as failure:
        if failure.retry or failure.reason == wal.REASON:
            raise
        return {}
    except FileNotFoundError:
        return {}
    return {table: frozenset(names) for table, names in columns.items()}


def scrub(connection: sqlite3.Connection, label: str) -> None:
    """Leave no deleted row in a free page or in the log, whoever deleted it and whenever."""
    connection.execute("VACUUM")
    if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
        raise Failure("StoreBusy", f"{label} is being read; run again", retry=True)


def may_be_database(parts: Parts) -> bool:
    """At the top, in `runs/` or `sessions/`, or up to two levels into `state/`."""
    depth = {"runs": 2, "sessions": 2, "state": 3}.get(parts[0], 1)
    return len(parts) <= depth and parts[-1].endswith(SUFFIXES) and not is_known(Path(parts[-1]))


def databases(at: DataDirectory, directories: list[Parts]) -> Iterator[tuple[str, Schema]]:
    """Without those that must be left alone, which the inventory names."""
    for directory in directories:
        for file in volume.files(at.path, *directory):
            if may_be_database((*directory, file.name)) and not wal.is_left_alone(at, file):
                yield "/".join((*directory, file.name)), schema_of(at, file)


def has(schema: Schema, wanted: Schema) -> bool:
    return all(table in schema and columns <= schema[table] for table, columns in wanted.items())


class Tables(Collection):
    """Each row of a table is one record."""

    medium, batch = "database", 500
    label: ClassVar[str]
    known: ClassVar[Schema]

    @abstractmethod
    def item(self, connection: sqlite3.Connection, table: str, row: Record) -> Item | None:
        """Its data has the row under "row". None for a row that is part of another record."""

    def delete(self, connection: sqlite3.Connection, table: str, row_id: int, item: Item) -> None:
        connection.execute(f"DELETE FROM {table} WHERE rowid = ?", (row_id,))

    def insert(self, connection: sqlite3.Connection, table: str, record: Record) -> bool:
        return insert(connection, table, fields(record, "row"))

    def connected(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return opened(self.at, self.path, label=self.label)

    def parts(self) -> list[str]:
        schema = schema_of(self.at, self.path) if self.path.is_file() else {}
        return [table for table, columns in self.known.items() if has(schema, {table: columns})]

    def read(self, part: str) -> Iterator[Item]:
        with self.connected() as connection:
            yield from (item for page in self._pages(connection, part) for _, item in page)

    def _pages(self, connection: sqlite3.Connection, table: str) -> Iterator[Iterator[tuple[int, Item]]]:
        """No lock is held between two rows, so the agent and an eviction can write meanwhile."""
        query, after = f"SELECT rowid FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT {PAGE}", -(2**63)
        while page := [row[0] for row in connection.execute(query, (after,)).fetchall()]:
            after = page[-1]
            yield ((row_id, item) for row_id in page if (item := self._at(connection, table, row_id)))

    def _at(self, connection: sqlite3.Connection, table: str, row_id: int) -> Item | None:
        rows = connection.execute(f"SELECT * FROM {table} WHERE rowid = ?", (row_id,)).fetchall()
        return self.item(connection, table, dict(rows[0])) if rows else None

    def drop(self, part: str, doomed: Doomed) -> None:
        if part not in self.parts():
            return
        with self.connected() as connection:
            for page in self._pages(connection, part):
                if found := [row_id for row_id, item in page if doomed(item)]:
                    connection.execute("BEGIN IMMEDIATE")
                    for row_id in found:
                        if (item := self._at(connection, part, row_id)) and doomed(item):
                            self.delete(connection, part, row_id, item)
                    connection.execute("COMMIT")

    def put(self, part: str, records: list[Record]) -> list[str]:
        if part not in self.parts():
            raise Failure("StoreFailed", f"{self.label} is gone; restore again once the agent has made it anew")
        wanted = {str(record.get("id")) for record in records}
        present = {item.id for item in self.read(part) if item.id in wanted}
        with self.connected() as connection:
            connection.execute("BEGIN IMMEDIATE")
            outcomes = ["present"] * len(records)
            for position, record in enumerate(records):
                if str(record.get("id")) not in present:
                    outcomes[position] = "restored" if self.insert(connection, part, record) else "conflict"
            connection.execute("COMMIT")
        return outcomes

    def tidy(self, *, erased: bool) -> None:
        if erased and self.path.is_file():
            with self.connected() as connection:
                scrub(connection, self.label)


def insert(connection: sqlite3.Connection, table: str, row: Record) -> bool:
    """The row comes from an archive, so the names in the statement are the table's own. False if its key is taken."""
    names = [name for (name,) in connection.execute("SELECT name FROM pragma_table_info(?)", (table,)) if name in row]
    columns, slots = ", ".join('"{}"'.format(name.replace('"', '""')) for name in names), ", ".join("?" * len(names))
    statement = f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({slots})"
    return bool(names and connection.execute(statement, [row[name] for name in names]).rowcount)


class TablesBackend(MixedBackend):
    tables: ClassVar[type[Tables]]

    @abstractmethod
    def directories(self, at: DataDirectory) -> list[Parts]: ...

    def names(self, at: DataDirectory) -> Iterator[str]:
        return (name for name, schema in databases(at, self.directories(at)) if self._known_in(schema))

    def _known_in(self, schema: Schema) -> set[str]:
        return {table for table, columns in self.tables.known.items() if has(schema, {table: columns})}

    def collection(self, at: DataDirectory, name: str) -> Collection | None:
        return self.tables(at, name) if may_be_database(tuple(name.split("/"))) else None

    def claims(self, at: DataDirectory, parts: Parts) -> bool:
        """Not a file that also has tables of some other kind."""
        parts = database_of(parts)
        if not (may_be_database(parts) and parts[:-1] in self.directories(at)):
            return False
        schema = schema_of(at, at.path.joinpath(*parts))
        return bool(known := self._known_in(schema)) and schema.keys() <= known
