"""The stores' public interface. It needs no PraisonAI, and the PraisonAI adapter is built on it."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from learnpolicy import layout, lock, policy
from learnpolicy.retention import Limits, format_time, tighter
from learnpolicy.store import cache, walk
from learnpolicy.store.errors import StoreError
from learnpolicy.store.learn import Change, LearnFile
from learnpolicy.store.records import Record, encode
from learnpolicy.store.table import Entry, Table, use_count

__all__ = ["Store", "StoreError", "prune"]

MAX_ENTRY_BYTES = 4 << 20
MAX_DEPTH = 64

Metadata = Mapping[str, Any] | None
Item = str | tuple[str, Metadata]


class Store:
    """A bounded store in PraisonAI's file format, safe to share between threads and processes.

    A limit of 0 means none. The policy named by LEARNPOLICY_FILE, if any, can tighten the limits at any time.
    Entries are returned as dictionaries, which are the caller's own copies. Writes are on disk when they return.
    """

    def __init__(
        self, path: str | os.PathLike[str], *, max_entries: int = 0, retention_days: float = 0, max_age_days: float = 0
    ) -> None:
        self._path = Path(os.path.abspath(path))
        self._own_limits = _checked_limits(max_entries, retention_days, max_age_days)

    @classmethod
    def for_user(
        cls,
        data: str | os.PathLike[str],
        user_id: str,
        name: str = "persona",
        *,
        scope: str = "private",
        max_entries: int = 0,
        retention_days: float = 0,
        max_age_days: float = 0,
    ) -> Store:
        """One of a user's seven stores in a data directory, where PraisonAI and `prune` look for it."""
        if name not in layout.STORE_NAMES:
            raise ValueError(f"there is no store called {name!r}; use one of {', '.join(layout.STORE_NAMES)}")
        if not isinstance(user_id, str) or not user_id:
            raise ValueError("user_id must be a string that is not empty")
        path = layout.store_directory(Path(data), scope, user_id) / f"{name}.json"
        return cls(path, max_entries=max_entries, retention_days=retention_days, max_age_days=max_age_days)

    @property
    def path(self) -> Path:
        return self._path

    def __repr__(self) -> str:
        return f"Store({str(self._path)!r})"

    def add(self, content: str, metadata: Metadata = None) -> Record:
        """Add an entry. If one has the same text, ignoring case and outer spaces, merge the metadata into that."""
        return self.add_many([(content, metadata)])[0]

    def add_many(
        self,
        items: Iterable[Item],
        *,
        timeout: float = lock.TIMEOUT,
        guard: Callable[[], object] | None = None,
    ) -> list[Record]:
        """Add texts or (content, metadata) pairs, all or none. `guard` runs just before the commit, and may raise."""
        return self._add_many(_pairs(items), timeout, guard)[0]

    def _add_many(
        self, items: Iterable[tuple[str, Metadata]], timeout: float, guard: Callable[[], object] | None
    ) -> tuple[list[Record], bool]:
        """Also says whether anything was new."""
        checked = [(content, _checked(content, metadata)) for content, metadata in items]
        if not checked:
            return [], False
        with self._file().change(timeout=timeout, guard=guard) as change:
            limits = self._limits()
            change.expire(limits)
            before = len(change.table.entries)
            entries = [self._add(change, content, metadata) for content, metadata in checked]
            news = len(change.table.entries) > before or any(metadata for _, metadata in checked)
            change.cap(limits, {entry.key for entry in entries})
        return [_complete(entry.record()) for entry in entries], news

    def _add(self, change: Change, content: str, metadata: Record) -> Entry:
        table = change.table
        if same := table.same_as(content):
            return _revise(change, same, {}, metadata) if metadata else same
        number = len(table.entries)
        while (key := f"{self._path.stem}_{number}_{change.now:.6f}") in table.entries:
            number += 1
        now = format_time(change.now)
        record = {"id": key, "content": content, "metadata": metadata, "created_at": now, "updated_at": now}
        return table.put(key, {**record, "use_count": 0, "last_used": None})

    def get(self, entry_id: str) -> Record | None:
        """An entry by its id. It does not count as a use."""
        found = self._read(lambda table: [table.entries[entry_id]] if entry_id in table.entries else [])
        return found[0] if found else None

    def search(self, query: str, limit: int | None = 10) -> list[Record]:
        """Entries that contain `query`, ignoring case, in the order of adding. Each counts as used."""
        wanted = query.lower()
        return self._read(lambda table: (e for e in table.entries.values() if wanted in e.lowered), limit, use=True)

    def list_all(self, limit: int | None = 100) -> list[Record]:
        """Entries, the most recently updated first. Each counts as used."""
        return self._read(Table.newest_first, limit, use=True)

    def entries(self) -> list[Record]:
        """Every entry, in the order of adding. It does not count as a use."""
        return self._read(lambda table: table.entries.values())

    def _read(
        self, select: Callable[[Table], Iterable[Entry]], limit: int | None = None, *, use: bool = False
    ) -> list[Record]:
        file, limits, now = self._file(), self._limits(), time.time()
        created, active = limits.created_before(now), limits.active_before(now)
        with file.mutex:
            opening = file.version is None
            table, uses = file.table(), file.uses
            current = (
                entry
                for entry in select(table)
                if entry.readable
                and entry.created >= created
                and (entry.active >= active or (entry.key in uses and uses[entry.key][1] >= active))
            )
            found = list(current)[:limit] if limit is None or limit < 0 else list(islice(current, limit))
            if use:
                for entry in found:
                    uses[entry.key] = (uses[entry.key][0] + 1 if entry.key in uses else 1, now)
            records = [_complete(file.with_uses(entry)) for entry in found]
        if use and found:
            cache.write_uses_soon(file)
        if opening:
            _repair_if_possible(file)
        return records

    def update(self, entry_id: str, content: str, metadata: Metadata = None) -> Record | None:
        """Replace an entry's text and merge its metadata. None if there is no such entry."""
        checked = _checked(content, metadata)
        with self._file().change() as change:
            limits = self._limits()
            change.expire(limits)
            entry = change.table.entries.get(entry_id)
            if entry:
                entry = _revise(change, entry, {"content": content}, checked)
            change.cap(limits, {entry_id})
        return _complete(entry.record()) if entry else None

    def delete(self, entry_id: str) -> bool:
        """Remove an entry for good, or into the archive under a legal hold. False if there is no such entry."""
        with self._file().change() as change:
            return bool(self._drop(change, [entry_id]))

    def clear(self) -> int:
        """Remove every entry as `delete` does, and say how many."""
        with self._file().change() as change:
            return self._drop(change, list(change.table.entries))

    def _drop(self, change: Change, keys: Iterable[str]) -> int:
        entries = [change.table.entries[key] for key in keys if key in change.table.entries]
        held = entries and is_held(self._data_directory())
        for entry in entries:
            if held:
                change.evict(entry, "deleted")
            else:
                change.table.pop(entry.key)
        return len(entries)

    def prune(self) -> int:
        """Evict what the limits do not allow, and say how many. Every `add` and `update` does this too."""
        return sum(self._file().prune(self._limits()).evicted.values())

    def archived(self) -> Iterator[Record]:
        """The evicted entries that are still on this volume, oldest first, with `evicted_at` and `reason`."""
        file = self._file()
        for sealed in file.sealed():
            yield from file.archived(sealed)
        yield from file.archived()

    def _file(self) -> LearnFile:
        return cache.file_at(self._path)

    def _limits(self) -> Limits:
        return under_policy(self._own_limits)

    def _data_directory(self) -> Path | None:
        parents = self._path.parents
        return parents[3] if len(parents) > 3 and parents[2].name == "learn" else None


