"""Our Jobs. They are the record of what has run, so a controller that restarts repeats nothing.

Tenants can edit and delete them. A Job whose seal does not match is ignored, and the work of a missing one is done
again.
"""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Literal

from pydantic import ValidationError

from learnpolicy_operator.api.base import GROUP, Model
from learnpolicy_operator.api.kinds import RESULT_ANNOTATION, ROLE_LABEL, RUN_ANNOTATION, SEAL_ANNOTATION
from learnpolicy_operator.api.location import LastPrune
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.standing import WentBack
from learnpolicy_operator.api.status import MAX_LISTED, PruneSummary
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.seal import Seal
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.verdicts import Observed

TaskAction = Literal["prune", "erase", "restore", "sweep"]
MAX_COUNT = 2**40
_WORK = ("shipped", "purged", "erased_again")
_NOT_OF_A_LOCATION = {"reports", "head", "found", "held_by", "empty_buckets", "absent_databases"}


class Purpose(Model):
    """What a Job was made for."""

    action: Literal["check", "survey"] | TaskAction
    workload: Key | None = None
    lane: str = ""
    volume: str = ""
    claim: str | None = None
    node: str | None = None
    sequence: int = 0
    at: datetime | None = None
    """By the controller's clock, which the schedule is read against. The API server's may differ."""
    revision: str = ""
    holds: list[str] = []
    releases: list[str] = []
    requests: list[str] = []
    """The prune requests that it answers."""
    spared: str | None = None
    """For a sweep, a digest of the workloads that it leaves alone."""
    erasure: str | None = None
    """The uid of the erasure that it works for. Owner references are not sealed, so they cannot be trusted to tell."""
    job: str | None = None
    """For an erasure, the Job's own uid, added once it exists. A copy of the same name has another."""
    heads: list[str] | None = None
    """The proofs of the heads that it was given."""
    locations: list[str] = []
    """The LearnLocations that it visits."""
    prefix: str | None = None
    """The one of those that it ships to."""
    keepers: list[str] = []
    """The cluster policies that protected its data. They are put back on a location that has been lost."""


@dataclass(frozen=True)
class LaunchedJob:
    namespace: str
    name: str
    uid: str
    owners: frozenset[str]
    purpose: Purpose
    created: datetime
    deleting: bool
    finished: datetime | None
    failure: str | None
    """Why Kubernetes gave the Job up."""
    output: str | None
    """Copied from its pods, which may be collected before the Job is."""
    forged: bool = False
    image: str = ""
    """The operator's image when the Job was created."""

    @property
    def active(self) -> bool:
        return self.finished is None

    @property
    def started(self) -> datetime:
        return self.purpose.at or self.created

    @property
    def succeeded(self) -> bool:
        return self.result is not None and self.result.outcome == "Succeeded"

    @property
    def pruned(self) -> bool:
        """The limits were applied, whatever became of the archive."""
        result = self.result
        return result is not None and result.outcome != "Failed" and all(p.step != "prune" for p in result.problems)

    @property
    def may_succeed_later(self) -> bool:
        return self.result is not None and any(problem.retry for problem in self.result.problems)

    @property
    def went_back(self) -> WentBack | None:
        return self.result.volume.went_back if self.result and self.result.volume else None

    def works_for(self, erasure: str) -> bool:
        """Whether it is the very Job that the controller made for the erasure with this uid."""
        return (self.purpose.erasure, self.purpose.job) == (erasure, self.uid)

    @cached_property
    def result(self) -> Result | None:
        return None if self.purpose.action == "check" else parse_result(self.output)

    @property
    def as_last_prune(self) -> LastPrune:
        assert self.result and self.finished
        result = Result.model_validate(self.result.model_dump(exclude=_NOT_OF_A_LOCATION))
        orders = self.purpose.model_dump(by_alias=False, include={"revision", "holds", "releases", "requests"})
        return LastPrune(job=self.name, started=self.started, time=self.finished, result=result, **orders)

    @classmethod
    def recorded(cls, namespace: str, volume: str, last: LastPrune) -> "LaunchedJob":
        """A prune that has been deleted, as a location's status describes it."""
        orders = last.model_dump(by_alias=False, include={"revision", "holds", "releases", "requests"})
        purpose, output = Purpose(action="prune", volume=volume, **orders), last.result.model_dump_json()
        return cls(namespace, last.job, "", frozenset(), purpose, last.started, False, last.time, None, output)

    @classmethod
    def parse(cls, body: Json, seal: Seal | None = None) -> "LaunchedJob | None":
        metadata = body["metadata"]
        annotations = metadata.get("annotations", {})
        if not claims_to_be_ours(body):
            return None
        forged = seal is not None and not seal.is_intact(metadata["namespace"], metadata["name"], annotations)
        try:
            purpose = Purpose.model_validate_json(annotations.get(RUN_ANNOTATION, ""))
        except ValidationError:
            purpose, forged = Purpose(action="prune"), True
        pod = body["spec"]["template"]["spec"]
        ends = {c["type"]: c for c in body.get("status", {}).get("conditions", ()) if c["status"] == "True"}
        end = ends.get("Complete") or ends.get("Failed")
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            owners=frozenset(owner["uid"] for owner in metadata.get("ownerReferences", ())),
            purpose=purpose,
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            deleting="deletionTimestamp" in metadata,
            finished=datetime.fromisoformat(end["lastTransitionTime"]) if end else None,
            failure=ends["Failed"].get("reason", "Failed") if "Failed" in ends else None,
            output=annotations.get(RESULT_ANNOTATION),
            forged=forged,
            image=(pod.get("initContainers") or pod["containers"])[0]["image"],
        )


