"""From a Deployment and what its Jobs brought back, to its conditions."""

from datetime import timedelta
from types import SimpleNamespace

import pytest

from learnpolicy_operator.api.result import PodReports, Result
from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.objects.job import observed, summarize
from learnpolicy_operator.controller.workload import conditions
from learnpolicy_operator.job.message import MAX_BYTES, termination_message
from learnpolicy_operator.verdicts import recent_loss
from tests.support.metrics import metric, samples
from tests.support.subjects import INSTALLATION, NOW, flushing, runs_of, subject_of

HOME = "/data/.praisonai"


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ({"processes": 0}, ("Unknown", "NoReports")),
        ({}, ("Unknown", "NotYetNeeded")),
        ({"flushes": {"completed": 2}, "last_flush": "completed", "memory_directories": [HOME]}, ("True", "Working")),
        ({"flushes": {"completed": 2}, "last_flush": "timeout"}, ("False", "Failing")),
        ({"pointless": ["NeverCompacts"]}, ("False", "NeverCompacts")),
        ({"flushes": {"completed": 2}, "shared_agent": True}, ("False", "SharedAgent")),
        ({"flushes": {"completed": 2}, "recalls": {"failed": 3, "withheld": 1}}, ("False", "RecallFailing")),
        ({"flushes": {"completed": 2}, "recalls": {"failed": 3, "recalled": 1}}, ("True", "Working")),
        ({"recalls": {"failed": 3, "recalled": 1}, "recall_failing": True}, ("False", "RecallFailing")),
        ({"pointless": ["NoMemory"]}, ("False", "NoMemory")),
        ({"pointless": ["GeneratedUserId"]}, ("False", "GeneratedUserId")),
        ({"flushes": {"completed": 2}, "memory_directories": ["/app/.praisonai"]}, ("False", "MemoryOffVolume")),
    ],
)
def test_flushing_tells_what_the_pods_reported(reports, expected):
    subject = subject_of(flush={})
    assert flushing(subject, runs_of(subject, **reports))[:2] == expected


@pytest.mark.parametrize(("flush", "limit"), [({}, 6600), ({"idleSeconds": 10}, 3700)])
@pytest.mark.parametrize("reports", [{"flushes": {"completed": 2}}, {"processes": 0}])
def test_a_backlog_is_overdue_after_ten_idle_times_and_an_hour(flush, limit, reports):
    subject = subject_of(flush=flush)
    on_time, late = (flushing(subject, runs_of(subject, waited, **reports)) for waited in (limit, limit + 1))
    assert (on_time.status != "False", late[:2]) == (True, ("False", "BacklogOverdue"))


def test_the_backlogs_of_all_volumes_reach_the_status_and_the_metrics(cluster):
    subject = subject_of()
    summary = summarize(runs_of(subject, 50) + runs_of(subject, 70)).wire()
    assert (summary["waitingMessages"], summary["oldestWaitingSeconds"]) == (8, 70)
    cluster.deployment()
    cluster.policy(flush={})
    cluster.run_jobs(Result(waiting_messages=3, oldest_waiting_seconds=40, reports=PodReports(processes=1)))
    found = {sample.name: sample.value for sample in samples(cluster)}
    names = ("waiting_messages", "oldest_waiting_message_age_seconds", "backlog_overdue")
    assert [found[f"learnpolicy_{name}"] for name in names] == [3, 40, 0]
    assert "3 messages wait" in cluster.condition("Flushing")["message"]


@pytest.mark.parametrize(
    ("identity", "said"),
    [
        (None, "identity: {header: X-Forwarded-User}"),
        ({"header": "X-Who"}, "without one usable id in the header X-Who"),
        ({"jsonField": "user.id"}, "without one usable id in the JSON field user.id"),
        ({"memoryUserId": True}, "user_id of its own"),
    ],
)
def test_a_turn_with_nobody_gets_advice_that_fits_the_policys_identity(identity, said):
    subject = subject_of(flush={}, identity=identity)
    assert said in flushing(subject, runs_of(subject, shared_agent=True)).message


@pytest.mark.parametrize("reason", ["NoMemory", "GeneratedUserId"])
def test_an_agent_that_cannot_remember_is_told_of_identity(reason):
    subject = subject_of(flush={})
    assert "spec.identity" in flushing(subject, runs_of(subject, pointless=[reason])).message


