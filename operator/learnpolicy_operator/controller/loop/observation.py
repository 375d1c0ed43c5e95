"""What one reconcile found out about a workload. Status and metrics are made from it."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import NamedTuple

from learnpolicy_operator.api.result import PodReports
from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cluster.coverage.catalog import Lane
from learnpolicy_operator.cluster.coverage.gaps import Gap
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.workload import Key


class Census(NamedTuple):
    """The pods that a cluster policy, by uid and generation, was found not to cover."""

    of: tuple[str, int]
    time: datetime
    pods: list[str]


class LeftBehind(NamedTuple):
    """The locations of a workload that is gone, or those that a workload has left and no Job can visit."""

    policies: frozenset[str]
    """The uids of those that are enforced on them."""
    locations: int
    failing: dict[str, str]
    """Why, by the location's name."""
    is_waiting: bool
    """For their first prune under the present settings."""


@dataclass
class Observation:
    key: Key
    lane: Lane
    conditions: dict[str, Verdict]
    pods: int = 0
    injected: int = 0
    runs: list[LaunchedJob] = field(default_factory=list)
    """The latest finished prune of each volume."""
    pod_totals: list[PodReports] | None = None
    last_success: datetime | None = None
    next_prune: datetime | None = None
    pending: list[Verdict] = field(default_factory=list)
    """The verdicts on prunes that are due and have not finished, or why none can be."""
    unanswered: set[str] = field(default_factory=set)
    """Prune requests whose runs have yet to finish."""
    out_of_reach: list[str] = field(default_factory=list)
    earlier: list[Destination] = field(default_factory=list)

    @property
    def ready(self) -> Verdict:
        return self.conditions["Ready"]


@dataclass(frozen=True)
class Board:
    """The latest that each reconcile has found. Cluster policies sum it up, and the metrics are made from it."""

    observations: dict[Key, list[Observation]] = field(default_factory=dict)
    gaps: dict[Key, Gap] = field(default_factory=dict)
    behind: dict[Key, datetime] = field(default_factory=dict)
    """Since when a workload's prune, or a cluster policy's sweep, has been due."""
    censuses: dict[str, Census] = field(default_factory=dict)
    """By cluster policy."""
    left: dict[Key, LeftBehind] = field(default_factory=dict)
