"""Learn stores and file memory under an id that stands for no one person, or under a `store_path`.

A record there is the person's whose key is in its metadata. One with no key belongs to the id itself.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import quote, unquote

from learnpolicy import owners
from learnpolicy.layout import user_key
from learnpolicy.retention import NEVER
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record, created
from learnpolicy.store.source import Source
from learnpolicy_operator.archive.address import Address, Owner
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.backends.protocols import Found
from learnpolicy_operator.backends.roots import DataDirectory, Directory
from learnpolicy_operator.backends.stores.file_stores import FileStore, contents
from learnpolicy_operator.backends.stores.unowned import Unowned


def store_for(at: DataDirectory, source: Source) -> FileStore:
    return SharedStore(at, source) if at.is_shared(source.user) else FileStore(at, source)


def name_and_user(address: Address) -> tuple[str, str | None]:
    """The store's own name, and the id that it is kept under."""
    name, _, user = address.name.partition("@")
    return name, unquote(user, errors="replace") or address.user


class SharedStore(FileStore):
    def __init__(self, at: Directory, source: Source) -> None:
        super().__init__(at, source)
        # Its objects are shipped under their owners' keys, so the name must say whose directory they came from.
        name = f"{source.name}@{quote(source.user, safe='', errors='replace')}" if source.user else source.name
        self.address = replace(self.address, name=name, mixed=True)
        self.archive = VolumeArchive(self.address, self._owner_of, source)

    def _owner_of(self, record: Record) -> Owner:
        key = owners.key_in(record.get("metadata"))
        return self.address.owner if key in (None, self.address.user_key) else Owner(str(key), None)

    def search(self, user: str, unowned: Unowned) -> bool:
        """Count what an erasure must leave, and say whether there is anything for it to do."""
        key, is_their_id = user_key(user), self.address.user_key == user_key(user)
        found = is_their_id
        for state, _, record in contents(self._source):
            owner = self._owner_of(record).key
            if owner == key:
                found = True
            elif is_their_id:
                unowned.add_guest()
            elif owner != self.address.owner.key:
                continue
            elif state == "archived":
                unowned.add_archived(record, self.address.user)
            else:
                unowned.add(NEVER if state == "file" else created(record), self.address.user)
        return found

    def records_of(self, user: str) -> Iterator[Found]:
        key = user_key(user)
        return (found for found in contents(self._source) if self._owner_of(found.record).key == key)

    def erase(self, user: str) -> None:
        source, key = self._source, user_key(user)

        def is_theirs(record: Record) -> bool:
            return self._owner_of(record).key == key

        if self.address.user_key == key and all(is_theirs(found.record) for found in contents(source)):
            source.remove()
            return
        # The live file goes first, or a pod could evict a record into an archive that has already been erased.
        source.drop(is_theirs)
        for file in (source.archive, *source.sealed()):
            with contextlib.suppress(DamagedArchive):  # The search has named it.
                source.rewrite_archive(lambda record: None if is_theirs(record) else record, file)
