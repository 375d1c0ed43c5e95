"""A sweep leaves alone a workload that has moved to a longer purge time, though the bucket still names the old one."""

import pytest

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
