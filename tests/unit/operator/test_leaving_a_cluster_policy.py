"""What a cluster policy kept stays kept when its workload is deleted or relabelled."""

import pytest

from learnpolicy_operator.cluster.ledger_store import LedgerStore
from learnpolicy_operator.cluster.objects.workload import Key, digest
from learnpolicy_operator.cluster.ties import Ties
from tests.support.controller import NAMESPACE

S3 = {"bucket": "archive"}
RULES, TEAM = "ClusterLearnPolicy/rules", "LearnPolicy/ns/support"
WAYS_OUT = {
    "deleted": lambda cluster: cluster.delete("Deployment", "support"),
    "relabelled": lambda cluster: cluster.deployment(labels={}),
    "namespace relabelled": lambda cluster: cluster.apply("Namespace", NAMESPACE, None, metadata={"labels": {}}),
}
leaving = pytest.mark.parametrize("leave", WAYS_OUT.values(), ids=WAYS_OUT)


def governed(cluster, **spec):
    cluster.deployment()
    cluster.cluster_policy(namespaceSelector={"matchLabels": {"team": "a"}}, **spec)
    cluster.policy(archive={"s3": S3, "purgeAfterDays": 30})
    cluster.run_jobs()


def purges(cluster):
    """The purge time of each Job that runs now, and the policy that it claims the bucket for."""
    cluster.ask_for_prune()
    tasks = [task for task in cluster.run_jobs() if task.action == "prune"]
    return {(task.purge_after_days, task.purge_policy) for task in tasks if task.purge_after_days}


@leaving
def test_the_cluster_policys_purge_time_and_claim_stay(cluster, leave):
    governed(cluster, archive={"s3": S3, "purgeAfterDays": 2555})
    leave(cluster)
    assert purges(cluster) == {(2555, RULES)}
    assert RULES in cluster.condition("Archived")["message"]


@leaving
@pytest.mark.parametrize("archive", [{"s3": S3}, {"purgeAfterDays": 0}])
def test_what_it_kept_for_good_is_never_purged(cluster, leave, archive):
    governed(cluster, archive=archive)
    leave(cluster)
    assert purges(cluster) == set()
    assert RULES in cluster.condition("Archived")["message"]


def test_it_is_remembered_past_the_workload_the_teams_policy_and_the_controller(cluster):
    governed(cluster, archive={"purgeAfterDays": 2555})
    cluster.delete("LearnPolicy", "support")
    cluster.delete("Deployment", "support")
    cluster.restart()
    cluster.deployment(labels={})
    cluster.policy(archive={"s3": S3, "purgeAfterDays": 30})
    assert purges(cluster) == {(2555, RULES)}


def test_another_cluster_policys_shorter_time_is_no_way_out_nor_is_its_sweep(cluster):
    governed(cluster, archive={"s3": S3, "purgeAfterDays": 2555})
    cluster.deployment(labels={"short": "yes"})
    cluster.run_jobs()
    cluster.cluster_policy("short", selector={"matchLabels": {"short": "yes"}}, archive={"s3": S3, "purgeAfterDays": 1})
    cluster.ask_for_prune()
    tasks = cluster.run_jobs()
    assert {task.purge_after_days for task in tasks if task.action == "prune"} == {2555}
    assert [task.spared for task in tasks if task.purge_after_days == 1] == [["ns/deployment.support"]]


def test_the_ties_of_one_namespace_are_bounded_and_none_is_lost(monkeypatch):
    monkeypatch.setattr("learnpolicy_operator.cluster.ties.MAX_NAMESPACE_BYTES", 2000)
    ties, keys = Ties(), [Key(NAMESPACE, "Deployment", f"{n:x>200}") for n in range(200)]
    for key in keys:
        ties.add(NAMESPACE, {digest(key)}, [RULES], bool)
        assert len(ties.model_dump_json()) < 2020
    assert all(ties.of(key) == {RULES} for key in keys)
    assert ties.of(Key("other", "Deployment", "support")) == set()


def test_holds_that_come_and_go_do_not_fill_the_ledger_or_push_out_one_that_stands(cluster, monkeypatch):
    monkeypatch.setattr("learnpolicy_operator.cluster.ties.MAX_NAMESPACE_BYTES", 2000)
    cluster.deployment("twin")
    cluster.policy("twin", legalHold=True)
    cluster.delete("Deployment", "twin")
    cluster.deployment()
    for number in range(20):
        for held in (True, False):
            cluster.policy(f"{number:x>240}", targetRef={"kind": "Deployment", "name": "support"}, legalHold=held)
    assert len(LedgerStore(cluster.api, "operator").load().ties.model_dump_json()) < 2020
    assert cluster.run_jobs()[-1].holds == ["LearnPolicy/ns/twin"]


