"""Turns what was observed of a workload into its conditions. Nothing here calls the API."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

from learnpolicy_operator.api.applied import AppliedFlush
from learnpolicy_operator.api.databases import holds_no_memory
from learnpolicy_operator.api.policy import Identity
from learnpolicy_operator.api.result import PodReports, Problem, Result, only_failed
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.controller.loop.observation import Verdict

# A program may take this long to import PraisonAI.
REPORT_SECONDS = 300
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


def worst(verdicts: Iterable[Verdict]) -> Verdict | None:
    return min(verdicts, key=lambda verdict: ("False", "Unknown", "True").index(verdict.status), default=None)


def _results(runs: Iterable[LaunchedJob]) -> list[Result]:
    return [run.result for run in runs if run.result]


def _problems(runs: Iterable[LaunchedJob], *steps: str) -> list[Problem]:
    return [problem for result in _results(runs) for problem in result.problems if problem.step in steps]


def target_not_found(subject: Subject) -> Verdict:
    key = subject.key
    return Verdict(
        "False",
        "TargetNotFound",
        f"{key.described} is not in namespace {key.namespace}; create it or fix spec.targetRef",
    )


def container_not_found(subject: Subject, names: Sequence[str]) -> Verdict:
    has = ", ".join(container["name"] for container in subject.template["spec"]["containers"])
    message = f"{subject.key.described} has no container {', '.join(names)}; set spec.containers to some of: {has}"
    return Verdict("False", "ContainerNotFound", message)


def _attach_failed(failures: Iterable[str]) -> Verdict:
    named = "; ".join(dict.fromkeys(failures))
    return Verdict("False", "AttachFailed", f"Part of PraisonAI runs as stock in the pods ({named})")


def attached(verdict: Verdict, subject: Subject, pods: Sequence[Pod], runs: Sequence[LaunchedJob]) -> Verdict:
    """Correct the Injected verdict by the pods' reports, since a pod can have the library and not load it."""
    if verdict.status != "True" or not runs or not subject.storage.present or subject.storage.has_only_databases:
        return verdict
    oldest = min((pod.created for pod in pods), default=None)
    since = [run for run in runs if oldest and run.started >= oldest and run.result and run.result.outcome != "Failed"]
    # Where pods run to their end, a Job seldom meets one, and the last one to have run speaks for the next.
    telling = _results(since if WORKLOAD_KINDS[subject.key.kind].restarts else runs)
    if failures := [failure for result in telling for failure in result.reports.attach_failures]:
        return _attach_failed(failures)
    late = [run for run in since if oldest and (run.started - oldest).total_seconds() > REPORT_SECONDS]
    if len(late) == len(subject.storage.volumes) and not any(result.reports.processes for result in _results(late)):
        causes = "the program does not import praisonaiagents, or Python runs with -I, -E or -S, or PYTHONPATH is reset"
        return Verdict("False", "NoReports", f"No process in the pods has loaded the library: {causes}")
    return verdict


def no_volume(subject: Subject) -> Verdict:
    storage, target = subject.storage, subject.key.described
    if subject.workload is None:
        return target_not_found(subject)
    if storage.awaited:
        return Verdict("Unknown", "ClaimNotBound", f"Claim {storage.awaited[0]} does not exist or is not bound yet")
    if storage.unclaimed:
        advice = "mount a claim there, lend one with spec.storage.claimName, or set spec.storage.paths"
        return Verdict("False", "NoVolume", f"{target} has no claim at {storage.unclaimed[0]}; {advice}")
    if storage.unreachable:
        return Verdict("False", "NoVolume", f"{storage.unreachable[0]}; use subPath")
    advice = "mount a claim at /data, and set workingDir: /data and PRAISONAI_HOME=/data/.praisonai"
    return Verdict("False", "NoVolume", f"{target} has no known data directory; {advice}")


def _awaited(subject: Subject, pending: Sequence[Verdict], runs: Sequence[LaunchedJob]) -> Verdict | None:
    """Why there is no verdict on the present settings yet. A scheduled run does not undo the last one's."""
    if subject.was_pruned_by(runs):
        return None
    if subject.effective.settings.prune.suspend and not pending:
        return Verdict("Unknown", "Suspended", "prune.suspend is true, and no Job has run under these settings")
    return worst(pending) or Verdict("Unknown", "Queued", "No Job has run under these settings yet")


