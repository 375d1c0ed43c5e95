"""The controller keeps each erasure that has run, and gives it to the workload's prunes."""

from itertools import pairwise

import pytest

from learnpolicy.layout import user_key
from learnpolicy_operator.api.result import PodReports, Problem, Result
from learnpolicy_operator.api.standing import Cutoff, VolumeState, WentBack
from learnpolicy_operator.cluster.mirrors.standing import Erased
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.recording.tracking import MAX_USERS
from tests.support import erasing
from tests.support.controller import NAMESPACE, orders_of
from tests.support.erasing import ALICE

CUTOFF = Cutoff(at=1000, through=940)
ERASED = Result(erased=2, cutoff=CUTOFF)


def erase(cluster, name="ticket", **spec):
    target = {"targetRef": {"kind": "Deployment", "name": "support"}}
    cluster.apply("LearnErasure", name, spec=target | {"userId": ALICE} | spec)


def next_prune(cluster, result=None):
    cluster.ask_for_prune()
    return cluster.run_jobs(result)[0].standing


def begin(cluster, **policy):
    cluster.deployment()
    cluster.policy(**policy)
    cluster.run_jobs()


def test_each_id_of_an_erasure_stands_after_the_request_and_the_controller_are_gone(cluster):
    begin(cluster)
    erase(cluster, aliases=["4711"])
    cluster.run_jobs(ERASED)
    cluster.delete("LearnErasure", "ticket")
    cluster.restart()
    orders = next_prune(cluster).orders
    assert [(each.user_key, each.cutoff) for each in orders] == [(user_key(ALICE), CUTOFF), (user_key("4711"), CUTOFF)]


def test_a_withdrawn_erasure_does_not_stand(cluster):
    begin(cluster, legalHold=True)
    erase(cluster)
    cluster.delete("LearnErasure", "ticket")
    assert next_prune(cluster).orders == []


def test_a_cluster_erasure_stands_only_where_it_ran(cluster):
    begin(cluster)
    erasing.add_tenant(cluster, "other", team="b", maxEntries=5)
    erasing.erase(cluster, namespaceSelector=erasing.TEAM_A)
    erasing.work(cluster, result=ERASED)
    cluster.wait(hours=2)
    assert {task.origin.namespace: len(task.standing.orders) for task in cluster.run_jobs()} == {
        NAMESPACE: 1,
        "other": 0,
    }


def test_a_workload_that_shares_the_directory_is_told_that_the_erasure_was_not_its_own(cluster):
    cluster.deployment()
    cluster.deployment("billing")
    cluster.cluster_policy(maxEntries=5)
    cluster.run_jobs()
    erase(cluster)
    cluster.run_jobs(ERASED)
    cluster.wait(hours=2)
    given = {task.origin.workload: [each.is_own for each in task.standing.orders] for task in cluster.run_jobs()}
    assert given == {"deployment.support": [True], "deployment.billing": [False]}


def test_a_directory_keeps_an_erasure_however_many_workloads_have_used_it_since(cluster):
    cluster.deployment()
    cluster.cluster_policy(maxEntries=5)
    cluster.run_jobs()
    erase(cluster)
    cluster.run_jobs(ERASED)
    for old, new in pairwise(["support", *(f"v{n}" for n in range(MAX_USERS + 1))]):
        cluster.delete("Deployment", old)
        cluster.deployment(new)
        tasks = cluster.run_jobs()
    assert [each.cutoff for each in tasks[-1].standing.orders] == [CUTOFF]


def test_an_erasure_stands_if_only_its_retry_has_reported(cluster):
    begin(cluster)
    erase(cluster)
    cluster.run_jobs(Result(erased=2, cutoff=CUTOFF, already_done=True))
    assert [each.cutoff for each in next_prune(cluster).orders] == [CUTOFF]


