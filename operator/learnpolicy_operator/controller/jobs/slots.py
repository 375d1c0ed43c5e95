"""Shares out the slots for Jobs, of which the chart's jobs.maxConcurrent sets the number."""

from collections import Counter

from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cluster.mirrors.jobs import ACTIVE
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.loop.context import Context

QUEUED = Verdict(
    "Unknown", "Queued", "The Job waits for others to end; the chart's jobs.maxConcurrent sets how many run"
)
# How long a Job may take to get a running pod before it gives up its slot.
_STUCK_SECONDS = 120


def _takes_a_slot(context: Context, run: LaunchedJob) -> bool:
    """Whether a Job counts towards jobs.maxConcurrent.

    A Job that cannot start or cannot end does not count. Otherwise a few missing Secrets or a lost node would stop all
    other runs.
    """
    pods, age = context.world.workloads.pods.group(run.uid), context.seconds_since(run.created)
    if any(pod.phase == "Running" and not pod.terminating for pod in pods):
        return age <= context.installation.jobs.deadline_seconds + _STUCK_SECONDS
    return age <= _STUCK_SECONDS and not any(pod.obstacle for pod in pods if not pod.finished)


def _taken(context: Context) -> Counter[str]:
    """By namespace."""
    return Counter(run.namespace for run in context.world.jobs.group(ACTIVE) if _takes_a_slot(context, run))


def _has_room(context: Context, taken: Counter[str], key: Key, *, urgent: bool) -> bool:
    """Routine Jobs leave a fifth of the slots to other namespaces, and urgent ones leave one."""
    slots = context.installation.jobs.max_concurrent
    left_to_others = 1 if urgent else max(slots // 5, 1)
    return taken.total() < slots and taken[_namespace(context, key)] < max(slots - left_to_others, 1)


def _namespace(context: Context, key: Key) -> str:
    return key.namespace or context.installation.namespace


def ask(context: Context, *, urgent: bool = False) -> bool:
    """Whether a Job may start now. If not, this reconcile is repeated in its turn. Holds and erasures are urgent."""
    if _has_room(context, _taken(context), context.key, urgent=urgent):
        return True
    context.agenda.wait_for_a_slot(context.key, urgent=urgent)
    return False


def next_in_turn(context: Context) -> Key | None:
    """The urgent first, then the namespace with the fewest Jobs, stuck or not, then whichever has waited longest."""
    firsts = context.agenda.first_in_line
    if not firsts or (taken := _taken(context)).total() >= context.installation.jobs.max_concurrent:
        return None
    active = Counter(run.namespace for run in context.world.jobs.group(ACTIVE))
    turns = [
        (not urgent, active[_namespace(context, key)], number, key)
        for urgent, key, number in firsts
        if _has_room(context, taken, key, urgent=urgent)
    ]
    return min(turns)[-1] if turns else None
