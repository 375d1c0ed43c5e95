"""A ClusterLearnErasure reaches or names what deleted workloads, claims and namespaces have left."""

import pytest

from learnpolicy_operator.api.chain import Link
from learnpolicy_operator.api.result import Problem, Result
from tests.support.controller import NAMESPACE
from tests.support.erasing import S3, TEAM_A, add_tenant, erase, incomplete, ready, remove_tenant, status, work


def left_by(cluster, namespace):
    return [each for each in cluster.locations() if each["spec"]["namespace"] == namespace]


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
    assert "the database in URL of Deployment/support" in status(cluster)["incomplete"][0]["message"]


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
    (name,) = (each["metadata"]["name"] for each in left_by(cluster, "old"))
    assert f"kubectl delete learnlocation -n operator {name}" in status(cluster)["incomplete"][0]["message"]
    cluster.delete("LearnLocation", name, "operator")
    erase(cluster, "again")
    work(cluster)
    assert ready(cluster, "again")[0] == "Completed"


@pytest.mark.parametrize(
    ("reason", "state"),
    [("NoCredentials", "Partial"), ("BucketSecretMissing", "Partial"), ("BucketUnreachable", "Waiting")],
)
def test_a_bucket_that_cannot_be_surveyed_is_named(cluster, shipping, reason, state):
    erase(cluster)
    cluster.finish(
        *cluster.active_jobs("operator"), Result(problems=[Problem(step="erase", reason=reason, message="")])
    )
    work(cluster)
    assert (ready(cluster)[0], incomplete(cluster)) == (state, {"/clusterlearnpolicy/rules": (state, reason)})


@pytest.mark.parametrize(("ignore", "state"), [("s3://another", "Partial"), (f"s3://{S3['bucket']}", "Completed")])
def test_an_earlier_bucket_that_is_gone_for_good_can_be_given_up(cluster, shipping, ignore, state):
    cluster.cluster_policy(storage={"ignore": [ignore]})
    erase(cluster)
    down = Result(problems=[Problem(step="erase", reason="BucketUnreachable", message="")])
    cluster.finish(*cluster.active_jobs("operator"), down)
    work(cluster)
    assert ready(cluster)[0] == state


@pytest.mark.parametrize("gone", ["claim", "namespace"])
def test_a_volume_that_outlives_a_covered_claim_is_named_until_it_is_deleted(cluster, shipping, gone):
    def volume(name, claim, policy):
        spec = {"claimRef": {"namespace": "old", "name": claim}, "persistentVolumeReclaimPolicy": policy}
        cluster.apply("PersistentVolume", name, None, spec=spec)

    volume("kept", "data", "Retain"), volume("wiped", "data", "Delete"), volume("unrelated", "database", "Retain")
    erase(cluster, "bound")
    work(cluster)
    assert ready(cluster, "bound")[0] == "Completed"
    if gone == "claim":
        cluster.delete("Deployment", "support", "old")
        cluster.delete("PersistentVolumeClaim", "data", "old")
    else:
        remove_tenant(cluster, "old")
    cluster.restart()
    erase(cluster)
    work(cluster)
    assert incomplete(cluster) == {"old/persistentvolume/kept": ("Partial", "VolumeRetained")}
    cluster.delete("PersistentVolume", "kept", None)
    erase(cluster, "again")
    work(cluster)
    assert ready(cluster, "again")[0] == "Completed"


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_claim_that_is_being_deleted_is_named_until_it_is_gone(cluster, kind):
    """Kubernetes keeps it, with its data, for as long as a pod uses it."""
    cluster.cluster_policy(archive={"s3": S3})
    cluster.deployment()
    claim = "data"
    if kind == "StatefulSet":
        spec = cluster.api.objects["Deployment", NAMESPACE, "support"]["spec"]
        spec["template"]["spec"]["volumes"], spec["volumeClaimTemplates"] = [], [{"metadata": {"name": "data"}}]
        for claim in ("data-many-0", "data-many-1"):
            cluster.apply("PersistentVolumeClaim", claim, spec={}, status={"phase": "Bound"})
        cluster.apply("StatefulSet", "many", spec=spec, status={})
    cluster.run_jobs()
    cluster.delete("Deployment", "support")
    cluster.apply("PersistentVolumeClaim", claim, metadata={"deletionTimestamp": cluster.api.now().isoformat()})
    erase(cluster)
    work(cluster)
    assert ready(cluster)[0] == "Partial"
    assert f"claim {claim}, which is being deleted" in status(cluster)["incomplete"][0]["message"]
    cluster.delete("PersistentVolumeClaim", claim)
    erase(cluster, "again")
    work(cluster)
    assert ready(cluster, "again")[0] == "Completed"


def test_the_controller_keeps_the_head_of_an_erasure_in_a_deleted_namespace(cluster, shipping):
    remove_tenant(cluster, "old")
    erase(cluster)
    last = Link(name="erase.a.json", digest="0" * 64, place="bucket archive#" + "0" * 12)
    tasks = dict(work(cluster, found=["old/deployment.support"], result=Result(erased=1, head=last)))
    kept = [receipt["head"]["name"] for each in left_by(cluster, "old") for receipt in each["status"]["receipts"]]
    assert (tasks["operator"].heads, kept) == ([], [last.name])
