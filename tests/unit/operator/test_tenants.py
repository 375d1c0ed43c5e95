"""What someone with the edit role in one namespace does stops no retention, and changes nothing for another."""

import json

import pytest

from learnpolicy_operator.api.kinds import RUN_ANNOTATION, SEAL_ANNOTATION
from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.controller.recording import holds
from tests.support import controller
from tests.support.api import merged
from tests.support.controller import NAMESPACE, orders_of, pod_metadata


def edit(cluster, job, **metadata):
    cluster.api.put("Job", NAMESPACE, job["metadata"]["name"], metadata=merged(job["metadata"], metadata))


def in_2099(job):
    purpose = json.loads(job["metadata"]["annotations"][RUN_ANNOTATION])
    return {RUN_ANNOTATION: json.dumps(purpose | {"at": "2099-01-01T00:00:00Z"})}


@pytest.fixture
def pruned(cluster):
    cluster.deployment()
    cluster.policy(maxEntries=5)
    cluster.run_jobs()
    return cluster.api.all("Job")[0]


@pytest.mark.parametrize(
    "change",
    [
        lambda job: {"annotations": in_2099(job)},
        lambda _: {"ownerReferences": []},
        lambda job: {"annotations": {RUN_ANNOTATION: "{"}},
    ],
)
def test_jobs_go_on_after_one_is_edited(cluster, pruned, change):
    edit(cluster, pruned, **change(pruned))
    cluster.wait(seconds=10)
    cluster.run_jobs()
    cluster.wait(hours=2)
    assert [task.action for task in cluster.run_jobs()] == ["prune"]
    assert cluster.condition("Ready")["status"] == "True"


def test_a_job_with_no_seal_is_replaced_whatever_time_it_gives(cluster, pruned):
    cluster.api.watch = lambda body, deleted: None
    edit(cluster, pruned, annotations=in_2099(pruned) | {SEAL_ANNOTATION: ""})
    cluster.api.remove("Secret", "operator", "learnpolicy-seal")
    cluster.restart()
    cluster.wait(seconds=10)
    assert pruned["metadata"]["uid"] not in [job["metadata"]["uid"] for job in cluster.api.all("Job")]
    assert len(cluster.run_jobs()) == 1


def test_copies_of_our_jobs_take_no_place(cluster, pruned):
    for number in range(10):
        copied = {name: pruned["metadata"][name] for name in ("labels", "annotations", "ownerReferences")}
        cluster.apply("Job", f"copy-{number}", metadata=copied, spec=pruned["spec"])
    cluster.tenant("other")
    cluster.deployment(namespace="other")
    cluster.policy(namespace="other")
    assert [job["metadata"]["namespace"] for job in cluster.active_jobs()] == ["other"]


def crowd(cluster, namespace, count):
    cluster.tenant(namespace)
    for name in (f"w{number}" for number in range(count)):
        cluster.apply("PersistentVolumeClaim", name, namespace, spec={}, status={"phase": "Bound"})
        cluster.deployment(name, claim=name, namespace=namespace)
        cluster.policy(name, namespace)


def test_one_namespace_cannot_take_every_place_and_the_next_goes_to_whoever_has_fewest(cluster):
    crowd(cluster, "busy", 12)
    crowd(cluster, "other", 3)
    assert (len(cluster.active_jobs("busy")), len(cluster.active_jobs("other"))) == (8, 2)
    cluster.finish(cluster.active_jobs("busy")[0])
    assert (len(cluster.active_jobs("busy")), len(cluster.active_jobs("other"))) == (7, 3)


