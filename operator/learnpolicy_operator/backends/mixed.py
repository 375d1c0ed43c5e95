"""Stores in which many people's records lie side by side, each with its owner's key: sessions, runs and the like.

A backend describes one as a `Collection`. Ageing, the archive, export, erasure and restore are written here, once.

A collection is locked and written in PraisonAI's own way, so an eviction is not one rename. Its steps are:

1. A pending file that lists the records' ids is synced, and the records are appended to the archive.
2. The records with those ids are dropped from the collection.
3. The pending file is removed.

An id is a digest of its record, so step 2 can be repeated, and never drops a record that has changed since step 1.
After a kill, a whole append is carried on from step 2, and a torn one is taken back.
"""

import contextlib
import hashlib
import json
from abc import ABC, abstractmethod
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote, unquote

from learnpolicy import durable, owners
from learnpolicy.layout import OWN_DIRECTORY, user_key
from learnpolicy.retention import NEVER, Limits, format_time, to_datetime
from learnpolicy.session_sources import NOBODY
from learnpolicy.store import archive
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record, created, encode, marked, unmarked
from learnpolicy.store.sidecar import Pending
from learnpolicy.store.source import Pruned, Restored, Source, seconds
from learnpolicy_operator.archive.address import Address, Owner, store_label
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.backends.locations import DataDirectory
from learnpolicy_operator.backends.protocols import NO_SUCH_STORE, Backend, Found, OutOfReach, Store
from learnpolicy_operator.backends.unowned import Unowned
from learnpolicy_operator.run import volume

ARCHIVES = "archives"
_DEFAULT_IDS = {user_key(user): user for user in owners.DEFAULT_IDS}


@dataclass(frozen=True)
class Item:
    """One live record."""

    part: str
    data: Record
    time: float
    """What it ages by. NEVER if that cannot be read."""
    owner: str | None
    """A user key. None if it names nobody."""
    under: str | None = None
    """The key of the id that PraisonAI keeps it under, which may be an agent's."""
    is_finished: bool = True
    """An unfinished run or an undelivered message does not age."""
    made_from: frozenset[str] | None = None
    """Set if it only repeats other records, as a summary does. It goes when any of these people is erased.

    NOBODY among them stands for records that named nobody and are gone, so that it must be named in their place.
    """
    context: Record | None = None
    """What a restore needs beside it. It is no part of its identity."""

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(encode([self.part, self.data])).hexdigest()[:32]

    @property
    def record(self) -> Record:
        created_at = None if self.time == NEVER else format_time(self.time)
        own = {"id": self.id, "created_at": created_at, owners.FIELD: self.owner, "part": self.part}
        return own | self.data | (self.context or {})

    def goes_with(self, key: str) -> bool:
        return self.owner == key or key in (self.made_from or ())


Doomed = Callable[[Item], bool]


class Collection(ABC):
    """Its *parts*, such as files or tables, are each changed all at once or not at all."""

    batch: ClassVar[int | None] = None
    """How many records may be evicted in one step. None if a part's records must go together."""

    def __init__(self, at: DataDirectory, name: str) -> None:
        """`name` is its path below the data directory."""
        self.at, self.name, self.path = at, name, at.path / name

    @abstractmethod
    def parts(self) -> Iterable[str]:
        """In the order in which to erase them."""

    @abstractmethod
    def read(self, part: str) -> Iterator[Item]:
        """Stream a part's records. One that is gone has none."""

    @abstractmethod
    def drop(self, part: str, doomed: Doomed) -> None: ...

    @abstractmethod
    def put(self, part: str, records: list[Record]) -> list[str]:
        """Restore records, and give an outcome for each. The part's name comes from an archive, and must be checked."""

    def tidy(self, *, erased: bool) -> None:  # noqa: B027
        """Called after a prune, and after an erasure, when no byte of a dropped record may be left."""


