"""How a backend describes a store in which many people's records lie side by side. `mixed.py` does the rest."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from learnpolicy import owners
from learnpolicy.retention import NEVER, format_time
from learnpolicy.store.records import Record, encode
from learnpolicy_operator.backends.roots import DataDirectory


@dataclass(frozen=True)
class Item:
    """One live record."""

    part: str
    data: Record
    time: float
    """The time from which its age is counted. NEVER if that cannot be read."""
    owner: str | None
    """A user key. None if it names nobody."""
    under: str | None = None
    """The key of the id that PraisonAI keeps it under, which may be an agent's."""
    is_finished: bool = True
    """An unfinished run or an undelivered message does not age."""
    made_from: frozenset[str] | None = None
    """For a derived record, such as a summary: the user keys of its sources. Erasing any of them erases it.

    NOBODY among them means that a source had no owner. Others' erasures then report this record as out of reach.
    """
    context: Record | None = None
    """Extra fields that a restore needs. They are not part of `id`."""

    @cached_property
    def id(self) -> str:
        return hashlib.sha256(encode([self.part, self.data])).hexdigest()[:32]

    @property
    def record(self) -> Record:
        created_at = None if self.time == NEVER else format_time(self.time)
        own = {"id": self.id, "created_at": created_at, owners.FIELD: self.owner, "part": self.part}
        return own | self.data | (self.context or {})

    def goes_with(self, key: str) -> bool:
        return self.owner == key or key in (self.made_from or ())


Doomed = Callable[[Item], bool]


class Collection(ABC):
    """Its *parts*, such as files or tables, are each changed all at once or not at all."""

    medium: ClassVar[str] = "files"
    """What messages call it."""
    batch: ClassVar[int | None] = None
    """How many records may be evicted in one step. None if a part's records must go together."""

    def __init__(self, at: DataDirectory, name: str) -> None:
        """`name` is its path below the data directory."""
        self.at, self.name, self.path = at, name, at.path / name

    @abstractmethod
    def parts(self) -> Iterable[str]:
        """In the order in which to erase them."""

    @abstractmethod
    def read(self, part: str) -> Iterator[Item]:
        """Stream a part's records. One that is gone has none."""

    @abstractmethod
    def drop(self, part: str, doomed: Doomed) -> None: ...

    @abstractmethod
    def put(self, part: str, records: list[Record]) -> list[str]:
        """Restore records, and give an outcome for each. The part's name comes from an archive, and must be checked."""

    def tidy(self, *, erased: bool) -> None:  # noqa: B027
        """Clean up after a prune or an erasure. If `erased`, no byte of a dropped record may be left on disk."""


def fields(record: Record, name: str) -> dict[str, Any]:
    """The dict at `record[name]`, or an empty one. In a record from an archive, the value may be of any type."""
    return value if isinstance(value := record.get(name), dict) else {}