def test_a_receipt_does_not_move_the_cutoff_of_a_request_that_is_applied_again(cluster):
    begin(cluster)
    erase(cluster)
    cluster.run_jobs(ERASED)
    cluster.delete("LearnErasure", "ticket")
    erase(cluster)
    cluster.run_jobs(Result(erased=2, cutoff=Cutoff(at=2000, through=1940), already_done=True))
    assert [each.cutoff for each in next_prune(cluster).orders] == [CUTOFF]


def test_an_audit_says_what_enforcing_would_erase_again(cluster):
    begin(cluster)
    erase(cluster)
    cluster.run_jobs(ERASED)
    cluster.policy(mode="Audit")
    (task,) = cluster.run_jobs(Result(dry_run=True, erased_again=2))
    assert [each.cutoff for each in task.standing.orders] == [CUTOFF]
    assert "destroy 2 that have come back after an erasure" in cluster.condition("Ready")["message"]


def test_a_request_that_is_applied_again_is_told_so_and_says_what_came_back(cluster):
    begin(cluster)
    erase(cluster)
    assert cluster.run_jobs(ERASED)[0].standing.orders == []
    cluster.delete("LearnErasure", "ticket")
    erase(cluster)
    (task,) = cluster.run_jobs(Result(already_done=True, erased_again=2))
    assert [each.cutoff for each in task.standing.orders] == [CUTOFF]
    message = cluster.condition("Ready", "ticket", "LearnErasure")["message"]
    assert message == "A request of this name has run before, and 2 entries that had come back were erased again"


@pytest.mark.parametrize(("note", "named"), [("olderLibrary", "library 0.1.0"), ("assignedHistories", "it keeps")])
def test_an_erasure_names_what_can_bring_the_words_back(cluster, note, named):
    begin(cluster)
    erase(cluster)
    cluster.run_jobs(Result(erased=2, cutoff=CUTOFF, reports=PodReports(notes={note: 1})))
    message = cluster.condition("Ready", "ticket", "LearnErasure")["message"]
    assert message.startswith("Erased 2 entries. Their words can come back") and named in message


def test_a_volume_catches_up_with_many_erasures_in_runs_that_follow_at_once(cluster):
    begin(cluster)
    many = (Erased(user_key=user_key(str(n)), request="r", cutoffs={"data": CUTOFF}) for n in range(1000))
    cluster.worker.world.standing.add(Key(NAMESPACE, "Deployment", "support"), many, cluster.api.now())
    cluster.ask_for_prune()
    given = set()
    while jobs := cluster.active_jobs():
        page = (task := orders_of(jobs[0])).standing
        assert len(task.model_dump_json()) < 128 << 10
        given |= {each.user_key for each in page.orders}
        position = page.orders[-1].position
        pending = [Problem(step="prune", reason="ErasuresPending", message="More", retry=True)] * (
            position < page.newest
        )
        cluster.finish(jobs[0], Result(volume=VolumeState(position=position), problems=pending))
    assert len(given) == 1000
    assert len(next_prune(cluster).orders) == 20


def test_a_wiped_volume_is_said_in_the_status_and_in_one_event(cluster):
    begin(cluster)
    next_prune(cluster, Result(volume=VolumeState(visits=5)))
    wiped = Result(volume=VolumeState(visits=6, went_back=WentBack(reason="VolumeWiped", time=cluster.api.now())))
    assert [next_prune(cluster, wiped).visits for _ in range(2)] == [5, 6]
    assert cluster.condition("Ready")["reason"] == "VolumeWiped"
    assert [each["reason"] for each in cluster.api.all("Event") if each["type"] == "Warning"] == ["VolumeWiped"]


def test_data_that_stays_back_is_not_ready(cluster):
    begin(cluster)
    back = Problem(step="prune", reason="ErasedDataBack", message="2 entries")
    next_prune(cluster, Result(outcome="PartlyFailed", problems=[back]))
    assert [cluster.condition("Ready")[name] for name in ("status", "reason")] == ["False", "ErasedDataBack"]
