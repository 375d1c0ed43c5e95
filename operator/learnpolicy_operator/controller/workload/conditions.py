"""Turns what was observed of a workload into its conditions. Nothing here calls the API."""

from collections.abc import Iterable, Sequence

from learnpolicy_operator import verdicts
from learnpolicy_operator.api.databases import holds_no_memory
from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.api.standing import DATA_BACK, PENDING
from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.job import LaunchedJob, observed
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.pod import Pod

# A program may take this long to import PraisonAI.
REPORT_SECONDS = 300
_NOT_LOADED = "the program does not import praisonaiagents, or Python runs with -I, -E or -S, or PYTHONPATH is reset"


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


def attached(verdict: Verdict, subject: Subject, pods: Sequence[Pod], runs: Sequence[LaunchedJob]) -> Verdict:
    """Correct the Injected verdict by the pods' reports, since a pod can have the library and not load it."""
    if verdict.status != "True" or not runs or not subject.storage.present or subject.storage.has_only_databases:
        return verdict
    oldest = min((pod.created for pod in pods), default=None)
    since = [run for run in runs if oldest and run.started >= oldest and run.result and run.result.outcome != "Failed"]
    # Where pods run to their end, a Job seldom meets one, and the last one to have run speaks for the next.
    restarts = WORKLOAD_KINDS[subject.key.kind].restarts
    telling = _results(since if restarts else runs)
    if failures := [failure for result in telling for failure in result.reports.attach_failures]:
        return verdicts.as_of(verdicts.attach_failed(failures), observed(runs))
    late = [run for run in since if oldest and (run.started - oldest).total_seconds() > REPORT_SECONDS]
    if len(late) == len(subject.storage.volumes) and not any(result.reports.processes for result in _results(late)):
        unloaded = Verdict("False", "NoReports", f"No process in the pods has loaded the library: {_NOT_LOADED}")
        return verdicts.as_of(unloaded, observed(late))
    if not restarts and telling and all(result.reports.none_left for result in telling):
        doubt = f"{verdict.message}, but no process has loaded it yet. If a pod has run, {_NOT_LOADED}"
        return verdicts.as_of(verdict._replace(message=doubt), observed(runs))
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
    verdict = _pruned_by(subject, runs)
    return verdict if verdict.reason == "Suspended" else verdicts.as_of(verdict, observed(runs))


def _pruned_by(subject: Subject, runs: Sequence[LaunchedJob]) -> Verdict:
    results = _results(runs)
    if problems := _problems(runs, "prune"):
        # What is wrong with a database is the reason, however the stores on the volume have fared.
        whole = problems[0].reason in ("Conflict", "NoArchive", DATA_BACK, PENDING) or "Database" in problems[0].reason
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
    if went_back := next(filter(None, (run.went_back for run in runs)), None):
        return Verdict("True", went_back.reason, f"{went_back.described}. The last run evicted {counts}")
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
    effective = subject.effective
    if effective.purge_conflict:
        return Verdict("False", "Conflict", effective.purge_conflict)
    current = [run for run in runs if run.purpose.revision == effective.revision]
    if problems := _problems(current, "ship", "purge", "hold"):
        return verdicts.as_of(Verdict("False", problems[0].reason, problems[0].message), observed(current))
    if failure := next(filter(None, (result.hold_failure for result in _results(current))), None):
        return verdicts.as_of(Verdict("False", "AttachFailed", failure), observed(current))
    if subject.workload is None and effective.kept:
        return Verdict("False", "KeptByClusterPolicy", effective.kept)
    if not subject.storage.present:
        return no_volume(subject)
    if awaited := _awaited(subject, pending, runs):
        return awaited._replace(status="Unknown")
    return verdicts.as_of(_archived_by(subject, _results(runs)), observed(runs))


def _what_a_hold_stops(subject: Subject, results: Sequence[Result]) -> str:
    unguarded = ["its databases"] if subject.effective.settings.storage.databases else []
    unguarded += sorted({f"the {name} backend" for result in results for name in result.reports.unreachable_backends})
    but = f", but not the agent's own deletes from {' or '.join(unguarded)}" if unguarded else ""
    others = "It does not cover what an agent drops from Chroma, a bot's queues or a session with retention=truncate"
    return f"A legal hold stops purge and erasure{but}. {others}"


def _archived_by(subject: Subject, results: Sequence[Result]) -> Verdict:
    effective = subject.effective
    if any(result.outcome == "Failed" for result in results):
        return Verdict("Unknown", "JobFailed", "The last run did not get as far as the archive")
    notes = f". {_what_a_hold_stops(subject, results)}" if any(result.held for result in results) else ""
    notes += f". {effective.kept}" if effective.kept else ""
    if effective.audit:
        would = f"ship {sum(r.shipped for r in results)} and purge {sum(r.purged for r in results)} entries"
        return Verdict("True", "Audited", f"Enforcing would {would}{notes}")
    if effective.s3:
        shipped = sum(result.shipped for result in results)
        return Verdict("True", "Shipped", f"The last run shipped {shipped} entries to {effective.s3.bucket}{notes}")
    return Verdict("True", "OnVolume", f"{sum(r.archived for r in results)} entries are archived on the volume{notes}")


def ready(subject: Subject, parts: Sequence[Verdict], runs: Sequence[LaunchedJob]) -> Verdict:
    if (verdict := worst(parts)) and verdict.status != "True":
        return verdict
    if subject.effective.audit:
        return verdicts.audited(observed(runs))
    if went_back := next((part for part in parts if part.reason in ("VolumeRestored", "VolumeWiped")), None):
        return went_back
    enforced = Verdict("True", "Enforced", "The pods have the library, and the last run pruned and archived")
    return verdicts.as_of(enforced, observed(runs))
