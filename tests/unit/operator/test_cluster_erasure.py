"""One ClusterLearnErasure reaches every workload, and says what it could not."""

import copy
import json
from datetime import timedelta

import pytest

from learnpolicy.layout import user_key
from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.api.summary import SummaryReceipt, config_map_name
from learnpolicy_operator.controller.erasures import record
from tests.support.controller import NAMESPACE, orders_of

KIND, ALICE = "ClusterLearnErasure", "alice@example.com"
S3 = {"bucket": "archive", "secretName": "keys"}
TEAM_A = {"matchLabels": {"team": "a"}}


def erase(cluster, name="ticket", **spec):
    created = {"creationTimestamp": cluster.api.now().isoformat()}
    cluster.apply(KIND, name, None, metadata=created, spec={"userId": ALICE} | spec)


def work(cluster, found=(), result=None, but=None):
    """Lets the Jobs succeed, each erasing two entries. Returns the namespace and the orders of each that erased."""
    erased = []
    while jobs := [job for job in cluster.active_jobs() if job["metadata"]["namespace"] != but]:
        task = orders_of(jobs[0])
        if task.action == "erase":
            erased.append((jobs[0]["metadata"]["namespace"], task))
        rest = [each for each in sorted(found) if each > task.after]
        answers = {"erase": result or Result(erased=2), "survey": Result(found=rest[:1], more=len(rest) > 1)}
        cluster.finish(jobs[0], answers.get(task.action))
    cluster.wait(seconds=3)
    return erased


def status(cluster, name="ticket"):
    return cluster.api.objects[KIND, None, name]["status"]


def ready(cluster, name="ticket"):
    (condition,) = status(cluster, name)["conditions"]
    return status(cluster, name)["phase"], condition["status"], condition["reason"]


def incomplete(cluster, name="ticket"):
    listed = status(cluster, name).get("incomplete", ())
    return {f"{each['namespace']}/{each['workload']}": (each["state"], each["reason"]) for each in listed}


def receipt(cluster):
    found = cluster.api.objects.get(("ConfigMap", "operator", config_map_name("ticket")))
    return found and SummaryReceipt.from_config_map(found)


def holding_the_id(cluster):
    return {
        (kind, namespace) for (kind, namespace, _), body in cluster.api.objects.items() if ALICE in json.dumps(body)
    }


def add_tenant(cluster, namespace, team="a", **policy):
    cluster.tenant(namespace)
    cluster.apply("Namespace", namespace, None, metadata=labelled(cluster, namespace, team))
    cluster.deployment(namespace=namespace, labels={} if policy else None)
    if policy:
        cluster.policy(namespace=namespace, **policy)
    cluster.run_jobs()


def labelled(cluster, namespace, team):
    return cluster.api.objects["Namespace", None, namespace]["metadata"] | {"labels": {"team": team}}


def remove_tenant(cluster, namespace):
    for kind, home, name in [*cluster.api.objects]:
        if home == namespace:
            cluster.api.remove(kind, home, name)
    cluster.delete("Namespace", namespace, None)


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


def test_deleting_it_midway_stops_its_jobs_and_applying_it_again_goes_on(cluster, two):
    erase(cluster)
    work(cluster, but="other")
    cluster.delete(KIND, "ticket", None)
    assert holding_the_id(cluster) == set()
    erase(cluster, userId="bob")
    assert ready(cluster) == ("Failed", "False", "ReceiptConflict")
    cluster.delete(KIND, "ticket", None)
    erase(cluster)
    assert [where for where, _ in work(cluster)] == ["other"]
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


def test_the_receipt_and_the_status_do_not_repeat_the_id(cluster, two):
    erase(cluster, "erase-alice", userId="alice")
    work(cluster, result=Result(erased=1, out_of_reach=["/sessions/alice"]))
    assert "/sessions/*" in json.dumps(status(cluster, "erase-alice"))
    assert "alice" not in json.dumps(cluster.api.all("ConfigMap"))


def test_workloads_that_share_a_directory_make_each_other_partial_only_if_one_is_not_erased(cluster, shipping):
    cluster.deployment("twin")
    erase(cluster)
    spared = {task.origin.workload: task.spared for where, task in work(cluster) if where == NAMESPACE}
    assert spared == {"deployment.support": ["ns/deployment.twin"], "deployment.twin": ["ns/deployment.support"]}
    assert ready(cluster)[0] == "Completed"
    cluster.deployment("stranger", labels={})
    erase(cluster, "again")
    work(cluster)
    assert set(incomplete(cluster, "again")) == {"ns/deployment/support", "ns/deployment/twin"}


@pytest.mark.parametrize("has_policy", [False, True])
def test_the_claim_and_bucket_of_a_deleted_workload_are_erased_as_its_user(cluster, shipping, has_policy):
    if has_policy:
        cluster.policy(namespace="old", maxEntries=5)
    cluster.delete("Deployment", "support", "old")
    cluster.run_jobs()
    cluster.restart()
    erase(cluster)
    pod = cluster.active_jobs("old")[0]["spec"]["template"]["spec"]
    assert (pod["securityContext"]["runAsUser"], pod["volumes"][-1]["persistentVolumeClaim"]) == (
        1,
        {"claimName": "data"},
    )
    (task,) = [task for where, task in work(cluster, found=["old/deployment.support"]) if where != NAMESPACE]
    assert (task.paths, (task.s3 or task.earlier[0].s3).bucket) == (["/volume/.praisonai"], "archive")
    assert (ready(cluster)[0], status(cluster)["workloads"]["total"]) == ("Completed", 2)