def claims_to_be_ours(job: Json) -> bool:
    metadata = job["metadata"]
    owned = any(owner["apiVersion"].startswith(f"{GROUP}/") for owner in metadata.get("ownerReferences", ()))
    return (owned or SEAL_ANNOTATION in metadata.get("annotations", {})) and ROLE_LABEL in metadata.get("labels", {})


def parse_result(text: str | None) -> Result | None:
    try:
        return Result.model_validate(_fit_to_sum(Result.model_validate_json(text or "").model_dump()))
    except ValidationError:
        return None


def _fit_to_sum(value: Any) -> Any:
    """A result comes from a tenant's pod, and is summed with other tenants' in statuses, metrics and reports."""
    if isinstance(value, dict):
        return {name: _fit_to_sum(each) for name, each in value.items()}
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC)
    return min(max(value, 0), MAX_COUNT) if type(value) is int else value


def add_counts(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for count in counts:
        total.update(count)
    return dict(sorted(total.items()))


def over_attempts(results: Sequence[Result]) -> Result:
    """The state that the last attempt left, and the work that all of them did."""
    if results[-1].dry_run or results[-1].already_done:
        return results[-1]
    work: dict[str, object] = {name: sum(getattr(r, name) for r in results) for name in _WORK}
    return results[-1].model_copy(update=work | {"evicted": add_counts(result.evicted for result in results)})


def observed(runs: Iterable[LaunchedJob]) -> list[Observed]:
    return [Observed(run.result, run.finished or run.created) for run in runs if run.result]


def summarize(runs: Sequence[LaunchedJob]) -> PruneSummary | None:
    """Sums finished runs on different volumes."""
    if not runs:
        return None
    results = [run.result or Result(outcome="Failed") for run in runs]
    return add_up(results, max(run.finished or run.created for run in runs), [run.name for run in runs])


def add_up(results: Sequence[Result], time: datetime, jobs: Iterable[str] = ()) -> PruneSummary:
    outcomes = {result.outcome for result in results}
    return PruneSummary(
        time=time,
        jobs=sorted(jobs)[:MAX_LISTED],
        outcome=outcomes.pop() if len(outcomes) == 1 else "PartlyFailed",
        dry_run=any(result.dry_run for result in results),
        stores=sum(result.stores for result in results),
        entries=sum(result.entries for result in results),
        waiting_messages=sum(result.waiting_messages for result in results),
        oldest_waiting_seconds=max(result.oldest_waiting_seconds for result in results),
        evicted=add_counts(result.evicted for result in results),
        archived=sum(result.archived for result in results),
        shipped=sum(result.shipped for result in results),
        erased_again=sum(result.erased_again for result in results),
        went_back=next(filter(None, (result.volume and result.volume.went_back for result in results)), None),
        purged=sum(result.purged for result in results),
        oldest_entry=min((result.oldest_entry for result in results if result.oldest_entry), default=None),
        evicted_by_pods=add_counts(result.reports.evicted for result in results),
        flushes=add_counts(result.reports.flushes for result in results),
        flush_tokens=add_counts(result.reports.flush_tokens for result in results),
        facts_refused=add_counts(result.reports.facts_refused for result in results),
        recalls=add_counts(result.reports.recalls for result in results),
        notes=add_counts(result.reports.notes for result in results),
        turns_given_up=sum(result.reports.turns_given_up for result in results),
    )
