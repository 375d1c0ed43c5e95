"""Odd objects and failures, from which the controller must recover by itself."""

import asyncio
from types import SimpleNamespace

import pytest

from learnpolicy_operator import serve
from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.cluster.kube.client import ApiError
from tests.support import controller
from tests.support.controller import NAMESPACE, orders_of, pod_metadata
from tests.support.pods import TEMPLATE, running

PURGING = {"s3": {"bucket": "archives"}, "purgeAfterDays": 30}


@pytest.mark.parametrize("length", [242, 243, 253])
def test_a_long_target_name_is_as_any_other(cluster, length):
    cluster.deployment("a" * length)
    cluster.policy("a" * length, archive=PURGING)
    assert [task.purge_after_days for task in cluster.run_jobs()] == [30]


def test_an_object_that_cannot_be_parsed_is_reported_and_skipped(cluster):
    spec = {"replicas": 1, "template": TEMPLATE, "volumeClaimTemplates": [{"metadata": {}}]}
    cluster.apply("StatefulSet", "odd", spec=spec)
    cluster.policy("odd", targetRef={"kind": "StatefulSet", "name": "odd"})
    cluster.restart()
    cluster.deployment()
    cluster.policy()
    assert (len(cluster.run_jobs()), cluster.condition("Ready", "odd")["reason"]) == (1, "TargetUnreadable")


def test_a_cluster_policy_that_cannot_be_parsed_may_have_a_hold_so_nothing_is_purged(cluster):
    cluster.cluster_policy(selector={"matchExpressions": [{"key": "a", "operator": "Later"}]}, legalHold=True)
    cluster.deployment()
    cluster.policy(archive=PURGING)
    assert cluster.run_jobs() == []


def test_of_two_policies_from_one_second_the_one_that_rules_goes_on_ruling(cluster):
    cluster.deployment()
    cluster.policy()
    first = cluster.api.all("LearnPolicy")[0]
    cluster.apply(
        "LearnPolicy", "a", metadata={"creationTimestamp": first["metadata"]["creationTimestamp"]}, spec=first["spec"]
    )
    cluster.restart()
    assert "support rules" in cluster.condition("Ready", "a")["message"]


@pytest.mark.parametrize("names", ["ab", "ba", "cab"])
def test_of_cluster_policies_from_one_second_the_one_that_rules_goes_on_ruling(cluster, names):
    cluster.deployment()
    cluster.policy()
    for name in names:
        spec = {"selector": {"matchLabels": {"governed": "yes"}}, "archive": {"s3": {"bucket": f"bucket-{name}"}}}
        cluster.apply(
            "ClusterLearnPolicy", name, None, metadata={"creationTimestamp": "2026-01-01T00:00:00Z"}, spec=spec
        )
        cluster.wait(seconds=2)
    for ruler in names:
        cluster.restart()
        effective = cluster.api.objects["LearnPolicy", NAMESPACE, "support"]["status"]["effective"]
        assert effective["archive.s3"]["source"] == f"ClusterLearnPolicy/{ruler}"
        cluster.delete("ClusterLearnPolicy", ruler, None)


@pytest.mark.parametrize("mended", ["the image", "the pull secret"])
def test_a_job_that_cannot_pull_its_image_is_replaced(cluster, monkeypatch, mended):
    cluster.deployment()
    cluster.policy()
    (job,) = cluster.active_jobs()
    waiting = {"name": "learnpolicy", "image": "ours", "state": {"waiting": {"reason": "ImagePullBackOff"}}}
    pod = {"spec": job["spec"]["template"]["spec"], "status": {"containerStatuses": [waiting]}}
    cluster.apply("Pod", "pod", metadata=pod_metadata(job), **pod)
    assert "cannot be pulled. It is replaced by 20" in cluster.condition("Ready")["message"]
    if mended == "the image":
        monkeypatch.setattr(controller, "INSTALLATION", controller.INSTALLATION.model_copy(update={"image": "right"}))
        cluster.restart()
    else:
        cluster.wait(minutes=6)
    (new,) = cluster.active_jobs()
    assert new["metadata"]["uid"] != job["metadata"]["uid"]


def test_a_failure_says_when_it_is_tried_again(cluster):
    cluster.deployment()
    cluster.policy(archive=PURGING)
    cluster.run_jobs(
        Result(outcome="PartlyFailed", problems=[Problem(step="ship", reason="BucketDenied", message="no")])
    )
    time = cluster.api.objects["LearnPolicy", NAMESPACE, "support"]["status"]["nextPruneTime"]
    assert time[:16] in cluster.condition("Ready")["message"]


def test_a_hold_stops_a_running_job(cluster):
    cluster.deployment()
    cluster.policy(archive=PURGING)
    assert [orders_of(job).holds for job in cluster.active_jobs()] == [[]]
    cluster.cluster_policy(legalHold=True)
    assert [orders_of(job).holds for job in cluster.active_jobs()] == [["ClusterLearnPolicy/rules"]]


def test_restarts_stop_after_three(cluster):
    running(cluster)
    cluster.policy()
    for _ in range(6):
        cluster.run_jobs()
        cluster.wait(minutes=10)
        cluster.restart()
    assert cluster.api.all("Deployment")[0]["metadata"]["generation"] == 1 + 3
    assert cluster.condition("Injected")["reason"] == "RestartsExhausted"


def test_a_job_with_no_volume_names_no_user_for_openshift_to_refuse(cluster):
    cluster.cluster_policy(archive=PURGING)
    cluster.policy(archive=PURGING)
    contexts = [job["spec"]["template"]["spec"]["securityContext"] for job in cluster.active_jobs()]
    assert contexts
    assert {("runAsUser" in each, each["runAsNonRoot"]) for each in contexts} == {(False, True)}


def test_watching_begins_only_when_the_crds_are_served(cluster, monkeypatch):
    monkeypatch.setattr(serve, "_ASK_AGAIN_SECONDS", 0)
    answers = [True, False, ApiError(503, "starting")]

    def serves(_):
        if isinstance(answer := answers.pop(), ApiError):
            raise answer
        return answer

    asyncio.run(serve.until_served(SimpleNamespace(serves=serves), [cluster.worker.world.catalog.policies]))
    assert answers == []


@pytest.mark.parametrize("hold", [{}, {"legalHold": True}])
@pytest.mark.parametrize("edit", ["policy", "cluster_policy"])
def test_an_edit_that_cannot_be_read_stops_a_running_purge(cluster, edit, hold):
    cluster.deployment()
    getattr(cluster, edit)(archive=PURGING)
    assert cluster.active_jobs(NAMESPACE)
    getattr(cluster, edit)(archive=PURGING, maxEntries="many", **hold)
    assert cluster.active_jobs() == []
