"""What a cluster policy kept stays kept when its workload is deleted or relabelled."""

import pytest

from learnpolicy_operator.controller.recording import tracking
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


def explanation(cluster):
    """A workload that is gone has kept its last labels, so its cluster policy is still the source of its settings."""
    if cluster.api.all("Deployment"):
        return cluster.condition("Archived")["message"]
    return str(cluster.api.objects["LearnPolicy", NAMESPACE, "support"]["status"]["effective"])


@leaving
def test_the_cluster_policys_purge_time_and_claim_stay(cluster, leave):
    governed(cluster, archive={"s3": S3, "purgeAfterDays": 2555})
    leave(cluster)
    assert purges(cluster) == {(2555, RULES)}
    assert RULES in explanation(cluster)


@leaving
@pytest.mark.parametrize("archive", [{"s3": S3}, {"purgeAfterDays": 0}])
def test_what_it_kept_for_good_is_never_purged(cluster, leave, archive):
    governed(cluster, archive=archive)
    leave(cluster)
    assert purges(cluster) == set()
    assert RULES in explanation(cluster)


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


def test_past_the_limit_of_locations_the_whole_namespace_is_protected_and_no_other(cluster, monkeypatch):
    monkeypatch.setattr(tracking, "MAX_LOCATIONS", 0)
    governed(cluster, archive={"purgeAfterDays": 2555})
    cluster.deployment(labels={})
    cluster.restart()
    assert purges(cluster) == {(2555, RULES)}
    assert [each["spec"]["type"] for each in cluster.locations()] == ["Unrecorded"]
    cluster.tenant("other")
    cluster.deployment(namespace="other", labels={})
    cluster.policy(namespace="other", archive={"purgeAfterDays": 30})
    assert [task.purge_after_days for task in cluster.run_jobs()] == [30]


def test_holds_that_come_and_go_leave_nothing_behind_and_push_out_none_that_stands(cluster):
    cluster.deployment("twin")
    cluster.policy("twin", legalHold=True)
    cluster.delete("Deployment", "twin")
    cluster.deployment()
    for name in (f"{number:x>240}" for number in range(20)):
        for held in (True, False):
            cluster.policy(name, targetRef={"kind": "Deployment", "name": "support"}, legalHold=held)
        cluster.delete("LearnPolicy", name)
    cluster.policy()
    assert [hold["policy"] for each in cluster.locations() for hold in each["status"]["holds"]] == cluster.holds()
    assert cluster.run_jobs()[-1].holds == cluster.holds() == ["LearnPolicy/ns/twin"]


@pytest.mark.parametrize("way", ["relabelled", "namespace relabelled"])
def test_leaving_never_shortens_the_teams_own_time(cluster, way):
    governed(cluster, archive={"purgeAfterDays": 10})
    WAYS_OUT[way](cluster)
    assert purges(cluster) == {(30, TEAM)}


def test_deleting_a_workload_does_not_lengthen_its_cluster_policys_time(cluster):
    governed(cluster, archive={"purgeAfterDays": 10})
    WAYS_OUT["deleted"](cluster)
    assert purges(cluster) == {(10, RULES)}


@leaving
def test_the_teams_time_applies_once_the_cluster_policy_is_deleted(cluster, leave):
    governed(cluster, archive={"purgeAfterDays": 2555})
    leave(cluster)
    cluster.run_jobs()
    cluster.delete("ClusterLearnPolicy", "rules", None)
    assert purges(cluster) == {(30, TEAM)}
    cluster.restart()
    assert RULES not in str(cluster.locations("Directory"))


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
