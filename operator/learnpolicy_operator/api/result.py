"""What one run observed. A Job returns it as its termination message, which holds 4,096 bytes."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Literal

from pydantic import AwareDatetime

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Link
from learnpolicy_operator.api.standing import Cutoff, VolumeState

Step = Literal["prune", "ship", "purge", "erase", "restore", "hold"]

TOKEN_DIRECTIONS = ("input", "output")
REFUSAL_REASONS = (
    "notAFact",
    "credential",
    "inventedQuote",
    "noWordShared",
    "assistantsWords",
    "tooMany",
    "tooManyToForget",
    "unknownNumber",
    "newerFact",
)
MAX_ATTACH_FAILURES = 16
MAX_HELD_BY = 5
MAX_STILL_BACK = 20
ATTACH_ADVICE = "use a version of PraisonAI that this library supports"
POLICY_FILE = "policy file"
"""Stands among the attach failures in place of a hook's name."""
# A hook is named for the guarantee that rests on it. Version 0.1.0 named them for parts of PraisonAI, such as memory.
_FLUSH_HOOKS = ("flush", "privacy", "turns", "memory")
_HOLD_HOOKS = ("holds", "stores", "memory", "sessions")


class Problem(Model):
    """Something that failed. It never holds entry content, a user id or a credential."""

    step: Step
    reason: str
    """CamelCase, fit for a condition."""
    message: str
    """What happened, to which object, and what to do."""
    retry: bool = False
    """The same run could succeed a little later, with nothing changed by hand."""


class PodReports(Model):
    """The sum of the agent's processes' reports. Running totals include ended processes; the rest do not."""

    processes: int = 0
    none_left: bool = False
    """Not even a process that has ended has left a report."""
    attach_failures: list[str] = []
    """One for each hook that has failed, as `<hook>: <why>`."""
    directories: list[str] = []
    """Where learn stores are kept, as the pods see it."""
    memory_directories: list[str] = []
    """Where file or sqlite memory is kept, as the pods see it."""
    other_directories: list[str] = []
    """Where sessions, runs or tool outputs are kept outside the policy's data directories."""
    unreachable_backends: list[str] = []
    evicted: dict[str, int] = {}
    """By reason. A running total, which survives the tidying of old reports."""
    flushes: dict[str, int] = {}
    """By outcome. Likewise a running total."""
    flush_tokens: dict[str, int] = {}
    """By direction. Likewise a running total."""
    facts_refused: dict[str, int] = {}
    """By reason. Likewise a running total."""
    recalls: dict[str, int] = {}
    """By outcome. Likewise a running total."""
    turns_given_up: int = 0
    """Messages that will never be flushed. Likewise a running total."""
    last_given_up_at: AwareDatetime | None = None
    """In whole seconds. It survives the tidying too."""
    notes: dict[str, int] = {}
    """What the current processes have noticed, such as damagedFiles, and how often."""
    recall_failing: bool = False
    """Every recall of a current process has failed."""
    shared_agent: bool = False
    """A turn has had nobody, and so was neither flushed nor given facts."""
    last_flush: str | None = None
    """The outcome of the latest flush that was attempted."""
    last_flush_detail: str | None = None
    """Why it failed, such as "AuthenticationError (HTTP 401)"."""
    flush_enabled: bool = False
    """By the policy, the environment or the code."""
    pointless: list[Literal["NeverCompacts", "NoMemory", "GeneratedUserId"]] = []

    @property
    def every_directory(self) -> list[str]:
        return list(dict.fromkeys([*self.directories, *self.memory_directories, *self.other_directories]))

    @property
    def flush_failures(self) -> list[str]:
        return [failure for failure in self.attach_failures if _hook_of(failure) in _FLUSH_HOOKS]

    @property
    def erasure_failures(self) -> list[str]:
        """Those that may leave a person's data where no erasure or export finds it. A hook that we do not know may."""
        return [failure for failure in self.attach_failures if _hook_of(failure) not in ("holds", POLICY_FILE)]


def _hook_of(failure: str) -> str:
    return failure.partition(":")[0]


def only_failed(recalls: Mapping[str, int]) -> bool:
    """Whether recalls have failed and none has worked. Withheld ones do not count, since they read no memory."""
    return bool(recalls.get("failed") and not (recalls.get("recalled") or recalls.get("empty")))


