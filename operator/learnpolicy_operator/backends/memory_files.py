"""File memory: `<data>/memory/<user>/`, with the sessions and checkpoints that it saves there."""

from collections.abc import Iterable, Iterator

from learnpolicy.memory import files
from learnpolicy.memory.walk import find_memory_files, memory_file_at
from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.backends.directories import Parts, links, remove_empty, walked
from learnpolicy_operator.backends.file_stores import ID_NOT_KEPT, FileStore, WholeFile
from learnpolicy_operator.backends.locations import DataDirectory
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, Store
from learnpolicy_operator.run import volume

_SAVED = ("sessions", "checkpoints")


class MemoryFiles(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[Store | OutOfReach]:
        if user is None:
            yield from _memories(at, None)
        else:
            yield from links(at.path, _directories(user))
            yield from _memories(at, user)
            yield from _other_files(at, user)
        if user and user != user.strip() and "/" not in user and volume.entries(at.path, "memory", user.strip()):
            yield OutOfReach("File memory is shared with the same id without its leading or trailing spaces")

    def recognises(self, address: Address) -> bool:
        return address.scope == files.SCOPE and address.name in files.NAMES

    def store_at(self, at: DataDirectory, address: Address) -> Store | OutOfReach:
        if not address.user:
            return ID_NOT_KEPT
        return FileStore(at, memory_file_at(at.path, address.user, address.name))

    def finish_erasure(self, at: DataDirectory, user: str) -> Iterable[OutOfReach]:
        return list(remove_empty(at.path, _directories(user)))


def _directories(user: str) -> list[Parts]:
    """Innermost first."""
    inner = [*((name,) for name in (files.EPISODIC, *_SAVED)), ()]
    return [("memory", name, *parts) for name in files.directory_names(user) for parts in inner]


def _memories(at: DataDirectory, user: str | None) -> Iterator[Store | OutOfReach]:
    for found in walked(lambda on_error: find_memory_files(at.path, user=user, on_error=on_error)):
        yield found if isinstance(found, OutOfReach) else FileStore(at, found)


def _other_files(at: DataDirectory, user: str) -> Iterator[Store]:
    return (store for name in files.directory_names(user) for store in _other_files_in(at, name, user))


def _other_files_in(at: DataDirectory, directory: str, user: str) -> Iterator[Store]:
    for file in volume.files(at.path, "memory", directory):
        if file.name.lstrip(".").startswith("config.json"):
            yield WholeFile(at, file, user, "The settings of file memory", exported=False)
    for name in _SAVED:
        for file in volume.files(at.path, "memory", directory, name):
            if file.suffix in (".json", ".tmp"):
                yield WholeFile(at, file, user, "A saved session or checkpoint of file memory")