@leaving
def test_leaving_never_shortens_the_teams_own_time(cluster, leave):
    governed(cluster, archive={"purgeAfterDays": 10})
    leave(cluster)
    assert purges(cluster) == {(30, TEAM)}


@leaving
def test_the_teams_time_applies_once_the_cluster_policy_is_deleted(cluster, leave):
    governed(cluster, archive={"purgeAfterDays": 2555})
    leave(cluster)
    cluster.run_jobs()
    cluster.delete("ClusterLearnPolicy", "rules", None)
    assert purges(cluster) == {(30, TEAM)}
    cluster.restart()
    assert RULES not in str(cluster.api.all("ConfigMap"))


@leaving
def test_a_hold_follows_the_workload_and_can_be_lifted(cluster, leave):
    governed(cluster, legalHold=True)
    leave(cluster)
    cluster.ask_for_prune()
    assert {tuple(task.holds) for task in cluster.run_jobs()} == {(RULES,)}
    cluster.cluster_policy(legalHold=False)
    assert [(task.holds, task.releases) for task in cluster.run_jobs()] == [([], [RULES])]


@pytest.mark.parametrize("spec", [{"archive": {"purgeAfterDays": 2555}}, {"archive": {"s3": S3}}, {"legalHold": True}])
def test_a_workload_that_was_never_seen_is_not_purged_while_a_cluster_policy_may_have_kept_it(cluster, spec):
    cluster.cluster_policy(**spec)
    cluster.policy(archive={"s3": S3, "purgeAfterDays": 30})
    assert purges(cluster) == set()
    archived = cluster.condition("Archived")
    assert (archived["reason"], RULES in archived["message"]) == ("KeptByClusterPolicy", True)
    cluster.deployment(labels={})
    assert purges(cluster) == {(30, TEAM)}


def test_an_erasure_of_a_deleted_workload_waits_for_a_hold_that_may_cover_it(cluster):
    cluster.policy(archive={"s3": S3})
    cluster.cluster_policy(legalHold=True)
    cluster.apply("LearnErasure", "one", spec={"targetRef": {"kind": "Deployment", "name": "support"}, "userId": "a"})
    assert (cluster.run_jobs(), cluster.condition("Ready", "one", "LearnErasure")["reason"]) == ([], "LegalHold")
    cluster.cluster_policy(legalHold=False)
    assert [task.action for task in cluster.run_jobs()] == ["erase"]


@pytest.mark.parametrize(
    "spec",
    [
        {"archive": {"purgeAfterDays": 2555}, "namespaceSelector": {"matchLabels": {"team": "b"}}},
        {"archive": {"purgeAfterDays": 2555}, "mode": "Audit"},
        {"archive": {"purgeAfterDays": 10}},
        {"maxEntries": 5},
    ],
)
def test_a_deleted_workloads_bucket_is_purged_where_no_cluster_policy_could_keep_it(cluster, spec):
    cluster.cluster_policy(**spec)
    cluster.policy(archive={"s3": S3, "purgeAfterDays": 30})
    assert purges(cluster) == {(30, TEAM)}


UNREADABLE = {
    "a setting": {"maxEntries": "many"},
    "its selector": {"selector": {"matchExpressions": [{"key": "a", "operator": "Later"}]}},
}


@leaving
@pytest.mark.parametrize("mistake", UNREADABLE.values(), ids=UNREADABLE)
def test_a_cluster_policy_keeps_its_say_while_it_cannot_be_read_and_afterwards(cluster, leave, mistake):
    governed(cluster, archive={"s3": S3, "purgeAfterDays": 2555})
    leave(cluster)
    cluster.run_jobs()
    spec = cluster.api.objects["ClusterLearnPolicy", None, "rules"]["spec"]
    cluster.cluster_policy(**spec | mistake)
    cluster.wait(hours=2)
    assert not any(task.purge_after_days for task in cluster.run_jobs())
    cluster.cluster_policy(**spec)
    cluster.wait(hours=2)
    assert {task.purge_after_days for task in cluster.run_jobs()} == {2555}
