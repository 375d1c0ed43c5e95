"""One ClusterLearnErasure reaches every workload, and says what it could not."""

import copy
import itertools
import json
from datetime import timedelta

import pytest

from learnpolicy.layout import user_key
from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.controller.cluster_erasure import outcome, record
from tests.support.api import Stopped
from tests.support.controller import NAMESPACE, Controller, orders_of
from tests.support.erasing import (
    ALICE,
    KIND,
    S3,
    TEAM_A,
    add_tenant,
    erase,
    holding_the_id,
    incomplete,
    ready,
    receipt,
    remove_tenant,
    status,
    work,
)


@pytest.fixture
def two(cluster):
    """A workload under a cluster policy, and in another namespace one under a LearnPolicy."""
    cluster.cluster_policy()
    cluster.deployment()
    add_tenant(cluster, "other", team="b", maxEntries=5)


@pytest.fixture
def shipping(cluster):
    cluster.cluster_policy(archive={"s3": S3})
    cluster.deployment()
    add_tenant(cluster, "old")


def test_workloads_under_either_kind_of_policy_are_erased_at_once_and_the_receipt_outlives_all(cluster, two):
    cluster.deployment("database", labels={}, claim=None)
    erase(cluster, ttlSecondsAfterFinished=60)
    assert len(cluster.active_jobs()) == 2
    assert ready(cluster) == ("Running", "Unknown", "Running")
    assert {(where, task.request.user_id) for where, task in work(cluster)} == {(NAMESPACE, ALICE), ("other", ALICE)}
    assert ready(cluster) == ("Completed", "True", "Completed")
    assert status(cluster)["workloads"] == {"total": 2, "completed": 2, "partial": 0, "waiting": 0, "held": 0}
    cluster.wait(seconds=60)
    remove_tenant(cluster, "other")
    kept = receipt(cluster)
    assert (kept.name, kept.user_key, kept.entries, kept.phase) == ("ticket", user_key(ALICE), 4, "Completed")
    assert kept.deadline - kept.created == timedelta(days=30)
    assert holding_the_id(cluster) == set()


def test_only_the_selected_namespaces_are_erased(cluster, two):
    erase(cluster, namespaceSelector=TEAM_A)
    assert [where for where, _ in work(cluster)] == [NAMESPACE]
    assert status(cluster)["workloads"]["total"] == 1


@pytest.mark.parametrize("labels", [{"team": "c"}, {"kubernetes.io/metadata.name": "mistyped"}])
def test_a_selector_that_matches_nothing_fails_and_leaves_the_name_free(cluster, shipping, labels):
    erase(cluster, namespaceSelector={"matchLabels": labels})
    assert work(cluster, found=["old/deployment.support"]) == []
    assert ready(cluster) == ("Failed", "False", "NoWorkloads")
    assert "matches no namespace" in status(cluster)["conditions"][0]["message"]
    cluster.delete(KIND, "ticket", None)
    erase(cluster)
    assert (len(work(cluster)), ready(cluster)[0]) == (2, "Completed")


def test_an_unknown_user_is_no_success(cluster, two):
    erase(cluster)
    work(cluster, result=Result(not_found=True))
    assert ready(cluster) == ("Failed", "False", "NothingFound")
    assert "check the spelling" in receipt(cluster).message


def test_a_name_runs_once_and_is_refused_for_another_user_or_selector(cluster, two):
    erase(cluster)
    work(cluster)
    first = status(cluster)
    for spec in ({"userId": "bob"}, {"namespaceSelector": TEAM_A}, {"namespaceSelector": {}}):
        cluster.delete(KIND, "ticket", None)
        cluster.restart()
        erase(cluster, **spec)
        assert not cluster.active_jobs()
        assert ready(cluster)[2] == ("ReceiptConflict" if any(spec.values()) else "Completed")
    assert "nothing was done now" in status(cluster)["conditions"][0]["message"]
    assert (status(cluster)["entries"], status(cluster)["completionTime"]) == (4, first["completionTime"])


def test_deleting_it_midway_stops_its_jobs_and_applying_it_again_visits_every_workload(cluster, two):
    """The person may have used the agents since, and the receipt will have the later request's time."""
    erase(cluster)
    work(cluster, but="other")
    cluster.delete(KIND, "ticket", None)
    assert holding_the_id(cluster) == set()
    erase(cluster, userId="bob")
    assert ready(cluster) == ("Failed", "False", "ReceiptConflict")
    cluster.delete(KIND, "ticket", None)
    erase(cluster)
    assert sorted(where for where, _ in work(cluster)) == [NAMESPACE, "other"]
    assert status(cluster)["entries"] == 4


