"""The status of a workload that only cluster policies cover. No resource holds it, so it is made from the evidence."""

from learnpolicy_operator.cli.remote.targets import Target
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.job import LaunchedJob, summarize
from learnpolicy_operator.cluster.objects.location import Location

_Ready = tuple[str, str, str]


def document(target: Target) -> Json:
    """In the shape of a LearnPolicy."""
    view, key = target.view, target.key
    if (lane := view.lane(key)) is None:
        raise view.not_covered(key)
    subject, effective = view.world.resolver.subject(key, lane), lane.effective
    pods = view.world.workloads.current_pods(view.kube, subject.workload) if subject.workload else []
    pods = [pod for pod in pods if not pod.terminating]
    lacking = [] if effective.audit else [pod.name for pod in pods if not subject.has_library(pod)]
    last = _last_prunes(target, subject)
    summary = summarize(last)
    verdict = (
        _fault(subject, view.world.locations.kept_by(key), last, lacking)
        or _doubt(target, subject, last)
        or ("True", "Enforced", "It is Ready")
    )
    ready = dict(zip(("status", "reason", "message"), verdict, strict=True)) | {
        "type": "Ready",
        "observedGeneration": 0,
    }
    status = {
        "conditions": [ready],
        "effective": {path: {"value": value, "source": by} for path, (value, by) in effective.explained().items()},
        "limits": effective.limits,
        "pods": f"{sum(map(subject.has_library, pods))}/{len(pods)}",
        "outOfReach": subject.out_of_reach(last),
    }
    return {
        "kind": key.kind,
        "metadata": {"namespace": key.namespace, "name": target.reference["name"], "generation": 0},
        "spec": {"targetRef": target.reference},
        "status": status | ({"lastPrune": summary.wire()} if summary else {}),
    }


def _last_prunes(target: Target, subject: Subject) -> list[LaunchedJob]:
    if not target.view.refusal:
        return target.view.world.last_prunes(subject)
    runs = sorted(target.view.world.jobs.group(target.key), key=lambda run: run.purpose.sequence)
    own = [run for run in runs if (run.purpose.action, run.purpose.lane) == ("prune", subject.lane.name) and run.output]
    done = {run.purpose.volume: run for run in own}
    return [done[volume.name] for volume in subject.storage.volumes if volume.name in done]


def _fault(subject: Subject, kept: list[Location], last: list[LaunchedJob], lacking: list[str]) -> _Ready | None:
    for policy in subject.lane.policies:
        for failing in policy.status.get("failingWorkloads", ()):
            if failing["workload"] == str(subject.key):
                return "False", failing["reason"], failing["message"]
    for location in (each for each in kept if each.status.state in ("Failing", "OutOfReach") and not subject.workload):
        return "False", str(location.status.state), location.status.message or ""
    if problem := next((problem for run in last if run.result for problem in run.result.problems), None):
        return "False", problem.reason, problem.message
    if lacking:
        return "False", "RestartNeeded", f"Pod {min(lacking)} lacks the library; restart the workload"
    return None


def _doubt(target: Target, subject: Subject, last: list[LaunchedJob]) -> _Ready | None:
    if target.view.refusal:
        return (
            "Unknown",
            "NotVisible",
            f"No fault shows here, and only its cluster policy says more: {target.view.refusal}",
        )
    pruned = {run.purpose.volume for run in last if run.purpose.revision == subject.effective.revision}
    if not pruned or pruned != {volume.name for volume in subject.storage.volumes}:
        return "Unknown", "Queued", "No prune has finished under its present settings"
    if policy := next((each for each in subject.lane.policies if not _vouches(each)), None):
        return "Unknown", "WorkloadsPending", f"No fault shows, and {policy.key} does not say yet that it is Ready"
    return None


def _vouches(policy: StoredPolicy) -> bool:
    """Whether a workload that its status does not name has no fault."""
    status = policy.status
    is_whole = status.get("failing") == len(status.get("failingWorkloads", ()))
    is_decided = any(c["type"] == "Ready" and c["status"] != "Unknown" for c in status.get("conditions", ()))
    return status.get("observedGeneration") == policy.generation and is_decided and is_whole
