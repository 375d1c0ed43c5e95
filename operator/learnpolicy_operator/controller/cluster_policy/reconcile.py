"""Sums a ClusterLearnPolicy's workloads and the locations that they have left."""

from learnpolicy_operator.api.status import (
    MAX_LISTED,
    MAX_MESSAGE,
    AuditedWorkload,
    ClusterLearnPolicyStatus,
    FailingLocation,
    FailingWorkload,
    Verdict,
)
from learnpolicy_operator.cluster.coverage.buckets import present_bucket
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.objects.job import summarize
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.cluster_policy import sweeps, uncovered
from learnpolicy_operator.controller.cluster_policy.exemptions import Exemptions
from learnpolicy_operator.controller.jobs import overdue, prunes
from learnpolicy_operator.controller.loop import status
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.loop.observation import Board, LeftBehind, Observation
from learnpolicy_operator.controller.recording import tracking
from learnpolicy_operator.resolve import resolve_alone
from learnpolicy_operator.verdicts import is_failing

_MESSAGE_LENGTH = 256
# What a database or a proxy fails with, when it has the labels of the agent beside it.
_PERHAPS_NO_AGENT = ("NoVolume", "NoReports", "ContainerNotFound", "RestartNeeded", "RestartWouldLoseData")


def reconcile(context: Context, board: Board, exempt: Exemptions, key: Key) -> None:
    policy = context.world.catalog.cluster_policies.get(None, key.name)
    present = present_bucket(policy, context.installation.cluster_name) if policy else None
    tracking.track_bucket(context.world.locations, key, present, context.now, enforced=bool(policy and policy.enforces))
    if policy is None:
        overdue.forget(context, board, key)
        board.censuses.pop(key.name, None)
        context.tally.pop(key, None)
        return
    covered = [each for all_lanes in board.observations.values() for each in all_lanes if _is_under(each, policy)]
    # A workload that a LearnPolicy still names is observed after it is gone. Here only its locations count.
    covered = [each for each in covered if context.world.workloads.get(each.key)]
    left = [each for each in board.left.values() if policy.uid in each.policies]
    faults = sorted(fault for each in left for fault in each.failing.items())
    covered.sort(key=lambda observation: observation.key)
    failing = [observation for observation in covered if observation.ready.status == "False"]
    held = [str(observation.key) for observation in covered if observation.lane.effective.holds]
    missed = uncovered.pods(context, board, policy)
    history = sweeps.history_of(context, policy)
    last_sweep = next((run.finished for run in reversed(history) if run.succeeded), None)
    sweep, owed_since = sweeps.tend(context, exempt, policy, history)
    if sweep:
        sweep = overdue.unless_late(context, board, key, "sweep of the bucket", owed_since, last_sweep, sweep)
    else:
        overdue.forget(context, board, key)
    document = ClusterLearnPolicyStatus(
        legal_hold=bool(
            policy.spec.legal_hold
            or context.world.catalog.holds.size(policy.key)
            or context.world.locations.is_held_by(policy.key)
        ),
        mode="Enforce" if policy.enforces else "Audit",
        limits=resolve_alone(policy).limits,
        covered=len(covered),
        held=len(held),
        failing=len(failing),
        left=sum(each.locations for each in left),
        failing_locations=[
            FailingLocation(location=name, message=why[:MAX_MESSAGE]) for name, why in faults[:MAX_LISTED]
        ]
        or None,
        held_workloads=held[:MAX_LISTED],
        failing_workloads=[
            FailingWorkload(workload=str(each.key), reason=each.ready.reason, message=_why(context, each, covered))
            for each in failing[:MAX_LISTED]
        ],
        audited_workloads=_audited(covered)[:MAX_LISTED] or None,
        uncovered_pods=missed[:MAX_LISTED] or None,
        last_prune=summarize([run for observation in covered for run in observation.runs]),
        last_sweep_time=last_sweep,
        rank=_rank(context, policy),
    )
    verdicts = {"Ready": _ready(policy, covered, left, document, missed, sweep)} | ({"Swept": sweep} if sweep else {})
    if flushing := _flushing(covered):
        verdicts["Flushing"] = flushing
    status.write(context, context.world.catalog.cluster_policies, policy, document, verdicts)


def _audited(covered: list[Observation]) -> list[AuditedWorkload]:
    found = [
        AuditedWorkload(
            workload=str(each.key),
            evicted=sum(summary.evicted.values()),
            purged=summary.purged,
            message=each.ready.message[:_MESSAGE_LENGTH],
        )
        for each in covered
        if each.ready[:2] == ("True", "Audited") and (summary := summarize(each.runs))
    ]
    return sorted(found, key=lambda each: (-each.purged, -each.evicted))


def _flushing(covered: list[Observation]) -> Verdict | None:
    """That of a workload whose flush fails, or else of one whose flush works, may work, or is off."""

    def rank(verdict: Verdict) -> tuple[bool, int]:
        return not is_failing(verdict.status, verdict.reason), ("True", "Unknown", "False").index(verdict.status)

    found = [(each.key, each.conditions["Flushing"]) for each in covered if "Flushing" in each.conditions]
    if not found:
        return None
    key, first = min(found, key=lambda each: rank(each[1]))
    alike = sum(verdict.reason == first.reason for _, verdict in found)
    return first._replace(message=f"In {alike} of {len(covered)} workloads, such as {key}: {first.message}")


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
    left: list[LeftBehind],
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
    if faults := document.failing_locations:
        count = sum(len(each.failing) for each in left)
        said = f"{count} of {document.left} locations that no workload uses are failing or out of reach"
        return Verdict("False", "LocationsFailing", f"{said}. {faults[0].message}")
    if waiting := sum(each.locations for each in left if each.is_waiting):
        return Verdict("Unknown", "LocationsPending", f"{waiting} locations that no workload uses wait for a prune")
    if not (covered or left):
        return Verdict("Unknown", "NoWorkloads", "No workload's pods match the selectors")
    if waiting := sum(each.ready.status == "Unknown" or policy not in each.lane.policies for each in covered):
        return Verdict("Unknown", "WorkloadsPending", f"{waiting} of {len(covered)} workloads are not Ready yet")
    said = (
        f"All {len(covered)} workloads are Ready"
        + f", and Jobs tend {document.left} locations that none uses" * bool(left)
    )
    return Verdict("True", "Enforced" if policy.enforces else "Audited", said)