def prune(
    data: str | os.PathLike[str],
    *,
    max_entries: int = 0,
    retention_days: float = 0,
    max_age_days: float = 0,
    dry_run: bool = False,
) -> dict[str, int]:
    """Prune every learn store in a data directory. Returns how many were evicted, by "<scope>/<user>/<store>".

    A store that fails does not stop the others; StoreError is raised once they have all been tried.
    """
    limits = under_policy(_checked_limits(max_entries, retention_days, max_age_days))
    root = Path(data)
    if not root.is_dir():
        raise StoreError(f"{root} is not a directory; give the one that holds learn/, such as ~/.praisonai")
    counts: dict[str, int] = {}
    failures: list[OSError] = []
    for store in walk.find_stores(root, on_error=failures.append):
        try:
            evicted = store.prune(limits, dry_run=dry_run).evicted
        except OSError as error:
            failures.append(error)
        else:
            counts[store.path.relative_to(root / "learn").with_suffix("").as_posix()] = sum(evicted.values())
    if failures:
        raise StoreError(f"pruned {len(counts)} stores, but {len(failures)} failed; the first: {failures[0]}")
    return counts


def under_policy(own: Limits) -> Limits:
    in_force = policy.current()
    if not in_force.loaded:
        return own
    return Limits(
        tighter(own.max_entries, in_force.max_entries),
        tighter(own.retention_days, in_force.retention_days),
        tighter(own.max_age_days, in_force.max_age_days),
    )


