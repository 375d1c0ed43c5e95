"""SQLite, through the standard library."""

import json
import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from pathlib import Path, PurePosixPath
from posixpath import normpath
from typing import Any, Self

from learnpolicy.databases import MARKS, name_in, reported_as
from learnpolicy.lock import FileLock
from learnpolicy_operator.api.databases import DatabaseSource
from learnpolicy_operator.backends.databases import failures
from learnpolicy_operator.backends.databases.sql import Connection, Row, SqlDatabase
from learnpolicy_operator.backends.stores import wal
from learnpolicy_operator.backends.stores.sqlite_files import files_of, is_settled
from learnpolicy_operator.run.errors import Failure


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

    def schemas_with_marks(self) -> list[str]:
        return ["main" for _ in self.rows("SELECT 1 FROM sqlite_master WHERE name = ?", MARKS)]

    def scrub(self) -> None:
        self.change("VACUUM")
        if self.rows("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]:
            raise failures.busy(self._subject)


def header_of(file: Path) -> bytes:
    """Empty if it is no SQLite file. Call it with no connection open: closing a file drops the process's locks."""
    with file.open("rb") as stream:
        header = stream.read(20)
    return header if header.startswith(wal.MAGIC) and len(header) == 20 else b""


class SqliteDatabase(SqlDatabase):
    is_server = False

    @classmethod
    def from_url(cls, url: str, source: DatabaseSource, *, read_only: bool) -> Self | None:
        theirs, ours = _paths(source, name_in(url))
        if not ours:
            return None
        return cls(listed_as=source.name, url=ours, reported_as=reported_as("sqlite", theirs), read_only=read_only)

    def run_lock(self, locked: Sequence[Path]) -> AbstractContextManager[object]:
        if any(Path(self.url).is_relative_to(directory.resolve()) for directory in locked):
            return nullcontext()
        return FileLock(Path(f"{self.url}.learnpolicy"), failures.BUSY_SECONDS)

    def has_remains_of(self, user: str) -> bool:
        """Rows that were deleted long ago may still be in free pages, or in a journal."""
        needle = user.encode()
        for each in files_of(Path(self.url)):
            with each.open("rb") as stream:
                tail = b""
                while chunk := stream.read(1 << 20):
                    if needle in tail + chunk:
                        return True
                    tail = chunk[-len(needle) :]
        return False

    @contextmanager
    def connected(self) -> Iterator[Sqlite]:
        file = Path(self.url)
        if not file.is_file():
            raise failures.no_such_database(self.subject)
        wal.refuse(self, file, self.subject)
        mode = "ro" if self.read_only else "rw"
        # Reading a WAL database that nobody has open would leave two new files beside it.
        if self.read_only and is_settled(file):
            mode += "&immutable=1"
        try:
            address = f"{file.absolute().as_uri()}?mode={mode}"
            database = sqlite3.connect(address, uri=True, timeout=failures.BUSY_SECONDS, isolation_level=None)
            with closing(database) as opened:
                opened.text_factory = lambda text: text.decode(errors="replace")
                if not self.read_only:
                    # Without this, a deleted row's bytes would stay in a free page.
                    opened.execute("PRAGMA secure_delete = ON")
                yield Sqlite(opened, self.subject)
        except sqlite3.Error as error:
            name = getattr(error, "sqlite_errorname", type(error).__name__)
            if name.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
                raise failures.busy(self.subject) from None
            if name.startswith(("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_PERM")):
                raise failures.denied(self.subject) from None
            raise failures.failed(self.subject, name) from None


DRIVER = SqliteDatabase


def _paths(source: DatabaseSource, name: str) -> tuple[str, str]:
    """The file as the agent sees it, and as this process does. The second is empty if another Job has the file."""
    if source.mounts is None:
        return os.path.abspath(name), os.path.realpath(name)
    theirs = PurePosixPath(normpath(PurePosixPath(source.working_directory or "", name)))
    mount = max((path for path in source.mounts if theirs.is_relative_to(path)), key=len, default="")
    if (ours := source.mounts.get(mount)) is None:
        advice = "give its absolute path, on a claim that holds one of storage.paths"
        raise Failure("DatabaseUnreachable", f"Database {source.name} is a file that no Job mounts; {advice}")
    return str(theirs), ours and os.path.realpath(Path(ours, theirs.relative_to(mount)))