def pruned(subject: Subject, pending: Sequence[Verdict], runs: Sequence[LaunchedJob]) -> Verdict:
    if (stuck := worst(pending)) and stuck.status == "False":
        return stuck
    if not subject.storage.present:
        return no_volume(subject)
    if awaited := _awaited(subject, pending, runs):
        return awaited
    results = _results(runs)
    if problems := _problems(runs, "prune"):
        # What is wrong with a database is the reason, however the stores on the volume have fared.
        whole = problems[0].reason in ("Conflict", "NoArchive") or "Database" in problems[0].reason
        partly = not whole and any(result.outcome != "Failed" for result in results)
        return Verdict("False", "PartlyFailed" if partly else problems[0].reason, problems[0].message)
    if elsewhere := _elsewhere(subject, results):
        return Verdict("False", "DataOutOfReach", f"No Job reaches {elsewhere[0]}; mount a claim, or set spec.storage")
    if subject.effective.settings.prune.suspend:
        return Verdict("Unknown", "Suspended", "prune.suspend is true, so no Job is scheduled")
    evicted = sum(sum(result.evicted.values()) for result in results)
    counts = f"{evicted} from {sum(r.stores for r in results)} stores, leaving {sum(r.entries for r in results)}"
    if subject.effective.audit:
        return Verdict("True", "Audited", f"Enforcing would evict {counts}")
    return Verdict("True", "Pruned", f"The last run evicted {counts}")


def _elsewhere(subject: Subject, results: Sequence[Result]) -> list[str]:
    """Data that the policy's limits should apply to, and that no Job visits."""
    reported = [path for result in results for path in result.reports.directories]
    backends = []
    if subject.effective.settings.max_age_days:
        reported += [path for result in results for path in result.reports.memory_directories]
        if subject.effective.settings.age_scope == "All":
            reported += [path for result in results for path in result.reports.other_directories]
        names = [name for result in results for name in result.reports.unreachable_backends]
        ages_all = subject.effective.settings.age_scope == "All"
        backends = [f"the {name} backend" for name in names if ages_all or not holds_no_memory(name)]
    paths = [f"{path}, where a pod keeps data" for path in reported if path not in subject.storage.reached]
    return paths + backends + [f"data that it should: {why}" for why in subject.storage.unreachable]


def archived(subject: Subject, pending: Sequence[Verdict], runs: Sequence[LaunchedJob]) -> Verdict:
    effective, results = subject.effective, _results(runs)
    if effective.purge_conflict:
        return Verdict("False", "Conflict", effective.purge_conflict)
    current = [run for run in runs if run.purpose.revision == effective.revision]
    if problems := _problems(current, "ship", "purge", "hold"):
        return Verdict("False", problems[0].reason, problems[0].message)
    if failure := next(filter(None, (result.hold_failure for result in _results(current))), None):
        return Verdict("False", "AttachFailed", failure)
    if subject.workload is None and effective.kept:
        return Verdict("False", "KeptByClusterPolicy", effective.kept)
    if not subject.storage.present:
        return no_volume(subject)
    if awaited := _awaited(subject, pending, runs):
        return awaited._replace(status="Unknown")
    if any(result.outcome == "Failed" for result in results):
        return Verdict("Unknown", "JobFailed", "The last run did not get as far as the archive")
    notes = ". A legal hold stops purge and erasure" if any(result.held for result in results) else ""
    notes += f". {effective.kept}" if effective.kept else ""
    if effective.audit:
        would = f"ship {sum(r.shipped for r in results)} and purge {sum(r.purged for r in results)} entries"
        return Verdict("True", "Audited", f"Enforcing would {would}{notes}")
    if effective.s3:
        shipped = sum(result.shipped for result in results)
        return Verdict("True", "Shipped", f"The last run shipped {shipped} entries to {effective.s3.bucket}{notes}")
    return Verdict("True", "OnVolume", f"{sum(r.archived for r in results)} entries are archived on the volume{notes}")


