"""The places in which a workload keeps data."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from learnpolicy_operator.run.orders import Orders


@dataclass(frozen=True, kw_only=True)
class Location(ABC):
    """A subclass carries whatever its backends need to reach the data. Actions use only what is declared here."""

    label: ClassVar[str]
    """The subject of messages about it."""
    read_only: bool
    """In a dry run, when not even opening a store may change a byte."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The same on every run. It is shipped with each record, so it holds no credential."""


@dataclass(frozen=True)
class Directory(Location):
    path: Path

    @property
    def name(self) -> str:
        return str(self.path)


class DataDirectory(Directory):
    """One of `storage.paths`, laid out by PraisonAI."""

    label = "A data directory"


class StoreDirectory(Directory):
    """One of `storage.storePaths`, whose learn stores all users share."""

    label = "A shared store"


def locations(orders: Orders) -> list[Location]:
    return [
        *(DataDirectory(path, read_only=orders.dry_run) for path in orders.paths),
        *(StoreDirectory(path, read_only=orders.dry_run) for path in orders.store_paths),
    ]