class _Source(Source):
    def __init__(self, collection: Collection, scope: str) -> None:
        name = quote(collection.name, safe="")
        directory = collection.at.path / OWN_DIRECTORY / ARCHIVES / scope / name
        sidecar = directory / "records.archive.json"
        super().__init__(collection.path, scope=scope, name=name, archive=sidecar, lock=directory / "records")
        self.collection = collection
        self.unfinished = 0
        """How many records the last prune left although they are too old."""

    def records(self) -> Iterator[Record]:
        return (item.record for part in self.collection.parts() for item in self.collection.read(part))

    def prune(self, limits: Limits, *, now: datetime | None = None, dry_run: bool = False) -> Pruned:
        if not dry_run:
            self.settle()
        if not (limits.max_age_days and self.collection.at.terms.ages_all):
            return Pruned()
        moment, tally, failure = seconds(now), _Tally(), None
        for part in self.collection.parts():
            try:
                self._prune_part(part, limits.created_before(moment), None if dry_run else moment, tally)
            except OSError as error:  # One file that cannot be read must not keep the others from ageing.
                failure = failure or error
        if not dry_run:
            self.collection.tidy(erased=False)
        if failure and not tally.evicted:  # Otherwise the count would be lost. The next run reports the failure.
            raise failure
        self.unfinished = tally.unfinished
        oldest = None if tally.oldest == NEVER else to_datetime(tally.oldest)
        return Pruned({"age": tally.evicted} if tally.evicted else {}, tally.entries, oldest, tally.undated)

    def _prune_part(self, part: str, cutoff: float, now: float | None, tally: "_Tally") -> None:
        """With no `now`, it only counts."""
        due: list[Item] = []
        for item in self.collection.read(part):
            if item.time >= cutoff or not item.is_finished:
                tally.keep(item, cutoff)
            elif now is None:
                tally.evicted += 1
            else:
                due.append(item)
                if len(due) == self.collection.batch:
                    tally.evicted += self._evict(part, due, now)
                    due = []
        if due and now is not None:
            tally.evicted += self._evict(part, due, now)

    def _evict(self, part: str, items: list[Item], now: float) -> int:
        ids = {item.id for item in items}
        with self.locked():
            listed = json.dumps({"part": part, "ids": sorted(ids)}).encode()
            records = [marked(item.record, "age", now) for item in items]
            pending, _ = self._sidecar.stage(listed, records, like=self.path)
            durable.sync_directory(self.archive.parent)
            self.collection.drop(part, lambda item: item.id in ids)
            durable.remove_file(pending)
        return len(items)

    def settle(self) -> None:
        if self.needs_repair():
            with self.locked():
                pass

    def repair(self) -> None:
        for step in self._sidecar.pending():
            if whole_step := self._listed_if_whole(step):
                part, ids = whole_step
                self.collection.drop(part, lambda item, ids=ids: item.id in ids)  # type: ignore[misc]
                durable.remove_file(step.path)
            else:
                self._sidecar.take_back(step)

    def _listed_if_whole(self, step: Pending) -> tuple[str, set[str]] | None:
        try:
            listed = json.loads(step.path.read_bytes())
            with self._sidecar.opened() as descriptor:
                if self.archive.stat().st_size < step.end + step.length:
                    return None
                deque(archive.scan(descriptor, archive.find_end(descriptor), self.archive), maxlen=0)
        except (ValueError, FileNotFoundError, DamagedArchive):
            return None
        return listed["part"], set(listed["ids"])

    def _settled_end(self, descriptor: int) -> int | None:
        """The records of a whole append may already have left the collection, so a reader must see them here."""
        if any(map(self._listed_if_whole, self._sidecar.pending())) and self._sidecar.is_open_as(descriptor):
            return archive.find_end(descriptor)
        return super()._settled_end(descriptor)

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime | None = None) -> Restored:
        cutoff = limits.created_before(seconds(now)) if self.collection.at.terms.ages_all else -NEVER
        wanted = [unmarked(record) for record in records]
        outcomes = ["too_old"] * len(wanted)
        by_part: defaultdict[str, list[int]] = defaultdict(list)
        for place, record in enumerate(wanted):
            if created(record) >= cutoff:
                by_part[str(record.get("part"))].append(place)
        with self.locked():
            for part, places in by_part.items():
                fates = self.collection.put(part, [wanted[place] for place in places])
                for place, fate in zip(places, fates, strict=True):
                    outcomes[place] = fate
        return Restored(outcomes)


@dataclass
class _Tally:
    evicted: int = 0
    entries: int = 0
    undated: int = 0
    unfinished: int = 0
    oldest: float = NEVER

    def keep(self, item: Item, cutoff: float) -> None:
        self.entries += 1
        self.undated += item.time == NEVER
        self.unfinished += item.time < cutoff
        self.oldest = min(self.oldest, item.time)


