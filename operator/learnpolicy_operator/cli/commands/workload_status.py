"""The status of a workload that only cluster policies cover. No resource holds it, so it is made from the evidence."""

from contextlib import suppress
from datetime import UTC, datetime

from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cli.remote.targets import Target
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import ApiError, Json
from learnpolicy_operator.cluster.objects.job import LaunchedJob, observed, summarize
from learnpolicy_operator.cluster.objects.location import Location
from learnpolicy_operator.resolve import Effective
from learnpolicy_operator.verdicts import as_of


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
    enforced = as_of(Verdict("True", "Enforced", "It is Ready"), observed(last))
    if summary and summary.went_back:
        enforced = Verdict("True", summary.went_back.reason, summary.went_back.described)
    otherwise = subject.audited(last) if effective.audit else enforced
    fault = _fault(subject, view.world.locations.kept_by(key), last, lacking)
    ready = fault or _doubt(target, subject, last) or otherwise
    flushing = subject.flushing(observed(last), datetime.now(UTC))
    status = settings_of(effective) | {
        "conditions": [condition("Ready", ready), condition("Flushing", flushing)],
        "pods": f"{sum(map(subject.has_library, pods))}/{len(pods)}",
        "outOfReach": subject.out_of_reach(last),
    }
    if effective.audit and ready != otherwise:
        status["audits"] = {lane.name: otherwise.message}
    return {
        "kind": key.kind,
        "metadata": {"namespace": key.namespace, "name": target.reference["name"], "generation": 0},
        "spec": {"targetRef": target.reference},
        "status": status | ({"lastPrune": summary.wire()} if summary else {}),
    }


def condition(name: str, verdict: Verdict) -> Json:
    return {"type": name, **verdict._asdict(), "observedGeneration": 0}


def settings_of(effective: Effective) -> Json:
    return {
        "mode": "Audit" if effective.audit else "Enforce",
        "effective": {path: {"value": value, "source": by} for path, (value, by) in effective.explained().items()},
        "limits": effective.limits,
    }


def with_audits(policy: Json, target: Target) -> Json:
    """Adds what the workload would lose under each other policy that audits it, if the caller may read those."""
    with suppress(CommandError, ApiError):
        world, key = target.view.world, target.key
        lanes = [] if target.view.refusal else world.resolver.covering(key).lanes
        shown = policy.get("status", {}).get("revision") if target.policy else lanes and lanes[0].effective.revision
        subjects = [world.resolver.subject(key, lane) for lane in lanes if lane.effective.audit]
        audits = {
            each.lane.name: each.audited(world.last_prunes(each)).message
            for each in subjects
            if each.effective.revision != shown
        }
        if audits:
            status = policy.get("status", {})
            return policy | {"status": status | {"audits": status.get("audits", {}) | audits}}
    return policy


def _last_prunes(target: Target, subject: Subject) -> list[LaunchedJob]:
    if not target.view.refusal:
        return target.view.world.last_prunes(subject)
    runs = sorted(target.view.world.jobs.group(target.key), key=lambda run: run.purpose.sequence)
    own = [run for run in runs if (run.purpose.action, run.purpose.lane) == ("prune", subject.lane.name) and run.output]
    done = {run.purpose.volume: run for run in own}
    return [done[volume.name] for volume in subject.storage.volumes if volume.name in done]


def _fault(subject: Subject, kept: list[Location], last: list[LaunchedJob], lacking: list[str]) -> Verdict | None:
    for policy in subject.lane.policies:
        for failing in policy.status.get("failingWorkloads", ()):
            if failing["workload"] == str(subject.key):
                return Verdict("False", failing["reason"], failing["message"])
    for location in (each for each in kept if each.status.state in ("Failing", "OutOfReach") and not subject.workload):
        return Verdict("False", str(location.status.state), location.status.message or "")
    if problem := next((problem for run in last if run.result for problem in run.result.problems), None):
        return as_of(Verdict("False", problem.reason, problem.message), observed(last))
    if lacking:
        return Verdict("False", "RestartNeeded", f"Pod {min(lacking)} lacks the library; restart the workload")
    return None


def _doubt(target: Target, subject: Subject, last: list[LaunchedJob]) -> Verdict | None:
    if target.view.refusal:
        return Verdict(
            "Unknown",
            "NotVisible",
            f"No fault shows here, and only its cluster policy says more: {target.view.refusal}",
        )
    pruned = {run.purpose.volume for run in last if run.purpose.revision == subject.effective.revision}
    if not pruned or pruned != {volume.name for volume in subject.storage.volumes}:
        return Verdict("Unknown", "Queued", "No prune has finished under its present settings")
    if policy := next((each for each in subject.lane.policies if not _vouches(each)), None):
        return Verdict(
            "Unknown", "WorkloadsPending", f"No fault shows, and {policy.key} does not say yet that it is Ready"
        )
    return None


def _vouches(policy: StoredPolicy) -> bool:
    """Whether a workload that its status does not name has no fault."""
    status = policy.status
    is_whole = status.get("failing") == len(status.get("failingWorkloads", ()))
    is_decided = any(c["type"] == "Ready" and c["status"] != "Unknown" for c in status.get("conditions", ()))
    return status.get("observedGeneration") == policy.generation and is_decided and is_whole