def recent_loss(runs: Sequence[LaunchedJob], now: datetime) -> datetime | None:
    """When turns were last given up, if that still counts. A Job cannot know of a time after its own end."""
    reported = [(run.result.reports.last_given_up_at, run.finished) for run in runs if run.result]
    latest = max((min(time, end) for time, end in reported if time and end), default=None)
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
    """By the age that a Job saw. What has happened to the backlog since then is not known."""
    limit = 10 * flush.idle_seconds + 3600
    return flush.enabled is not False and any(result.oldest_waiting_seconds > limit for result in results)


def _backlog_overdue(results: Sequence[Result]) -> Verdict:
    count, oldest = sum(r.waiting_messages for r in results), max(r.oldest_waiting_seconds for r in results)
    happened = f"At the last run {count} messages waited to be flushed, the oldest for {oldest // 60} minutes"
    advice = "Only a running agent of the same name flushes them; check that one takes turns and that its model answers"
    failure = _flush_failure([result.reports for result in results])
    return Verdict("False", "BacklogOverdue", ". ".join(filter(None, (happened, failure, advice))))


def flushing(subject: Subject, runs: Sequence[LaunchedJob], *, loss: datetime | None = None) -> Verdict:
    """`loss` is the `recent_loss` of these runs."""
    results, settings = _results(runs), subject.effective.settings
    reports = [result.reports for result in results]
    if settings.flush.enabled is False:
        return Verdict("False", "Disabled", "The policy turns the flush off")
    if failures := [failure for report in reports for failure in report.flush_failures]:
        return _attach_failed(failures)
    enabled = settings.flush.enabled or any(report.flush_enabled for report in reports)
    if enabled and any(report.shared_agent for report in reports):
        return _nobody(settings.identity)
    if loss:
        return _turns_given_up(reports, loss)
    if is_backlog_overdue(settings.flush, results):
        return _backlog_overdue(results)
    if subject.storage.has_only_databases:
        return Verdict("Unknown", "NoReports", "The pods have no claim, so no Job can read their reports")
    if not any(report.processes or report.flushes or report.pointless for report in reports):
        return Verdict("Unknown", "NoReports", "No Job has yet brought back a report from a pod")
    if not enabled:
        return Verdict("False", "Disabled", "Neither the policy nor the agent turns the flush on; add spec.flush")
    if pointless := [reason for report in reports for reason in report.pointless]:
        return Verdict("False", pointless[0], _POINTLESS[pointless[0]])
    if lost := [
        path for report in reports for path in report.memory_directories if path not in subject.storage.reached
    ]:
        advice = "set the container's workingDir to a directory on a claim"
        return Verdict("False", "MemoryOffVolume", f"Facts go to {lost[0]}, which no known claim holds; {advice}")
    if settings.flush.on_exit and any(report.notes.get("onExitNeedsRestart") for report in reports):
        cause = "A process got flush.onExit too late to watch for SIGTERM, and may lose waiting turns when it stops"
        return Verdict("False", "RestartNeeded", f"{cause}; replace the pods")
    if failure := _flush_failure(reports):
        return Verdict("False", "Failing", failure)
    recalling = subject.effective.values.get("recall.enabled") is not False
    if recalling and any(report.recall_failing or only_failed(report.recalls) for report in reports):
        return Verdict("False", "RecallFailing", _RECALL_FAILING)
    waiting = f"{sum(result.waiting_messages for result in results)} messages wait on the volume"
    if any(report.notes.get("backlogInMemory") for report in reports):
        waiting += ". A pod could not write its backlog, and keeps it in RAM; check that its data directory is writable"
    if completed := sum(report.flushes.get("completed", 0) for report in reports):
        return Verdict("True", "Working", f"{completed} flushes have completed, and {waiting}")
    return Verdict("Unknown", "NotYetNeeded", f"The flush is on, none has completed yet, and {waiting}")


def ready(subject: Subject, parts: Sequence[Verdict]) -> Verdict:
    if (verdict := worst(parts)) and verdict.status != "True":
        return verdict
    if subject.effective.audit:
        return Verdict("True", "Audited", "Nothing is enforced. status.lastPrune says what enforcing would do")
    return Verdict("True", "Enforced", "The pods have the library, and the last run pruned and archived")
