"""What a report says. `report --json` prints it."""

from datetime import datetime

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.status import Incomplete, PruneSummary, Setting
from learnpolicy_operator.api.summary import Asked

LIMITS = ("maxEntries", "retentionDays", "maxAgeDays", "ageScope", "archive.purgeAfterDays")


class ArchiveAge(Model):
    earlier: list[str] = []
    """The buckets that it was shipped to before."""
    oldest_days: float | None = None
    """Days since the start of the UTC day of the earliest eviction that the last prune left in it."""
    seen_whole: bool = False
    """If not, older data may be there. A prune lists a bucket only to purge it."""
    overdue: bool = False
    """The oldest data is past the purge time, by more than the day that purging by whole days allows."""


class Covered(Model):
    workload: str
    limits: dict[str, Setting]
    left: list[str] = []
    """If the workload is gone, the locations that it has left."""
    bucket: str | None
    pods: int
    injected_pods: int
    last_prune: PruneSummary | None
    oldest_days: float | None
    """The age today of the oldest live entry. None unless the last prune looked at all the data."""
    oldest_seen_days: float | None = None
    """The same, of the entries that it did look at."""
    seen_whole: bool = False
    """It looked at all the data. With no maxAgeDays, a prune does not open sessions and the like."""
    archive: ArchiveAge = ArchiveAge()
    holds: list[str]
    problems: list[str]
    unknown: list[str] = []
    """Why it cannot be told that the workload has no problem."""
    out_of_reach: list[str]
    ignored: list[str] = []
    """What storage.ignore declares to hold no personal data."""


class Audited(Model):
    """What a workload would lose if a policy that only audits it were enforced."""

    workload: str
    policy: str
    limits: str
    evicted: int | None
    """None where it is not known. So is `purged`."""
    purged: int | None
    message: str


class Uncovered(Model):
    workload: str
    why: str
    locations: list[str] = []
    """The LearnLocations that stand for what it has left."""


class Hold(Model):
    policy: str
    policy_exists: bool
    since: datetime | None = None
    """None if it was placed before the controller kept that time, or is known only from a marker."""
    workloads: list[str]


class Erasure(Asked):
    workload: str
    """Empty for a ClusterLearnErasure."""
    namespaces: str = ""
    """The selector of a ClusterLearnErasure, if it has one."""
    phase: str
    """A request's, Withdrawn or DataBack. From receipts alone: Recorded, Partial, Unfinished or Unconfirmed."""
    entries: int | None
    created: datetime | None = None
    deadline: datetime | None = None
    finished: datetime | None
    message: str
    incomplete: list[Incomplete] = []
    incomplete_omitted: int = 0

    @property
    def is_waiting(self) -> bool:
        return self.phase in ("Waiting", "Running")


class Verified(Model):
    """What `audit --verify` finds for one workload."""

    workload: str
    receipts: int
    objects: int
    faults: list[str]
    not_checked: list[str]


class Findings(Model):
    cluster: str
    namespace: str | None
    time: datetime
    unread: list[str] = []
    """What the report may therefore be missing."""
    covered: list[Covered]
    uncovered: list[Uncovered]
    """Workloads that show signs of PraisonAI, that a policy only audits, or that have left data behind."""
    audited: list[Audited] = []
    others: list[str]
    """Every other workload with no policy. An image can run an agent with no sign of it in the spec."""
    excluded_namespaces: list[str] = []
    holds: list[Hold]
    erasures: list[Erasure]
    verified: list[Verified] | None = None
    """None without --verify."""
