"""Stores in which many people's records lie side by side, each with its owner's key: sessions, runs and the like.

A backend describes one as a `Collection`. Finding it, export and erasure are written here, once.
"""

import contextlib
from abc import abstractmethod
from collections import deque
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import ClassVar
from urllib.parse import unquote

from learnpolicy import durable, owners
from learnpolicy.layout import OWN_DIRECTORY, user_key
from learnpolicy.retention import NEVER, Limits
from learnpolicy.session_sources import NOBODY
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record
from learnpolicy.store.source import Pruned, Restored
from learnpolicy_operator.archive.address import Address, Owner, store_label
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.backends.protocols import NO_SUCH_STORE, Backend, Found, IsErased, OutOfReach, RecordStore
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.collection import Collection, Item
from learnpolicy_operator.backends.stores.collection_source import ARCHIVES, CollectionSource
from learnpolicy_operator.backends.stores.unowned import Unowned
from learnpolicy_operator.run import volume

_DEFAULT_IDS = {user_key(user): user for user in owners.DEFAULT_IDS}


class MixedStore:
    def __init__(self, collection: Collection, scope: str) -> None:
        self.source = CollectionSource(collection, scope)
        self.address = Address(
            location=collection.at.name,
            scope=scope,
            name=self.source.name,
            kind=scope,
            label=store_label(scope, collection.medium, None),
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
        key, theirs = user_key(user), self._parts.setdefault(user, [])
        for part in self._collection.parts():
            try:
                if self._search_part(part, key, unowned):
                    theirs.append(part)
            except Exception as error:  # One part that cannot be read must not hide the others.
                yield OutOfReach(self.address.label, error)
        for _ in (*self.source.quarantined(), *self._damaged()):
            unowned.add(NEVER)
        for _, record in self._archived():
            if (owner := owners.key_in(record)) != key and self._names_nobody(owner):
                unowned.add_archived(record, _DEFAULT_IDS.get(owner or ""))

    def has_trace_of(self, user: str) -> bool:
        """In the live parts, which `search` has read. A summary counts, though `records_of` leaves it out."""
        return bool(self._parts.get(user))

    def _search_part(self, part: str, key: str, unowned: Unowned) -> bool:
        """Whether the part has something of the person's."""
        found = False
        for item in self._collection.read(part):
            if item.goes_with(key):
                found = True
            elif item.made_from is not None and NOBODY not in item.made_from:
                continue  # It only repeats records that are counted themselves.
            elif self._names_nobody(item.owner):
                unowned.add(item.time if item.is_finished else NEVER, _DEFAULT_IDS.get(item.owner or ""))
            elif item.under == key and self._names_nobody(key):
                unowned.add_guest()
        return found

    def _names_nobody(self, key: str | None) -> bool:
        return key is None or key in self._collection.at.shared_keys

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
        key, where = user_key(user), str(self._collection.path)
        for part in self._parts_of(user):
            yield from (Found("live", where, item.record) for item in self._collection.read(part) if item.owner == key)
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
        # Only our runs write here, one at a time. So a temporary file is from a killed run, and may hold the person's
        # data.
        for file in self.source.leftovers():
            durable.remove_file(file)
        with contextlib.suppress(OSError):
            # Remove the directory if it is empty, since its name may hold a user id.
            self.source.archive.parent.rmdir()

    def _dated(self, part: str, keys: Container[str] | None = None) -> Iterator[tuple[Item, str, float]]:
        """Each item, once for each person whom it goes with.

        A summary has the time of its oldest source, which may be somebody else's. For a person it is therefore no older
        than their own first record in the part.
        """
        first: dict[str, float] = {}
        derived = []
        for item in self._collection.read(part):
            if item.made_from is not None:
                derived.append(item)
            elif item.owner and (keys is None or item.owner in keys):
                first[item.owner] = min(item.time, first.get(item.owner, NEVER))
                yield item, item.owner, item.time
        for item in derived:
            for key in filter(None, {item.owner, *(item.made_from or ())}):
                yield item, key, max(item.time, first.get(key, 0))

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        failure = None
        for part in self._collection.parts():
            try:
                yield from ((Owner(key, None), time) for _, key, time in self._dated(part, keys))
            except OSError as error:  # One part that cannot be read must not hide the others.
                failure = failure or error
        if failure:
            raise failure

    def drop(self, doomed: IsErased) -> None:
        self.source.settle()
        for part in self._collection.parts():
            if ids := {item.id for item, key, time in self._dated(part) if doomed(key, time)}:
                self._collection.drop(part, lambda item, ids=ids: item.id in ids)  # type: ignore[misc]
        self._collection.tidy(erased=True)


class MixedBackend(Backend[DataDirectory]):
    looks_in = DataDirectory
    scope: ClassVar[str]
    """The scope in its stores' addresses. A restore selects them by this name."""
    what: ClassVar[str]
    """What messages call its records, such as "Saved sessions"."""

    @abstractmethod
    def names(self, at: DataDirectory) -> Iterable[str]:
        """The collections that exist."""

    @abstractmethod
    def collection(self, at: DataDirectory, name: str) -> Collection | None:
        """None if there can be no collection of this name. It need not exist."""

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        live, unowned = list(self.names(at)), Unowned(at, self.what)
        archived = [unquote(entry.name) for entry in volume.entries(at.path, OWN_DIRECTORY, ARCHIVES, self.scope)]
        stores = filter(None, (self._store(at, name) for name in dict.fromkeys([*live, *archived])))
        for store in stores:
            if user is None:
                yield from self._to_prune(at, store, has_archive=unquote(store.address.name) in archived)
            else:
                yield from store.search(user, unowned)
                yield store
        yield from unowned.named()

    def unpruned(self, at: DataDirectory, keys: Container[str]) -> Iterator[RecordStore]:
        if not (at.terms.max_age_days and at.terms.ages_all):
            archived = {unquote(entry.name) for entry in volume.entries(at.path, OWN_DIRECTORY, ARCHIVES, self.scope)}
            yield from filter(None, (self._store(at, name) for name in self.names(at) if name not in archived))

    def _to_prune(
        self, at: DataDirectory, store: MixedStore, *, has_archive: bool
    ) -> Iterator[RecordStore | OutOfReach]:
        """Yield the store if it ages, or if it has an archive to ship and purge. Report the records that do not age."""
        if at.terms.max_age_days and not at.terms.ages_all and _has_records(store):
            yield OutOfReach(f"{self.what} are not covered by maxAgeDays; set ageScope: All")
        if has_archive or (at.terms.max_age_days and at.terms.ages_all):
            yield store
        # The caller prunes a store before it asks for the next, so the count is there by now.
        if count := store.source.unfinished:
            yield OutOfReach(f"{self.what} that are unfinished or undelivered do not expire ({count})")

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

    def store_at(self, at: DataDirectory, address: Address) -> RecordStore | OutOfReach:
        return self._store(at, unquote(address.name)) or NO_SUCH_STORE

    def unowned_keys(self, user: str) -> Iterable[str]:
        return [SHARED]


def _has_records(store: MixedStore) -> bool:
    try:
        return next(store.source.records(), None) is not None
    except Exception:  # This store is not being pruned, so a read error must not fail the prune.
        return True
