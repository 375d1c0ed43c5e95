"""Sums a ClusterLearnPolicy's workloads, and purges the bucket for those that are gone."""

from datetime import datetime

from learnpolicy_operator.api.status import MAX_LISTED, ClusterLearnPolicyStatus, FailingWorkload
from learnpolicy_operator.api.task import Destination, Origin
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose, summarize
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.workload import Key, digest
from learnpolicy_operator.controller.cluster_policy import uncovered
from learnpolicy_operator.controller.cluster_policy.exemptions import Exemptions
from learnpolicy_operator.controller.jobs import launch, lifecycle, overdue, slots
from learnpolicy_operator.controller.loop import status
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.loop.observation import Board, Observation, Verdict
from learnpolicy_operator.controller.workload import prunes
from learnpolicy_operator.resolve import Effective, resolve_alone

_MESSAGE_LENGTH = 256
# What a database or a proxy fails with, when it has the labels of the agent beside it.
_PERHAPS_NO_AGENT = ("NoVolume", "NoReports", "ContainerNotFound", "RestartNeeded", "RestartWouldLoseData")


def reconcile(context: Context, board: Board, exempt: Exemptions, key: Key) -> None:
    policy = context.world.catalog.cluster_policies.get(None, key.name)
    if policy is None:
        overdue.forget(context, board, key)
        board.censuses.pop(key.name, None)
        context.tally.pop(key, None)
        return
    covered = [each for all_lanes in board.observations.values() for each in all_lanes if _is_under(each, policy)]
    covered.sort(key=lambda observation: observation.key)
    failing = [observation for observation in covered if observation.ready.status == "False"]
    held = [str(observation.key) for observation in covered if observation.lane.effective.holds]
    missed = uncovered.pods(context, board, policy)
    history = _sweeps(context, policy)
    last_sweep = next((run.finished for run in reversed(history) if run.succeeded), None)
    sweep, owed_since = _sweep(context, exempt, policy, history)
    if sweep:
        sweep = overdue.unless_late(context, board, key, "sweep of the bucket", owed_since, last_sweep, sweep)
    else:
        overdue.forget(context, board, key)
    document = ClusterLearnPolicyStatus(
        legal_hold=context.world.catalog.is_holding(policy.key),
        limits=resolve_alone(policy).limits,
        covered=len(covered),
        held=len(held),
        failing=len(failing),
        held_workloads=held[:MAX_LISTED],
        failing_workloads=[
            FailingWorkload(workload=str(each.key), reason=each.ready.reason, message=_why(context, each, covered))
            for each in failing[:MAX_LISTED]
        ],
        uncovered_pods=missed[:MAX_LISTED] or None,
        last_prune=summarize([run for observation in covered for run in observation.runs]),
        last_sweep_time=last_sweep,
        rank=_rank(context, policy),
    )
    verdicts = {"Ready": _ready(policy, covered, document, missed, sweep)} | ({"Swept": sweep} if sweep else {})
    status.write(context, context.world.catalog.cluster_policies, policy, document, verdicts)


def _rank(context: Context, policy: StoredPolicy) -> int | None:
    """Ranks are given in the order that already holds, so that giving one changes nothing."""
    if "rank" in policy.status:
        return int(policy.rank)
    seniors = [
        p
        for p in context.world.catalog.cluster_policies
        if p.created == policy.created and p.seniority < policy.seniority
    ]
    if any("rank" not in senior.status for senior in seniors):
        context.again_in(1)
        return None
    return max((int(senior.rank) for senior in seniors), default=-1) + 1


def _is_under(observation: Observation, policy: StoredPolicy) -> bool:
    return any(other.uid == policy.uid for other in observation.lane.policies)


def _why(context: Context, failing: Observation, covered: list[Observation]) -> str:
    message, workload = failing.ready.message[:_MESSAGE_LENGTH], context.world.workloads.get(failing.key)
    if failing.ready.reason not in _PERHAPS_NO_AGENT or workload is None:
        return message
    beside = [each.key for each in covered if each.key.namespace == failing.key.namespace and each is not failing]
    others = [other.labels for other in map(context.world.workloads.get, beside[:MAX_LISTED]) if other]
    own = [label for label in workload.labels.items() if not any(label in labels.items() for labels in others)]
    selecting = {label for policy in failing.lane.policies for label in (policy.get("selector.matchLabels") or {})}
    if label := min((label for label in own if label[0] not in selecting), default=None):
        test = f'{{key: {label[0]}, operator: NotIn, values: ["{label[1]}"]}}'
        return f"{message}. If it runs no agent, leave it out: add {test} to spec.selector.matchExpressions"
    return f"{message}. If it runs no agent, leave it out: give its pods a label that spec.selector excludes"


def _ready(
    policy: StoredPolicy,
    covered: list[Observation],
    document: ClusterLearnPolicyStatus,
    missed: list[str],
    sweep: Verdict | None,
) -> Verdict:
    if policy.invalid:
        return Verdict("False", "InvalidSpec", f"{policy.invalid}; nothing changes until it is corrected")
    if isinstance(schedule := prunes.schedule_of(resolve_alone(policy)), Verdict):
        return schedule
    if conflict := next(filter(None, (each.lane.effective.purge_conflict for each in covered)), None):
        return Verdict("False", "Conflict", conflict)
    if failing := document.failing_workloads:
        first = f"{failing[0].workload}: {failing[0].message}"
        return Verdict(
            "False", "WorkloadsFailing", f"{document.failing} of {len(covered)} workloads are failing. {first}"
        )
    if missed:
        advice = f"run it under a matching {' or '.join(WORKLOAD_KINDS)}, or leave it out of spec.selector"
        return Verdict(
            "False", "PodsNotCovered", f"{len(missed)} matching pods are not covered, such as {missed[0]}; {advice}"
        )
    if sweep and sweep.status == "False":
        return sweep
    if not covered:
        return Verdict("Unknown", "NoWorkloads", "No workload's pods match the selectors")
    if waiting := sum(each.ready.status == "Unknown" or policy not in each.lane.policies for each in covered):
        return Verdict("Unknown", "WorkloadsPending", f"{waiting} of {len(covered)} workloads are not Ready yet")
    return Verdict("True", "Enforced" if policy.enforces else "Audited", f"All {len(covered)} workloads are Ready")


