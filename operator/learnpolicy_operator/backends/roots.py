"""A *root* is what a backend is given to search: a directory or a database, with what it needs to open it.

A location on the volume or a database has one root or more. A bucket has none, since it holds only archives.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import ClassVar

from learnpolicy import owners
from learnpolicy.layout import user_key
from learnpolicy_operator.backends.user_ids import sole_owner
from learnpolicy_operator.run.orders import Orders


@dataclass(frozen=True, kw_only=True)
class Root(ABC):
    """A subclass carries whatever its backends need to reach the data. Actions use only what is declared here."""

    label: ClassVar[str]
    """The subject of messages about it."""
    read_only: bool
    """In a dry run, when not even opening a store may change a byte."""
    on_several_nodes: bool = False
    """Pods on other nodes may have its files open."""
    wal_modes: dict[Path, bool] = field(default_factory=dict, init=False, repr=False, compare=False)
    """What `stores.wal` has found, so that it reads no file again while a connection to it is open."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The same on every run. It is shipped with each record, so it holds no credential."""


@dataclass(frozen=True)
class Terms:
    """What the policy says of the data in a directory, beyond the limits that a store is given."""

    now: float = 0
    max_age_days: float = 0
    ages_all: bool = False
    purge_after_days: int = 0
    memory_user_id: bool = False
    ignore: tuple[str, ...] = ()
    directories: frozenset[Path] = frozenset()
    """All the run's data directories. One may lie inside another."""
    store_paths: frozenset[Path] = frozenset()


@dataclass(frozen=True)
class Directory(Root):
    path: Path
    terms: Terms = Terms()

    @property
    def name(self) -> str:
        return str(self.path)


class DataDirectory(Directory):
    """One of `storage.paths`, laid out by PraisonAI."""

    label = "A data directory"

    @cached_property
    def shared_keys(self) -> frozenset[str]:
        """The user keys of the ids that stand for no one person, other than generated ones."""
        indexed = owners.Index(self.path, owners.SHARED).hashes()
        return frozenset(map(user_key, owners.DEFAULT_IDS)) | indexed | self._unnamed_keys

    @cached_property
    def _unnamed_keys(self) -> set[str]:
        """Those of the agents that have had a turn with nobody."""
        return set() if self.terms.memory_user_id else owners.Index(self.path, owners.UNNAMED).hashes()

    def is_shared(self, user: str | None) -> bool:
        return user is not None and (owners.is_generated(user) or user_key(user) in self.shared_keys)

    def may_be_shared(self, lossy_name: str) -> bool:
        """For the name of a sqlite file or a chroma directory.

        The index has only hashes, so a name that several ids share cannot be told from that of an id in it.
        """
        return self.is_shared(lossy_name) or bool(self._unnamed_keys and not sole_owner(lossy_name))


class StoreDirectory(Directory):
    """One of `storage.storePaths`, whose learn stores all users share."""

    label = "A shared store"


def data_directories(orders: Orders) -> tuple[DataDirectory, ...]:
    return tuple(at for at in directory_roots(orders) if isinstance(at, DataDirectory))


def directory_roots(orders: Orders) -> list[Root]:
    task = orders.task
    terms = Terms(
        now=orders.now.timestamp(),
        max_age_days=task.max_age_days,
        ages_all=orders.ages_all,
        purge_after_days=task.purge_after_days,
        memory_user_id=task.memory_user_id,
        ignore=tuple(task.ignore),
        directories=frozenset(orders.paths),
        store_paths=frozenset(orders.store_paths),
    )
    kinds = ((DataDirectory, orders.paths), (StoreDirectory, orders.store_paths))
    return [
        kind(path, terms, read_only=orders.dry_run, on_several_nodes=task.on_several_nodes)
        for kind, paths in kinds
        for path in paths
    ]