def unmatched_in_all(searches: Sequence[list[str]]) -> list[str]:
    """The ids that no search has matched, given the `unmatched` of each."""
    return [field for first in searches[:1] for field in first if all(field in each for each in searches)]


def nothing_matched(fields: list[str] | None) -> str:
    """What a message gains for these ids, since one of them may be misspelt."""
    return f"; nothing matched {', '.join(fields)}" if fields else ""


class Result(Model):
    format: Literal[1] = 1
    outcome: Literal["Succeeded", "PartlyFailed", "Failed"] = "Succeeded"
    dry_run: bool = False
    """If so, the counts say what would have been done."""
    stores: int = 0
    entries: int = 0
    """Left in the stores."""
    waiting_messages: int = 0
    """Left in the backlogs. They are not among the entries."""
    oldest_waiting_seconds: int = 0
    """How long the oldest of them had waited when the run began."""
    evicted: dict[str, int] = {}
    """By this run, by reason."""
    archived: int = 0
    """Left in archives on the volume: with a bucket, those not shipped yet."""
    shipped: int = 0
    purged: int = 0
    erased: int = 0
    erased_again: int = 0
    """Entries from before an erasure that had come back."""
    still_back: list[str] = []
    """The start of the user key of the first few people who may still have such entries."""
    cutoff: Cutoff | None = None
    """Of the erasure that this run carried out."""
    volume: VolumeState | None = None
    restored: int = 0
    refused: int = 0
    """Not restored, being past maxAgeDays."""
    removed_files: int = 0
    """Quarantined and temporary files that were purged."""
    quarantined: int = 0
    """Damaged files that are kept on the volume."""
    not_found: bool = False
    """The erasure or restore matched nothing."""
    unmatched: list[str] = []
    """Of an erasure's several ids, those that matched nothing, each as its field: userId, aliases[0] and so on."""
    oldest_entry: datetime | None = None
    """The earliest creation time left in stores, memory and backlogs."""
    oldest_archived: datetime | None = None
    """The start of the UTC day of the earliest eviction that is left in the archive."""
    archive_seen: bool = False
    """The run has looked at the whole archive. It lists a bucket only to purge it."""
    held: bool = False
    """A hold stopped, or would stop, destruction."""
    held_by: list[str] = []
    """The policies that are named by the hold markers which the run found and left.

    Only the first few, with those that are not in the task's `holds` first. Another cluster's are left out.
    """
    empty_buckets: list[str] = []
    """The `Destination.id` of each bucket in which the workload's prefix was seen to hold no archived object.

    Only a prune that is no dry run says. With no purge time it looks at the present bucket only if the task has no
    paths, or says `volume_retired`.
    """
    absent_databases: list[str] = []
    """The names of the listed databases that were not required, and had no URL."""
    already_done: bool = False
    """The request found its own receipt, and repeats the counts from it."""
    out_of_reach: list[str] = []
    """Data that the run knows of and could not touch."""
    found: list[str] = []
    """The workloads that a survey found, in order, each as <namespace>/<workload>.

    For a sweep, those of the task's `vacated` that have no archived object in any of its buckets.
    """
    more: bool = False
    """The survey has found more than a result can hold."""
    problems: list[Problem] = []
    """The first few."""
    reports: PodReports = PodReports()
    head: Link | None = None
    """The last receipt that the run stored, for the controller to keep."""

    @property
    def hold_failure(self) -> str | None:
        """Why a hold that is in force may not stop the pods from deleting."""
        failures = [failure for failure in self.reports.attach_failures if _hook_of(failure) in _HOLD_HOOKS]
        if not (self.held and failures):
            return None
        cause = f"PraisonAI may still delete data under the legal hold, as a hook has failed ({'; '.join(failures)})"
        return f"{cause}; {ATTACH_ADVICE}"

    @property
    def changes(self) -> str:
        """What a prune did, in a few words. Empty if nothing."""
        counts = {"evicted": sum(self.evicted.values()), "shipped": self.shipped, "purged": self.purged}
        counts["erased again"] = self.erased_again
        return ", ".join(f"{verb} {count}" for verb, count in counts.items() if count)
