"""The sqlite adapter: one transaction, on a connection of our own that is closed again.

`learnpolicy.memory.sqlite` is imported only when it is needed, because some builds of Python lack sqlite3.
"""

from __future__ import annotations

import contextlib
import json
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from learnpolicy import policy
from learnpolicy.fact import Fact
from learnpolicy.flush import CommitGuard
from learnpolicy.memory import recalls
from learnpolicy.memory.forgetting import forget_sqlite_turns, turns_to_forget
from learnpolicy.praisonai.memories.backends.base import SearchHit, file_name_part, like
from learnpolicy.praisonai.memories.backends.local import LocalBackend
from learnpolicy.retention import Limits

_PATIENCE = 60.0
# As the adapter makes it, which it does only when it is first used.
_TABLE = """
    CREATE TABLE IF NOT EXISTS long_term_memory (
        id INTEGER PRIMARY KEY AUTOINCREMENT, content TEXT NOT NULL, metadata TEXT,
        timestamp DATETIME DEFAULT CURRENT_TIMESTAMP
    )
"""


class SqliteBackend(LocalBackend):
    def __init__(self, memory: Any, owner: dict[str, Any]) -> None:
        super().__init__(Path(os.path.abspath(memory.memory_adapter.long_db)), owner)

    @classmethod
    def memory_for(cls, memory: Any, person: str) -> Any:
        """Files beside the shared ones, named as PraisonAI would. Ids that give one name are told apart by row."""
        name, directory = file_name_part(person), os.path.dirname(os.path.abspath(memory.memory_adapter.long_db))
        if name is None:
            return None
        files = {f"{tier}_db": os.path.join(directory, f"{tier}_term_{name}.db") for tier in ("short", "long")}
        return like(memory, user_id=name, **files)

    def _beside(self, person: str) -> Path | None:
        name = file_name_part(person)
        return self.path.with_name(f"long_term_{name}.db") if name else None

    @property
    def name(self) -> str:
        from learnpolicy.memory.sqlite import is_known

        return "sqlite" if is_known(self.path) else "sqlite (custom file name)"

    @property
    def directory(self) -> str:
        return str(self.path.parent)

    def _version(self) -> Any:
        """The rows as one value, which is several times faster to fetch than the rows."""
        return self._read(1, "SELECT group_concat(id || quote(content) || metadata || quote(timestamp)) FROM ({})")

    def _parse(self, version: Any) -> list[Fact]:
        return self.facts_among(self._rows(self._read(patience=1)))

    def _read(self, patience: float, query: str = "{}") -> list[Any]:
        from learnpolicy.memory.sqlite import FACT_ROWS, LONG_TERM, tables_in

        if not self.path.exists():
            return []
        with self._connect(patience) as connection:
            return list(connection.execute(query.format(FACT_ROWS))) if LONG_TERM in tables_in(connection) else []

    def _rows(self, stored: list[Any]) -> Iterable[SearchHit]:
        from learnpolicy.memory.sqlite import metadata_of

        return (
            SearchHit(content, metadata_of(metadata), key, timestamp) for key, content, metadata, timestamp in stored
        )

    def _columns(self, fact: Fact) -> tuple[str, str]:
        return json.dumps(self.metadata(fact)), time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(fact.said_at))

    def commit(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        with self._writing(guard) as connection:
            rows, excess = self._insert(connection, facts)
        self._after_inserting(rows, excess, guard)

    def _revise(self, facts: Sequence[Fact], evictions: Sequence[tuple[Fact, str]], guard: CommitGuard) -> None:
        from learnpolicy.memory.sqlite import LONG_TERM, MemoryDatabase

        files = (self.path.with_name(self.path.name.replace("long_term", "short_term", 1)), self.path)
        forget_sqlite_turns(
            set(files), turns_to_forget(evictions), lambda user: user is None or str(user) == self.person
        )
        inserted: list[Any] = []

        def insert(connection: Any) -> None:
            inserted.extend(self._insert(connection, facts))
            guard.check()

        MemoryDatabase(self.path).evict_each(
            LONG_TERM, {old.key: why for old, why in evictions}, time.time(), also=insert
        )
        self._after_inserting(inserted[0], inserted[1], guard)

    def _insert(self, connection: Any, facts: Sequence[Fact]) -> tuple[list[tuple[int]], list[int]]:
        """Returns the new rows, and those that are then over the limit."""
        from learnpolicy.memory.sqlite import facts_over

        insert = "INSERT INTO long_term_memory (content, metadata, timestamp) VALUES (?, ?, ?)"
        connection.execute(_TABLE)
        rows = [(connection.execute(insert, (str(fact), *self._columns(fact))).lastrowid,) for fact in facts]
        limits = Limits(max_facts=policy.current().max_facts)
        return rows, facts_over(connection, limits, time.time(), recalls.unsaved.of(self.path))

    def _after_inserting(self, rows: list[tuple[int]], excess: list[int], guard: CommitGuard) -> None:
        from learnpolicy.memory.sqlite import LONG_TERM, MemoryDatabase

        guard.undo_with(lambda: self._change("DELETE FROM long_term_memory WHERE id = ?", rows, _PATIENCE))
        with contextlib.suppress(OSError):  # The facts are saved. The next flush or Job evicts, and a Job reports.
            MemoryDatabase(self.path).evict(LONG_TERM, excess, "cap", time.time())

    def renew(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        with self._writing(guard) as connection:
            update = "UPDATE long_term_memory SET metadata = ?, timestamp = ? WHERE id = ?"
            connection.executemany(update, [(*self._columns(fact), fact.key) for fact in facts])

    def _save_recalls(self, recalled: Mapping[Any, float]) -> None:
        update = "UPDATE long_term_memory SET metadata = json_set(metadata, '$.recalled_at', ?) WHERE id = ?"
        self._change(update, [(when, key) for key, when in recalled.items()], 1)

    def _change(self, statement: str, rows: Sequence[tuple[Any, ...]], patience: float) -> None:
        if self.path.exists():
            with self._connect(patience) as connection:
                connection.execute("PRAGMA secure_delete = ON")
                connection.execute("BEGIN IMMEDIATE")
                connection.executemany(statement, rows)
                connection.execute("COMMIT")

    @contextlib.contextmanager
    def _writing(self, guard: CommitGuard) -> Iterator[Any]:
        # A little longer than is left, so that a busy database ends in a timeout and not in an error.
        with self._connect(guard.remaining() + 0.05) as connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            # Exclusive, so that the wait for readers is here and not in the COMMIT, after the last check.
            connection.execute("BEGIN EXCLUSIVE")
            guard.check()
            yield connection
            guard.check()
            connection.execute("COMMIT")

    def _connect(self, timeout: float) -> contextlib.closing[Any]:
        import sqlite3

        # The adapter would keep a connection open for each flush's thread.
        connection = sqlite3.connect(self.path, timeout=timeout, isolation_level=None)
        return contextlib.closing(connection)
