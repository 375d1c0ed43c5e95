"""prune through a cluster: it asks the controller with an annotation, and follows the Jobs."""

from datetime import UTC, datetime

from learnpolicy_operator.api.kinds import PRUNE_ANNOTATION, ROLE_LABEL
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.cli.remote import controller, permissions, targets
from learnpolicy_operator.cli.remote.connection import connected, ready_of
from learnpolicy_operator.cli.remote.following import STUCK_SECONDS, UNANSWERED_SECONDS, follow, polls
from learnpolicy_operator.cli.remote.permissions import Need
from learnpolicy_operator.cli.remote.targets import Target
from learnpolicy_operator.cli.remote.view import View
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, CommandError
from learnpolicy_operator.cli.terminal.where import Where
from learnpolicy_operator.cluster.kube.client import JOBS, PODS, POLICIES, Json, Resource
from learnpolicy_operator.cluster.objects.job import LaunchedJob, summarize
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS, parse_workload
from learnpolicy_operator.cluster.objects.pod import Pod

_CANNOT_START = ("JobCannotStart", "ImagePullFailed", "Unschedulable", "VolumeInUse", "InitContainerFailed")


def prune(name: str, where: Where, *, yes: bool, as_json: bool) -> int:
    with connected(where) as (kube, namespace):
        target = targets.find(kube, namespace, name)
        document, faults = _by_its_policy(target, target.policy, yes) if target.policy else _by_itself(target, yes)
    if as_json:
        output.print_json(document)
    elif summary := document["lastPrune"]:
        result = Result.model_validate(summary | {"volume": {"wentBack": summary.get("wentBack")}})
        print(*map(output.plain, output.describe(result, "prune")), sep="\n")
    if faults:
        raise CommandError("\n".join(dict.fromkeys(faults)))
    return DONE


def _ask(target: Target, resource: Resource, name: str, yes: bool) -> Json:
    permissions.require(target.kube, *(Need(verb, resource, target.namespace, name) for verb in ("patch", "get")))
    controller.require_running(target.kube)
    if days := target.setting("archive.purgeAfterDays"):
        output.confirm(f"This run also purges for good what was evicted over {days} days ago. Go ahead?", yes=yes)
    elif not target.policy and (target.view.lane(target.key) is None or target.view.doubt(target.key)):
        output.confirm("This run also purges for good whatever the cluster's policy says is due. Go ahead?", yes=yes)
    request = {"metadata": {"annotations": {PRUNE_ANNOTATION: datetime.now(UTC).isoformat()}}}
    if (asked := target.kube.merge(resource, target.namespace, name, request)) is None:
        raise CommandError(f"there is no {resource.kind} {name} in namespace {target.namespace}")
    return asked | {"kind": resource.kind}


def _by_its_policy(target: Target, policy: Json, yes: bool) -> tuple[Json, list[str]]:
    name = policy["metadata"]["name"]
    asked = _ask(target, POLICIES, name, yes)
    with output.progress() as show:

        def is_answered(status: Json, waited: float) -> bool:
            show(f"Waiting for the Jobs of LearnPolicy {name}: {waited:.0f} s")
            if status.get("observedPruneRequest") == asked["metadata"]["annotations"][PRUNE_ANNOTATION]:
                return True
            stuck = [c for c in status.get("conditions", ()) if c["type"] == "Pruned" and c["reason"] in _CANNOT_START]
            if stuck and waited > STUCK_SECONDS:
                raise CommandError(f"{stuck[0]['message']}. It runs when it can")
            return False

        policy = follow(target.kube, POLICIES, asked, is_answered)
    conditions, summary = policy["status"]["conditions"], policy["status"].get("lastPrune")
    faults = [c for c in conditions if c["type"] in ("Pruned", "Archived") and c["status"] == "False"]
    faults = faults or ([] if summary else [ready_of(policy)])
    return {"lastPrune": summary, "conditions": conditions}, [f"{c['message']} ({c['reason']})" for c in faults]


def _by_itself(target: Target, yes: bool) -> tuple[Json, list[str]]:
    """Under a cluster policy alone. The same annotation on that policy would prune all of its workloads."""
    kube, key = target.kube, target.key
    if _volumes(target.view, target) == set():
        raise CommandError(f"{key.described} has no bound claim or database to prune; see `learnpolicy status`")
    asked = parse_workload(_ask(target, WORKLOAD_KINDS[key.kind].resource, target.reference["name"], yes))
    moved_at, view = 0.0, target.view
    with output.progress() as show:
        for waited in polls(kube):
            show(f"Waiting for the Jobs of {key.described}: {waited:.0f} s")
            ours = [run for run in map(LaunchedJob.parse, kube.each(JOBS, key.namespace, ROLE_LABEL)) if run]
            ours = [run for run in ours if run.purpose.workload == key and not run.deleting]
            answers = [run for run in ours if asked and asked.request_token in run.purpose.requests]
            if answers and view.lane(key) is None:
                view = View.load(kube, key.namespace)  # These Jobs say what none had said before.
            lane = view.lane(key)
            answers.sort(key=lambda run: run.purpose.sequence)
            done = {run.purpose.volume: run for run in answers if run.output and lane and run.purpose.lane == lane.name}
            if done and done.keys() >= (_volumes(view, target) or set()):
                break
            active = [run for run in ours if run.active]
            fault = next(filter(None, (_why_stuck(target, run) for run in active)), None)
            moved_at = waited if active and not fault else moved_at
            if waited - moved_at > (STUCK_SECONDS if fault and fault[1] else UNANSWERED_SECONDS):
                cause = fault[0] if fault else "No Job has started; see `learnpolicy status`"
                raise CommandError(f"{cause}. It runs when it can")
    summary = summarize(list(done.values()))
    problems = [problem for run in done.values() if run.result for problem in run.result.problems]
    document = {"lastPrune": summary and summary.wire(), "problems": [problem.wire() for problem in problems]}
    faults = [f"{problem.message} ({problem.reason})" for problem in problems]
    unkept = {run.result.hold_failure for run in done.values() if run.result}
    return document, faults + [f"{failure} (AttachFailed)" for failure in sorted(filter(None, unkept))]


def _volumes(view: View, target: Target) -> set[str] | None:
    """None where the settings are not known."""
    lane = view.lane(target.key)
    return {volume.name for volume in view.world.resolver.subject(target.key, lane).storage.volumes} if lane else None


def _why_stuck(target: Target, run: LaunchedJob) -> tuple[str, bool] | None:
    """The cause, and whether it is known to be a fault."""
    bodies = target.kube.each(PODS, run.namespace, f"batch.kubernetes.io/controller-uid={run.uid}")
    pods = [pod for pod in map(Pod.parse, bodies) if not pod.finished]
    if obstacle := next((pod.obstacle for pod in pods if pod.obstacle), None):
        return f"Job {run.name} cannot start: {obstacle.message}", True
    return (
        None
        if any(pod.phase == "Running" for pod in pods)
        else (f"Job {run.name} has not started; see its Events", False)
    )