def _sweeps(context: Context, policy: StoredPolicy) -> list[LaunchedJob]:
    def own() -> list[LaunchedJob]:
        found = context.world.jobs.group(policy.uid)
        return [r for r in found if r.purpose.action == "sweep" and r.namespace == context.installation.namespace]

    lifecycle.collect(context, own())
    return sorted(own(), key=lambda run: run.purpose.sequence)


def _sweep(
    context: Context, exempt: Exemptions, policy: StoredPolicy, history: list[LaunchedJob]
) -> tuple[Verdict | None, datetime | None]:
    """Starts or stops the Job. Returns Swept, if there is a bucket to purge, and since when a sweep is owed."""
    ledger, last = context.world.catalog.ledger, history[-1] if history else None
    lifecycle.tidy(context, history, context.installation.jobs.history)
    effective = resolve_alone(policy)
    schedule = prunes.schedule_of(effective)
    _remember_bucket(context, policy, effective)
    has_bucket = ledger.past.destinations(_key(policy), besides=None) or effective.s3
    purges = policy.enforces and not policy.invalid and has_bucket and effective.settings.archive.purge_after_days
    # A hold may be newer than its marker, or have come after its workload went, so the markers alone will not do.
    paused = bool(ledger.cluster_holds) or effective.settings.prune.suspend
    outdated = not purges or paused or isinstance(schedule, Verdict)
    lifecycle.remove(
        context, [run for run in history if run.active and (outdated or _is_stale(context, exempt, policy, run))]
    )
    if not purges or isinstance(schedule, Verdict):
        return None, None
    if paused:
        cause = f"{min(ledger.cluster_holds)} has a legal hold" if ledger.cluster_holds else "prune.suspend is true"
        message = f"Archives of workloads that are gone are not purged while {cause}"
        return Verdict("Unknown", "Suspended", message), None

    requests = [policy.request_token] if policy.request_token else []
    sequence = last.purpose.sequence + 1 if last else 0
    wanted = Purpose(action="sweep", sequence=sequence, revision=effective.revision, requests=requests, at=context.now)
    pending, owed_since = None, last.started if last and not last.succeeded else None
    if last and last.output is None:
        pending = lifecycle.progress(context, last)
    elif (due := prunes.due_time(wanted, last, schedule, policy.key, context.now)) and due > context.now:
        context.again_at(due)
    else:
        pending, owed_since = _start_sweep(context, exempt, policy, effective, wanted), owed_since or due
    return _swept(context, history, pending), owed_since


def _is_stale(context: Context, exempt: Exemptions, policy: StoredPolicy, run: LaunchedJob) -> bool:
    orders = resolve_alone(policy).revision, digest(exempt.to_spare(policy))
    return (run.purpose.revision, run.purpose.spared) != orders


def _swept(context: Context, history: list[LaunchedJob], pending: Verdict | None) -> Verdict:
    result = next((run.result for run in reversed(history) if run.result), None)
    if pending and (pending.status == "False" or not result):
        return pending._replace(message=f"In namespace {context.installation.namespace}: {pending.message}")
    if result and result.problems:
        return Verdict("False", result.problems[0].reason, result.problems[0].message)
    said = [f"The last sweep of the bucket purged {result.purged if result else 0} entries"]
    return Verdict("True", "Swept", ". ".join(said + (result.out_of_reach if result else [])))


def _key(policy: StoredPolicy) -> Key:
    return Key("", policy.kind, policy.name)


def _remember_bucket(context: Context, policy: StoredPolicy, effective: Effective) -> None:
    """Only what the policy itself has named: a sweep runs with the operator's credentials."""
    if policy.enforces and effective.s3:
        destination = Destination(s3=effective.s3, cluster=context.installation.cluster_name)
        if context.world.catalog.ledger.past.add(_key(policy), destination):
            context.save_ledger()


def _start_sweep(
    context: Context, exempt: Exemptions, policy: StoredPolicy, effective: Effective, purpose: Purpose
) -> Verdict:
    if not slots.ask(context):
        return slots.QUEUED
    if not launch.policies_are_current(context, None):
        return launch.OUTDATED
    world, installation = context.world, context.installation
    spared = exempt.to_spare(policy, afresh=True)
    purpose = purpose.model_copy(update={"spared": digest(spared)})
    origin = Origin(cluster=installation.cluster_name, namespace="", workload="", volume="")
    task = effective.task("sweep", origin).model_copy(update={"releases": [], "spared": spared})
    task.earlier = world.catalog.ledger.past.destinations(_key(policy), besides=task.destination)
    pod = manifests.bucket_pod(installation, effective, task)
    pod["imagePullSecrets"] = [{"name": name} for name in installation.pull_secrets]
    job = manifests.job(purpose, [policy.reference], pod, installation.jobs.deadline_seconds)
    return lifecycle.start(context, installation.namespace, job)
