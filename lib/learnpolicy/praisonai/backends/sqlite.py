"""The sqlite adapter: one transaction, on a connection of our own that is closed again."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from learnpolicy.flush import CommitGuard
from learnpolicy.praisonai.backends.base import Backend, Row, best_matches, oldest_kept

# A read may wait as long as the longest flush would. The caller has its own deadline.
_PATIENCE = 60.0

_FACTS = """
    SELECT content, metadata FROM long_term_memory
    WHERE content NOT GLOB 'User: *' || char(10) || 'Assistant: *'
      AND coalesce(CAST(strftime('%s', timestamp) AS REAL) >= ?, 1)
"""


class SqliteBackend(Backend):
    @property
    def name(self) -> str:
        from learnpolicy.memory.sqlite import is_known  # Not at the top: some builds of Python lack sqlite3.

        return "sqlite" if is_known(Path(self.adapter.long_db)) else "sqlite (custom file name)"

    @property
    def directory(self) -> str:
        return os.path.dirname(os.path.abspath(str(self.adapter.long_db)))

    def find(self, query: str) -> Iterable[Row]:
        return best_matches(query, self._rows())

    def known(self, facts: Sequence[str]) -> list[str]:
        return self.facts_among(self._rows())

    def _rows(self) -> Iterator[Row]:
        with self._connect(_PATIENCE) as connection:
            rows = connection.execute(_FACTS, (oldest_kept(),)).fetchall()
        for content, metadata in rows:
            with contextlib.suppress(TypeError, ValueError):
                yield content, json.loads(metadata or "{}")

    def commit(self, facts: Sequence[str], guard: CommitGuard) -> None:
        metadata = json.dumps(self.metadata())
        # A little longer than is left, so that a busy database ends in a timeout and not in an error.
        with self._connect(guard.remaining() + 0.05) as connection:
            # Exclusive, so that the wait for readers is here and not in the COMMIT, after the last check.
            connection.execute("BEGIN EXCLUSIVE")
            guard.check()
            insert = "INSERT INTO long_term_memory (content, metadata) VALUES (?, ?)"
            rows = [(connection.execute(insert, (fact, metadata)).lastrowid, fact) for fact in facts]
            guard.check()
            connection.execute("COMMIT")
            guard.undo_with(lambda: self._remove(rows))

    def _remove(self, rows: list[tuple[int, str]]) -> None:
        with self._connect(_PATIENCE) as connection:
            connection.execute("PRAGMA secure_delete = ON")
            connection.execute("BEGIN IMMEDIATE")
            connection.executemany("DELETE FROM long_term_memory WHERE id = ? AND content = ?", rows)
            connection.execute("COMMIT")

    @contextlib.contextmanager
    def _connect(self, timeout: float) -> Iterator[Any]:
        import sqlite3  # Not at the top: some builds of Python lack it.

        # The adapter would keep a connection open for each flush's thread.
        database = sqlite3.connect(self.adapter.long_db, timeout=timeout, isolation_level=None)
        with contextlib.closing(database) as connection:
            connection.execute("PRAGMA synchronous = EXTRA")
            if not connection.execute("SELECT 1 FROM sqlite_master WHERE name = 'long_term_memory'").fetchone():
                self.adapter._get_ltm_conn()  # Makes the table.
            yield connection
