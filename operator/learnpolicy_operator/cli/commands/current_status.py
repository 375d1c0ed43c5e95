"""What one workload's pods report now: through readers, or from its directories with no cluster.

Both give a document in the shape of a LearnPolicy. Its `status.reports` has the counts that were read.
"""

import json
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime

from learnpolicy_operator import verdicts
from learnpolicy_operator.api.reading import Question
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cli.commands.workload_status import condition, settings_of
from learnpolicy_operator.cli.local.orders import Local, settings, task_for
from learnpolicy_operator.cli.remote import readers, sources
from learnpolicy_operator.cli.remote.targets import Target
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.kube.client import ApiError, Json
from learnpolicy_operator.cluster.objects.job import add_up, parse_result
from learnpolicy_operator.resolve import Effective
from learnpolicy_operator.verdicts import Observed

_REPORTED = {"time", "waitingMessages", "oldestWaitingSeconds", "evictedByPods", "turnsGivenUp", "notes"}
_REPORTED |= {"flushes", "flushTokens", "factsRefused", "recalls"}


def refreshed(policy: Json, target: Target) -> Json:
    """With Flushing as it is now. If a volume cannot be read, what is stored stays, unless another shows a failure."""
    status = policy.get("status", {})
    if status.get("mode") == "Audit" or all(each["type"] != "Flushing" for each in status.get("conditions", ())):
        return policy
    try:
        results, unread = _through_readers(target)
    except (CommandError, ApiError) as error:
        results, unread = [], [str(error)]
    if results and (lane := target.view.lane(target.key)):
        subject, now = target.view.world.resolver.subject(target.key, lane), _now()
        flushing = subject.flushing([Observed(result, now) for result in results], now)
        if not unread or verdicts.is_failing(flushing.status, flushing.reason):
            others = [each for each in status["conditions"] if each["type"] != "Flushing"]
            current = {"conditions": [*others, condition("Flushing", flushing)], "reports": _counts(results, now)}
            policy = policy | {"status": status | current}
    for what in unread:
        output.warn(f"the pods' reports could not be read now: {' '.join(what.splitlines())}")
    if unread and "reports" not in policy["status"] and (time := status.get("lastPrune", {}).get("time")):
        minutes = max(0, int((_now() - datetime.fromisoformat(time)).total_seconds())) // 60
        output.warn(f"this is the stored status, from the Job that ended at {time}, {minutes:,} min ago")
    return policy


def _through_readers(target: Target) -> tuple[list[Result], list[str]]:
    """Only the claims that the pods mount have their reports."""
    (source,) = sources.of(target.view, target.key).workloads
    mounted = [at for at in source.readers if at.task.origin.volume and not at.task.volume_retired]
    plan = sources.Plan([replace(source, readers=mounted, unvisited=[], unread=[], reached=None)])
    with output.progress() as show, closing(readers.read(target.kube, plan, verb="status", progress=show)) as reading:
        answers = list(reading)
    results = [parse_result(json.dumps(each.row)) for each in answers if each.row is not None]
    unread = [each.unread for each in answers if each.unread]
    return list(filter(None, results)), unread + ["the reader's answer cannot be understood"] * (None in results)


def of_directories(local: Local) -> Json:
    effective, task = settings(local.policy), task_for(local, "prune")
    status = settings_of(effective) | (_rehearsed(task) if effective.audit else _reported(effective, task))
    own = effective.policies[-1]
    return {"kind": own.kind, "metadata": {"name": own.name, "generation": 0}, "status": status}


def _rehearsed(task: Task) -> Json:
    from learnpolicy_operator.job.execute import execute

    with output.progress() as show:
        result = execute(task.model_copy(update={"dry_run": True}), progress=show)
    ready = verdicts.audited([Observed(result, _now())])
    if result.problems:
        ready = Verdict("False", result.problems[0].reason, f"{result.problems[0].message}. {ready.message}")
    return {"conditions": [condition("Ready", ready)], "outOfReach": result.out_of_reach}


def _reported(effective: Effective, task: Task) -> Json:
    from learnpolicy_operator.job.answer import answer

    frames, now = list(answer(Question(verb="status", task=task))), _now()
    results = [Result.model_validate(frame["row"]) for frame in frames if "row" in frame]
    found = {"Flushing": verdicts.flushing(effective, [Observed(result, now) for result in results], now)}
    if failures := [failure for result in results for failure in result.reports.attach_failures]:
        found["Injected"] = verdicts.attach_failed(failures)
    if unread := [frame["unread"] for frame in frames if "unread" in frame]:
        found["Ready"] = Verdict("False", "Unreadable", f"Not everything could be read: {unread[0]}")
    conditions = [condition(name, verdict) for name, verdict in found.items()]
    return {"conditions": conditions} | ({"reports": _counts(results, now)} if results else {})


def _counts(results: Sequence[Result], now: datetime) -> Json:
    return {name: value for name, value in add_up(results, now).wire().items() if name in _REPORTED}


def _now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)