def is_held(data: Path | None) -> bool:
    """Whether the policy, or a marker in this data directory or one of the policy's, says that a legal hold is on."""
    in_force = policy.current()
    directories = [*map(Path, in_force.data_paths), *([data] if data else [])]
    return in_force.legal_hold or any(map(layout.is_held, directories))


def _repair_if_possible(file: LearnFile) -> None:
    """A reader neither waits for the lock nor needs a volume that can be written."""
    with contextlib.suppress(OSError):
        if file.needs_repair():
            with file.change(timeout=0):
                pass


def _revise(change: Change, entry: Entry, fields: Record, metadata: Record) -> Entry:
    record = {**entry.record(), **fields, "updated_at": format_time(change.now)}
    if metadata:
        record["metadata"] = {**_metadata(record), **metadata}
    return change.table.put(entry.key, record)


def _metadata(record: Record) -> Record:
    metadata = record.get("metadata")
    return metadata if isinstance(metadata, dict) else {} if metadata is None else {"value": metadata}


def _complete(record: Record) -> Record:
    """Give a record every field that callers rely on, whatever its file left out."""
    record["metadata"], record["use_count"] = _metadata(record), use_count(record)
    for name in ("created_at", "updated_at", "last_used"):
        record.setdefault(name, None)
    return record


def _pairs(items: Iterable[Item]) -> Iterator[tuple[str, Metadata]]:
    expected = "add_many takes a list in which each item is a string or a (content, metadata) pair"
    # Iterating over these would add single letters, or keys without their metadata.
    if isinstance(items, str | Mapping):
        raise TypeError(f"{expected}, not a {type(items).__name__}; for one entry, use add")
    for number, item in enumerate(items):
        try:
            content, metadata = (item, None) if isinstance(item, str) else item
        except (TypeError, ValueError):
            raise TypeError(f"{expected}; the item at index {number} is neither") from None
        yield content, metadata


def _checked(content: str, metadata: Metadata) -> Record:
    """Refuse what could not be read back, before any lock is taken. Returns the metadata as JSON will hold it."""
    if not isinstance(content, str):
        raise TypeError(f"content must be a string, not {type(content).__name__}")
    if metadata and not isinstance(metadata, Mapping):
        raise TypeError(f"metadata must be a dictionary, not {type(metadata).__name__}")
    too_deep = ValueError(f"metadata may be nested {MAX_DEPTH} deep at most")
    try:
        encoded = encode(dict(metadata or {}))
    except RecursionError:
        raise too_deep from None
    if len(content) > MAX_ENTRY_BYTES or len(encode(content)) + len(encoded) > MAX_ENTRY_BYTES:
        raise ValueError(f"an entry's content and metadata may take {MAX_ENTRY_BYTES >> 20} MiB at most")
    level: list[Any] = [metadata] if metadata else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        children = (child for node in level for child in (node.values() if isinstance(node, Mapping) else node))
        level = [child for child in children if isinstance(child, dict | list | tuple)]
    if level:
        raise too_deep
    plain: Record = json.loads(encoded)
    return plain


def _checked_limits(max_entries: int, retention_days: float, max_age_days: float) -> Limits:
    if type(max_entries) is not int or max_entries < 0:
        raise ValueError(f"max_entries must be a whole number, or 0 for no limit, not {max_entries!r}")
    for name, days in (("retention_days", retention_days), ("max_age_days", max_age_days)):
        if type(days) not in (int, float) or not 0 <= days < math.inf:
            raise ValueError(f"{name} must be a number of days, or 0 for no limit, not {days!r}")
    return Limits(max_entries, retention_days, max_age_days)
