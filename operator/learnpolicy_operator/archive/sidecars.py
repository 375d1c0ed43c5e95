"""A store's archive on the volume: the sidecar that evictions go to, sealed files, and what crashes have left."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from learnpolicy.durable import remove_file
from learnpolicy.store.records import Record
from learnpolicy.store.source import Source, quarantined_at
from learnpolicy_operator.archive.address import Address, Owner, OwnerOf
from learnpolicy_operator.run.outcome import Outcome


@dataclass(frozen=True)
class ArchiveFile:
    """The sidecar, or a sealed file."""

    archive: "VolumeArchive"
    _source: Source
    _path: Path

    def __str__(self) -> str:
        return str(self._path)

    @property
    def is_sealed(self) -> bool:
        return self._path != self._source.archive

    @property
    def sealed_at(self) -> float:
        """From the name `<archive>.<ns>.sealed`. Unlike the clock, it is the same on a retry."""
        return int(self._path.name.split(".")[-2]) / 1e9

    def records(self) -> Iterator[Record]:
        """Raises DamagedArchive on reaching a tear."""
        return self._source.archived(self._path)

    def rewrite(self, edit: Callable[[Record], Record | None]) -> None:
        """Replace each record with what `edit` returns, and drop those for which it returns None."""
        self._source.rewrite_archive(edit, self._path)

    def remove(self) -> None:
        remove_file(self._path)

    def set_aside(self, outcome: Outcome) -> None:
        """Quarantine the file, which is damaged, and report that."""
        if not outcome.result.dry_run:
            self._source.quarantine(self._path)
        outcome.damaged(self.archive.address.label, "a damaged archive")


@dataclass(frozen=True)
class Remnant:
    """A quarantined or a temporary file. The stores of one directory may all list the same temporary file."""

    _path: Path
    is_quarantined: bool

    def since(self) -> float:
        """Raises FileNotFoundError if the file belonged to a write that has finished meanwhile."""
        time = quarantined_at(self._path) if self.is_quarantined else None
        return time.timestamp() if time else self._path.lstat().st_mtime

    def written(self) -> float:
        """No record in it is later. Quarantining keeps a file's own time, and restoring a backup may not."""
        return min(self.since(), self._path.lstat().st_mtime)

    def remove(self) -> None:
        remove_file(self._path)


@dataclass(frozen=True)
class VolumeArchive:
    address: Address
    owner_of: OwnerOf
    _source: Source
    sole_owner: Owner | None = None
    """Whose a file is that cannot be read record by record, if the store is one person's."""

    @property
    def sidecar(self) -> ArchiveFile:
        """It need not exist, and then has no records."""
        return ArchiveFile(self, self._source, self._source.archive)

    def sealed(self) -> list[ArchiveFile]:
        """Oldest first."""
        return [ArchiveFile(self, self._source, path) for path in self._source.sealed()]

    def stamp(self) -> str | None:
        """A value that changes with every write to the store.

        None if the archive is not empty, or if the store has no such value.
        """
        return self._source.stamp()

    def seal(self) -> None:
        """Set the sidecar aside for shipping, so that evictions start a new one."""
        self._source.seal()

    def remove_store_if_empty(self) -> None:
        self._source.remove_if_empty()

    def quarantined(self) -> list[Remnant]:
        return [Remnant(path, is_quarantined=True) for path in self._source.quarantined()]

    def leftovers(self) -> list[Remnant]:
        return [Remnant(path, is_quarantined=False) for path in self._source.leftovers()]
