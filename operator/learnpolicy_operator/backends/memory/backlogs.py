"""Messages that wait to be flushed: `<data>/.learnpolicy/backlog/<memory>.<agent>/<user key>.jsonl`."""

import os
import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace

from learnpolicy.layout import user_key
from learnpolicy.store.records import created
from learnpolicy_operator.archive.address import Address, Owner
from learnpolicy_operator.backends.memory.backlog_source import (
    ARCHIVED_IN,
    NAME,
    WAITING_IN,
    BacklogSource,
    Lines,
    dated,
)
from learnpolicy_operator.backends.memory.remembered import MemoryInBacklog
from learnpolicy_operator.backends.protocols import Backend, Found, IsErased, OutOfReach, RecordStore, Remembering
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.directories import Parts, links
from learnpolicy_operator.backends.stores.file_stores import FileStore
from learnpolicy_operator.run import volume

_KEY = re.compile(r"[0-9a-f]{64}")


class Backlogs(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        parents = (WAITING_IN, ARCHIVED_IN)
        yield from links(at.path, parents)
        for name in sorted({entry.name for parent in parents for entry in _directories(at, parent)}):
            directories = [(*parent, name) for parent in parents]
            if linked := list(links(at.path, directories)):
                yield from linked
                continue
            for key in _keys_in(at, directories) if user is None else [user_key(user)]:
                if (store := BacklogStore(at, name, key)).exists():
                    yield store

    def memories(self, at: DataDirectory, user: str) -> Iterator[Remembering | OutOfReach]:
        for found in self.stores(at, user):
            if isinstance(found, OutOfReach):
                yield found
            elif isinstance(found, BacklogStore) and isinstance(found.source, BacklogSource):
                yield MemoryInBacklog(found.address.label, found.source)

    def claims(self, at: DataDirectory, parts: Parts) -> bool:
        return parts[: len(WAITING_IN)] == WAITING_IN

    def kinds(self) -> Iterable[str]:
        return [NAME]

    def recognises(self, address: Address) -> bool:
        return (address.scope, address.kind) == (NAME, NAME) and bool(_KEY.fullmatch(address.user_key or ""))

    def store_at(self, at: DataDirectory, address: Address) -> RecordStore:
        return BacklogStore(at, address.name, str(address.user_key))


def _directories(at: DataDirectory, parent: Parts) -> Iterator[os.DirEntry[str]]:
    return (entry for entry in volume.entries(at.path, *parent) if entry.is_symlink() or entry.is_dir())


def _keys_in(at: DataDirectory, directories: list[Parts]) -> list[str]:
    stems = {entry.name.partition(".")[0] for parts in directories for entry in volume.entries(at.path, *parts)}
    return sorted(filter(_KEY.fullmatch, stems))


class BacklogStore(FileStore):
    _source: BacklogSource

    def __init__(self, at: DataDirectory, directory: str, key: str) -> None:
        super().__init__(at, BacklogSource(at.path, directory, key))
        self.address = replace(self.address, name=directory, label=f"The backlog of user {key[:8]}")
        self.archive = replace(self.archive, address=self.address)

    def exists(self) -> bool:
        return self._source.exists()

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        messages = (message for file in self._source.files for message in file.read())
        return ((self.address.owner, created(dated(message))) for message in messages)

    def drop(self, doomed: IsErased) -> None:
        key = self.address.owner.key
        for file in self._source.files:
            if file.path.exists():
                file.edit(lambda messages: [each for each in messages if not doomed(key, created(dated(each)))])

    def records_of(self, user: str) -> Iterator[Found]:
        if self.address.user_key != user_key(user):
            return
        yield from super().records_of(user)
        for file in self._source.files:
            lines, where = Lines.of(file), str(file.path)
            if file.is_evicted:
                yield from (Found("archived", where, dated(message)) for _, message in lines.messages)
            for line in lines.damaged:
                yield Found("file", where, {"name": file.path.name, "text": line.decode(errors="replace")})
