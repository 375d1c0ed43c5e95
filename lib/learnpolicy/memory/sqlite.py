"""sqlite memory: `<data>/long_term_<user>.db` and its short-term twin.

A database cannot be renamed into place, so here the pending file lists the rows being evicted, and their DELETE commits
the step. After a crash, a repair undoes the step if those rows are still there, and otherwise finishes it.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from learnpolicy import durable, layout
from learnpolicy.fact import SOURCE
from learnpolicy.lock import LockTimeout
from learnpolicy.memory.limits import over_max_facts
from learnpolicy.retention import NEVER, Limits, parse_time
from learnpolicy.store.errors import StoreError
from learnpolicy.store.records import Record, created, marked, unmarked
from learnpolicy.store.sidecar import PendingAppend
from learnpolicy.store.source import Pruned, Restored, Source, count_evictions, seconds

SCOPE = "sqlite"
STEM = re.compile(r"(long_term|short_term)(_[^/]+)?")
BATCH = 2000

LONG_TERM = "long_term_memory"
FACT_ROWS = f"SELECT id, content, metadata, timestamp FROM {LONG_TERM} WHERE instr(metadata, '{SOURCE}')"

_BUSY_SECONDS = 10


class MemoryTable(NamedTuple):
    metadata: str
    time: str


# The last two are from before PraisonAI had adapters.
TABLES = {
    "long_term_memory": MemoryTable("metadata", "timestamp"),
    "short_term_memory": MemoryTable("metadata", "timestamp"),
    "long_mem": MemoryTable("meta", "created_at"),
    "short_mem": MemoryTable("meta", "created_at"),
}


def is_known(database: Path) -> bool:
    return database.suffix == ".db" and bool(STEM.fullmatch(database.stem))


def archives_directory(data: Path) -> Path:
    return data / layout.OWN_DIRECTORY / SCOPE


def tables_in(connection: sqlite3.Connection) -> list[str]:
    names = {row[0] for row in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
    return [name for name in TABLES if name in names]


def record_of(table: str, row: sqlite3.Row) -> Record:
    """The row's columns, with its table, its time under the usual name, and the user that its metadata names."""
    record = {**dict(row), "table": table, "created_at": row[TABLES[table].time]}
    with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
        record["user_id"] = json.loads(row[TABLES[table].metadata])["user_id"]
    return record


def rows_in(connection: sqlite3.Connection) -> Iterator[tuple[int, Record]]:
    """Every record of every memory table, each with its rowid."""
    for table in tables_in(connection):
        for row in connection.execute(f"SELECT rowid AS _row, * FROM {table}"):
            record = record_of(table, row)
            yield record.pop("_row"), record


def metadata_of(text: Any) -> dict[str, Any]:
    try:
        metadata = json.loads(text)
    except (ValueError, TypeError, RecursionError):
        return {}
    return metadata if isinstance(metadata, dict) else {}


def facts_over(connection: sqlite3.Connection, limits: Limits, now: float, recalled: Mapping[Any, float]) -> list[int]:
    """The rows to evict under `max_facts`, for each person in the file. Rows past the age limit are not counted."""
    by_user: defaultdict[str, dict[int, Record]] = defaultdict(dict)
    if limits.max_facts and LONG_TERM in tables_in(connection):
        for row, _, metadata, timestamp in connection.execute(FACT_ROWS):
            item = {"id": row, "metadata": metadata_of(metadata), "created_at": timestamp}
            if created(item) >= limits.created_before(now):
                by_user[str(item["metadata"].get("user_id"))][row] = item
    return [row for items in by_user.values() for row in over_max_facts(items, limits.max_facts, recalled)]


