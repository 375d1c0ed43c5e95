"""What the controller writes to each resource's status."""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import Field

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.request import Phase
from learnpolicy_operator.api.standing import WentBack

MAX_LISTED = 50
MAX_MESSAGE = 1024

Truth = Literal["True", "False", "Unknown"]


class Verdict(NamedTuple):
    """A condition, before it has a type and a time."""

    status: Truth
    reason: str
    message: str


class Condition(Model):
    """One observation."""

    type: str
    """What was observed."""
    status: Truth
    """Unknown means that it has not been observed yet."""
    reason: str
    """A name for the cause."""
    message: str
    """What happened, and what to do."""
    observed_generation: int
    """The metadata.generation that it was observed for."""
    last_transition_time: datetime
    """When the status last changed."""


class Status(Model):
    observed_generation: int | None = None
    """The metadata.generation that this status describes."""
    conditions: Annotated[
        list[Condition],
        Field(json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]}),
    ] = []
    """Ready, and what it sums up."""


class Setting(Model):
    """A setting in force."""

    value: Annotated[Any, Field(json_schema_extra={"x-kubernetes-preserve-unknown-fields": True})]
    """Its value."""
    source: str
    """The policy that it comes from, or default."""


class PruneSummary(Model):
    """The latest run on each volume, summed."""

    time: datetime
    """When the last of them finished."""
    jobs: list[str]
    """Their Jobs."""
    outcome: Literal["Succeeded", "PartlyFailed", "Failed"]
    """PartlyFailed if some of the work was done."""
    dry_run: bool
    """If so, the counts say what would have been done."""
    stores: int
    """Stores, memory files and backlogs visited."""
    entries: int
    """Entries left in the stores and in memory."""
    waiting_messages: int = 0
    """Messages in the backlogs on the volumes, which wait to be flushed."""
    oldest_waiting_seconds: int = 0
    """How long the oldest of them had waited at the time of its run."""
    evicted: dict[str, int]
    """Entries that these runs evicted, by reason."""
    archived: int
    """Entries left in archives on the volumes. With a bucket, these are not shipped yet."""
    shipped: int
    """Entries moved to the bucket."""
    purged: int
    """Archived entries destroyed."""
    erased_again: int = 0
    """Entries from before an erasure that had come back, and were destroyed."""
    went_back: WentBack | None = None
    """For a day after a prune has found that a volume was restored or wiped."""
    oldest_entry: datetime | None = None
    """When the oldest entry that they looked at was created. Sessions and the like count only if they age."""
    evicted_by_pods: dict[str, int]
    """Entries that the pods have evicted so far, by reason."""
    flushes: dict[str, int]
    """The pods' flushes so far, by outcome."""
    flush_tokens: dict[str, int] = {}
    """The tokens that the pods' flushes have used so far: input and output."""
    facts_refused: dict[str, int] = {}
    """What the pods' flushes have refused of their model's replies so far, by reason."""
    recalls: dict[str, int] = {}
    """The pods' recalls so far, by outcome: recalled, empty, withheld or failed."""
    turns_given_up: int = 0
    """Messages so far that will never be flushed."""
    notes: dict[str, int] = {}
    """What the current pods have noticed, such as backlogInMemory or writeErrors, and how often."""


class EarlierArchive(Model):
    """A place in object storage that is no longer shipped to."""

    s3: Annotated[Any, Field(json_schema_extra={"x-kubernetes-preserve-unknown-fields": True})]
    """What archive.s3 was."""
    cluster: str
    """What the chart's clusterName was."""


class Lent(Model):
    """The mounts of storage.claimName that pods have run with. New pods keep them while the policy is not in force."""

    claim_name: str
    """The claim."""
    paths: dict[str, list[str]]
    """The directories, by container."""


class LearnPolicyStatus(Status):
    """What was observed of the workload."""

    legal_hold: bool | None = None
    """Whether the workload is under a legal hold, of this policy or of another."""
    mode: Literal["Enforce", "Audit"] | None = None
    """The mode in force. Under a cluster policy that enforces, it is Enforce whatever spec.mode says."""
    lent: Lent | None = None
    effective: dict[str, Setting] | None = None
    """Each setting in force, after cluster policies and defaults, with its source."""
    revision: str | None = None
    """Changes whenever a setting does. Reports and receipts carry it."""
    cluster: str | None = None
    """The chart's clusterName, which is part of every object key."""
    earlier_archives: list[EarlierArchive] | None = None
    """Where the workload's archives went before. Purges, requests and audits visit these too."""
    limits: str | None = None
    """The limits in force, in a few words."""
    pods: str | None = None
    """Pods with the library, out of all pods."""
    last_prune: PruneSummary | None = None
    next_prune_time: datetime | None = None
    """When the next scheduled run starts."""
    observed_prune_request: str | None = None
    """The value of the learnpolicy.dev/prune-requested annotation, once its runs have finished."""
    out_of_reach: list[str] | None = None
    """Data that Jobs cannot prune, purge or erase."""
    shares_directory_with: str | None = None
    """The older LearnPolicy, of another workload, that rules one of this one's data directories."""