UNSCHEDULED = {"conditions": [{"type": "PodScheduled", "status": "False"}]}
UNPULLED = {
    "containerStatuses": [{"name": "learnpolicy", "image": "a", "state": {"waiting": {"reason": "ErrImagePull"}}}]
}
STUCK = {
    "never scheduled": ({"status": UNSCHEDULED}, 0),
    "cannot pull": ({"status": UNPULLED}, 0),
    "never mounted": ({"status": {}}, 3),
    "no pod": (None, 3),
    "on a lost node": ({"status": {"phase": "Running"}, "metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}, 3),
    "its deadline is edited away": ({"status": {"phase": "Running"}}, 65),
}


@pytest.mark.parametrize(("pod", "minutes"), STUCK.values(), ids=STUCK)
def test_stuck_jobs_give_their_places_to_a_namespace_that_has_none(cluster, monkeypatch, pod, minutes):
    jobs = controller.INSTALLATION.jobs.model_copy(update={"max_concurrent": 2})
    monkeypatch.setattr(controller, "INSTALLATION", controller.INSTALLATION.model_copy(update={"jobs": jobs}))
    cluster.restart()
    crowd(cluster, "one", 3)
    crowd(cluster, "two", 3)
    crowd(cluster, "other", 1)
    assert not cluster.active_jobs("other")
    for job in cluster.active_jobs() if pod else ():
        body = pod | {"metadata": pod.get("metadata", {}) | pod_metadata(job)}
        name, namespace = job["metadata"]["name"], job["metadata"]["namespace"]
        cluster.apply("Pod", name, namespace, spec=job["spec"]["template"]["spec"], **body)
    cluster.wait(minutes=minutes)
    assert cluster.active_jobs("other")


def test_a_hold_and_an_erasure_go_first(cluster):
    crowd(cluster, "busy", 12)
    crowd(cluster, "other", 6)
    cluster.policy("w11", "busy", legalHold=True)
    cluster.apply("LearnErasure", "e", "busy", spec={"targetRef": {"kind": "Deployment", "name": "w10"}, "userId": "a"})
    for job in cluster.active_jobs("busy")[:2]:
        cluster.finish(job)
    started = [orders_of(job) for job in cluster.active_jobs()[-2:]]
    assert [(task.action, bool(task.holds)) for task in started] == [("prune", True), ("erase", False)]


def test_a_flood_of_holds_is_refused_in_its_own_namespace_alone(cluster):
    for number in range(holds.MAX_HOLDS + 10):
        name = f"{number:x>240}"
        cluster.api.put(
            "LearnPolicy", NAMESPACE, name, spec={"targetRef": {"kind": "Job", "name": name}, "legalHold": True}
        )
        cluster.api.remove("LearnPolicy", NAMESPACE, name)
    cluster.policy(legalHold=True)
    assert cluster.condition("Ready")["reason"] == "TooManyHolds"
    cluster.tenant("other")
    cluster.policy(namespace="other", legalHold=True)
    assert "LearnPolicy/other/support" in cluster.holds()


FAILED = Result(outcome="Failed", problems=[Problem(step="prune", reason="JobFailed", message="no", retry=True)])
CAUSES = {
    "it never ends": lambda cluster, job: None,
    "it is deleted": lambda cluster, job: cluster.delete("Job", job["metadata"]["name"]),
    "all are deleted": lambda cluster, _: [
        cluster.delete("Job", j["metadata"]["name"]) for j in cluster.api.all("Job")
    ],
    "it fails": lambda cluster, job: cluster.finish(job, FAILED),
}


@pytest.mark.parametrize("hinder", CAUSES.values(), ids=CAUSES)
def test_a_prune_that_does_not_succeed_is_overdue_also_across_restarts(cluster, pruned, hinder):
    for _ in range(8):
        cluster.wait(minutes=20)
        for job in cluster.active_jobs():
            hinder(cluster, job)
        cluster.restart()
    assert cluster.condition("Ready")["reason"] == "Overdue"
    cluster.wait(minutes=20)
    cluster.run_jobs()
    assert cluster.condition("Ready")["status"] == "True"


def test_a_workload_that_cannot_be_reconciled_does_not_stay_ready(cluster, pruned):
    def fail(*_, **__):
        raise ApiError(500, "an admission webhook is down")

    cluster.api.create = fail
    for _ in range(40):
        cluster.api.ahead += (cluster.worker.agenda.next_due - cluster.api.now()) * 1.001
        cluster.worker.step()
    assert cluster.condition("Ready")["reason"] == "ReconcileFailed"
