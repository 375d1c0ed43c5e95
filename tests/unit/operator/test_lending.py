"""storage.claimName."""

import copy

import pytest
from pydantic import ValidationError

from learnpolicy_operator.api.policy import ClusterLearnPolicySpec
from learnpolicy_operator.cluster.objects.workload import claim_names
from tests.support.controller import NAMESPACE
from tests.support.pods import METADATA, admitted, restarted, running

LENT = {"claimName": "data", "paths": ["/data", "/home/.praisonai"]}
RUNNING = {"phase": "Running", "containerStatuses": [{"name": "agent", "state": {"running": {}}}]}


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


def lend_to_a_running_pod(cluster):
    cluster.deployment(claim=None, replicas=1)
    cluster.policy(storage=LENT)
    cluster.apply("Pod", "pod", **admitted(cluster), status=RUNNING)
    cluster.delete("Pod", "pod")


def block(cluster):
    pod, waiting = admitted(cluster), {"waiting": {"reason": "ErrImagePull"}}
    states = [{"name": "learnpolicy-install", "image": "ours", "state": waiting}]
    cluster.apply("Pod", "stuck", **pod, status={"initContainerStatuses": states})
    assert cluster.condition("Injected")["reason"] == "ImagePullFailed"


def lose_to_an_older_policy(cluster):
    target = {"kind": "Deployment", "name": "support"}
    older = {"creationTimestamp": "2020-01-01T00:00:00Z"}
    cluster.apply("LearnPolicy", "older", metadata=older, spec={"targetRef": target})
    assert cluster.condition("Ready")["reason"] == "Conflict"


def lose_the_directory(cluster):
    cluster.deployment("twin", claim=None)
    spec = {"targetRef": {"kind": "Deployment", "name": "twin"}, "storage": LENT}
    cluster.apply("LearnPolicy", "twin", metadata={"creationTimestamp": "2020-01-01T00:00:00Z"}, spec=spec)
    assert cluster.condition("Ready")["reason"] == "Conflict"


LAPSES = {
    "blocked": block,
    "overruled": lose_to_an_older_policy,
    "shared": lose_the_directory,
    "invalid": lambda cluster: cluster.policy(storage=LENT, maxEntries=-1),
    "no container": lambda cluster: cluster.policy(storage=LENT, containers=["typo"]),
    "audit": lambda cluster: cluster.policy(storage=LENT, mode="Audit"),
}


@pytest.mark.parametrize("lapse", LAPSES)
def test_a_new_pod_keeps_the_data_that_earlier_pods_had_whatever_is_wrong_with_the_policy(cluster, lapse):
    lend_to_a_running_pod(cluster)
    LAPSES[lapse](cluster)
    cluster.restart()
    pod = admitted(cluster)
    assert mounts(pod) == {"/data": "data", "/home/.praisonai": "home/.praisonai"}
    assert list(claim_names(pod["spec"]).values()) == ["data"]
    assert ("initContainers" in pod["spec"]) == (lapse in ("overruled", "invalid"))
    assert admitted(cluster, pod) == pod
    assert "New pods keep the mounts of claim data" in cluster.condition("Ready")["message"]


@pytest.mark.parametrize("lapse", ["blocked", "shared", "audit"])
def test_a_policy_that_is_not_in_force_does_not_begin_to_lend(cluster, lapse):
    cluster.deployment(claim=None, replicas=1)
    cluster.policy(storage=LENT)
    LAPSES[lapse](cluster)
    template = cluster.api.all("Deployment")[0]["spec"]["template"]
    assert admitted(cluster) == {"metadata": METADATA, "spec": template["spec"]}
    assert "Claim data is not mounted" in cluster.condition("Ready")["message"]


def test_the_mounts_end_with_the_claim_or_its_name_and_give_way_to_the_workloads_own(cluster):
    lend_to_a_running_pod(cluster)
    cluster.policy(storage=LENT, mode="Audit")
    cluster.deployment(claim="own", replicas=1)
    assert list(mounts(admitted(cluster))) == ["/home/.praisonai"]
    cluster.delete("PersistentVolumeClaim", "data")
    assert mounts(admitted(cluster)) == {}
    cluster.tenant(NAMESPACE)
    cluster.policy(mode="Audit")
    assert mounts(admitted(cluster)) == {}


@pytest.mark.parametrize("read_only", [False, True])
def test_a_claim_that_the_pod_mounts_elsewhere_stays_one_volume(cluster, read_only):
    cluster.deployment(replicas=1)
    cluster.policy(storage=LENT)
    spec = copy.deepcopy(cluster.api.all("Deployment")[0]["spec"]["template"]["spec"])
    spec["volumes"][0]["persistentVolumeClaim"]["readOnly"] = read_only
    spec["initContainers"] = [{"name": "own", "volumeMounts": [{"name": "data", "mountPath": "/seed"}]}]
    pod = admitted(cluster, {"metadata": METADATA, "spec": spec})
    (volume,) = (each for each in pod["spec"]["volumes"] if "persistentVolumeClaim" in each)
    assert not volume["persistentVolumeClaim"]["readOnly"]
    every = [m for c in pod["spec"]["initContainers"] + pod["spec"]["containers"] for m in c["volumeMounts"]]
    assert {m["name"] for m in every} == {each["name"] for each in pod["spec"]["volumes"]}
    assert {m["mountPath"]: m.get("readOnly", False) for m in every if m["name"] == "data"} == {
        "/seed": read_only,
        "/data": read_only,
        "/learnpolicy-data": False,
        "/home/.praisonai": False,
    }
    assert admitted(cluster, pod) == pod
    cluster.apply("Pod", "pod", **pod)
    assert "lack" not in cluster.condition("Injected")["message"]