class MixedStore:
    def __init__(self, collection: Collection, scope: str) -> None:
        self.source = _Source(collection, scope)
        self.address = Address(
            location=collection.at.name,
            scope=scope,
            name=self.source.name,
            kind=scope,
            label=store_label(scope, "database" if collection.batch else "files", None),
            mixed=True,
        )
        self.archive = VolumeArchive(
            self.address, lambda record: Owner(owners.key_in(record) or SHARED, None), self.source
        )
        self._collection = collection
        self._parts: dict[str, list[str]] = {}
        """By user, the parts in which `search` has found something of theirs."""

    def prune(self, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        return self.source.prune(limits, now=now, dry_run=dry_run)

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        return self.source.restore(records, limits, now=now)

    def search(self, user: str, unowned: Unowned) -> Iterator[OutOfReach]:
        """Note where the person's records are, and count those that may be theirs. Yields failures."""
        key, at, found = user_key(user), self._collection.at, self._parts.setdefault(user, [])
        for part in self._collection.parts():
            try:
                is_theirs = False
                for item in self._collection.read(part):
                    if item.goes_with(key):
                        is_theirs = True
                    elif item.made_from is not None and NOBODY not in item.made_from:
                        continue
                    elif item.owner is None or item.owner in at.shared_keys:
                        unowned.add(item.time if item.is_finished else NEVER, _DEFAULT_IDS.get(item.owner or ""))
                    elif item.under == key and key in at.shared_keys:
                        unowned.add_guest()
                found += [part] * is_theirs
            except Exception as error:  # One part that cannot be read must not hide the others.
                yield OutOfReach(self.address.label, error)
        for _ in (*self.source.quarantined(), *self._damaged()):
            unowned.add(NEVER)
        for _, record in self._archived():
            owner = owners.key_in(record)
            if owner != key and (owner is None or owner in at.shared_keys):
                unowned.add_archived(record, _DEFAULT_IDS.get(owner or ""))

    def _files(self) -> list[Path]:
        return [self.source.archive, *self.source.sealed()]

    def _archived(self) -> Iterator[tuple[Path, Record]]:
        for file in self._files():
            with contextlib.suppress(DamagedArchive):
                yield from ((file, record) for record in self.source.archived(file))

    def _damaged(self) -> Iterator[Path]:
        for file in self._files():
            try:
                deque(self.source.archived(file), maxlen=0)
            except DamagedArchive:
                yield file

    def _parts_of(self, user: str) -> Iterable[str]:
        return self._parts[user] if user in self._parts else list(self._collection.parts())

    def records_of(self, user: str) -> Iterator[Found]:
        """A summary of several people's turns is erased with any of them, and exported to none."""
        key, place = user_key(user), str(self._collection.path)
        for part in self._parts_of(user):
            yield from (Found("live", place, item.record) for item in self._collection.read(part) if item.owner == key)
        for file, record in self._archived():
            if owners.key_in(record) == key:
                yield Found("archived", str(file), record)

    def erase(self, user: str) -> None:
        key = user_key(user)
        self.source.settle()
        for part in self._parts_of(user):
            self._collection.drop(part, lambda item: item.goes_with(key))
        self._collection.tidy(erased=True)
        for file in {file for file, record in self._archived() if owners.key_in(record) == key}:
            self.source.rewrite_archive(lambda record: None if owners.key_in(record) == key else record, file)
        # Only a run writes here, and one at a time, so a temporary file is a copy that a killed run left.
        for file in self.source.leftovers():
            durable.remove_file(file)
        with contextlib.suppress(OSError):
            self.source.archive.parent.rmdir()  # Once empty: it has the collection's name, which may hold an id.


class MixedBackend(Backend[DataDirectory]):
    looks_in = DataDirectory
    scope: ClassVar[str]
    """Of its stores' addresses, and what a restore selects them by."""
    what: ClassVar[str]
    """Its records, in messages."""

    @abstractmethod
    def names(self, at: DataDirectory) -> Iterable[str]:
        """The collections that exist."""

    @abstractmethod
    def collection(self, at: DataDirectory, name: str) -> Collection | None:
        """None if there can be no collection of this name. It need not exist."""

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[Store | OutOfReach]:
        live, unowned = list(self.names(at)), Unowned(at, self.what)
        archived = [unquote(entry.name) for entry in volume.entries(at.path, OWN_DIRECTORY, ARCHIVES, self.scope)]
        for name in dict.fromkeys([*live, *archived]):
            if not (store := self._store(at, name)):
                continue
            if user is not None:
                yield from store.search(user, unowned)
            elif not at.terms.ages_all and at.terms.max_age_days and _has_records(store):
                yield OutOfReach(f"{self.what} are not covered by maxAgeDays; set ageScope: All")
            if user is not None or name in archived or (at.terms.ages_all and at.terms.max_age_days):
                yield store
            # The caller has pruned the store by now, if that is what it wanted it for.
            if count := store.source.unfinished:
                yield OutOfReach(f"{self.what} that are unfinished or undelivered do not expire ({count})")
        yield from unowned.named()

    def _store(self, at: DataDirectory, name: str) -> MixedStore | None:
        parts = name.split("/")
        if not all(part.strip(".") for part in parts) or volume.linked(at.path, *parts):
            return None
        collection = self.collection(at, name)
        return MixedStore(collection, self.scope) if collection else None

    def kinds(self) -> Iterable[str]:
        return [self.scope]

    def recognises(self, address: Address) -> bool:
        return address.scope == address.kind == self.scope

    def store_at(self, at: DataDirectory, address: Address) -> Store | OutOfReach:
        return self._store(at, unquote(address.name)) or NO_SUCH_STORE

    def unowned_keys(self, user: str) -> Iterable[str]:
        return [SHARED]


def _has_records(store: MixedStore) -> bool:
    try:
        return next(store.source.records(), None) is not None
    except Exception:  # A prune has no work here, so it does not fail over it.
        return True


def fields(record: Record, name: str) -> dict[str, Any]:
    """An object in a record from an archive, where it may be anything."""
    return value if isinstance(value := record.get(name), dict) else {}
