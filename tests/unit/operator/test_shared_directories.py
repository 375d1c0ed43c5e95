"""A hold on one workload holds for every workload that keeps its data in the same directory."""

from copy import deepcopy

import pytest

from learnpolicy_operator.controller.recording import holds
from tests.support.controller import NAMESPACE

S3 = {"bucket": "archive"}
TWIN, RULES = "LearnPolicy/ns/twin", "ClusterLearnPolicy/rules"
ERASURE = {"targetRef": {"kind": "Deployment", "name": "support"}, "userId": "alice"}


@pytest.fixture
def sharing(cluster):
    cluster.deployment(labels={})
    cluster.deployment("twin")
    cluster.policy(archive={"purgeAfterDays": 30})
    cluster.run_jobs()
    return cluster


def orders(cluster):
    """What the latest Job of the older workload was told."""
    task = [task for task in cluster.run_jobs() if task.origin.workload == "deployment.support"][-1]
    return task.holds, task.releases


@pytest.mark.parametrize("mode", ["Enforce", "Audit"])
def test_the_newer_policys_hold_stops_purge_and_erasure_until_it_is_lifted(sharing, mode):
    sharing.policy("twin", legalHold=True, mode=mode)
    assert orders(sharing) == ([TWIN], [])
    sharing.apply("LearnErasure", "one", spec=ERASURE)
    assert TWIN in sharing.condition("Ready", "one", "LearnErasure")["message"]
    assert sharing.run_jobs() == []
    sharing.policy("twin", legalHold=False, mode=mode)
    tasks = [task for task in sharing.run_jobs() if not task.dry_run]
    assert sorted((task.action, task.holds, task.releases) for task in tasks) == [
        ("erase", [], [TWIN]),
        ("prune", [], [TWIN]),
    ]


def test_it_outlives_its_policy_and_its_workload_and_can_still_be_lifted(sharing):
    sharing.policy("twin", legalHold=True)
    sharing.delete("LearnPolicy", "twin")
    sharing.delete("Deployment", "twin")
    sharing.restart()
    assert orders(sharing) == ([TWIN], [])
    sharing.policy("twin", legalHold=False)
    assert orders(sharing) == ([], [TWIN])
    sharing.delete("LearnPolicy", "twin")
    assert orders(sharing) == ([], [])


def test_a_remembered_hold_reaches_a_workload_that_comes_later(cluster):
    cluster.deployment("twin")
    cluster.policy("twin", legalHold=True)
    cluster.delete("LearnPolicy", "twin")
    cluster.deployment()
    cluster.policy(archive={"purgeAfterDays": 30})
    assert orders(cluster) == ([TWIN], [])


def test_a_cluster_policys_hold_on_the_other_workload_holds_and_can_be_lifted(sharing):
    sharing.cluster_policy(legalHold=True)
    assert orders(sharing) == ([RULES], [])
    sharing.cluster_policy(legalHold=False)
    assert orders(sharing) == ([], [RULES])


def test_what_a_cluster_policy_keeps_for_the_other_workload_is_not_purged_sooner(sharing):
    sharing.cluster_policy(archive={"purgeAfterDays": 2555})
    days = {task.origin.workload: task.purge_after_days for task in sharing.run_jobs()}
    assert days == {"deployment.support": 2555, "deployment.twin": 2555}


def test_the_sweep_spares_a_workload_that_is_held_through_its_directory(sharing):
    sharing.policy("twin", legalHold=True)
    sharing.cluster_policy(selector={"matchLabels": {"no": "pod"}}, archive={"s3": S3, "purgeAfterDays": 30})
    (sweep,) = [task for task in sharing.run_jobs() if task.action == "sweep"]
    assert sweep.spared == ["ns/deployment.support", "ns/deployment.twin"]


def test_a_hold_that_the_watch_has_missed_is_found_before_a_purge_starts(sharing):
    watch, sharing.api.watch = sharing.api.watch, lambda body, deleted: None
    sharing.policy("twin", legalHold=True)
    sharing.api.watch = watch
    sharing.policy(archive={"purgeAfterDays": 1})
    assert [task.holds for task in sharing.run_jobs()] == [[TWIN]]


@pytest.mark.parametrize(
    "elsewhere",
    [{"workingDir": "/data/twin"}, {"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": "twin"}]}],
)
def test_another_directory_on_the_same_claim_is_not_held(cluster, elsewhere):
    cluster.deployment()
    cluster.deployment("twin", **elsewhere)
    cluster.policy("twin", legalHold=True)
    cluster.policy(archive={"purgeAfterDays": 30})
    assert orders(cluster) == ([], [])
    assert cluster.api.objects["LearnPolicy", NAMESPACE, "twin"]["status"]["effective"]["legalHold"]["value"]