@pytest.mark.parametrize(("on_exit", "reason"), [(True, "RestartNeeded"), (False, "Working")])
def test_a_process_that_cannot_flush_on_exit_is_not_green(on_exit, reason):
    subject = subject_of(flush={"onExit": on_exit})
    runs = runs_of(subject, flushes={"completed": 1}, notes={"onExitNeedsRestart": 1})
    assert flushing(subject, runs).reason == reason


def test_failed_recalls_stop_counting_once_recall_is_off():
    subject = subject_of(flush={}, recall={"enabled": False})
    assert flushing(subject, runs_of(subject, flushes={"completed": 1}, recalls={"failed": 3})).status == "True"


@pytest.mark.parametrize(("hours", "shown_for"), [(-23, 1), (0, 24), (9000, 24)])
def test_a_loss_counts_for_24_hours_and_a_time_in_the_future_for_no_longer(hours, shown_for):
    runs = runs_of(subject_of(flush={}), last_given_up_at=NOW + timedelta(hours=hours))
    end = NOW + timedelta(hours=shown_for)
    assert [bool(recent_loss(observed(runs), now)) for now in (end - timedelta(seconds=1), end)] == [True, False]


def test_a_loss_reaches_status_and_metrics_with_no_pod_left_and_clears_with_no_further_job(cluster):
    cluster.deployment()
    cluster.policy(flush={}, prune={"schedule": "0 0 29 2 *"})
    lost_at = cluster.api.now().replace(microsecond=0) - timedelta(hours=1)
    counts = {"flushes": {"completed": 1}, "recalls": {"recalled": 2}, "turns_given_up": 4}
    cluster.run_jobs(Result(reports=PodReports(**counts, last_given_up_at=lost_at)))
    assert cluster.condition("Flushing")["reason"] == "TurnsGivenUp"
    summary = cluster.api.objects["LearnPolicy", "ns", "support"]["status"]["lastPrune"]
    assert (summary["recalls"], summary["turnsGivenUp"]) == ({"recalled": 2}, 4)
    found = {(sample.name, sample.labels.get("outcome")): sample.value for sample in samples(cluster)}
    assert (found["learnpolicy_recalls_total", "recalled"], found["learnpolicy_turns_given_up_total", None]) == (2, 4)

    for time, reason in (
        (cluster.api.now() + timedelta(minutes=1), "TurnsGivenUp"),
        (lost_at + timedelta(days=1), "Working"),
    ):
        cluster.wait(seconds=(time - cluster.api.now()).total_seconds())
        assert cluster.condition("Flushing")["reason"] == reason


def test_a_run_under_other_settings_makes_nothing_green():
    old = runs_of(subject_of(maxEntries=1))
    assert conditions.pruned(subject_of(maxEntries=1), [], old).status == "True"
    assert conditions.pruned(subject_of(maxEntries=2), [], old).status == "Unknown"
    assert conditions.archived(subject_of(maxEntries=2), [], old).status == "Unknown"


def test_data_that_no_job_reaches_is_named():
    subject = subject_of(maxAgeDays=9)
    for reports, name in (
        ({"directories": ["/root/.praisonai"]}, "/root"),
        ({"unreachable_backends": ["redis"]}, "redis"),
    ):
        verdict = conditions.pruned(subject, [], runs_of(subject, **reports))
        assert (verdict.reason, name in verdict.message) == ("DataOutOfReach", True)


def test_a_pod_that_has_the_library_and_does_not_load_it_is_not_injected():
    subject, injected = subject_of(), Verdict("True", "Injected", "")

    def reason(minutes, **reports):
        pods = [SimpleNamespace(created=NOW - timedelta(minutes=minutes))]
        return conditions.attached(injected, subject, pods, runs_of(subject, **reports)).reason

    assert [reason(1, processes=0), reason(9, processes=0), reason(9)] == ["Injected", "NoReports", "Injected"]
    assert reason(1, attach_failures=["stores: no"]) == "AttachFailed"