class MemoryDatabase(Source):
    def __init__(self, path: Path) -> None:
        self.tier = "long_term" if path.stem.startswith("long_term") else "short_term"
        archive = archives_directory(path.parent) / path.stem / f"{self.tier}.archive.json"
        super().__init__(path, scope=SCOPE, name=path.stem, archive=archive)

    @contextlib.contextmanager
    def opened(self, *, write: bool, timeout: float = _BUSY_SECONDS) -> Iterator[sqlite3.Connection]:
        """Raises sqlite's own errors, whose text may quote a row and must not be published."""
        address = f"{self.path.absolute().as_uri()}?mode={'rw' if write else 'ro'}"
        database = sqlite3.connect(address, uri=True, timeout=timeout, isolation_level=None)
        with contextlib.closing(database) as connection:
            connection.row_factory = sqlite3.Row
            connection.text_factory = lambda text: text.decode(errors="replace")
            if write:
                connection.execute("PRAGMA secure_delete = ON")  # Or a deleted row would stay in a free page.
                connection.execute("PRAGMA synchronous = EXTRA")
            yield connection

    @contextlib.contextmanager
    def connected(self, *, write: bool) -> Iterator[sqlite3.Connection]:
        """Like `opened`, but turns sqlite's errors into OSErrors without their text, which may quote a row."""
        try:
            with self.opened(write=write) as connection:
                yield connection
        except sqlite3.Error as error:
            if "locked" in str(error):
                raise LockTimeout(f"{self.path} stayed locked for {_BUSY_SECONDS} s; try again later") from None
            raise StoreError(f"sqlite cannot use {self.path} ({type(error).__name__}); check the file") from None

    def prune(self, limits: Limits, *, now: datetime | None = None, dry_run: bool = False) -> Pruned:
        moment = seconds(now)
        if self.needs_repair() and not dry_run:
            with self.locked():
                pass
        if not self.path.exists():
            return Pruned()
        cutoff = limits.created_before(moment)
        expired: dict[str, list[int]] = {}
        remaining = []
        # Only a connection that may write can roll back what a killed agent left in the journal.
        with self.connected(write=not dry_run) as connection:
            excess = set(facts_over(connection, limits, moment, {}))
            for table in tables_in(connection):
                for row, value in connection.execute(f"SELECT rowid, {TABLES[table].time} FROM {table}"):
                    time = parse_time(value)
                    if time is not None and time < cutoff:
                        expired.setdefault(table, []).append(row)
                    elif not (table == LONG_TERM and row in excess):
                        remaining.append(NEVER if time is None else time)
        if dry_run:
            return Pruned.of(["age"] * sum(map(len, expired.values())) + ["cap"] * len(excess), remaining)
        aged = sum(self.evict(table, rows, "age", moment, cutoff) for table, rows in expired.items())
        return Pruned.of(["age"] * aged + ["cap"] * self.evict(LONG_TERM, sorted(excess), "cap", moment), remaining)

    def evict(self, table: str, rows: list[int], reason: str, now: float, cutoff: float | None = None) -> int:
        """Move rows to the archive. With a `cutoff`, only those that are still older than it."""
        batches = (rows[at : at + BATCH] for at in range(0, len(rows), BATCH))
        return sum(self.evict_each(table, dict.fromkeys(batch, reason), now, cutoff) for batch in batches)

    def evict_each(
        self,
        table: str,
        rows: Mapping[int, str],
        now: float,
        cutoff: float | None = None,
        also: Callable[[sqlite3.Connection], object] = bool,
    ) -> int:
        """Move rows to the archive, each with its reason, in one transaction with what `also` does."""
        with self.locked():
            try:
                with self.connected(write=True) as connection:
                    connection.execute("BEGIN IMMEDIATE")
                    found = {row: _select(connection, table, row) for row in rows}
                    old = {row: r for row, r in found.items() if r and (cutoff is None or created(r) < cutoff)}
                    evicted = [marked(record, rows[row], now) for row, record in old.items()]
                    durable.make_directories(self.archive.parent)
                    listed = {"table": table, "rows": [[row, record["created_at"]] for row, record in old.items()]}
                    self._sidecar.stage(json.dumps(listed).encode(), evicted, like=self.path)
                    durable.sync_directory(self.archive.parent)
                    connection.executemany(f"DELETE FROM {table} WHERE rowid = ?", [(row,) for row in old])
                    also(connection)
                    connection.execute("COMMIT")
            finally:
                self.repair()
        count_evictions(evicted)
        return len(evicted)

    def repair(self) -> None:
        for step in self._sidecar.pending():
            if self._was_committed(step):
                durable.remove_file(step.path)
            else:
                self._sidecar.take_back(step)

    def _was_committed(self, step: PendingAppend) -> bool:
        try:
            listed = json.loads(step.path.read_bytes())
            if os.path.getsize(self.archive) < step.end + step.length or listed["table"] not in TABLES:
                return False
        except (ValueError, FileNotFoundError):
            return False
        if not self.path.exists():
            return True
        with self.connected(write=True) as connection:
            found = ((_select(connection, listed["table"], row), time) for row, time in listed["rows"])
            return not any(record and record["created_at"] == time for record, time in found)

    def records(self) -> Iterator[Record]:
        if self.path.exists():
            with self.connected(write=False) as connection:
                yield from (record for _, record in rows_in(connection))

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime | None = None) -> Restored:
        cutoff = limits.created_before(seconds(now))
        if not self.path.exists():
            raise StoreError(f"{self.path} does not exist; restore again once the agent has served this user")
        with self.locked(), self.connected(write=True) as connection:
            connection.execute("BEGIN IMMEDIATE")
            columns = {
                table: [column["name"] for column in connection.execute(f"PRAGMA table_info({table})")]
                for table in tables_in(connection)
            }
            outcomes = [
                "too_old" if created(record) < cutoff else _insert(connection, columns, record)
                for record in map(unmarked, records)
            ]
            connection.execute("COMMIT")
        return Restored(outcomes)


def _select(connection: sqlite3.Connection, table: str, row: int) -> Record | None:
    found = connection.execute(f"SELECT * FROM {table} WHERE rowid = ?", (row,)).fetchone()
    return record_of(table, found) if found else None


def _insert(connection: sqlite3.Connection, columns: dict[str, list[str]], record: Record) -> str:
    table = str(record.get("table"))
    if table not in columns:
        return "conflict"
    if live := connection.execute(f"SELECT content FROM {table} WHERE id = ?", (record.get("id"),)).fetchone():
        return "present" if live[0] == record.get("content") else "conflict"
    places = ", ".join("?" * len(columns[table]))
    connection.execute(f"INSERT INTO {table} VALUES ({places})", [record.get(name) for name in columns[table]])
    return "restored"