def test_a_statefulset_shares_with_a_workload_that_names_one_of_its_claims(cluster):
    cluster.apply("PersistentVolumeClaim", "data-twin-0", spec={}, status={"phase": "Bound"})
    cluster.deployment(claim="data-twin-0")
    spec = deepcopy(cluster.api.objects["Deployment", NAMESPACE, "support"]["spec"])
    spec["template"]["spec"]["volumes"], spec["volumeClaimTemplates"] = [], [{"metadata": {"name": "data"}}]
    cluster.apply("StatefulSet", "twin", spec=spec, status={})
    cluster.policy(archive={"purgeAfterDays": 30})
    cluster.run_jobs()
    cluster.policy("twin", targetRef={"kind": "StatefulSet", "name": "twin"}, legalHold=True)
    assert orders(cluster) == ([TWIN], [])


def test_workloads_whose_claims_differ_in_a_number_do_not_reconcile_each_other(cluster, monkeypatch):
    cluster.cluster_policy(maxEntries=5)
    cluster.deployment("one", claim="customer-1")
    reconciled, reconcile = [], cluster.worker._reconcile
    monkeypatch.setattr(cluster.worker, "_reconcile", lambda on: reconciled.append(on.key.name) or reconcile(on))
    cluster.deployment("two", claim="customer-2")
    assert {"one", "two"}.intersection(reconciled) == {"two"}


def test_a_store_path_inside_the_other_workloads_directory_is_shared(cluster):
    cluster.deployment()
    cluster.deployment("twin", workingDir="/data/twin")
    cluster.policy("twin", legalHold=True, storage={"storePaths": ["/data/.praisonai/learn/shared"]})
    cluster.policy(archive={"purgeAfterDays": 30})
    assert orders(cluster) == ([TWIN], [])


def test_a_hold_that_there_is_no_room_to_remember_holds_the_directory_and_can_be_lifted(sharing, monkeypatch):
    monkeypatch.setattr(holds, "MAX_HOLDS", 0)
    sharing.policy("twin", legalHold=True)
    assert sharing.condition("Ready", "twin")["reason"] == "TooManyHolds"
    assert orders(sharing) == ([TWIN], [])
    sharing.policy("twin", legalHold=False)
    assert orders(sharing) == ([], [TWIN])


KEEPERS = {
    "a cluster policy's time": (lambda c: c.cluster_policy(archive={"purgeAfterDays": 2555}), (2555, [])),
    "a cluster policy's hold": (lambda c: c.cluster_policy(legalHold=True), (30, [RULES])),
    "a hold in Audit": (lambda c: c.policy("twin", legalHold=True, mode="Audit"), (30, [TWIN])),
}
INSIDE = {"volumeMounts": [{"name": "data", "mountPath": "/data", "subPath": ".praisonai/learn"}]}


def successor_orders(cluster, **container):
    cluster.run_jobs()
    cluster.deployment(labels={}, **container)
    cluster.policy(archive={"purgeAfterDays": 30})
    task = [task for task in cluster.run_jobs() if task.origin.workload == "deployment.support"][-1]
    return task.purge_after_days, task.holds


@pytest.mark.parametrize(("keep", "expected"), KEEPERS.values(), ids=KEEPERS)
@pytest.mark.parametrize(("before", "after"), [({}, {}), (INSIDE, {}), ({}, INSIDE)])
def test_a_workload_of_another_name_inherits_what_kept_its_directory(cluster, keep, expected, before, after):
    cluster.deployment("twin", **before)
    keep(cluster)
    cluster.delete("Deployment", "twin")
    cluster.restart()
    assert successor_orders(cluster, **after) == expected


def test_a_later_workload_in_another_directory_inherits_nothing(cluster):
    cluster.deployment("twin")
    cluster.cluster_policy(archive={"purgeAfterDays": 2555}, legalHold=True)
    cluster.delete("Deployment", "twin")
    assert successor_orders(cluster, workingDir="/data/other") == (30, [])


def test_a_hold_on_a_workload_that_is_gone_stops_the_purge_of_the_directory_that_it_left(cluster):
    cluster.deployment("twin")
    cluster.policy("twin")
    cluster.delete("Deployment", "twin")
    assert successor_orders(cluster) == (30, [])
    cluster.policy("twin", legalHold=True)
    assert orders(cluster) == ([TWIN], [])
