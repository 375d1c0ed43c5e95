"""The controller remembers the buckets and claims that a workload has used."""

import pytest

from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.cluster.coverage import left
from learnpolicy_operator.controller.recording import tracking
from tests.support.controller import NAMESPACE

TARGET = {"kind": "Deployment", "name": "support"}


def ship_to(cluster, result=None, **s3):
    cluster.policy(archive={"s3": {"bucket": "archive"} | s3} if s3 else {})
    return cluster.run_jobs(result)


def request(cluster, kind="LearnErasure"):
    cluster.apply(kind, "one", spec={"targetRef": TARGET, "userId": "alice"})
    tasks = [task for task in cluster.run_jobs() if task.request]
    cluster.apply(kind, "one", spec={"targetRef": TARGET, "userId": "alice"})
    return tasks, cluster.api.objects[kind, NAMESPACE, "one"]["status"]


def prefixes(task):
    return [each.s3.prefix for each in task.earlier]


def test_jobs_and_the_status_get_every_earlier_bucket_also_after_a_restart(cluster):
    cluster.deployment()
    ship_to(cluster, prefix="first", secretName="old-keys"), ship_to(cluster, prefix="second")
    cluster.restart()
    assert prefixes(ship_to(cluster)[-1]) == ["first", "second"]
    status = cluster.api.objects["LearnPolicy", NAMESPACE, "support"]["status"]
    assert [each["s3"]["prefix"] for each in status["earlierArchives"]] == ["first", "second"]
    env = cluster.api.all("Job")[-1]["spec"]["template"]["spec"]["containers"][0]["env"]
    key = next(each for each in env if each["name"] == "LEARNPOLICY_EARLIER_0_AWS_ACCESS_KEY_ID")
    assert key["valueFrom"]["secretKeyRef"] == {"name": "old-keys", "key": "AWS_ACCESS_KEY_ID", "optional": True}
    assert prefixes(ship_to(cluster, prefix="first/")[-1]) == ["second"]


def test_a_bucket_that_no_job_ever_reached_is_forgotten_and_one_that_failed_later_is_not(cluster):
    down = Result(outcome="PartlyFailed", problems=[Problem(step="ship", reason="BucketUnreachable", message="")])
    cluster.deployment()
    ship_to(cluster, prefix="worked")
    ship_to(cluster, down, prefix="worked", region="elsewhere"), ship_to(cluster, down, prefix="mistyped")
    assert prefixes(ship_to(cluster, prefix="right")[-1]) == ["worked"]


def test_a_sweep_gets_only_the_buckets_that_its_cluster_policy_named(cluster):
    cluster.deployment()
    ship_to(cluster, prefix="team")
    for prefix in ("old", "new"):
        cluster.cluster_policy(archive={"s3": {"bucket": "archive", "prefix": prefix}, "purgeAfterDays": 9})
        tasks = {task.action: prefixes(task) for task in cluster.run_jobs()}
    assert tasks == {"sweep": ["old"], "prune": ["team", "old"]}


@pytest.mark.parametrize(("module", "limit"), [(left, "MAX_EARLIER_BUCKETS"), (tracking, "MAX_LOCATIONS")])
def test_past_a_limit_an_erasure_says_that_it_may_have_missed_something(cluster, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 1)
    cluster.deployment()
    for prefix in ("a", "b", "c"):
        ship_to(cluster, prefix=prefix)
    status = request(cluster)[1]
    assert (status["phase"], "too many" in status["outOfReach"][0]) == ("Partial", True)


@pytest.fixture
def moved(cluster):
    cluster.deployment()
    ship_to(cluster, prefix="p")
    cluster.apply("PersistentVolumeClaim", "bigger", spec={}, status={"phase": "Bound"})
    cluster.deployment(claim="bigger")
    cluster.run_jobs()


def test_an_earlier_claim_is_pruned_and_erased_and_not_restored_to(cluster, moved):
    cluster.ask_for_prune()
    assert {(t.origin.volume, t.volume_retired) for t in cluster.run_jobs()} == {("bigger", False), ("data", True)}
    tasks, status = request(cluster)
    assert ([task.origin.volume for task in tasks], status["phase"]) == (["bigger", "data"], "Completed")
    (task,), status = request(cluster, "LearnRestore")
    assert (task.origin.volume, task.request.volumes, status["phase"]) == ("bigger", ["bigger"], "Completed")


def test_an_earlier_claim_that_another_workload_has_taken_over_is_only_named(cluster, moved):
    cluster.deployment("heir")
    cluster.policy("heir")
    cluster.delete("Deployment", "heir")
    tasks, status = request(cluster)
    assert ([task.origin.volume for task in tasks], status["phase"]) == (["bigger"], "Partial")
    assert "claim data" in status["outOfReach"][0]


def test_an_earlier_claim_that_is_deleted_is_forgotten(cluster, moved):
    cluster.delete("PersistentVolumeClaim", "data")
    cluster.restart()
    assert request(cluster)[1]["phase"] == "Completed"
    assert [each["spec"]["claim"] for each in cluster.locations("Directory")] == ["bigger"]


def test_an_earlier_directory_is_pruned_and_erased(cluster):
    cluster.deployment()
    cluster.policy(storage={"storePaths": ["/data/shared"]})
    cluster.run_jobs()
    cluster.policy(storage={"paths": ["/data/new"]})
    assert [(task.paths, task.store_paths) for task in cluster.run_jobs()] == [
        (["/volume/new", "/volume/.praisonai"], ["/volume/shared"])
    ]
    cluster.restart()
    (task,), status = request(cluster)
    assert (task.paths, task.store_paths) == (["/volume/new", "/volume/.praisonai"], ["/volume/shared"])
    assert status["phase"] == "Completed"


def test_an_earlier_directory_that_another_workload_has_taken_over_is_only_named(cluster):
    cluster.deployment()
    cluster.policy()
    cluster.run_jobs()
    cluster.deployment(workingDir="/data/new")
    cluster.deployment("heir")
    cluster.policy("heir")
    (task,), status = request(cluster)
    assert (task.paths, status["phase"]) == (["/volume/new/.praisonai"], "Partial")
    assert "directory .praisonai of claim data" in status["outOfReach"][0]
