"""storage.claimName."""

import copy

import pytest
from pydantic import ValidationError

from learnpolicy_operator.api.policy import ClusterLearnPolicySpec
from tests.support.controller import NAMESPACE
from tests.unit.operator.test_kinds import owned_by, patch_for
from tests.unit.operator.test_restarts import restarted, running

LENT = {"claimName": "data", "paths": ["/data", "/home/.praisonai"]}
METADATA = owned_by("ReplicaSet", "support-1", "apps") | {"labels": {"pod-template-hash": "1"}}


def admitted(cluster, pod=None):
    template = cluster.api.all("Deployment")[0]["spec"]["template"]
    pod = copy.deepcopy(pod or {"metadata": METADATA, "spec": template["spec"]})
    for path, value in patch_for(cluster, pod["metadata"], pod["spec"]).items():
        *steps, last = path.split("/")[1:]
        parent = pod
        for step in steps:
            parent = parent[int(step) if step.isdigit() else step]
        parent[last] = value
    return pod


def mounts(pod):
    return {m["mountPath"]: m["subPath"] for m in pod["spec"]["containers"][0]["volumeMounts"] if "subPath" in m}


def test_the_claim_is_mounted_where_no_claim_is_and_jobs_visit_it_there(cluster):
    cluster.deployment(claim=None)
    cluster.policy(storage=LENT)
    pod = admitted(cluster)
    assert mounts(pod) == {"/data": "data", "/home/.praisonai": "home/.praisonai"}
    assert len(pod["spec"]["containers"][0]["volumeMounts"]) == 4
    assert admitted(cluster, pod) == pod
    assert [task.paths for task in cluster.run_jobs()] == [["/volume/data", "/volume/home/.praisonai"]]
    cluster.deployment(claim="own")
    assert list(mounts(admitted(cluster))) == ["/home/.praisonai"]


def test_a_claim_that_does_not_exist_keeps_no_pod_from_starting(cluster):
    running(cluster, claim=None)
    cluster.policy(storage=LENT | {"claimName": "typo"}, rollout="Auto")
    assert (mounts(admitted(cluster)), restarted(cluster)) == ({}, False)
    assert cluster.condition("Ready")["reason"] == "ClaimNotFound"


def test_a_pod_without_the_mount_is_not_ready_and_is_replaced_only_when_asked(cluster):
    cluster.deployment(claim=None, replicas=1)
    cluster.policy()
    cluster.apply("Pod", "pod", **admitted(cluster))
    cluster.policy(storage=LENT)
    assert not restarted(cluster)
    assert "lack the mount of claim data" in cluster.condition("Ready")["message"]
    cluster.policy(storage=LENT, rollout="Auto")
    assert restarted(cluster)


@pytest.mark.parametrize(
    ("mode", "replicas", "suits"),
    [("ReadWriteOnce", 1, True), ("ReadWriteOnce", 2, False), ("ReadWriteMany", 2, True), ("ReadOnlyMany", 1, False)],
)
def test_the_access_mode_must_suit_the_replicas(cluster, mode, replicas, suits):
    cluster.apply("PersistentVolumeClaim", "data", spec={"accessModes": [mode]})
    cluster.deployment(claim=None, replicas=replicas)
    cluster.policy(storage=LENT)
    assert (cluster.condition("Injected")["reason"] != "ClaimAccessMode") == suits


def test_a_hold_covers_another_workload_that_is_lent_the_same_directory(cluster):
    for name in ("support", "twin"):
        cluster.deployment(name, claim=None)
    cluster.policy(storage=LENT, archive={"purgeAfterDays": 1})
    cluster.policy("twin", storage=LENT, legalHold=True)
    assert {tuple(task.holds) for task in cluster.run_jobs()} == {(f"LearnPolicy/{NAMESPACE}/twin",)}


def test_a_cluster_policy_lends_nothing():
    with pytest.raises(ValidationError, match="that workload's LearnPolicy"):
        ClusterLearnPolicySpec.model_validate({"selector": {"matchLabels": {"a": "b"}}, "storage": LENT})