def test_a_hold_delays_only_its_workload_past_a_restart_and_the_deadline(cluster, two):
    erase(cluster, deadline=(cluster.api.now() + timedelta(hours=1)).isoformat())
    cluster.policy(namespace="other", legalHold=True)
    assert [where for where, _ in work(cluster)] == [NAMESPACE]
    assert (ready(cluster), status(cluster)["entries"]) == (("Waiting", "False", "LegalHold"), 2)
    assert holding_the_id(cluster) == {(KIND, None)}
    cluster.restart()
    cluster.wait(hours=1)
    assert ready(cluster) == ("Waiting", "False", "Overdue")
    assert incomplete(cluster) == {"other/deployment/support": ("Held", "LegalHold")}
    cluster.policy(namespace="other", legalHold=False)
    assert [where for where, _ in work(cluster)] == ["other"]
    assert (ready(cluster)[0], status(cluster)["entries"]) == ("Completed", 4)


def test_a_record_too_large_to_save_leaves_the_jobs_as_the_record(cluster, two, monkeypatch):
    monkeypatch.setattr(record, "MAX_BYTES", 10)
    erase(cluster)
    work(cluster, but="other")
    cluster.restart()
    assert [where for where, _ in work(cluster)] == ["other"]
    assert status(cluster)["entries"] == 4


def test_a_workload_that_appears_meanwhile_is_erased_even_if_the_watch_missed_it(cluster, two):
    erase(cluster)
    cluster.tenant("new")
    cluster.deployment(namespace="new")
    cluster.tenant("unseen")
    watch, cluster.api.watch = cluster.api.watch, lambda body, deleted: None
    cluster.deployment(namespace="unseen")
    cluster.api.watch = watch
    assert {where for where, _ in work(cluster)} == {NAMESPACE, "other", "new", "unseen"}
    assert status(cluster)["workloads"]["completed"] == 4


def test_a_failing_job_is_named_and_tried_again(cluster, two):
    erase(cluster)
    work(cluster, but="other")
    work(cluster, result=Result(problems=[Problem(step="erase", reason="BucketUnreachable", message="Down")]))
    assert incomplete(cluster) == {"other/deployment/support": ("Waiting", "BucketUnreachable")}
    cluster.wait(minutes=5)
    work(cluster)
    assert ready(cluster)[0] == "Completed"


def test_what_no_job_may_touch_is_named(cluster, two):
    add_tenant(cluster, "audited", mode="Audit")
    add_tenant(cluster, "left", maxEntries=5)
    cluster.delete("LearnPolicy", "support", "left")
    cluster.deployment("diskless", claim=None)
    bare = {"metadata": {"labels": {"governed": "yes"}}, "spec": {"containers": [{"name": "agent", "image": "agent"}]}}
    cluster.apply("Pod", "bare", **bare, status={"phase": "Running"})
    cluster.policy("mistyped")
    erase(cluster)
    assert {where for where, _ in work(cluster)} == {NAMESPACE, "other"}
    assert ready(cluster) == ("Partial", "False", "Partial")
    assert {name: reason for name, (_, reason) in incomplete(cluster).items()} == {
        "audited/deployment/support": "Audited",
        "left/deployment/support": "NoLongerCovered",
        "ns/deployment/diskless": "NoVolume",
        "ns/deployment/mistyped": "TargetNotFound",
        "ns/pod/bare": "PodNotCovered",
    }
    assert len(receipt(cluster).incomplete) == 5


def test_a_policy_that_cannot_be_read_is_waited_for(cluster, two):
    cluster.policy(namespace="other", maxEntries="many")
    erase(cluster)
    work(cluster)
    assert incomplete(cluster) == {"other/deployment/support": ("Waiting", "InvalidSpec")}


def test_the_list_is_bounded_and_says_how_many_are_left_off(cluster):
    for number in range(53):
        cluster.policy(f"absent-{number}")
    erase(cluster)
    assert (len(status(cluster)["incomplete"]), status(cluster)["incompleteOmitted"]) == (50, 3)


def test_a_teams_file_names_cannot_make_the_receipt_too_large_to_write():
    partial = record.Progress(state="Partial", reason="Partial", message="\x01" * 1000)
    listed = outcome.incomplete([outcome.Line("team", f"deployment/{n}", partial) for n in range(600)])
    kept = outcome.for_receipt(listed)
    assert len(kept) > 100
    assert sum(len(each.model_dump_json()) for each in kept) < 1_000_000


def test_the_receipt_and_the_status_do_not_repeat_the_id(cluster, two):
    erase(cluster, "erase-alice", userId="alice")
    work(cluster, result=Result(erased=1, out_of_reach=["/sessions/alice"]))
    assert "/sessions/*" in json.dumps(status(cluster, "erase-alice"))
    assert "alice" not in json.dumps(cluster.api.all("ConfigMap"))


def test_workloads_that_share_a_directory_make_each_other_partial_only_if_one_is_not_erased(cluster, shipping):
    cluster.deployment("twin")
    erase(cluster)
    spared = {task.origin.workload: task.spared for where, task in work(cluster) if where == NAMESPACE}
    assert spared == {
        "deployment.support": ["ns/deployment.twin", "ns/*"],
        "deployment.twin": ["ns/deployment.support", "ns/*"],
    }
    assert ready(cluster)[0] == "Completed"
    cluster.deployment("stranger", labels={})
    erase(cluster, "again")
    work(cluster)
    assert set(incomplete(cluster, "again")) == {"ns/deployment/support", "ns/deployment/twin"}


