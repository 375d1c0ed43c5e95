"""The stores that backends on the volume are built from."""

import contextlib
import json
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from learnpolicy.durable import remove_file
from learnpolicy.layout import user_key
from learnpolicy.retention import NEVER, Limits, parse_time
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record, as_record, created
from learnpolicy.store.source import Pruned, Restored, Source
from learnpolicy_operator.archive.address import Address, Owner, store_label
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.backends.protocols import Found, IsErased, OutOfReach
from learnpolicy_operator.backends.roots import Root
from learnpolicy_operator.run import volume

_PIECE = 1 << 20
ID_NOT_KEPT = OutOfReach("Some objects belong to a user whose id is too long to be kept; restore those by userId")


class FileStore:
    """One of the library's sources, whose records all have the same owner."""

    def __init__(self, at: Root, source: Source, user: str | None = None) -> None:
        """`user` names the owner where the source does not."""
        self._source = source
        self.address = Address(
            location=at.name,
            scope=source.scope,
            name=source.name,
            kind=source.name,
            label=store_label(source.scope, source.name, source.user_key),
            user_key=source.user_key if user is None else user_key(user),
            user=source.user if user is None else user,
        )
        owner = self.address.owner
        self.archive = VolumeArchive(self.address, lambda _: owner, source, owner)

    @property
    def source(self) -> Source:
        return self._source

    def prune(self, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        try:
            return self._source.prune(limits, now=now, dry_run=dry_run)
        finally:
            self._source.release()

    def records_of(self, user: str) -> Iterator[Found]:
        if self.address.user_key == user_key(user):
            yield from contents(self._source)

    def erase(self, user: str) -> None:
        if self.address.user_key == user_key(user):
            self._source.remove()

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        try:
            yield from ((self.archive.owner_of(record), created(record)) for record in self._source.records())
        except OSError as error:
            if error.errno:
                raise
            yield self.address.owner, NEVER  # The file does not parse.
        finally:
            self._source.release()

    def drop(self, doomed: IsErased) -> None:
        self._source.drop(lambda record: doomed(self.archive.owner_of(record).key, created(record)))

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        return self._source.restore(records, limits, now=now)


@dataclass(frozen=True)
class WholeFile:
    """One person's file, which is exported and erased whole. Nothing is evicted from it, or restored into it."""

    at: Root
    path: Path
    user: str
    label: str
    remove: Callable[[Path], object] = remove_file
    exported: bool = True
    """False for a file that is erased with the person's data, and holds none of it."""
    key: str | None = None
    """The user key, where `user` is only a hashed name."""
    archive = None

    @property
    def address(self) -> Address:
        return Address(
            location=self.at.name,
            scope="file",
            name=str(self.path),
            kind="file",
            label=self.label,
            user_key=self.key or user_key(self.user),
            user=None if self.key else self.user,
        )

    def prune(self, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        return Pruned()

    def records_of(self, user: str) -> Iterator[Found]:
        if user == self.user and self.exported:
            yield from whole([self.path], str(self.path))

    def erase(self, user: str) -> None:
        if user == self.user:
            self.remove(self.path)

    def _saved_at(self) -> float:
        """By its content, since restoring a backup may change a file's own time."""
        try:
            document = as_record(json.loads(self.path.read_bytes()))
        except (ValueError, RecursionError):
            return NEVER
        return parse_time(document.get("saved_at") or document.get("created_at")) or NEVER

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        with contextlib.suppress(FileNotFoundError):
            yield self.address.owner, self._saved_at()

    def drop(self, doomed: IsErased) -> None:
        if any(doomed(owner.key, time) for owner, time in self.dates(())):
            self.remove(self.path)

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        return Restored(["conflict" for _ in records])


def contents(source: Source) -> Iterator[Found]:
    """All that a source holds. A file that does not parse is given as text, because it is still the person's data."""
    where = str(source.path)
    try:
        yield from (Found("live", where, record) for record in source.records())
    except OSError as error:
        if error.errno:
            raise
        yield from whole([source.path] if source.path.is_file() else volume.files(source.path), where)
    for file in (source.archive, *source.sealed()):
        try:
            yield from (Found("archived", where, record) for record in source.archived(file))
        except DamagedArchive:
            yield from whole([file], where)
    yield from whole(source.quarantined(), where)
    with contextlib.suppress(FileNotFoundError):
        yield from whole(source.leftovers(), where)


def whole(files: Iterable[Path], where: str) -> Iterator[Found]:
    """A long file comes in several pieces."""
    for file in files:
        with file.open(encoding="utf-8-sig", errors="replace") as stream:
            yield Found("file", where, {"name": file.name, "text": stream.read(_PIECE)})
            while text := stream.read(_PIECE):
                yield Found("file", where, {"name": file.name, "text": text})
