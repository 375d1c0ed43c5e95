"""Decides when each of a workload's volumes is pruned, and starts the Jobs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from learnpolicy_operator.api.schedule import InvalidSchedule, Schedule, parse_schedule
from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.controller.jobs import launch, lifecycle
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.recording import standing
from learnpolicy_operator.resolve import Effective

RETRY_AFTER = timedelta(minutes=15)


@dataclass
class Pruning:
    pending: list[Verdict] = field(default_factory=list)
    """The verdicts on runs that are due and have not finished."""
    next_time: datetime | None = None
    unanswered: set[str] = field(default_factory=set)
    owed_since: datetime | None = None
    """When the oldest scheduled run that has not succeeded was due."""

    def owe(self, time: datetime) -> None:
        self.owed_since = min(time, self.owed_since or time)


def schedule_of(effective: Effective) -> Schedule | Verdict:
    try:
        return parse_schedule(effective.settings.prune.schedule, effective.settings.prune.time_zone)
    except InvalidSchedule as error:
        return Verdict("False", "InvalidSchedule", str(error))


def due_time(
    wanted: Purpose, last: LaunchedJob | None, schedule: Schedule | None, seed: str, now: datetime
) -> datetime | None:
    """With no schedule, only a request or a change of hold makes a run due. However many were missed, one is due."""
    before = last.purpose if last else Purpose(action=wanted.action)
    if set(wanted.requests) - set(before.requests) or (wanted.holds, wanted.releases) != (
        before.holds,
        before.releases,
    ):
        return now
    if schedule and (last is None or before.revision != wanted.revision):
        return now
    if last and last.finished and (wanted.holds or schedule) and last.may_succeed_later:
        retry = last.finished + RETRY_AFTER
        return min(retry, schedule.next_run(last.started, seed)) if schedule else retry
    return schedule.next_run(last.started, seed) if schedule and last else None


def volumes_of(subject: Subject) -> list[Volume]:
    """With no volume left, the bucket is still purged and still gets its markers."""
    effective = subject.effective
    needs_bucket = (effective.s3 or subject.earlier) and (
        effective.settings.archive.purge_after_days or effective.holds or effective.releases
    )
    return subject.storage.volumes or ([Volume()] if needs_bucket else [])


def purpose_of(subject: Subject, volume: Volume, last: LaunchedJob | None) -> Purpose:
    """That of the volume's next prune."""
    asking, effective = (*subject.lane.policies, subject.workload), subject.effective
    return Purpose(
        action="prune",
        workload=subject.key,
        lane=subject.lane.name,
        volume=volume.name,
        sequence=last.purpose.sequence + 1 if last else 0,
        revision=effective.revision,
        holds=effective.holds,
        releases=effective.releases,
        requests=[each.request_token for each in asking if each and each.request_token],
    )


def is_outdated(context: Context, subject: Subject, run: LaunchedJob) -> bool:
    """It has the settings from before a change, such as a legal hold, or a directory that is now another workload's."""
    ours = {directory for volume in subject.storage.volumes for directory in volume.directories()}
    given = filter(None, map(context.world.locations.named, run.purpose.locations))
    has_lost_one = any(each.spec.claim and each.directory not in ours for each in given)
    return has_lost_one or run.purpose.revision != subject.effective.revision


def tend(context: Context, subject: Subject, pods: Sequence[Pod], *, wait_for_pods: bool) -> Pruning:
    """Start or stop each volume's prune Job as it is due.

    With `wait_for_pods`, the first run waits: pods without the library are about to be replaced, and could write pruned
    entries back.
    """
    effective, pruning = subject.effective, Pruning()
    history = context.world.jobs.history(subject, "prune")
    lifecycle.tidy(context, history, context.installation.jobs.history)
    schedule = schedule_of(effective)
    if isinstance(schedule, Verdict):
        pruning.pending.append(schedule)
    running = schedule if isinstance(schedule, Schedule) and not effective.settings.prune.suspend else None

    active = [run for run in history if run.active]
    lifecycle.remove(
        context, [r for r in active if is_outdated(context, subject, r) or launch.is_misplaced(context, r, pods)]
    )

    for volume in volumes_of(subject):
        last = next((run for run in reversed(history) if run.purpose.volume == volume.name), None)
        wanted = purpose_of(subject, volume, last)
        requests = wanted.requests
        is_owed = running and volume in subject.storage.volumes
        if is_owed and last and not last.pruned:
            pruning.owe(last.started)
        if last and last.output is None:
            pruning.pending.append(lifecycle.progress(context, last))
            pruning.unanswered.update(_unanswered(requests, history, volume))
            continue
        due = due_time(wanted, last, running, str(subject.key), context.now)
        if due and standing.is_catching_up([run for run in history if run.purpose.volume == volume.name]):
            due = context.now
        if due and due > context.now:
            context.again_at(due)
            pruning.next_time = min(due, pruning.next_time or due)
        elif due:
            if is_owed:
                pruning.owe(due)
            pruning.unanswered.update(_unanswered(requests, history, volume))
            if wait_for_pods and not last and not (effective.holds or requests):
                pruning.pending.append(Verdict("Unknown", "Queued", "The first run waits for the rollout"))
            else:
                asked = set(requests) - set(last.purpose.requests if last else ())
                verdict = start(context, subject, volume, pods, wanted, purge=bool(running or asked))
                pruning.pending.append(verdict)
    return pruning


def _unanswered(requests: list[str], history: Sequence[LaunchedJob], volume: Volume) -> set[str]:
    finished = [run for run in history if run.purpose.volume == volume.name and run.output is not None]
    return set(requests) - set(finished[-1].purpose.requests if finished else ())


def start(
    context: Context, subject: Subject, volume: Volume, pods: Sequence[Pod], wanted: Purpose, *, purge: bool
) -> Verdict:
    task = manifests.task_on(subject, volume, "prune")
    if not purge:  # A run that only moves a hold's marker, under a suspended schedule.
        task = task.model_copy(update={"purge_after_days": 0})
    return launch.launch(context, subject, volume, pods, wanted, task, subject.lane.owners)
