"""A status that is current: what the pods report now, how old the rest is, and what an audit has found."""

import json
import time
from datetime import timedelta

import pytest

from learnpolicy_operator.api.kinds import KINDS
from learnpolicy_operator.api.result import PodReports, Problem, Result
from learnpolicy_operator.cli.commands import current_status
from tests.support.controller import NAMESPACE
from tests.support.metrics import metric
from tests.support.pod_reports import leave
from tests.support.records import snapshot
from tests.support.remembering import waiting

SUPPORT = ("deployment/support", "-n", NAMESPACE)
WORKING = Result(reports=PodReports(processes=1, flushes={"completed": 1}, last_flush="completed"))
FAILING = Result(reports=PodReports(processes=1, flushes={"error": 1}, last_flush="error"))
DOOMED = Result(dry_run=True, stores=2, entries=4, evicted={"age": 3}, purged=1)
LOSS = "would evict 3 entries (age 3) from 2 stores, leaving 4, and purge 1"


def pod_reports(data, outcome):
    fields = {"flushes": {outcome: 7}, "lastFlush": outcome, "lastFlushDetail": "AuthenticationError (HTTP 401)"}
    leave(data, "pod", updatedAt=time.time(), flushEnabled=True, **fields)


def status_of(cluster, name="support"):
    key = ("ClusterLearnPolicy", None, name) if name == "rules" else ("LearnPolicy", NAMESPACE, name)
    return cluster.api.objects[key]["status"]


@pytest.mark.parametrize("own_policy", [True, False])
@pytest.mark.parametrize(
    ("stored", "now", "code", "said"), [(WORKING, "error", 1, "HTTP 401"), (FAILING, "completed", 0, "(Working)")]
)
def test_one_workload_is_judged_by_what_its_pods_report_now(
    cluster, caller, learnpolicy, own_policy, stored, now, code, said
):
    (cluster.policy if own_policy else cluster.cluster_policy)(flush={})
    cluster.run_jobs(stored)
    pod_reports(caller.volume(NAMESPACE) / ".praisonai", now)
    caller.may = lambda verb, resource, namespace: own_policy or namespace == NAMESPACE
    done = learnpolicy("status", *SUPPORT)
    assert (done.code, said in done.out, f"Flushes: 7 {now}" in done.out) == (code, True, True), done
    assert (len(caller.created), caller.readers()) == (1, [])


@pytest.mark.parametrize("own_policy", [True, False])
@pytest.mark.parametrize(("stored", "code"), [(WORKING, 0), (FAILING, 1)])
def test_whoever_may_start_no_reader_gets_the_stored_status_and_its_age(
    cluster, caller, learnpolicy, monkeypatch, own_policy, stored, code
):
    (cluster.policy if own_policy else cluster.cluster_policy)(flush={})
    cluster.run_jobs(stored)
    monkeypatch.setattr(current_status, "_now", lambda: cluster.api.now() + timedelta(minutes=20))
    caller.may = lambda verb, resource, namespace: verb in ("get", "list")
    done = learnpolicy("status", *SUPPORT)
    assert (done.code, "you may not create pods" in done.err, caller.created) == (code, True, [])
    assert ("Flushing=" in done.out, "20 min ago" in done.err) == (True, True), done


def test_an_answer_that_is_cut_short_does_not_replace_a_stored_failure(cluster, caller, learnpolicy):
    cluster.policy(flush={})
    cluster.run_jobs(FAILING)
    pod_reports(caller.volume(NAMESPACE) / ".praisonai", "completed")
    caller.answer_limit = 20
    done = learnpolicy("status", *SUPPORT)
    assert (done.code, "(Failing)" in done.out, "cut short" in done.err) == (1, True, True)


