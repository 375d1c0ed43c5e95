"""Our store behind one of PraisonAI's, taking and returning PraisonAI's types."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from typing import Any

from learnpolicy import lock
from learnpolicy.retention import Limits
from learnpolicy.store.public import Metadata, Store, under_policy
from learnpolicy.store.records import Record

FIELDS = ("id", "content", "metadata", "created_at", "updated_at", "use_count", "last_used")


def own_limit(attributes: Mapping[str, Any], name: str) -> Any:
    return max(attributes.get(name) or 0, 0)  # To stock PraisonAI a negative limit is none.


class _Store(Store):
    def __init__(self, path: str, attributes: Mapping[str, Any]) -> None:
        super().__init__(path)
        self._attributes = attributes

    def _limits(self) -> Limits:
        own = Limits(int(own_limit(self._attributes, "max_entries")), own_limit(self._attributes, "retention_days"))
        return under_policy(own)

    def write_back(self, before: Mapping[str, Record], after: Mapping[str, Record]) -> None:
        """Only the differences are written, so that an old copy undoes no other process's write or erasure."""
        with self._file().change() as change:
            self._drop(change, [key for key in before if key not in after])
            for key, record in after.items():
                live = change.table.entries.get(key)
                if key not in before:
                    change.table.put(key, record)
                elif live and record != before[key]:
                    edits = {name: value for name, value in record.items() if value != before[key][name]}
                    change.table.put(key, {**live.record(), **edits})


class OnFiles:
    """Each public method stands in for BaseStore's of the same name."""

    def __init__(self, store: Any, entry_class: type) -> None:
        self.store_path = store.store_path
        self._attributes = vars(store)
        self._store = _Store(store.store_path, self._attributes)
        self._entry_class = entry_class
        # What `_entries` last gave out, and what it held then. Subclasses change it, and then call `_save`.
        self._lent: dict[str, Any] = {}
        self._lent_as: dict[str, Record] = {}

    def add(self, content: str, metadata: Metadata = None) -> Any:
        records, changed = self._store._add_many([(content, metadata)], lock.TIMEOUT, None)
        return self._entries(records, changed)[0]

    def get(self, entry_id: str) -> Any:
        record = self._store.get(entry_id)
        return self._entry(record) if record else None

    def search(self, query: str, limit: int = 10) -> list[Any]:
        records = self._store.search(query, limit)
        return self._entries(records, bool(records))

    def list_all(self, limit: int = 100) -> list[Any]:
        records = self._store.list_all(limit)
        return self._entries(records, bool(records))

    def update(self, entry_id: str, content: str, metadata: Metadata = None) -> Any:
        record = self._store.update(entry_id, content, metadata)
        return self._entries([record], True)[0] if record else None

    def delete(self, entry_id: str) -> bool:
        deleted = self._store.delete(entry_id)
        self._done(deleted)
        return deleted

    def clear(self) -> int:
        count = self._store.clear()
        self._done(True)
        return count

    def prune(self, save: bool = True, protect_id: str | None = None) -> int:
        """Always saves: an eviction that is only in memory would leave its entries in two places."""
        self._write_lent()
        with self._store._file().change() as change:
            limits = self._store._limits()
            change.expire(limits)
            change.cap(limits, [protect_id] if protect_id else [])
        self._done(bool(change.evicted))
        return len(change.evicted)

    def load(self, *, strict: bool = False) -> None:
        self._done(False)

    def save(self) -> None:
        if self._write_lent():
            self._store.prune()

    def lend(self) -> dict[str, Any]:
        if self._as_records() == self._lent_as:
            self._lent = {record["id"]: self._entry(record) for record in self._store.entries()}
            self._lent_as = copy.deepcopy(self._as_records())
        return self._lent

    def take(self, entries: dict[str, Any]) -> None:
        self.lend()
        self._lent = entries

    def _write_lent(self) -> bool:
        records = self._as_records()
        if records == self._lent_as:
            return False
        self._store.write_back(self._lent_as, records)
        self._lent_as = copy.deepcopy(records)
        return True

    def _as_records(self) -> dict[str, Record]:
        return {key: entry.to_dict() for key, entry in self._lent.items()}

    def _entry(self, record: Record) -> Any:
        return self._entry_class(*[record[name] for name in FIELDS])

    def _entries(self, records: Iterable[Record], changed: bool) -> list[Any]:
        self._done(changed)
        return [self._entry(record) for record in records]

    def _done(self, changed: bool) -> None:
        self._lent, self._lent_as = {}, {}
        if changed:
            self._attributes["_was_updated"] = True
