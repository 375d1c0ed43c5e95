"""Our store behind one of PraisonAI's, taking and returning PraisonAI's types."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from learnpolicy import lock
from learnpolicy.retention import Limits
from learnpolicy.store.public import Metadata, Store, under_policy
from learnpolicy.store.records import Record

FIELDS = ("id", "content", "metadata", "created_at", "updated_at", "use_count", "last_used")
_FEW = 64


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


class _Lent(NamedTuple):
    entry: Any
    saved: Record
    """What the store held when the entry was last read or written. A field that differs from it has been edited."""


@dataclass
class _Loan:
    """The entries that the caller may edit and then `_save`.

    Stock PraisonAI returns the very objects that it saves, until it next reloads its file. Every method reloads, except
    `get` and `prune`, and a loan ends at the same calls. Threads may share a store, so a loan (`get`'s additions aside)
    is replaced whole. Another thread would take a half-changed loan to mean that entries were deleted.
    """

    lent: dict[str, _Lent] = field(default_factory=dict)
    table: dict[str, Any] | None = None
    """What `_entries` gave out, where entries can also be added and removed."""
    listed: frozenset[str] = frozenset()
    """The keys that `table` had then."""
    tidy_at: int = _FEW

    def entries(self) -> tuple[dict[str, Record], dict[str, Any]]:
        """The records as they were saved, and the entries as the caller has left them."""
        lent = self.lent.copy()
        unlisted = {key: each.entry for key, each in lent.items() if key not in self.listed}
        return {key: each.saved for key, each in lent.items()}, unlisted | (self.table or {})

    def added_or_removed(self, key: str) -> bool:
        return self.table is not None and (key in self.table) != (key in self.listed)


def _snapshot(record: Record) -> Record:
    return {**record, "metadata": copy.deepcopy(record["metadata"])}


def _as_records(entries: Mapping[str, Any]) -> dict[str, Record]:
    return {key: entry.to_dict() for key, entry in entries.items()}


class OnFiles:
    """Each public method stands in for BaseStore's of the same name."""

    def __init__(self, store: Any, entry_class: type) -> None:
        self.store_path = store.store_path
        self._attributes = vars(store)
        self._store = _Store(store.store_path, self._attributes)
        self._entry_class = entry_class
        self._loan = _Loan()

    def add(self, content: str, metadata: Metadata = None) -> Any:
        records, changed = self._store._add_many([(content, metadata)], lock.TIMEOUT, None)
        return self._lend_afresh(records, changed)[0]

    def get(self, entry_id: str) -> Any:
        loan = self._loan
        if loan.table is not None and loan.added_or_removed(entry_id):
            return loan.table.get(entry_id)
        if not (record := self._store.get(entry_id)):
            return None
        lent = loan.lent[entry_id] = self._refreshed(loan.lent.get(entry_id), record)
        if len(loan.lent) > loan.tidy_at:
            self._forget_departed(loan)
        return (loan.table or {}).get(entry_id, lent.entry)

    def search(self, query: str, limit: int = 10) -> list[Any]:
        records = self._store.search(query, limit)
        return self._lend_afresh(records, bool(records))

    def list_all(self, limit: int = 100) -> list[Any]:
        records = self._store.list_all(limit)
        return self._lend_afresh(records, bool(records))

    def update(self, entry_id: str, content: str, metadata: Metadata = None) -> Any:
        record = self._store.update(entry_id, content, metadata)
        return next(iter(self._lend_afresh([record] if record else [], bool(record))), None)

    def delete(self, entry_id: str) -> bool:
        deleted = self._store.delete(entry_id)
        self._lend_afresh([], deleted)
        return deleted

    def clear(self) -> int:
        count = self._store.clear()
        self._lend_afresh([], True)
        return count

    def prune(self, save: bool = True, protect_id: str | None = None) -> int:
        """Always saves: an eviction that is only in memory would leave its entries in two places."""
        self._write_edits()
        with self._store._file().change() as change:
            limits = self._store._limits()
            change.expire(limits)
            change.cap(limits, [protect_id] if protect_id else [])
        if change.evicted:
            self._attributes["_was_updated"] = True
        return len(change.evicted)

    def load(self, *, strict: bool = False) -> None:
        self._lend_afresh([], False)

    def save(self) -> None:
        if self._write_edits():
            self._store.prune()

    def lend(self) -> dict[str, Any]:
        """`_entries`. It is read again from the store, unless it has edits that are not saved."""
        loan = self._loan
        before, entries = loan.entries()
        if loan.table is not None and _as_records(entries) != before:
            return loan.table
        lent = {each["id"]: self._refreshed(loan.lent.get(each["id"]), each) for each in self._store.entries()}
        table = {key: each.entry for key, each in lent.items()}
        # The same dictionary if it can be, since the caller may still hold it. It may be iterating over it too.
        if loan.table is not None and list(loan.table) == list(table):
            loan.table.update(table)
            table = loan.table
        self._loan = _Loan(lent, table, frozenset(table))
        return table

    def take(self, entries: dict[str, Any]) -> None:
        self.lend()
        self._loan = replace(self._loan, table=entries)

    def _write_edits(self) -> bool:
        loan = self._loan
        before, entries = loan.entries()
        if (after := _as_records(entries)) == before:
            return False
        self._store.write_back(before, after)
        lent = {key: _Lent(entry, copy.deepcopy(after[key])) for key, entry in entries.items()}
        self._loan = _Loan(lent, loan.table, frozenset(loan.table or ()))
        return True

    def _lend_afresh(self, records: Iterable[Record], changed: bool) -> list[Any]:
        lent = [(record["id"], self._refreshed(None, record)) for record in records]
        self._loan = _Loan(dict(lent))
        if changed:
            self._attributes["_was_updated"] = True
        return [each.entry for _, each in lent]

    def _refreshed(self, lent: _Lent | None, record: Record) -> _Lent:
        """An entry that shows this record. If one is lent it is that object, and the caller's edits stay."""
        fields = {name: record[name] for name in FIELDS}
        if lent is None:
            return _Lent(self._entry_class(*fields.values()), _snapshot(fields))
        for name, value in fields.items():
            if getattr(lent.entry, name) == lent.saved.get(name) != value:
                setattr(lent.entry, name, value)
        return _Lent(lent.entry, _snapshot(fields))

    def _forget_departed(self, loan: _Loan) -> None:
        """A caller that only ever calls `get` would otherwise keep every entry that has passed through the store."""
        keep = loan.listed.union(record["id"] for record in self._store.entries())
        lent = {key: each for key, each in loan.lent.copy().items() if key in keep}
        self._loan = replace(loan, lent=lent, tidy_at=2 * len(keep) + _FEW)