def test_with_no_cluster_the_reports_and_the_backlog_are_read_and_nothing_is_changed(learnpolicy, tmp_path):
    head = "apiVersion: learnpolicy.dev/v1alpha1\nkind: LearnPolicy\nmetadata: {name: support}\n"
    (tmp_path / "policy.yaml").write_text(head + "spec: {flush: {}}")
    data = tmp_path / "data"
    arguments = ("status", "--policy", str(tmp_path / "policy.yaml"), "--data", str(data))
    for outcome, code, said in (("completed", 0, "Flushing=True (Working)"), ("error", 1, "HTTP 401")):
        pod_reports(data, outcome)
        done = learnpolicy(*arguments)
        assert (done.code, said in done.out) == (code, True), done
    waiting(data, "alice", "Hello")
    before = snapshot(data)
    (document,) = json.loads(learnpolicy(*arguments, "--json").out)
    assert (document["status"]["reports"]["waitingMessages"], snapshot(data)) == (2, before)
    assert learnpolicy(*arguments, "-A").code == learnpolicy("status", "--data", str(data)).code == 2


@pytest.mark.parametrize("problems", [[], [Problem(step="prune", reason="StoreDamaged", message="Damaged")]])
def test_conditions_from_a_job_give_its_time_and_are_not_written_again(cluster, problems):
    cluster.deployment()
    cluster.policy(flush={}, prune={"schedule": "0 0 29 2 *"})
    cluster.run_jobs(WORKING.model_copy(update={"problems": problems}))
    status = json.loads(json.dumps(status_of(cluster)))
    when = f"(as of {status['lastPrune']['time'][:19]}Z)"
    dated = {each["type"] for each in status["conditions"] if when in each["message"]}
    assert dated == {"Ready", "Pruned", "Archived", "Flushing"}
    cluster.wait(minutes=30)
    cluster.restart()
    assert status_of(cluster) == status


def test_a_failing_flush_shows_in_the_columns_the_metrics_and_the_list(cluster, caller, learnpolicy):
    cluster.policy(flush={}, mode="Audit")
    cluster.run_jobs(FAILING)
    cluster.wait(seconds=5)
    for kind, name in zip(KINDS, ("support", "rules"), strict=False):
        paths, status = {heading: path for heading, _, path in kind.columns}, status_of(cluster, name)
        assert (paths["Mode"], paths["Flush"]) == (".status.mode", '.status.conditions[?(@.type=="Flushing")].reason')
        flushing = [each["reason"] for each in status["conditions"] if each["type"] == "Flushing"]
        assert (status["mode"], flushing) == ("Enforce", ["Failing"])
    assert metric(cluster, "flush_failing") == 1
    assert (learnpolicy("status", "-A").code, caller.created) == (1, [])


@pytest.mark.parametrize("own_policy", [True, False])
def test_an_audited_workload_says_so_and_what_it_would_lose(cluster, caller, learnpolicy, own_policy):
    cluster.cluster_policy(maxAgeDays=30, mode="Audit")
    if own_policy:
        cluster.policy(maxAgeDays=30, mode="Audit")
    assert LOSS not in learnpolicy("status", *SUPPORT).out
    cluster.run_jobs(DOOMED)
    cluster.wait(seconds=5)
    done = learnpolicy("status", *SUPPORT)
    assert (done.code, f"Ready=True (Audited): Enforcing {LOSS}" in done.out, caller.created) == (0, True, []), done
    assert f"ns/Deployment/support: Enforcing {LOSS}" in learnpolicy("status", "-A").out
    assert LOSS in learnpolicy("report").out
    caller.may = lambda verb, resource, namespace: own_policy or namespace == NAMESPACE
    assert LOSS in learnpolicy("status", *SUPPORT).out


def test_an_audit_beside_an_enforced_policy_says_what_it_would_take(cluster, caller, learnpolicy):
    cluster.cluster_policy("stricter", maxAgeDays=30, mode="Audit")
    assert "no Job has run under these settings" in learnpolicy("report").out
    cluster.run_jobs(DOOMED)
    done = learnpolicy("status", *SUPPORT)
    assert ("(Enforced)" in done.out, f"ClusterLearnPolicy/stricter: Enforcing {LOSS}" in done.out) == (True, True)
    (audited,) = json.loads(learnpolicy("report", "--json").out)["audited"]
    assert (audited["policy"], audited["evicted"], audited["purged"]) == ("ClusterLearnPolicy/stricter", 3, 1)
