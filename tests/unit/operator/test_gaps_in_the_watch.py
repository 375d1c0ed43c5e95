"""Nothing is destroyed under a hold that the watch has yet to bring."""

from contextlib import contextmanager

import pytest

from tests.support.controller import NAMESPACE, orders_of

PURGING = {"s3": {"bucket": "archives"}, "purgeAfterDays": 30}
TWIN, RULES = "LearnPolicy/ns/twin", "ClusterLearnPolicy/rules"


@contextmanager
def unwatched(cluster):
    watch, cluster.api.watch = cluster.api.watch, lambda body, deleted: None
    yield
    cluster.api.watch = watch


def holds_of_first_purge(cluster):
    cluster.policy(archive=PURGING)
    cluster.wait(seconds=2)
    tasks = [task for task in cluster.run_jobs() if task.origin.workload == "deployment.support"]
    return tasks[0].holds


@pytest.mark.parametrize("relabelled", ["workload", "namespace"])
def test_new_labels_hide_no_hold(cluster, relabelled):
    team = "a" if relabelled == "workload" else "b"
    cluster.cluster_policy(legalHold=True, namespaceSelector={"matchLabels": {"team": team}})
    cluster.deployment(labels={} if relabelled == "workload" else None)
    with unwatched(cluster):
        cluster.deployment()
        cluster.apply("Namespace", NAMESPACE, None, metadata={"labels": {"team": team}})
    assert holds_of_first_purge(cluster) == [RULES]


@pytest.mark.parametrize("before", [None, {"labels": {}}, {"claim": None}], ids=["new", "relabelled", "remounted"])
def test_a_neighbour_that_a_cluster_policy_has_come_to_hold(cluster, before):
    cluster.cluster_policy(legalHold=True)
    cluster.deployment(labels={})
    if before:
        cluster.deployment("twin", **before)
    with unwatched(cluster):
        cluster.deployment("twin")
    assert holds_of_first_purge(cluster) == [RULES]


@pytest.mark.parametrize("missed", ["the workload", "the policy", "both"])
def test_a_neighbour_with_a_hold_of_its_own(cluster, missed):
    steps = {
        "the workload": lambda: cluster.deployment("twin"),
        "the policy": lambda: cluster.policy("twin", legalHold=True, mode="Audit"),
    }
    cluster.deployment()
    for name in [name for name in steps if missed not in (name, "both")]:
        steps.pop(name)()
    with unwatched(cluster):
        for step in steps.values():
            step()
    assert holds_of_first_purge(cluster) == [TWIN]


def test_a_hold_on_a_workload_that_has_left_the_directory(cluster):
    cluster.deployment("twin")
    cluster.policy("twin")
    cluster.run_jobs()
    cluster.delete("Deployment", "twin")
    cluster.deployment()
    with unwatched(cluster):
        cluster.policy("twin", legalHold=True)
    assert holds_of_first_purge(cluster) == [TWIN]


def test_a_sweep_spares_what_a_new_hold_names(cluster):
    with unwatched(cluster):
        cluster.policy("twin", legalHold=True)
    cluster.cluster_policy(archive=PURGING)
    cluster.wait(seconds=2)
    assert [orders_of(job).spared for job in cluster.active_jobs("operator")] == [["ns/deployment.twin"]]
