"""A person's rows in sqlite memory. They may be in any database, and a file's name may stand for several people."""

import contextlib
import json
import sqlite3
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from learnpolicy.memory.walk import find_memory
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.source import Source
from learnpolicy_operator.job import volume
from learnpolicy_operator.job.errors import Failure
from learnpolicy_operator.job.owners import Record, is_sqlite, label, lossy_name, owner, sole_owner, split_stem
from learnpolicy_operator.job.person.holding import Holding, mentions, whole_file
from learnpolicy_operator.job.run import Run

BUSY_SECONDS = 30
# Each table with its metadata column. The last two are from before PraisonAI had adapters.
_TABLES = {"long_term_memory": "metadata", "short_term_memory": "metadata", "long_mem": "meta", "short_mem": "meta"}


def find(run: Run, data: Path, user: str) -> Iterator[Holding]:
    # Another person's unreadable memory directory is no reason to fail: no database is kept there.
    for source in filter(is_sqlite, find_memory(data, on_error=lambda _: None)):
        with run.attempt("erase", source):
            yield from list(_Database(run, source, user).holdings())
    name = lossy_name(user)
    for entry in volume.entries(data):
        if entry.name in ("chroma_db", f"chroma_db_{name}"):
            run.out_of_reach("Chroma memory (chroma_db*) must be erased with chroma's own tools")
        if entry.is_symlink() and entry.name.endswith(("_term.db", f"_term_{name}.db")):
            run.out_of_reach("A symbolic link to a sqlite memory was not followed")
    if (data / "learn/learn.db").exists() or (data.parent / "learn/learn.db").exists():
        run.out_of_reach("learn/learn.db is shared by all users, whose entries cannot be told apart")


class _Database:
    def __init__(self, run: Run, source: Source, user: str) -> None:
        self.run, self.source, self.user = run, source, user
        name = split_stem(source.name)[1]
        self.named_for_user = name == lossy_name(user)
        self.may_be_theirs = self.named_for_user or not name
        self.theirs_alone = sole_owner(name) == user

    def holdings(self) -> Iterator[Holding]:
        source = self.source
        if source.path.is_file() and not source.path.is_symlink():
            try:
                # Rows that were deleted long ago may still be in free pages, or in a journal.
                if sum(1 for _ in self._live()) or self.named_for_user or self._mentioned():
                    yield Holding(label(source), source.path, self._live, self._scrub)
            except sqlite3.OperationalError as error:
                raise self._failure(error) from None
            except sqlite3.DatabaseError:
                self._doubt(source.path)
        remains = [*source.quarantined(), *source.leftovers()]
        for file in (source.archive, *source.sealed()):
            try:
                if sum(1 for _ in self._archived(file)):
                    yield Holding(label(source), file, partial(self._archived, file), partial(self._drop, file))
            except DamagedArchive:
                remains.append(file)
        for file in remains:
            if self.theirs_alone:
                yield whole_file(label(source), file)
            else:
                self._doubt(file)

    def _is_theirs(self, record: Record) -> bool:
        if owner(self.source, record)[1] == self.user:
            return True
        if self.may_be_theirs and record.get("user_id") in (None, ""):
            self.run.out_of_reach(f"{label(self.source)} may be shared among users, and has rows that name none")
        return False

    def _doubt(self, file: Path) -> None:
        if self.may_be_theirs or mentions(file, self.user):
            self.run.out_of_reach(f"{label(self.source)} has a damaged file that may be shared among users")

    def _mentioned(self) -> bool:
        files = [self.source.path, *self._journals()]
        return any(mentions(file, self.user) for file in files)

    def _journals(self) -> list[Path]:
        files = [Path(f"{self.source.path}{ending}") for ending in ("-journal", "-wal")]
        return [file for file in files if file.is_file() and not file.is_symlink()]

    def _archived(self, file: Path) -> Iterator[tuple[str, Record]]:
        return (("archived", record) for record in self.source.archived(file) if self._is_theirs(record))

    def _drop(self, file: Path) -> None:
        self.source.rewrite_archive(lambda record: None if self._is_theirs(record) else record, file)
        with contextlib.suppress(OSError):
            file.parent.rmdir()  # Once empty: its name holds the id.

    def _connect(self) -> contextlib.closing[sqlite3.Connection]:
        address = f"{self.source.path.absolute().as_uri()}?mode={'ro' if self.run.task.dry_run else 'rw'}"
        connection = sqlite3.connect(address, uri=True, timeout=BUSY_SECONDS, isolation_level=None)
        connection.row_factory = sqlite3.Row
        connection.text_factory = lambda text: text.decode(errors="replace")
        return contextlib.closing(connection)

    def _rows(self, connection: sqlite3.Connection) -> Iterator[tuple[str, Record]]:
        """The person's rows, each with its table."""
        tables = {row["name"] for row in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
        for table in sorted(tables.intersection(_TABLES)):
            for row in connection.execute(f"SELECT rowid AS _row, * FROM {table}"):
                record = dict(row)
                with contextlib.suppress(ValueError, TypeError, AttributeError, RecursionError):
                    record["user_id"] = json.loads(record[_TABLES[table]]).get("user_id")
                if self._is_theirs(record):
                    yield table, record

    def _live(self) -> Iterator[tuple[str, Record]]:
        with self._connect() as connection:
            for _, record in self._rows(connection):
                yield "live", {column: value for column, value in record.items() if column != "_row"}

    def _scrub(self) -> None:
        """The file itself stays: an agent that has it open could not write to it any more."""
        try:
            with self.source.locked(), self._connect() as connection:
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("BEGIN IMMEDIATE")
                for table, row in [(table, record["_row"]) for table, record in self._rows(connection)]:
                    connection.execute(f"DELETE FROM {table} WHERE rowid = ?", (row,))
                connection.execute("COMMIT")
                connection.execute("VACUUM")
                if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                    raise Failure("StoreBusy", f"{label(self.source)} is being read; run again", retry=True)
        except sqlite3.OperationalError as error:
            raise self._failure(error) from None

    def _failure(self, error: sqlite3.OperationalError) -> Failure:
        reason = "StoreBusy" if error.sqlite_errorname.startswith(("SQLITE_BUSY", "SQLITE_LOCKED")) else "StoreFailed"
        return Failure(reason, f"{label(self.source)} gave {error.sqlite_errorname}; run again", retry=True)
