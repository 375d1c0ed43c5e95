"""Prunes and purges what a workload has left behind, under the cluster policies that select its last labels.

There may be thousands of these. So each Job is deleted once it has been read, and the location's status is the record.
"""

from datetime import datetime, timedelta

from learnpolicy_operator.api.schedule import Schedule
from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.controller.jobs import lifecycle, overdue, prunes
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.loop.observation import Board

# Only Jobs write to a prefix, and it is purged by whole days.
_BETWEEN_PURGES = timedelta(days=1)


def tend(context: Context, board: Board, subject: Subject) -> list[Verdict]:
    """Starts or stops the Jobs as they are due. Returns the verdicts on those that are due and have not finished."""
    world, effective, key = context.world, subject.effective, subject.key
    history, schedule = world.jobs.history(subject, "prune"), prunes.schedule_of(effective)
    is_valid = not any(policy.invalid for policy in subject.lane.policies)
    outdated = [run for run in history if run.active and (not is_valid or prunes.is_outdated(context, subject, run))]
    lifecycle.remove(context, [*outdated, *(run for run in history if run.output is not None)])
    running = schedule if isinstance(schedule, Schedule) and not effective.settings.prune.suspend else None
    pods = [pod for pod in world.workloads.watched_pods(key) if not pod.finished]
    pending, owed, successes = [], [], []
    for volume in world.locations.volumes_to_prune(subject) if is_valid else ():
        last = world.locations.last_prune(subject, volume)
        own = [run for run in history if run.purpose.volume == volume.name]
        wanted = prunes.purpose_of(subject, volume, own[-1] if own else None)
        owed += [last.started] if last and not last.pruned else []
        successes.append(last.finished if last and last.pruned else None)
        if own and own[-1].output is None:
            pending.append(lifecycle.progress(context, own[-1]))
            owed.append(own[-1].started)
            continue
        due = prunes.due_time(wanted, last, running, str(key), context.now)
        if due and last and not (volume.claim or subject.storage.databases.sources):
            due = _due_in_a_bucket(world.locations, subject, last, due, context.now)
        if due and due > context.now:
            context.again_at(due)
        elif due:
            asked = set(wanted.requests) - set(last.purpose.requests if last else ())
            pending.append(prunes.start(context, subject, volume, pods, wanted, purge=bool(running or asked)))
            owed.append(due)
    last_success = min(filter(None, successes), default=None) if all(successes) else None
    cause = pending[0] if pending else Verdict("False", "Failing", "Its Jobs fail")
    late = overdue.unless_late(
        context, board, key, "prune", min(owed) if owed and running else None, last_success, cause
    )
    return [late, *pending] if late is not cause else pending


def _due_in_a_bucket(
    locations: Locations, subject: Subject, last: LaunchedJob, due: datetime, now: datetime
) -> datetime | None:
    """With no volume, a Job is needed at once to see whether anything is left, and after that only to purge."""
    prefixes = locations.visited(subject, Volume())
    if due == now or last.may_succeed_later:
        return due
    if any(each.status.empty is None for each in prefixes):
        return now
    return max(due, last.started + _BETWEEN_PURGES) if subject.effective.settings.archive.purge_after_days else None
