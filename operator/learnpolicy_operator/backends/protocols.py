"""What every action is written against.

A *backend* knows one way in which PraisonAI keeps data, and finds the *stores* of that kind under a *root* (see
`roots`). None of them sees the run: holds, receipts and the result are the actions' concern.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Container, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

from learnpolicy.retention import Limits
from learnpolicy.store.records import Record
from learnpolicy.store.source import Pruned, Restored
from learnpolicy_operator.api.facts import Remembered
from learnpolicy_operator.archive.address import Address, Owner
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.backends.roots import DataDirectory, Root

At = TypeVar("At", bound=Root)


@dataclass(frozen=True)
class OutOfReach:
    """Data that a backend knows of and cannot act on."""

    what: str
    """It is published, so it holds no user id and no content."""
    error: Exception | None = None
    """Set if a failure is the cause. The run then reports a problem, whose subject is `what`."""


NO_SUCH_STORE = OutOfReach("Some objects name a store that cannot exist")


def other_memory(backend: str) -> OutOfReach:
    return OutOfReach(f"The agent's {backend} memory, whose facts and verbatim turns are not listed and all stay")


class Found(NamedTuple):
    """One record that is held on a person, as an export prints it."""

    state: Literal["live", "archived", "file", "shipped"]
    """A file that cannot be split into records is given whole, as "file"."""
    where: str
    """The file, the database or the object."""
    record: Record


IsErased = Callable[[str, float], bool]
"""Given a user key and a creation time, whether that record is from before the person's erasure."""


class PrunedBacklog(Pruned):
    """What pruning a backlog gives. Its `entries` are messages that wait to be flushed, and are counted apart."""


class RecordStore(Protocol):
    """One collection of records, of one person or of many. It opens and closes its files or connections itself."""

    @property
    def address(self) -> Address: ...

    @property
    def archive(self) -> VolumeArchive | None:
        """Its evicted records on the volume, which the actions ship, purge and restore. None if it keeps none there."""

    def prune(self, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        """Evict what the limits do not allow. A record is deleted only once it is durably in an archive."""

    def records_of(self, user: str) -> Iterator[Found]:
        """Stream all that `erase` would destroy, the records in `archive` included."""

    def erase(self, user: str) -> None:
        """Destroy the person's records and nobody else's. After a kill, another call finishes the work."""

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        """The owner and creation time of each live record of these keys, and perhaps of others. NEVER if undated."""

    def drop(self, doomed: IsErased) -> None:
        """Destroy these live records, and leave no byte of them. One that cannot go alone stays."""

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        """Make archived records live again. The caller then takes their copies out of the archive."""


@runtime_checkable
class AlwaysErased(Protocol):
    """A store that is given to every erasure, because it may hold remains that name nobody, such as a stale index."""

    def has_trace_of(self, user: str) -> bool: ...


Ship = Callable[[list[Record]], None]
"""Returns once the records are durably archived."""


@runtime_checkable
class ShipsItself(Protocol):
    """A store that is not on the volume. With a bucket, its evicted records go straight there."""

    def prune_into(self, ship: Ship, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned: ...

    def owner_of(self, record: Record) -> Owner: ...


class Remembering(Protocol):
    """One person's part of a store of facts, verbatim turns or waiting messages."""

    @property
    def label(self) -> str: ...

    def remembered(self) -> Iterator[Remembered]: ...

    def forget(self, keys: Collection[str], now: datetime) -> int:
        """Evict the entries with these keys, with the reason `forgotten`. Returns how many there were."""


class Backend(Protocol[At]):
    """Subclass it to inherit the defaults, which suit a backend that archives nothing and names nothing after users."""

    looks_in: type[At]
    """It is asked only about roots of this type."""

    @abstractmethod
    def stores(self, at: At, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        """Find stores, changing no data.

        With no user: every store that limits apply to, and as OutOfReach the data that does not age.
        With a user: every store that holds a trace of them, and as OutOfReach what may be theirs and cannot be erased.
        """

    def unpruned(self, at: At, keys: Container[str]) -> Iterable[RecordStore]:
        """The stores that may have records of these user keys, and that `stores` leaves out since no limit applies."""
        return ()

    def memories(self, at: At, user: str) -> Iterable[Remembering | OutOfReach]:
        """Where the person's facts and turns are, and as OutOfReach where else they may be. It changes no data."""
        return ()

    def claims(self, at: DataDirectory, parts: tuple[str, ...]) -> bool:
        """Whether `stores` answers for the file at this path in a data directory. One that nobody claims is named."""
        return False

    def kinds(self) -> Iterable[str]:
        """The `Address.kind` of each store that a restore can reach, which are the choices of `--store`."""
        return ()

    def recognises(self, address: Address) -> bool:
        """Whether an object with this address came from a store of this backend."""
        return False

    def store_at(self, at: At, address: Address) -> RecordStore | OutOfReach:
        """The store for an address that it recognises, to restore into. The store need not exist yet."""
        return NO_SUCH_STORE

    def unowned_keys(self, user: str) -> Iterable[str]:
        """The user keys under which it ships records that name nobody, and that may be this person's."""
        return ()

    def shared_keys(self, at: At) -> Iterable[str]:
        """Likewise, the user keys of the ids in use here that stand for no one person."""
        return ()

    def ids_like(self, at: At, user: str) -> Iterable[str]:
        """The ids here that equal this one but for letter case. An id that is kept only as a user key is not seen."""
        return ()

    def finish_erasure(self, at: At, user: str) -> Iterable[OutOfReach]:
        """Remove what is named after the person, once all their stores are erased. Returns what is left."""
        return ()