def test_the_data_is_found_by_home_working_directory_and_mount():
    mounts = [{"name": "data", "mountPath": "/data"}, {"name": "data", "mountPath": "/x/.praisonai", "subPath": "x"}]
    subject = subject_of({"env": [{"name": "PRAISONAI_HOME", "value": "/data/home/"}], "volumeMounts": mounts})
    tasks = [manifests.task_on(subject, volume, "prune") for volume in subject.storage.volumes]
    assert [task.paths for task in tasks] == [["/volume/home", "/volume/.praisonai"], ["/volume"]]


def test_a_jobs_orders_cannot_expand_a_secret():
    subject = subject_of(archive={"s3": {"bucket": "abc", "prefix": "$(AWS_SECRET_ACCESS_KEY)", "secretName": "s3"}})
    task = manifests.task_on(subject, subject.storage.volumes[0], "prune")
    orders = manifests.bucket_pod(INSTALLATION, subject.effective, task)["containers"][0]["env"][0]["value"]
    assert ("$" in orders, type(task).model_validate_json(orders)) == (False, task)


def test_any_result_fits_a_termination_message():
    texts = ["\U0001f600" * 2000] * 99
    counts = {"recalls": {"recalled": 10**12}, "turns_given_up": 10**12, "last_given_up_at": NOW}
    message = termination_message(
        Result(entries=7, out_of_reach=texts, reports=PodReports(directories=texts, **counts))
    )
    assert len(message) <= MAX_BYTES
    result = Result.model_validate_json(message)
    assert (result.entries, result.reports.model_dump(by_alias=False, include=set(counts))) == (7, counts)


def test_the_notes_of_all_volumes_are_summed_in_the_status():
    runs = runs_of(subject_of(), notes={"damagedFiles": 2})
    assert summarize(runs * 2).wire()["notes"] == {"damagedFiles": 4}


def test_the_flushs_tokens_and_refusals_reach_status_and_metrics(cluster):
    cluster.deployment()
    cluster.policy(flush={})
    cluster.run_jobs(Result(reports=PodReports(flush_tokens={"input": 70}, facts_refused={"credential": 2, "odd": 1})))
    summary = cluster.api.objects["LearnPolicy", "ns", "support"]["status"]["lastPrune"]
    assert (summary["flushTokens"], summary["factsRefused"]["credential"]) == ({"input": 70}, 2)
    assert metric(cluster, "flush_tokens_total", direction="input") == metric(cluster, "flush_tokens_total") == 70
    assert [metric(cluster, "facts_refused_total", reason=reason) for reason in ("credential", "other")] == [2, 1]


def test_facts_that_pods_replace_and_forget_are_counted_under_those_reasons(cluster):
    cluster.deployment()
    cluster.policy(flush={})
    cluster.run_jobs(Result(reports=PodReports(evicted={"replaced": 2, "forgotten": 1})))
    by_pods = {one.labels["reason"]: one.value for one in samples(cluster) if one.labels.get("by") == "pod"}
    assert by_pods == {"replaced": 2, "forgotten": 1}


@pytest.mark.parametrize(
    ("databases", "backends", "named"),
    [([], [], None), ([], ["mem0"], "the mem0 backend"), ([{"secretName": "db", "key": "url"}], [], "its databases")],
)
def test_a_hold_names_where_the_agent_can_still_delete(cluster, databases, backends, named):
    cluster.deployment()
    cluster.policy(legalHold=True, storage={"databases": databases})
    cluster.run_jobs(Result(held=True, reports=PodReports(processes=1, unreachable_backends=backends)))
    said = cluster.condition("Archived")["message"]
    assert "A legal hold stops purge and erasure" in said
    assert "does not cover what an agent drops from Chroma" in said
    assert f"not the agent's own deletes from {named}" in said if named else "own deletes" not in said


def test_flushing_says_when_the_model_could_correct_nothing():
    subject = subject_of(flush={})
    verdict = flushing(subject, runs_of(subject, flushes={"completed": 3}, notes={"flushesWithoutTools": 2}))
    assert (verdict.reason, "In 2 flushes the model could not use tools" in verdict.message) == ("Working", True)


@pytest.mark.parametrize(("spec", "reason"), [({}, "Working"), ({"identity": {"header": "X-User"}}, "RestartNeeded")])
def test_flushing_is_false_while_an_older_library_ignores_the_identity(spec, reason):
    subject = subject_of(flush={}, **spec)
    assert flushing(subject, runs_of(subject, flushes={"completed": 3}, notes={"olderLibrary": 1})).reason == reason
