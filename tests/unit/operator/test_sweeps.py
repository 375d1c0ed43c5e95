"""A sweep leaves alone a workload that has moved to a longer purge time, and says when it is late."""

import pytest

from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.cluster.coverage.resolver import Resolver
from tests.support.controller import orders_of

S3 = {"bucket": "archive"}
LONGER = {"s3": S3, "purgeAfterDays": 2555}


@pytest.fixture
def covered(cluster):
    cluster.deployment()
    cluster.cluster_policy(archive={"s3": S3, "purgeAfterDays": 30})
    cluster.cluster_policy("long", selector={"matchLabels": {"keep": "long"}}, archive=LONGER)
    cluster.run_jobs()
    return cluster


def spared(cluster):
    """By each sweep of 30 days that is under way."""
    return [task.spared for task in map(orders_of, cluster.active_jobs("operator")) if task.purge_after_days == 30]


def test_one_that_moved_to_its_own_policy(covered):
    covered.deployment(labels={})
    covered.policy(archive=LONGER)
    covered.wait(hours=2)
    assert spared(covered) == [["ns/deployment.support"]]


def test_one_that_moved_and_was_then_deleted(covered):
    covered.deployment(labels={"keep": "long"})
    covered.delete("Deployment", "support")
    covered.wait(hours=2)
    assert spared(covered) == [["ns/deployment.support"]]


def test_one_that_moves_while_the_sweep_runs(covered):
    covered.wait(hours=2)
    assert spared(covered) == [[]]
    covered.deployment(labels={"keep": "long"})
    covered.wait(seconds=2)
    assert [] not in spared(covered)


def test_what_to_spare_is_not_worked_out_again_while_nothing_changes(covered, monkeypatch):
    covered.deployment("left", claim=None)
    covered.deployment("left", {}, claim=None)
    covered.wait(hours=2)
    assert spared(covered) == [[]]
    looked_at, protection = [], Resolver.protection
    monkeypatch.setattr(Resolver, "protection", lambda world, key: looked_at.append(key.name) or protection(world, key))
    covered.wait(seconds=31)
    covered.run_jobs()
    covered.deployment("unrelated", {}, claim=None)
    covered.wait(seconds=31)
    assert "unrelated" in looked_at
    assert "left" not in looked_at


FAILED = Result(
    outcome="Failed", problems=[Problem(step="purge", reason="BucketUnreachable", message="no", retry=True)]
)
CAUSES = {
    "it never ends": lambda cluster, job: None,
    "it is deleted": lambda cluster, job: cluster.delete("Job", job["metadata"]["name"], "operator"),
    "it fails": lambda cluster, job: cluster.finish(job, FAILED),
}


@pytest.mark.parametrize("hinder", CAUSES.values(), ids=CAUSES)
def test_a_sweep_that_does_not_succeed_is_overdue_also_across_restarts(cluster, hinder):
    def reasons():
        conditions = cluster.api.objects["ClusterLearnPolicy", None, "rules"]["status"]["conditions"]
        return [condition["reason"] for condition in conditions]

    cluster.cluster_policy(archive=LONGER)
    cluster.run_jobs()
    for _ in range(8):
        cluster.wait(minutes=20)
        for job in cluster.active_jobs():
            hinder(cluster, job)
        cluster.restart()
    assert reasons() == ["Overdue", "Overdue"]
    cluster.wait(minutes=20)
    cluster.run_jobs()
    assert reasons() == ["NoWorkloads", "Swept"]
    assert "owedSince" not in str(cluster.locations())


@pytest.fixture
def sharing_a_database(covered):
    """The workload `support` has the evicted rows. `reader` has no claim, and no part in the cluster policy."""
    url, listed = [{"name": "DATABASE_URL", "value": "postgresql://db/app"}], {"databases": [{"env": "DATABASE_URL"}]}
    covered.deployment(claim=None, env=url), covered.policy(storage=listed)
    covered.deployment("reader", labels={}, claim=None, env=url), covered.policy("reader", storage=listed)
    covered.run_jobs()
    return lambda hold: covered.policy("reader", storage=listed, legalHold=hold)


def test_one_whose_own_jobs_purge_it_and_can_see_the_holds_in_its_database(covered, sharing_a_database):
    covered.wait(hours=2)
    assert "ns/deployment.support" in spared(covered)[0]


def test_one_that_is_gone_while_another_that_lists_a_database_is_held(covered, sharing_a_database):
    covered.delete("Deployment", "support"), covered.delete("LearnPolicy", "support")
    for hold in (True, False):
        sharing_a_database(hold)
        covered.wait(hours=2)
        assert ("ns/deployment.support" in spared(covered)[0]) == hold
