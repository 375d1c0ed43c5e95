"""SQLite, through the standard library."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from learnpolicy_operator.backends.databases import failures
from learnpolicy_operator.backends.databases.listed import SqliteDatabase
from learnpolicy_operator.backends.databases.sql import Connection, Row
from learnpolicy_operator.backends.stores import wal
from learnpolicy_operator.backends.stores.sqlite_files import is_settled


class Sqlite(Connection):
    AMONG = "IN (SELECT value FROM json_each(?))"
    IN_METADATA = "CASE WHEN json_valid(m.metadata) THEN NULLIF(CAST(json_extract(m.metadata, '$.{}') AS TEXT), '') END"
    MESSAGE_BYTES = " + ".join(f"COALESCE(length(m.{column}), 0)" for column in ("content", "tool_calls", "metadata"))
    IS_TIME = "(typeof({}) IN ('real', 'integer'))"
    FOR_UPDATE = ""
    COLUMNS = (
        "SELECT 'main', t.name, c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table'"
        " AND t.rootpage > 0 AND substr(t.name, -8) IN ('sessions', 'messages')"
    )
    MARKS_SCHEMA = "SELECT 'main' FROM sqlite_master WHERE name = ?"

    def __init__(self, connection: sqlite3.Connection, subject: str) -> None:
        self._connection, self._subject = connection, subject

    def rows(self, query: str, *values: Any) -> list[Row]:
        return self._connection.execute(query, values).fetchall()

    def stream(self, query: str, *values: Any) -> Iterator[Row]:
        return self._connection.execute(query, values)

    def change(self, statement: str, *values: Any) -> int:
        return self._connection.execute(statement, values).rowcount

    @contextmanager
    def transaction(self) -> Iterator[None]:
        self._connection.execute("BEGIN IMMEDIATE")
        with self._connection:
            yield

    def list_of(self, items: Sequence[str]) -> Any:
        return json.dumps(items)

    def scrub(self) -> None:
        self.change("VACUUM")
        if self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise failures.busy(self._subject)


def header_of(file: Path) -> bytes:
    """Empty if it is no SQLite file. Call it with no connection open: closing a file drops the process's locks."""
    with file.open("rb") as stream:
        header = stream.read(20)
    return header if header.startswith(wal.MAGIC) and len(header) == 20 else b""


@contextmanager
def connected(at: SqliteDatabase) -> Iterator[Sqlite]:
    file = Path(at.url)
    if not file.is_file():
        raise failures.no_such_database(at.subject)
    wal.refuse(at, file, at.subject)
    mode = "ro" if at.read_only else "rw"
    # Reading a WAL database that nobody has open would leave two new files beside it.
    if at.read_only and is_settled(file):
        mode += "&immutable=1"
    try:
        address = f"{file.absolute().as_uri()}?mode={mode}"
        with closing(sqlite3.connect(address, uri=True, timeout=failures.BUSY_SECONDS, isolation_level=None)) as opened:
            opened.text_factory = lambda text: text.decode(errors="replace")
            if not at.read_only:
                # Without this, a deleted row's bytes would stay in a free page.
                opened.execute("PRAGMA secure_delete = ON")
            yield Sqlite(opened, at.subject)
    except sqlite3.Error as error:
        name = getattr(error, "sqlite_errorname", type(error).__name__)
        if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            raise failures.busy(at.subject) from None
        if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
            raise failures.denied(at.subject) from None
        raise failures.failed(at.subject, name) from None
