"""File memory: `<data>/memory/<user>/`, with the sessions and checkpoints that it saves there."""

from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from learnpolicy import owners
from learnpolicy.durable import remove_file
from learnpolicy.layout import owner, user_key
from learnpolicy.memory import files
from learnpolicy.memory.walk import find_memory_files, memory_file_at
from learnpolicy.retention import NEVER
from learnpolicy.store.source import is_stock_temporary, stem_of
from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.backends.memory.remembered import MemoryInFile
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, RecordStore, Remembering
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.directories import Parts, links, remove_empty, walked
from learnpolicy_operator.backends.stores.file_stores import ID_NOT_KEPT, FileStore, WholeFile, contents
from learnpolicy_operator.backends.stores.shared_ids import SharedStore, name_and_user, store_for
from learnpolicy_operator.backends.stores.unowned import Unowned
from learnpolicy_operator.run import volume

_SAVED = ("sessions", "checkpoints")


class MemoryFiles(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        if user is None:
            yield from _memories(at, None)
            if at.terms.max_age_days and (n := _count_saved(at)):
                yield OutOfReach(f"File memory's saved sessions and checkpoints are not covered by maxAgeDays ({n})")
        else:
            yield from _under_shared_ids(at, user)
            yield from links(at.path, _directories(user))
            yield from () if at.is_shared(user) else _memories(at, user)
            yield from _other_files(at, user)
            yield from _under_derived_names(at, user)
        # Stock PraisonAI strips an id before it names the directory.
        bare = (user or "").strip()
        if user and bare != user and bare in files.directory_names(bare) and volume.entries(at.path, "memory", bare):
            yield OutOfReach("File memory is shared with the same id without its leading or trailing spaces")

    def unpruned(self, at: DataDirectory, keys: Container[str]) -> Iterator[RecordStore]:
        for entry in volume.entries(at.path, "memory"):
            user, key = owner(entry.name)
            for store in _other_files_in(at, entry.name, user or entry.name) if key in keys else ():
                if store.exported:
                    yield store if user else replace(store, key=key)
        # A prune takes all in such a directory for one person's.
        yield from (SharedStore(at, source) for source in _in_derived_directories(at) if source.user_key not in keys)

    def memories(self, at: DataDirectory, user: str) -> Iterator[Remembering | OutOfReach]:
        for found in self.stores(at, user):
            if isinstance(found, OutOfReach):
                yield found
            elif isinstance(found, FileStore) and found.source.name in ("long_term", "short_term"):
                assert isinstance(found.source, files.MemoryFile)
                yield MemoryInFile(found.address.label, found.source, user_key(user), found.archive.owner_of)

    def claims(self, at: DataDirectory, parts: Parts) -> bool:
        name = parts[-1]
        if parts[0] != "memory" or len(parts) not in (3, 4):
            return False
        if len(parts) == 3:
            return stem_of(name) in files.NAMES or is_stock_temporary(name) or _is_settings(name)
        return files.is_day_file(name) if parts[2] == files.EPISODIC else parts[2] in _SAVED and _is_saved(name)

    def shared_keys(self, at: DataDirectory) -> Iterable[str]:
        return map(user_key, _shared_ids(at))

    def kinds(self) -> Iterable[str]:
        return files.NAMES

    def recognises(self, address: Address) -> bool:
        return address.scope == files.SCOPE and name_and_user(address)[0] in files.NAMES

    def store_at(self, at: DataDirectory, address: Address) -> RecordStore | OutOfReach:
        name, user = name_and_user(address)
        return store_for(at, memory_file_at(at.path, user, name)) if user else ID_NOT_KEPT

    def finish_erasure(self, at: DataDirectory, user: str) -> Iterable[OutOfReach]:
        list(remove_empty(at.path, (parts for parts in _directories(user) if len(parts) > 2)))
        for name in files.directory_names(user):
            rest = [entry for entry in volume.entries(at.path, "memory", name) if not entry.name.endswith(".lock")]
            for entry in rest if all(_is_settings(each.name) and each.is_file() for each in rest) else ():
                remove_file(Path(entry))  # The settings hold the id, and no memory is left for them to apply to.
        left = list(remove_empty(at.path, _directories(user)))
        return [] if at.is_shared(user) else left  # Under a shared id, other people's records stay.


def _directories(user: str) -> list[Parts]:
    """Innermost first."""
    inner = [*((name,) for name in (files.EPISODIC, *_SAVED)), ()]
    return [("memory", name, *parts) for name in files.directory_names(user) for parts in inner]


def _memories(at: DataDirectory, user: str | None) -> Iterator[RecordStore | OutOfReach]:
    for found in walked(lambda on_error: find_memory_files(at.path, user=user, on_error=on_error)):
        yield found if isinstance(found, OutOfReach) else store_for(at, found)


def _other_files(at: DataDirectory, user: str) -> Iterator[RecordStore]:
    return (store for name in files.directory_names(user) for store in _other_files_in(at, name, user))


def _other_files_in(at: DataDirectory, directory: str, user: str) -> Iterator[WholeFile]:
    for file in volume.files(at.path, "memory", directory):
        if _is_settings(file.name):
            yield WholeFile(at, file, user, "The settings of file memory", exported=False)
    for name in _SAVED:
        for file in volume.files(at.path, "memory", directory, name):
            if _is_saved(file.name):
                yield WholeFile(at, file, user, "A saved session or checkpoint of file memory")


def _count_saved(at: DataDirectory) -> int:
    directories = (("memory", entry.name, name) for entry in volume.entries(at.path, "memory") for name in _SAVED)
    return sum(_is_saved(file.name) for parts in directories for file in volume.files(at.path, *parts))


def _is_settings(name: str) -> bool:
    return name.lstrip(".").startswith("config.json")


def _is_saved(name: str) -> bool:
    return name.endswith((".json", ".tmp"))


def _under_derived_names(at: DataDirectory, user: str) -> Iterator[RecordStore]:
    key = user_key(user)
    for source in (each for each in _in_derived_directories(at) if each.user_key != key):
        if any(owners.key_in(found.record.get("metadata")) == key for found in contents(source)):
            yield SharedStore(at, source)


def _in_derived_directories(at: DataDirectory) -> Iterator[files.MemoryFile]:
    """Where a directory's name is not an id, the tags of its records say whose they are."""
    for entry in volume.entries(at.path, "memory"):
        if owner(entry.name)[0] != entry.name and entry.is_dir(follow_symlinks=False):
            yield from (files.MemoryFile(Path(entry), name) for name in files.NAMES)


def _shared_ids(at: DataDirectory) -> list[str]:
    return [entry.name for entry in volume.entries(at.path, "memory") if at.is_shared(entry.name)]


def _under_shared_ids(at: DataDirectory, user: str) -> Iterator[RecordStore | OutOfReach]:
    unowned = Unowned(at, "Items of file memory", is_memory=True)
    for shared in _shared_ids(at):
        stores = (SharedStore(at, source) for source in find_memory_files(at.path, user=shared))
        yield from (store for store in stores if store.search(user, unowned))
        for name in _SAVED if shared != user else ():
            for file in volume.files(at.path, "memory", shared, name):
                if _is_saved(file.name):
                    unowned.add(NEVER, shared)
    yield from unowned.named()
