"""What a kind of database must provide. Each module in `drivers/` subclasses `DatabaseRoot` once."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Self

from learnpolicy import owners
from learnpolicy_operator.api.databases import DatabaseSource
from learnpolicy_operator.backends.databases.marks import Marks
from learnpolicy_operator.backends.roots import DataDirectory, Root


@dataclass(frozen=True, kw_only=True)
class DatabaseRoot(Root):
    """One database. Its driver's errors become those of `failures`, which quote neither the URL nor a row."""

    label = "A database"
    has_memory: ClassVar[bool] = False
    """Running agents flush facts into it, and so look in it for the notice of an erasure."""
    is_server: ClassVar[bool] = True
    """Each of a workload's Jobs can reach it, and only one of them prunes it."""

    listed_as: str
    url: str = field(repr=False)
    """For a file, its path as this process sees it."""
    reported_as: str
    """What the pods' reports call it."""
    home: Path | None = None
    """The data directory that takes evicted rows when no bucket does."""
    tended: bool = True
    """False where it is another of the workload's Jobs that prunes it and restores into it."""
    directories: tuple[DataDirectory, ...] = ()
    """The run's data directories, in which the pods note the ids that stand for no one person."""

    @classmethod
    @abstractmethod
    def from_url(cls, url: str, source: DatabaseSource, *, read_only: bool) -> Self | None:
        """It does not connect. None if only another of the workload's Jobs can reach the database."""

    @abstractmethod
    def check(self) -> None:
        """Raises a Failure unless it can connect, and finds PraisonAI's tables. It writes nothing."""

    @abstractmethod
    def run_lock(self, locked: Sequence[Path]) -> AbstractContextManager[object]:
        """Keeps other runs out, and is let go if this one is killed. The run already has the `locked` directories."""

    @abstractmethod
    def marks(self) -> AbstractContextManager[Marks]:
        """Connects to our one table."""

    def is_reported_as(self, name: str) -> bool:
        return name == self.reported_as

    def is_shared(self, user: str) -> bool:
        return owners.is_anonymous(user) or any(directory.is_shared(user) for directory in self.directories)

    @property
    def name(self) -> str:
        return self.listed_as

    @property
    def subject(self) -> str:
        return f"Database {self.listed_as}"
