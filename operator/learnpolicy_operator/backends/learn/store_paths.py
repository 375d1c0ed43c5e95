"""Learn stores under a `store_path`: `<store_path>/<store>.json`. An entry is a person's if a pod has tied it."""

from collections.abc import Iterable, Iterator

from learnpolicy.layout import STORE_NAMES
from learnpolicy.store.walk import find_shared_stores, shared_store_at
from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, RecordStore
from learnpolicy_operator.backends.roots import StoreDirectory
from learnpolicy_operator.backends.stores.directories import walked
from learnpolicy_operator.backends.stores.shared_ids import SharedStore
from learnpolicy_operator.backends.stores.unowned import Unowned


class SharedLearnFiles(Backend[StoreDirectory]):
    looks_in = StoreDirectory

    def stores(self, at: StoreDirectory, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        unowned = Unowned(at, f"Entries in {at.path}, which is shared by all users,", is_memory=True)
        for found in walked(lambda on_error: find_shared_stores(at.path, on_error=on_error)):
            if isinstance(found, OutOfReach):
                yield found
            elif (store := SharedStore(at, found)) and (user is None or store.search(user, unowned)):
                yield store
        yield from unowned.named()

    def recognises(self, address: Address) -> bool:
        return address.name in STORE_NAMES and (address.user_key == SHARED or address.scope == "shared")

    def store_at(self, at: StoreDirectory, address: Address) -> RecordStore:
        return SharedStore(at, shared_store_at(at.path, address.name))

    def unowned_keys(self, user: str) -> Iterable[str]:
        return [SHARED]