def test_a_job_that_a_tenant_deletes_and_copies_is_not_believed(cluster, two):
    erase(cluster)
    work(cluster, but="other")
    job = copy.deepcopy(*cluster.active_jobs())
    name = job["metadata"]["name"]
    cluster.api.remove("Job", "other", name)
    cluster.finish(cluster.api.put("Job", "other", name, metadata=job["metadata"] | {"uid": "copy"}, spec=job["spec"]))
    cluster.wait(seconds=10)
    assert ready(cluster)[0] != "Completed"
    assert ([where for where, _ in work(cluster)], status(cluster)["entries"]) == (["other"], 4)


def test_a_tenants_own_erasure_of_the_same_name_does_not_pass_for_it(cluster, two):
    target = {"kind": "Deployment", "name": "support"}
    cluster.apply("LearnErasure", "ticket", "other", spec={"targetRef": target, "userId": "nobody"})
    (job,) = cluster.active_jobs()
    erase(cluster)
    owner = {
        "apiVersion": "learnpolicy.dev/v1alpha1",
        "uid": cluster.api.objects[KIND, None, "ticket"]["metadata"]["uid"],
    }
    owned = job["metadata"] | {"ownerReferences": [*job["metadata"]["ownerReferences"], owner]}
    cluster.apply("Job", job["metadata"]["name"], "other", metadata=owned)
    requests = [(task.request.name, task.request.user_id) for where, task in work(cluster) if where == "other"]
    assert requests == [("ticket", "nobody"), ("ClusterLearnErasure/ticket", ALICE)]


def test_a_controller_that_stops_after_any_write_ends_with_the_same_receipt():
    for writes in itertools.count():
        cluster = Controller()
        cluster.cluster_policy(archive={"s3": S3})
        cluster.deployment()
        cluster.run_jobs()
        cluster.api.stop_after(writes)
        try:
            erase(cluster)
            work(cluster, found=["old/deployment.support"])
        except Stopped:
            cluster.restart()
        else:
            break
        for _ in range(3):
            work(cluster, found=["old/deployment.support"])
            cluster.wait(seconds=30)
        kept = receipt(cluster)
        assert (ready(cluster)[0], kept.entries, kept.workloads.completed) == ("Completed", 4, 2), writes
        assert "Job" not in dict(holding_the_id(cluster)), writes
        assert record.load(cluster.api, "operator", "ticket") is None, writes
    assert writes > 15


def test_a_hold_stops_a_job_that_was_made_just_before_a_restart(cluster):
    cluster.deployment()
    cluster.policy()
    cluster.run_jobs()
    cluster.api.stop_after(0)
    with pytest.raises(Stopped):
        erase(cluster)
    cluster.restart()
    assert [orders_of(job).action for job in cluster.active_jobs()] == ["erase"]
    cluster.policy(legalHold=True)
    assert work(cluster) == []


def test_the_calls_to_the_api_server_grow_no_faster_than_the_workloads():
    def calls(workloads):
        cluster, made = Controller(), []
        cluster.cluster_policy()
        for number in range(workloads):
            add_tenant(cluster, f"team-{number}")
        for name in ("get", "each", "create", "merge", "edit", "set_status", "delete"):
            method = getattr(cluster.api, name)
            setattr(cluster.api, name, lambda *a, method=method, **k: made.append(a) or method(*a, **k))
        erase(cluster)
        assert len(cluster.active_jobs()) == min(workloads, 10)
        work(cluster)
        assert status(cluster)["workloads"]["completed"] == workloads
        return len(made)

    assert calls(20) <= 11 * calls(2)


@pytest.mark.parametrize("spec", [{"userId": ""}, {"userId": "\u00a0"}, {"deadline": "soon"}])
def test_a_spec_that_cannot_be_read_fails_and_changes_nothing(cluster, two, spec):
    erase(cluster, **spec)
    assert (work(cluster), receipt(cluster)) == ([], None)
    assert ready(cluster) == ("Failed", "False", "InvalidSpec")
    assert next(iter(spec)) in status(cluster)["conditions"][0]["message"]


@pytest.mark.parametrize(("namespace", "is_named"), [(NAMESPACE, True), ("other", False)])
def test_a_selected_agent_with_no_policy_is_named_as_not_searched(cluster, two, namespace, is_named):
    cluster.deployment("rogue", labels={}, claim=None, namespace=namespace, image="praisonai")
    erase(cluster, namespaceSelector=TEAM_A)
    work(cluster)
    said = f"Not searched, since no policy covers what may be an agent: {namespace}/Deployment/rogue"
    assert (receipt(cluster).phase, said in receipt(cluster).message) == ("Completed", is_named)
