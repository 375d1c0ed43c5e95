"""What results say of the flush, an erasure and an audit. The controller and the command line both ask here."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from learnpolicy_operator.api.applied import AppliedFlush
from learnpolicy_operator.api.policy import Identity
from learnpolicy_operator.api.result import PodReports, Result, only_failed
from learnpolicy_operator.api.status import MAX_MESSAGE, Verdict
from learnpolicy_operator.resolve import Effective

LOSS_SHOWN_FOR = timedelta(hours=24)

_POINTLESS = {
    "NeverCompacts": "The agent never compacts, and the older library in its pods flushes only then; replace the pods",
    "NoMemory": "The agent has no memory to save facts in; set spec.identity, which keeps each person's facts in file"
    " memory, or give it MemoryConfig(user_id=...)",
    "GeneratedUserId": "The agent has a new user id at each start, so nothing is recalled; set spec.identity, which"
    " keeps each person's facts under their own id, or give MemoryConfig a user_id",
}
_NO_IDENTITY = (
    "nothing says who is speaking. Add one of these to spec: `identity: {header: X-Forwarded-User}` behind an"
    " authenticating proxy, `identity: {jsonField: user.id}` for a trusted caller, or"
    " `identity: {memoryUserId: true}` if each user has an Agent with their own user_id"
)
_RECALL_FAILING = (
    "Every recall has failed, so turns go on without the saved facts; see the agent's log and check that it can read"
    " its memory, or set recall.enabled: false"
)
_MAY_COME_BACK = {
    "assignedHistories": "the agent's program assigns histories; if it keeps theirs, erase it there",
    "olderLibrary": "a process has library 0.1.0, which keeps them in RAM; replace its pod, and erase again",
}


class Observed(NamedTuple):
    """What a Job or a reader found on one volume, and when it ended."""

    result: Result
    time: datetime


def as_of(verdict: Verdict, observed: Sequence[Observed]) -> Verdict:
    """Adds the time of the oldest evidence. An age would have to be written again as it grew."""
    if not observed:
        return verdict
    when = f" (as of {min(each.time for each in observed).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ})"
    return verdict._replace(message=verdict.message[: MAX_MESSAGE - len(when)] + when)


def audited(observed: Sequence[Observed]) -> Verdict:
    """What the dry runs of a workload's volumes say that it would lose."""
    results = [each.result for each in observed]
    evicted = sum((Counter(result.evicted) for result in results), Counter[str]())
    reasons = ", ".join(f"{reason} {count}" for reason, count in sorted(evicted.items()))
    message = f"Enforcing would evict {evicted.total()} entries" + (f" ({reasons})" if reasons else "")
    message += f" from {sum(r.stores for r in results)} stores, leaving {sum(r.entries for r in results)}"
    message += f", and purge {sum(r.purged for r in results)}"
    if again := sum(result.erased_again for result in results):
        message += f". It would destroy {again} that have come back after an erasure"
    if any(result.outcome != "Succeeded" for result in results):
        message += ". It may be more, since the run did not succeed"
    return as_of(Verdict("True", "Audited", message), observed)


def attach_failed(failures: Iterable[str]) -> Verdict:
    named = "; ".join(dict.fromkeys(failures))
    return Verdict("False", "AttachFailed", f"Part of PraisonAI runs as stock in the pods ({named})")


def may_come_back(results: Iterable[Result]) -> str:
    """A sentence on what can undo an erasure, or ""."""
    noted = {name for result in results for name in result.reports.notes}
    causes = ". Also, ".join(cause for name, cause in _MAY_COME_BACK.items() if name in noted)
    return causes and f"Their words can come back, because {causes}"


def recent_loss(observed: Sequence[Observed], now: datetime) -> datetime | None:
    """When turns were last given up, if that still counts. A run cannot know of a time after its own end."""
    reported = [(result.reports.last_given_up_at, end) for result, end in observed]
    latest = max((min(time, end) for time, end in reported if time), default=None)
    return latest if latest and now - latest < LOSS_SHOWN_FOR else None


def _flush_failure(reports: Sequence[PodReports]) -> str | None:
    failed = next((report for report in reports if report.last_flush in ("error", "timeout")), None)
    if failed is None:
        return None
    detail = f": {failed.last_flush_detail}" if failed.last_flush_detail else ""
    return f"The latest flush ended in {failed.last_flush}{detail}"


def _turns_given_up(reports: Sequence[PodReports], loss: datetime) -> Verdict:
    count, failure = sum(report.turns_given_up for report in reports), _flush_failure(reports)
    happened = f"Messages were given up and never flushed, last at {loss:%Y-%m-%dT%H:%M:%SZ} ({count} in all)"
    causes = (
        "The model rejected them while it took others, or a person's backlog grew past 4 MiB, or a process died that"
        " had them only in RAM; see the agent's log, and check that it can write to its data directory"
    )
    return Verdict("False", "TurnsGivenUp", ". ".join(filter(None, (happened, failure, causes))))


