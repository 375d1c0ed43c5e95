"""Tells when a workload's prune, or a cluster policy's sweep, has not succeeded in time, whatever the cause.

Tenants can delete Jobs, so the time is not read from those alone. It is noted on a location once a run is late.
"""

from datetime import datetime, timedelta

from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.loop.observation import Board

ALLOWED_SECONDS = 3600
_REMEMBERED_AFTER = timedelta(minutes=5)


def forget(context: Context, board: Board, key: Key) -> None:
    board.behind.pop(key, None)
    context.world.locations.set_owed_since(key, None)


def hand_over(context: Context, board: Board, key: Key) -> None:
    """The prune that a deleted workload owed on a directory is owed by the one that has taken it over.

    A takeover stops the running prune, so a stream of short-lived Jobs could otherwise keep any from finishing unseen.
    """
    if (since := board.behind.get(key)) is None or context.world.workloads.get(key):
        return
    directories = [each for each in context.world.locations.group(key) if each.spec.claim]
    if any(each.keeper == key for each in directories):  # Two such could pass it back and forth for ever.
        return
    for each in directories:
        last, keeper = each.status.last_prune, each.keeper
        if keeper and (last is None or last.time < since):
            board.behind[keeper] = min(since, board.behind.get(keeper, since))
            context.agenda.add(keeper, context.now)


def judge(context: Context, board: Board, subject: Subject, owed_since: datetime | None, pruned: Verdict) -> Verdict:
    """The Pruned condition, or Overdue in its place."""
    if subject.effective.audit:
        return pruned
    successes = {run.purpose.volume: run.finished for run in context.world.jobs.history(subject, "prune") if run.pruned}
    times = [successes.get(volume.name) for volume in subject.storage.volumes]
    last_success = min(filter(None, times), default=None) if all(times) else None
    return unless_late(context, board, subject.key, "prune", owed_since, last_success, pruned)


def unless_late(
    context: Context,
    board: Board,
    key: Key,
    action: str,
    owed_since: datetime | None,
    last_success: datetime | None,
    verdict: Verdict,
) -> Verdict:
    """The verdict, or Overdue in its place. `owed_since` is what the Jobs that exist tell."""
    if owed_since is None:
        forget(context, board, key)
        return verdict
    since = min(filter(None, (owed_since, board.behind.get(key), context.world.locations.owed_since(key))))
    # If runs follow each other with no gap, one is always owed. Count from the last success, so that this is not late.
    board.behind[key] = since = max(since, last_success or since)
    if context.now < since + _REMEMBERED_AFTER:
        context.again_at(since + _REMEMBERED_AFTER)
    else:
        context.world.locations.set_owed_since(key, since)
    limit = since + timedelta(seconds=max(ALLOWED_SECONDS, context.installation.jobs.deadline_seconds))
    if context.now < limit:
        context.again_at(limit)
        return verdict
    cause = verdict.message if verdict.status != "True" else "Its Job has not ended; see `kubectl describe` on it"
    return Verdict("False", "Overdue", f"A {action} has been due since {since:%Y-%m-%dT%H:%M:%SZ}. {cause}")
