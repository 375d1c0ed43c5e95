"""Learn stores: `<data>/learn/<scope>/<user>/<store>.json`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from learnpolicy.layout import STORE_NAMES, OnError, directory_name
from learnpolicy.store import walk
from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.backends.directories import Parts, links, remove_empty, walked
from learnpolicy_operator.backends.file_stores import ID_NOT_KEPT, FileStore
from learnpolicy_operator.backends.locations import DataDirectory
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, Store
from learnpolicy_operator.run import volume


class LearnFiles(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[Store | OutOfReach]:
        yield from walked(lambda on_error: _find(at, user, on_error))
        if user is not None:
            yield from links(at.path, _directories(at.path, user))

    def recognises(self, address: Address) -> bool:
        return address.name in STORE_NAMES and address.user_key != SHARED

    def store_at(self, at: DataDirectory, address: Address) -> Store | OutOfReach:
        if not address.user:
            return ID_NOT_KEPT
        return FileStore(at, walk.store_at(at.path, address.scope, address.user, address.name))

    def finish_erasure(self, at: DataDirectory, user: str) -> Iterable[OutOfReach]:
        # Stock PraisonAI keeps the user alice/bob below the directory of alice.
        return list(remove_empty(at.path, _directories(at.path, user), nested_users=True))


def _find(at: DataDirectory, user: str | None, on_error: OnError) -> Iterator[Store]:
    for source in walk.find_stores(at.path, user=user, on_error=on_error):
        yield FileStore(at, source)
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
        if "/" in user and all(len(part.encode()) <= 255 for part in user.split("/")):
            yield "learn", scope.name, *filter(None, user.split("/"))  # Stock PraisonAI makes a directory of each part.
