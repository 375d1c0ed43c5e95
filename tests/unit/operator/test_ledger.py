"""The ledger survives upgrades and rollbacks, and one namespace's part of it is nothing to another."""

import json

import pytest

from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.cluster.ledger_store import LEDGER, LedgerStore
from tests.support.controller import NAMESPACE

GONE, LATER = "LearnPolicy/ns/gone", "LearnPolicy/ns/later"


def first_release_writes(cluster, *holds):
    ledger = {"format": 1, "rollouts": {}, "holds": {"ns/Deployment/support": list(holds)}, "clusterHolds": {}}
    return cluster.api.put("ConfigMap", "operator", LEDGER, data={"ledger.json": json.dumps(ledger)})


def stored_holds(cluster):
    return LedgerStore(cluster.api, "operator").load().holds


@pytest.fixture
def upgraded(cluster):
    cluster.api.objects = {key: body for key, body in cluster.api.objects.items() if key[0] != "ConfigMap"}
    written = first_release_writes(cluster, GONE)
    assert stored_holds(cluster) == {"ns/Deployment/support": [GONE]}  # As a new webhook replica reads it.
    cluster.restart()
    cluster.restart()
    cluster.deployment()
    cluster.policy()
    return written


def test_an_upgrade_keeps_the_holds_and_leaves_what_old_webhook_replicas_read(cluster, upgraded):
    assert [task.holds for task in cluster.run_jobs()] == [[GONE]]
    assert cluster.api.objects["ConfigMap", "operator", LEDGER] == upgraded


def test_a_hold_that_is_lifted_after_the_upgrade_stays_lifted(cluster, upgraded):
    cluster.policy("gone", targetRef={"kind": "Deployment", "name": "support"}, legalHold=False)
    cluster.delete("LearnPolicy", "gone")
    cluster.restart()
    assert stored_holds(cluster) == {}


def test_holds_from_before_and_during_a_rollback_all_stand(cluster, upgraded):
    cluster.policy(legalHold=True)
    cluster.delete("LearnPolicy", "support")
    first_release_writes(cluster, GONE, LATER)
    cluster.restart()
    assert stored_holds(cluster) == {"ns/Deployment/support": [GONE, LATER, "LearnPolicy/ns/support"]}


def test_a_reader_that_polls_the_ledger_sees_each_hold_come_and_go(cluster):
    store = LedgerStore(cluster.api, "operator")
    for held in (True, False, True):
        cluster.policy(legalHold=held)
        assert bool(store.load().holds) == held


def refuse_the_part(cluster):
    """Returns what ends the refusal."""
    put = cluster.api.put

    def refusing(kind, namespace, name, **fields):
        if name == f"{LEDGER}.{NAMESPACE}":
            raise ApiError(422, "too long")
        return put(kind, namespace, name, **fields)

    cluster.api.put, cluster.may_fail = refusing, {NAMESPACE}
    return lambda: setattr(cluster.api, "put", put)


def test_a_part_that_cannot_be_saved_fails_its_own_namespace_alone(cluster):
    cluster.deployment()
    cluster.policy(archive={"purgeAfterDays": 1})
    mend = refuse_the_part(cluster)
    cluster.policy(archive={"purgeAfterDays": 1}, legalHold=True)
    assert cluster.active_jobs() == []
    cluster.restart()
    cluster.tenant("other")
    cluster.deployment(namespace="other")
    cluster.policy(namespace="other", legalHold=True)
    assert [task.origin.namespace for task in cluster.run_jobs()] == ["other"]
    assert list(stored_holds(cluster)) == ["other/Deployment/support"]
    for _ in range(8):
        cluster.wait(minutes=1)
    assert cluster.condition("Ready")["reason"] == "ReconcileFailed"
    mend()
    cluster.wait(minutes=1)
    assert (len(cluster.run_jobs()), len(stored_holds(cluster))) == (1, 2)


def test_an_old_hold_is_not_lost_while_its_part_cannot_be_saved(cluster):
    first_release_writes(cluster, GONE)
    mend = refuse_the_part(cluster)
    cluster.restart()
    cluster.cluster_policy(legalHold=True)
    mend()
    cluster.restart()
    assert stored_holds(cluster) == {"ns/Deployment/support": [GONE]}