class FailingWorkload(Model):
    """A workload that is not Ready."""

    workload: str
    """As namespace/kind/name."""
    reason: str
    """A name for the cause."""
    message: str
    """What happened, and what to do."""


class AuditedWorkload(Model):
    """What a workload would lose if the policy were enforced."""

    workload: str
    """As namespace/kind/name."""
    evicted: int
    """Entries that would move to the archive."""
    purged: int
    """Archived entries that would be destroyed."""
    message: str
    """The same in words, with the time of the run."""


class FailingLocation(Model):
    """A location that no workload uses, and that Jobs fail at or cannot reach."""

    location: str
    """The LearnLocation's name."""
    message: str
    """What happened, and what to do."""


class ClusterLearnPolicyStatus(Status):
    """What was observed of all matching workloads."""

    legal_hold: bool | None = None
    """Whether this policy has a legal hold that has not been lifted."""
    mode: Literal["Enforce", "Audit"] | None = None
    """spec.mode, or its default."""
    limits: str | None = None
    """This policy's limits, in a few words."""
    covered: int = 0
    """Workloads that match."""
    held: int = 0
    """Those under a legal hold."""
    failing: int = 0
    """Those whose Ready is False."""
    left: int = 0
    """Locations that matching workloads have left behind."""
    failing_locations: list[FailingLocation] | None = None
    """The first 50 of those at which the policy cannot be enforced."""
    held_workloads: list[str] = []
    """The first 50 that are held."""
    failing_workloads: list[FailingWorkload] = []
    """The first 50 that are failing."""
    audited_workloads: list[AuditedWorkload] | None = None
    """In Audit mode, the 50 that would lose the most."""
    uncovered_pods: list[str] | None = None
    """The first 50 pods that match and belong to no workload that is covered, each with the kind of its controller."""
    last_prune: PruneSummary | None = None
    last_sweep_time: datetime | None = None
    """When the bucket was last purged of workloads and namespaces that are gone."""
    rank: int | None = None
    """Its place among the cluster policies that were created in the same second. The lowest counts as the oldest."""


class RequestStatus(Status):
    """How far the request has come."""

    phase: Phase | None = None
    """Completed and Failed are final. So is Partial, unless only pods' own disks are left. Ready says why."""
    entries: int | None = None
    """How many were erased or restored."""
    refused: int | None = None
    """How many were not restored."""
    unmatched: list[str] | None = None
    """Of several ids, those that matched nothing, each as its field: userId, aliases[0] and so on."""
    out_of_reach: list[str] | None = None
    """Data that the request could not touch."""
    completion_time: datetime | None = None
    """When the phase became final."""


class WorkloadCounts(Model):
    """How many workloads are in each state."""

    total: int = 0
    """The sum of the others."""
    completed: int = 0
    """Searched, with nothing out of reach."""
    partial: int = 0
    """Finished with something out of reach, or not searched at all."""
    waiting: int = 0
    """Queued, running, or stopped by a fault that is tried again."""
    held: int = 0
    """Waiting for a legal hold to be lifted."""


class Incomplete(Model):
    """A workload in which the erasure is not complete."""

    namespace: str
    """Its namespace, which may be gone. Empty for a cluster policy's bucket."""
    workload: str
    """As kind/name, such as deployment/support. It may also be a pod that no policy covers, or a cluster policy."""
    state: Literal["Partial", "Waiting", "Held"]
    """The count that it is part of."""
    reason: str
    """A name for the cause."""
    message: str
    """What happened, and what to do."""


class ClusterErasureStatus(Status):
    """How far the erasure has come."""

    phase: Phase | None = None
    """Completed, Partial and Failed are final. Ready says why."""
    deadline: datetime | None = None
    """The one in force."""
    workloads: WorkloadCounts | None = None
    incomplete: list[Incomplete] | None = None
    """The first 50 workloads that are not complete."""
    incomplete_omitted: int | None = None
    """How many more there are."""
    entries: int | None = None
    """How many have been erased."""
    completion_time: datetime | None = None
    """When the phase became final."""