def _nobody(identity: Identity | None) -> Verdict:
    if identity is None:
        cause = _NO_IDENTITY
    elif identity.memory_user_id:
        cause = "an Agent's id stands for no one person; give each person's Agent a user_id of its own, or set"
        cause += " identity.header or identity.jsonField"
    else:
        place = f"header {identity.header}" if identity.header else f"JSON field {identity.json_field}"
        cause = f"requests came without one usable id in the {place}, or an agent ran outside a request;"
        cause += " check that every caller sets it, once"
    return Verdict("False", "SharedAgent", f"Some turns had no person, and were not remembered: {cause}")


def is_backlog_overdue(flush: AppliedFlush, results: Iterable[Result]) -> bool:
    """By the age that a run saw. What has happened to the backlog since then is not known."""
    limit = 10 * flush.idle_seconds + 3600
    return flush.enabled is not False and any(result.oldest_waiting_seconds > limit for result in results)


def _backlog_overdue(results: Sequence[Result]) -> Verdict:
    count, oldest = sum(r.waiting_messages for r in results), max(r.oldest_waiting_seconds for r in results)
    happened = f"{count} messages wait to be flushed, the oldest for {oldest // 60} minutes"
    advice = "Only a running agent of the same name flushes them; check that one takes turns and that its model answers"
    failure = _flush_failure([result.reports for result in results])
    return Verdict("False", "BacklogOverdue", ". ".join(filter(None, (happened, failure, advice))))


def flushing(
    effective: Effective, observed: Sequence[Observed], now: datetime, reached: Collection[str] | None = None
) -> Verdict:
    """`reached` are the directories that are on a claim, as the agent sees them. None with no cluster."""
    if effective.audit:
        return Verdict("Unknown", "Audited", "mode: Audit turns no flush on")
    if effective.settings.flush.enabled is False:
        return Verdict("False", "Disabled", "The policy turns the flush off")
    if not observed:
        return Verdict("Unknown", "NoReports", "No Job has yet brought back a report from a pod")
    results = [each.result for each in observed]
    return as_of(_by_the_reports(effective, results, recent_loss(observed, now), reached), observed)


def _by_the_reports(
    effective: Effective, results: Sequence[Result], loss: datetime | None, reached: Collection[str] | None
) -> Verdict:
    reports, settings = [result.reports for result in results], effective.settings
    if failures := [failure for report in reports for failure in report.flush_failures]:
        return attach_failed(failures)
    enabled = settings.flush.enabled or any(report.flush_enabled for report in reports)
    if enabled and any(report.shared_agent for report in reports):
        return _nobody(settings.identity)
    if settings.identity and any(report.notes.get("olderLibrary") for report in reports):
        cause = "A process has library 0.1.0, which ignores spec.identity and may pool people's facts"
        return Verdict("False", "RestartNeeded", f"{cause}; replace the pods")
    if loss:
        return _turns_given_up(reports, loss)
    if is_backlog_overdue(settings.flush, results):
        return _backlog_overdue(results)
    if not any(report.processes or report.flushes or report.pointless for report in reports):
        return Verdict("Unknown", "NoReports", "No process of the agent has left a report yet")
    if not enabled:
        return Verdict("False", "Disabled", "Neither the policy nor the agent turns the flush on; add spec.flush")
    if pointless := [reason for report in reports for reason in report.pointless]:
        return Verdict("False", pointless[0], _POINTLESS[pointless[0]])
    directories = [path for report in reports for path in report.memory_directories]
    if reached is not None and (lost := [path for path in directories if path not in reached]):
        advice = "set the container's workingDir to a directory on a claim"
        return Verdict("False", "MemoryOffVolume", f"Facts go to {lost[0]}, which no known claim holds; {advice}")
    if settings.flush.on_exit and any(report.notes.get("onExitNeedsRestart") for report in reports):
        cause = "A process got flush.onExit too late to watch for SIGTERM, and may lose waiting turns when it stops"
        return Verdict("False", "RestartNeeded", f"{cause}; replace the pods")
    if failure := _flush_failure(reports):
        return Verdict("False", "Failing", failure)
    recalling = effective.values.get("recall.enabled") is not False
    if recalling and any(report.recall_failing or only_failed(report.recalls) for report in reports):
        return Verdict("False", "RecallFailing", _RECALL_FAILING)
    waiting = f"{sum(result.waiting_messages for result in results)} messages wait on the volume"
    if any(report.notes.get("backlogInMemory") for report in reports):
        waiting += ". A pod could not write its backlog, and keeps it in RAM; check that its data directory is writable"
    if plain := sum(report.notes.get("flushesWithoutTools", 0) for report in reports):
        waiting += f". In {plain} flushes the model could not use tools, so it replaced and forgot no fact"
        waiting += "; name one that can in flush.llm"
    if completed := sum(report.flushes.get("completed", 0) for report in reports):
        return Verdict("True", "Working", f"{completed} flushes have completed, and {waiting}")
    return Verdict("Unknown", "NotYetNeeded", f"The flush is on, none has completed yet, and {waiting}")


def is_failing(status: str, reason: str) -> bool:
    """Of a condition. A flush that is turned off is not failing."""
    return status == "False" and reason != "Disabled"
