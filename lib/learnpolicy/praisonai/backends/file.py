"""FileMemory: one rename of long_term.json."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from learnpolicy import durable
from learnpolicy.flush import CommitGuard
from learnpolicy.flush.result import FlushError
from learnpolicy.praisonai.backends.base import Backend, Row, best_matches, oldest_kept
from learnpolicy.praisonai.file_memory import data_directory

# Above the 0.8 of the turns that PraisonAI stores verbatim: it recalls the ten most important items, and at its limit
# drops the least.
IMPORTANCE = 0.9


class FileBackend(Backend):
    @property
    def name(self) -> str:
        return "file"

    @property
    def directory(self) -> str:
        return data_directory(self.memory)

    def find(self, query: str) -> Iterable[Row]:
        return best_matches(query, self._rows())

    def known(self, facts: Sequence[str]) -> list[str]:
        return self.facts_among(self._rows())

    def _rows(self) -> Iterable[Row]:
        oldest = oldest_kept()
        for record in self._read():
            if isinstance(record, dict):
                created = record.get("created_at")
                if not isinstance(created, int | float) or created >= oldest:
                    yield record.get("content"), record.get("metadata")

    def _read(self) -> list[Any]:
        """From the file itself: FileMemory's reader takes a damaged file for an empty one, and we would replace it."""
        try:
            records = json.loads(self.memory.long_term_file.read_bytes().decode("utf-8-sig").strip() or "[]")
        except FileNotFoundError:
            return []
        except ValueError:
            records = None
        if not isinstance(records, list):
            raise FlushError("long_term.json is damaged")
        return records

    def commit(self, facts: Sequence[str], guard: CommitGuard) -> None:
        item = sys.modules["praisonaiagents.memory.file_memory"].MemoryItem
        items = [item(os.urandom(8).hex(), fact, metadata=self.metadata(), importance=IMPORTANCE) for fact in facts]
        if not self.memory._lock.acquire(timeout=guard.remaining()):
            raise TimeoutError
        try:

            def last_check() -> None:
                guard.check()
                guard.undo_with(lambda: self._remove({added.id for added in items}))

            self._replace([*self._read(), *(added.to_dict() for added in items)], last_check)
            cached = {held.id for held in self.memory._long_term}
            self.memory._long_term = [*self.memory._long_term, *(added for added in items if added.id not in cached)]
        finally:
            self.memory._lock.release()

    def _remove(self, identifiers: set[str]) -> None:
        with self.memory._lock:
            records = self._read()
            kept = [record for record in records if not isinstance(record, dict) or record.get("id") not in identifiers]
            if len(kept) < len(records):
                self._replace(kept, lambda: None)
            self.memory._long_term = [held for held in self.memory._long_term if held.id not in identifiers]

    def _replace(self, records: list[Any], last_check: Callable[[], None]) -> None:
        """All that is slow comes before `last_check`, so that only the rename is left to race with the deadline."""
        path: Path = self.memory.long_term_file
        staged = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
        data = json.dumps(records, indent=2, ensure_ascii=False).encode(errors="backslashreplace")
        try:
            durable.make_directories(path.parent)
            durable.write_atomic(staged, data, like=path)
            last_check()
            os.replace(staged, path)
        finally:
            with contextlib.suppress(OSError):
                staged.unlink()
        durable.sync_directory(path.parent)
