"""Replacing a pod destroys the data that is on no claim."""

import copy
from datetime import timedelta

import pytest

from learnpolicy_operator.cluster.injection import INSTALLER
from tests.support.pods import restarted, running

HOME = [{"name": "PRAISONAI_HOME", "value": "/data/.praisonai"}]
OFF_CLAIM = {
    "emptyDir": {"claim": None},
    "memory beside the claim": {"workingDir": "/app", "env": HOME},
    "no known directory": {"workingDir": ""},
}


@pytest.mark.parametrize("deployment", OFF_CLAIM.values(), ids=OFF_CLAIM)
def test_data_on_no_claim_is_restarted_only_under_an_explicit_auto(cluster, deployment):
    running(cluster, **deployment)
    cluster.policy(maxEntries=5)
    assert not restarted(cluster)
    injected = cluster.condition("Injected")
    assert (injected["reason"], "rollout: Auto" in injected["message"]) == ("RestartWouldLoseData", True)
    cluster.policy(maxEntries=5, rollout="Auto")
    assert restarted(cluster)


def test_it_is_never_restarted_under_a_hold_even_one_whose_policy_is_gone(cluster):
    running(cluster, claim=None)
    cluster.cluster_policy(legalHold=True, rollout="Auto")
    cluster.delete("ClusterLearnPolicy", "rules", None)
    cluster.policy(rollout="Auto")
    assert not restarted(cluster)
    assert "ClusterLearnPolicy/rules has a legal hold" in cluster.condition("Injected")["message"]
    cluster.cluster_policy(legalHold=False)
    assert restarted(cluster)


def test_a_hold_that_the_watch_has_missed_is_found_before_the_restart(cluster):
    running(cluster, claim=None)
    cluster.policy(rollout="Auto")
    watch, cluster.api.watch = cluster.api.watch, lambda body, deleted: None
    cluster.cluster_policy(legalHold=True)
    cluster.api.watch = watch
    assert not restarted(cluster)


def test_the_advice_to_restart_by_hand_says_what_that_would_lose(cluster):
    running(cluster, claim=None)
    cluster.policy(rollout="Manual")
    assert "/data/.praisonai is on no claim" in cluster.condition("Injected")["message"]


def test_data_on_a_claim_is_restarted_by_default_and_under_a_hold(cluster):
    running(cluster)
    cluster.policy(legalHold=True)
    assert restarted(cluster)


@pytest.mark.parametrize(
    ("has_run", "claim", "spec", "kept"),
    [
        (True, None, {}, True),
        (True, None, {"rollout": "Manual"}, True),
        (True, None, {"rollout": "Auto", "legalHold": True}, True),
        (True, None, {"rollout": "Auto"}, False),
        (True, "data", {"legalHold": True}, False),
        (False, None, {"legalHold": True}, False),
    ],
)
def test_a_pod_stuck_on_our_init_container_is_deleted_only_if_no_data_goes_with_it(cluster, has_run, claim, spec, kept):
    """After a node restarts, the init containers of a pod that has been running run again."""
    ended = {"terminated": {"exitCode": 1}}
    agent = {
        "name": "agent",
        "state": {"waiting": {"reason": "PodInitializing"}},
        "lastState": ended if has_run else {},
    }
    statuses = {"initContainerStatuses": [{"name": INSTALLER, "state": ended}], "containerStatuses": [agent]}
    running(cluster, statuses, claim=claim)
    cluster.policy(**spec)
    (rollout,) = cluster.worker.world.catalog.rollouts
    rollout.block.since = cluster.api.now() - timedelta(seconds=10)
    cluster.policy(**spec, maxEntries=5)
    assert bool(cluster.api.all("Pod")) == kept
    assert ("Pod pod is not deleted" in cluster.condition("Injected")["message"]) == kept


def test_a_claim_in_one_container_does_not_vouch_for_the_same_path_in_another(cluster):
    running(cluster)
    spec = copy.deepcopy(cluster.api.all("Deployment")[0]["spec"])
    pod, mounts = spec["template"]["spec"], [{"name": "scratch", "mountPath": "/data"}]
    pod["containers"].append({"name": "second", "image": "agent", "workingDir": "/data", "volumeMounts": mounts})
    pod["volumes"].append({"name": "scratch", "emptyDir": {}})
    cluster.apply("Deployment", "support", spec=spec)
    cluster.policy(containers=["agent", "second"], legalHold=True)
    cluster.run_jobs()
    assert cluster.condition("Injected")["reason"] == "RestartWouldLoseData"
    assert cluster.api.all("Deployment")[0]["spec"] == spec
