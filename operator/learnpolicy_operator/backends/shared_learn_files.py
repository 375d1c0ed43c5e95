"""Learn stores under a `store_path`: `<store_path>/<store>.json`. They age, but their entries name nobody."""

from collections.abc import Iterable, Iterator

from learnpolicy.layout import STORE_NAMES
from learnpolicy.store.walk import find_shared_stores, shared_store_at
from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.backends.directories import walked
from learnpolicy_operator.backends.file_stores import FileStore, contents
from learnpolicy_operator.backends.locations import StoreDirectory
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, Store


class SharedLearnFiles(Backend[StoreDirectory]):
    looks_in = StoreDirectory

    def stores(self, at: StoreDirectory, user: str | None = None) -> Iterator[Store | OutOfReach]:
        for found in walked(lambda on_error: find_shared_stores(at.path, on_error=on_error)):
            if isinstance(found, OutOfReach):
                yield found
            elif user is None:
                yield FileStore(at, found)
            elif next(contents(found), None):
                yield OutOfReach(f"{found.path} is shared by all users, whose entries cannot be told apart")

    def recognises(self, address: Address) -> bool:
        return address.name in STORE_NAMES and address.user_key == SHARED

    def store_at(self, at: StoreDirectory, address: Address) -> Store:
        return FileStore(at, shared_store_at(at.path, address.name))

    def unowned_keys(self, user: str) -> Iterable[str]:
        return [SHARED]
