"""What the stores of all databases share: whose a row is, and where it goes when it is evicted."""

import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

from learnpolicy import durable, owners
from learnpolicy.layout import OWN_DIRECTORY, user_key
from learnpolicy.retention import Limits
from learnpolicy.store.records import Record, encode
from learnpolicy.store.source import Pruned, Restored, Source
from learnpolicy_operator.archive.address import Address, Owner
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.backends.databases.driver import DatabaseRoot
from learnpolicy_operator.backends.protocols import Found, IsErased, Ship
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure

DIRECTORY = "rows"
ADDRESS_FILE = "address.json"
_IMPERSONAL = "impersonal"
"""The user key of a session's row that has neither a user nor any state, and so casts no doubt on an erasure."""
OWNER_KEY = "owner_key"
"""The field of a record that has the user key which a pod put on the row."""


def owner_of(record: Record) -> Owner:
    user, key = str(record.get("user_id") or ""), owners.key_in({owners.FIELD: record.get(OWNER_KEY)})
    if key and key != user_key(user):
        return Owner(key, None)
    if not owners.is_anonymous(user):
        return Owner(user_key(user), user)
    is_blank = record.get("table") == "sessions" and record.get("state") in (None, "{}", "null")
    return Owner(_IMPERSONAL if is_blank else SHARED, None)


def unowned(subject: str, what: str, advice: str = "maxAgeDays ages them out, or delete them by hand") -> str:
    return f"{subject} has {what} that name nobody, or only an Agent that several people used; {advice}"


class RowArchive(Source):
    """One store's evicted rows in a data directory: `.learnpolicy/rows/<digest>/`, a sealed file for each batch."""

    def __init__(self, directory: Path) -> None:
        super().__init__(directory / "rows.json", scope=DIRECTORY, name=directory.name)

    @classmethod
    def write(cls, home: Path, address: Address, records: list[Record]) -> None:
        """The same records give the same file, so a retry stores nothing twice."""
        named = encode({name: getattr(address, name) for name in ("location", "scope", "name", "kind", "label")})
        directory = volume.own_directory(home, DIRECTORY, user_key(named.decode())[:16])
        if not (directory / ADDRESS_FILE).exists():
            durable.write_atomic(directory / ADDRESS_FILE, named, mode=0o600)
        content = b"[\n" + b",\n".join(map(encode, records)) + b"\n]\n"
        second = int(datetime.fromisoformat(records[0]["evicted_at"]).timestamp())
        number, archive = second * 10**9 + zlib.crc32(content) % 10**9, cls(directory).archive
        while (file := Path(f"{archive}.{number}.sealed")).exists() and file.read_bytes() != content:
            number += 1
        durable.write_atomic(file, content)

    @classmethod
    def all_in(cls, home: Path) -> Iterator["RowArchive"]:
        for entry in volume.entries(home, OWN_DIRECTORY, DIRECTORY):
            if entry.is_dir(follow_symlinks=False) and Path(entry.path, ADDRESS_FILE).exists():
                yield cls(Path(entry.path))

    def address(self) -> Address:
        return Address(**json.loads(self.path.with_name(ADDRESS_FILE).read_bytes()), mixed=True)

    def remove_if_empty(self) -> None:
        """Its address may have the path of a SQLite file, and so a user id."""
        if [entry.name for entry in volume.entries(self.path.parent)] == [ADDRESS_FILE]:
            durable.remove_file(self.path.with_name(ADDRESS_FILE))
            self.path.parent.rmdir()

    def leftovers(self) -> list[Path]:
        return [file for file in volume.files(self.path.parent) if file.suffix == ".tmp"]

    def prune(self, limits: Limits, *, now: datetime | None = None, dry_run: bool = False) -> Pruned:
        return Pruned()

    def records(self) -> Iterator[Record]:
        return iter(())

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime | None = None) -> Restored:
        message = "Some rows came from a database that this run does not have; list it in storage.databases again"
        raise Failure("DatabaseNotFound", message)


class RowStore(ABC):
    """A store in a database. Its archive on the volume is a store of its own, which outlives the listing."""

    archive: VolumeArchive | None = None
    owner_of = staticmethod(owner_of)

    def __init__(self, at: DatabaseRoot, address: Address) -> None:
        self.at, self.address = at, address

    def prune(self, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        ship = partial(RowArchive.write, self.at.home, self.address) if self.at.home else None
        if limits.max_age_days and ship is None:
            advice = "set archive.s3 to a bucket that works, or give the workload a data directory on a claim"
            raise Failure(
                "NoArchive", f"{self.at.subject} is not pruned, as evicted rows would have no archive; {advice}"
            )
        return self.prune_into(ship or _nowhere, limits, now=now, dry_run=dry_run)

    @abstractmethod
    def prune_into(self, ship: Ship, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned: ...

    @abstractmethod
    def records_of(self, user: str) -> Iterator[Found]: ...

    @abstractmethod
    def erase(self, user: str) -> None: ...

    @abstractmethod
    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]: ...

    @abstractmethod
    def drop(self, doomed: IsErased) -> None: ...

    @abstractmethod
    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored: ...

    def left_behind(self) -> Failure:
        causes = "the agent is still serving them, or a trigger or a rule keeps the rows"
        return Failure("RowsRemain", f"{self.at.subject} still has rows of this user: {causes}; run again", retry=True)


def _nowhere(records: list[Record]) -> None:
    raise AssertionError("Without maxAgeDays no row is evicted")
