"""Learn stores: `<data>/learn/<scope>/<user>/<store>.json`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from learnpolicy.layout import STORE_NAMES, OnError, directory_name, owner, user_key
from learnpolicy.store import walk
from learnpolicy.store.source import is_stock_temporary, stem_of
from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, RecordStore
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.directories import Parts, links, remove_empty, walked
from learnpolicy_operator.backends.stores.file_stores import ID_NOT_KEPT, FileStore
from learnpolicy_operator.backends.stores.shared_ids import SharedStore, name_and_user, store_for
from learnpolicy_operator.backends.stores.unowned import Unowned
from learnpolicy_operator.run import volume


class LearnFiles(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        yield from walked(lambda on_error: _find(at, user, on_error))
        if user is not None:
            yield from links(at.path, _directories(at.path, user))
            yield from _under_shared_ids(at, user)

    def claims(self, at: DataDirectory, parts: Parts) -> bool:
        # Deeper ones too: stock PraisonAI makes a directory of each part of an id.
        is_store = stem_of(parts[-1]) in STORE_NAMES or is_stock_temporary(parts[-1])
        return parts[0] == "learn" and len(parts) >= 4 and is_store

    def shared_keys(self, at: DataDirectory) -> Iterable[str]:
        return {*at.shared_keys, *map(user_key, _shared_ids(at))}

    def unowned_keys(self, user: str) -> Iterable[str]:
        """Stock PraisonAI gives a/b, a//b and a/b/ one directory, whose entries are shipped as those of a/b."""
        return [user_key(walk.nested_id(parts))] if (parts := _nested(user)) else []

    def kinds(self) -> Iterable[str]:
        return STORE_NAMES

    def recognises(self, address: Address) -> bool:
        return name_and_user(address)[0] in STORE_NAMES and address.user_key != SHARED

    def store_at(self, at: DataDirectory, address: Address) -> RecordStore | OutOfReach:
        name, user = name_and_user(address)
        return store_for(at, walk.store_at(at.path, address.scope, user, name)) if user else ID_NOT_KEPT

    def finish_erasure(self, at: DataDirectory, user: str) -> Iterable[OutOfReach]:
        # Stock PraisonAI keeps the user alice/bob below the directory of alice.
        left = list(remove_empty(at.path, _directories(at.path, user), nested_users=True))
        return [] if at.is_shared(user) else left  # Under a shared id, other people's records stay.


def _find(at: DataDirectory, user: str | None, on_error: OnError) -> Iterator[RecordStore]:
    for source in walk.find_stores(at.path, user=user, on_error=on_error):
        if user is None or not at.is_shared(user):
            yield store_for(at, source)
    for parts in _directories(at.path, user) if user and "/" in user else ():
        if len(parts) > 3 and not volume.linked(at.path, *parts):
            for source in walk.find_shared_stores(at.path.joinpath(*parts), on_error=on_error):
                yield FileStore(at, source, user)


def _directories(data: Path, user: str) -> Iterator[Parts]:
    """Where the person's stores may be."""
    if volume.linked(data, "learn"):
        yield ("learn",)
    for scope in volume.entries(data, "learn"):
        yield "learn", scope.name, directory_name(user)
        if nested := _nested(user):
            yield "learn", scope.name, *nested


def _nested(user: str) -> Parts:
    """Stock PraisonAI makes a directory of each part of an id such as a/b.

    Empty if the id has one part, or if as a path it would lead elsewhere: `/a`, `a/` and `b/../a` are not `a`.
    """
    parts = tuple(filter(None, user.split("/")))
    are_names = all(part not in (".", "..") and len(part.encode()) <= 255 for part in parts)
    return parts if len(parts) > 1 and are_names and not user.startswith("/") else ()


def _shared_ids(at: DataDirectory) -> list[str]:
    scopes = volume.entries(at.path, "learn")
    found = {owner(entry.name)[0] for scope in scopes for entry in volume.entries(at.path, "learn", scope.name)}
    return sorted(user for user in found if user and at.is_shared(user))


def _under_shared_ids(at: DataDirectory, user: str) -> Iterator[RecordStore | OutOfReach]:
    unowned = Unowned(at, "Learnt entries", is_memory=True)
    for shared in _shared_ids(at):
        stores = (SharedStore(at, source) for source in walk.find_stores(at.path, user=shared))
        yield from (store for store in stores if store.search(user, unowned))
    yield from unowned.named()
