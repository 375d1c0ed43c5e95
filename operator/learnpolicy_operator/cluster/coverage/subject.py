"""A workload, which may be gone, together with one lane's settings and the data that they apply to."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from learnpolicy_operator import verdicts
from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.api.task import Destination, Origin
from learnpolicy_operator.cluster.coverage.catalog import Lane
from learnpolicy_operator.cluster.coverage.storage import Volume, WorkloadData, data_paths
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.job import LaunchedJob, observed
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.workload import Key, Workload
from learnpolicy_operator.resolve import Effective


@dataclass(frozen=True)
class Subject:
    key: Key
    lane: Lane
    origin: Origin
    workload: Workload | None
    template: Json
    containers: list[Json]
    missing_containers: list[str]
    storage: WorkloadData
    earlier: list[Destination]
    """Where its archives went before."""

    @property
    def destination(self) -> Destination | None:
        return Destination(s3=s3, cluster=self.origin.cluster) if (s3 := self.effective.s3) else None

    @property
    def effective(self) -> Effective:
        return self.lane.effective

    @property
    def container_names(self) -> frozenset[str]:
        return frozenset(container["name"] for container in self.containers)

    @property
    def policy_file(self) -> str:
        return policy_file(self.effective, self.containers)

    def security_of(self, volume: Volume) -> Json:
        """The parts of the agent's security context that decide whether a Job can open its files."""
        if volume.security is not None:
            return volume.security
        agent = next((each for each in self.containers if each["name"] == volume.container), {})
        stated = (self.template["spec"].get("securityContext") or {}) | (agent.get("securityContext") or {})
        return {name: stated[name] for name in ("seLinuxOptions", "capabilities") if stated.get(name)}

    def has_library(self, pod: Pod) -> bool:
        return bool(pod.injected) and self.container_names <= pod.injected

    def has_mounts(self, pod: Pod) -> bool:
        """Whether the pod mounts storage.claimName at each directory that needs it."""
        return all((self.effective.settings.storage.claim_name, *mount) in pod.lent for mount in self.storage.lent)

    def was_pruned_by(self, runs: Sequence[LaunchedJob]) -> bool:
        """Whether there is one of these for each volume, and all had the present settings."""
        revisions = {run.purpose.revision for run in runs}
        return len(runs) == len(self.storage.volumes) and revisions <= {self.effective.revision}

    def flushing(self, seen: Sequence[verdicts.Observed], now: datetime) -> Verdict:
        verdict = verdicts.flushing(self.effective, seen, now, self.storage.reached)
        if verdict.reason == "NoReports" and self.storage.has_only_databases:
            return verdict._replace(message="The pods have no claim, so no Job can read their reports")
        return verdict

    def audited(self, runs: Sequence[LaunchedJob]) -> Verdict:
        """What it would lose, if this lane's settings are only audited."""
        if not runs or not self.was_pruned_by(runs):
            return Verdict("Unknown", "Queued", "What it would lose is not known: no Job has run under these settings")
        if not all(run.result and run.result.outcome != "Failed" for run in runs):
            return Verdict("Unknown", "JobFailed", "What it would lose is not known: the last run has failed")
        return verdicts.audited(observed(runs))

    def out_of_reach(self, runs: Sequence[LaunchedJob]) -> list[str]:
        """Data that no Job visits, going by the spec and by what the pods have reported."""
        found = self.storage.unreachable + self.storage.left_behind + self.storage.unvisited
        found += self.storage.databases.unlisted
        for result in filter(None, (run.result for run in runs)):
            reported = result.reports.every_directory
            found += [f"{path}, where a pod keeps data" for path in reported if path not in self.storage.reached]
            found += [f"the {backend} backend" for backend in result.reports.unreachable_backends]
            found += result.out_of_reach
        return list(dict.fromkeys(found))


def policy_file(effective: Effective, containers: Iterable[Json]) -> str:
    return effective.policy_file(dict.fromkeys(path for c in containers for path in data_paths(c, effective)))