@pytest.mark.parametrize(("labels", "phase"), [(None, "Completed"), ({}, "Partial")])
def test_a_deleted_workloads_claim_is_left_to_the_workload_that_has_it_now(cluster, shipping, labels, phase):
    cluster.delete("Deployment", "support")
    cluster.deployment("heir", labels=labels)
    erase(cluster)
    tasks = [
        task for where, task in work(cluster) if (where, task.origin.workload) == (NAMESPACE, "deployment.support")
    ]
    assert ([task.paths for task in tasks], ready(cluster)[0]) == ([[]], phase)


def test_a_deleted_workloads_databases_are_named(cluster):
    cluster.deployment(env=[{"name": "URL", "value": "postgresql://db/agent"}])
    cluster.policy(storage={"databases": [{"env": "URL"}]})
    cluster.run_jobs()
    cluster.delete("LearnPolicy", "support")
    cluster.delete("Deployment", "support")
    erase(cluster)
    work(cluster)
    assert "its databases" in status(cluster)["incomplete"][0]["message"]


@pytest.mark.parametrize("spec", [{}, {"namespaceSelector": TEAM_A}])
def test_the_prefixes_of_a_deleted_namespace_are_erased_from_the_operators(cluster, shipping, spec):
    add_tenant(cluster, "spared", team="b")
    remove_tenant(cluster, "old"), remove_tenant(cluster, "spared")
    cluster.restart()
    erase(cluster, **spec)
    found = ["ns/deployment.support", "old/deployment.support", "old/cronjob.forgotten", "spared/deployment.support"]
    ours = {f"{t.origin.namespace}/{t.origin.workload}" for where, t in work(cluster, found) if where == "operator"}
    assert ours == set(found[1:3] if spec else found[1:])
    assert (ready(cluster)[0], status(cluster)["workloads"]["total"]) == ("Completed", len(ours) + 1)


def test_a_prefix_that_may_not_be_selected_or_is_no_workloads_is_only_named(cluster, shipping):
    erase(cluster, namespaceSelector=TEAM_A)
    assert "operator" not in dict(work(cluster, found=["ancient/deployment.support", "ns/Relist.x"]))
    assert incomplete(cluster) == {
        "ancient/deployment/support": ("Partial", "LabelsUnknown"),
        "/clusterlearnpolicy/rules": ("Partial", "UnknownPrefix"),
    }


def test_a_namespace_that_is_deleted_meanwhile_has_its_prefix_erased(cluster, shipping):
    erase(cluster)
    work(cluster, but="old")
    remove_tenant(cluster, "old")
    assert [(where, task.origin.namespace) for where, task in work(cluster)] == [("operator", "old")]
    assert ready(cluster)[0] == "Completed"


@pytest.mark.parametrize("holder", ["cluster", "team"])
def test_a_hold_outlasts_its_namespace(cluster, shipping, holder):
    if holder == "cluster":
        cluster.cluster_policy("case", legalHold=True, namespaceSelector=TEAM_A, selector={"matchLabels": {"x": "y"}})
    else:
        cluster.policy(namespace="old", legalHold=True)
    remove_tenant(cluster, "old")
    erase(cluster)
    assert [where for where, _ in work(cluster, found=["old/deployment.support"])] == [NAMESPACE]
    assert incomplete(cluster) == {"old/deployment/support": ("Held", "LegalHold")}
    if holder == "cluster":
        cluster.cluster_policy("case", legalHold=False, selector={"matchLabels": {"x": "y"}})
        assert (len(work(cluster)), ready(cluster)[0]) == (1, "Completed")


def test_a_teams_own_bucket_is_named_and_never_visited_once_its_namespace_is_gone(cluster, two):
    add_tenant(cluster, "old", archive={"s3": {"bucket": "theirs"}})
    remove_tenant(cluster, "old")
    cluster.restart()
    erase(cluster)
    assert "operator" not in dict(work(cluster))
    assert "s3://theirs" in status(cluster)["incomplete"][0]["message"]
    cluster.delete("ConfigMap", "learnpolicy-departed.old", "operator")
    erase(cluster, "again")
    work(cluster)
    assert ready(cluster, "again")[0] == "Completed"


@pytest.mark.parametrize(("reason", "state"), [("NoCredentials", "Partial"), ("BucketUnreachable", "Waiting")])
def test_a_bucket_that_cannot_be_surveyed_is_named(cluster, shipping, reason, state):
    erase(cluster)
    cluster.finish(
        *cluster.active_jobs("operator"), Result(problems=[Problem(step="erase", reason=reason, message="")])
    )
    work(cluster)
    assert (ready(cluster)[0], incomplete(cluster)) == (state, {"/clusterlearnpolicy/rules": (state, reason)})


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
