from datetime import UTC, datetime, timedelta

import pytest

from learnpolicy_operator.api.result import PodReports, Result
from learnpolicy_operator.cluster.objects.job import MAX_COUNT
from tests.support.controller import NAMESPACE
from tests.support.metrics import metric, page, samples

DAY = 86400
THEN = datetime(2025, 6, 1, tzinfo=UTC)
ARCHIVE = {"purgeAfterDays": 90, "s3": {"bucket": "archive"}}
TARGET = {"kind": "Deployment", "name": "support"}
WORK = Result(shipped=5, purged=2, evicted={"cap": 3}, reports=PodReports(turns_given_up=4, flushes={"completed": 9}))


def counts(cluster):
    return [metric(cluster, f"{name}_total") for name in ("shipped", "purged", "evictions", "turns_given_up")]


def test_a_job_counts_once_and_not_again_after_a_restart(cluster):
    cluster.deployment()
    cluster.policy()
    assert counts(cluster) == [0, 0, 0, None]
    cluster.run_jobs(WORK)
    cluster.deployment(labels={"changed": "yes"})
    assert counts(cluster) == [5, 2, 3, 4]
    cluster.ask_for_prune()
    cluster.restart()
    assert counts(cluster) == [0, 0, 0, 4]
    cluster.run_jobs(WORK)
    assert counts(cluster) == [5, 2, 3, 4]


def test_the_pods_totals_do_not_fall_when_a_job_fails_or_a_volume_goes(cluster):
    cluster.deployment()
    cluster.policy()
    cluster.run_jobs(WORK)
    cluster.ask_for_prune()
    cluster.run_jobs(Result(outcome="Failed"))
    assert (metric(cluster, "turns_given_up_total"), metric(cluster, "flushes_total")) == (4, 9)
    cluster.apply("PersistentVolumeClaim", "new", spec={}, status={"phase": "Bound"})
    cluster.deployment(claim="new")
    cluster.delete("PersistentVolumeClaim", "data")
    assert metric(cluster, "turns_given_up_total") is None
    cluster.run_jobs(Result(reports=PodReports(turns_given_up=1)))
    assert metric(cluster, "turns_given_up_total") == 5


def test_a_dry_run_counts_nothing(cluster):
    cluster.deployment()
    cluster.policy(mode="Audit")
    cluster.run_jobs(WORK.model_copy(update={"dry_run": True}))
    cluster.policy()
    assert counts(cluster) == [0, 0, 0, None]


def test_a_workload_under_only_a_cluster_policy_has_every_series_until_it_goes(cluster):
    cluster.deployment()
    cluster.cluster_policy(maxAgeDays=30, archive=ARCHIVE)
    cluster.run_jobs(WORK.model_copy(update={"oldest_entry": THEN, "oldest_archived": THEN + timedelta(days=1)}))
    assert counts(cluster) == [5, 2, 3, 4]
    assert metric(cluster, "swept_total", policy="rules") == 2
    oldest = [metric(cluster, f"oldest_{name}_timestamp_seconds") for name in ("entry", "archived")]
    assert oldest == [THEN.timestamp(), THEN.timestamp() + DAY]
    assert (metric(cluster, "max_age_seconds"), metric(cluster, "purge_after_seconds")) == (30 * DAY, 90 * DAY)
    cluster.delete("Deployment", "support")
    assert "support" not in page(cluster)
    cluster.delete("ClusterLearnPolicy", "rules", None)
    assert "rules" not in page(cluster)
    cluster.wait(seconds=2)
    assert not cluster.worker.tally


def test_a_prune_that_does_not_end_becomes_overdue(cluster):
    cluster.deployment()
    cluster.policy()
    assert metric(cluster, "prune_overdue") == 0
    cluster.wait(hours=2)
    owed_since = metric(cluster, "prune_owed_since_timestamp_seconds")
    assert owed_since <= (cluster.api.now() - timedelta(hours=2)).timestamp()
    cluster.restart()
    assert (metric(cluster, "prune_overdue"), metric(cluster, "prune_owed_since_timestamp_seconds")) == (1, owed_since)
    cluster.run_jobs()
    assert (metric(cluster, "prune_overdue"), metric(cluster, "prune_owed_since_timestamp_seconds")) == (0, None)


def test_a_sweep_that_does_not_end_becomes_overdue(cluster):
    cluster.cluster_policy(archive=ARCHIVE)
    assert metric(cluster, "sweep_overdue", policy="rules") == 0
    cluster.wait(hours=2)
    cluster.restart()
    assert metric(cluster, "sweep_overdue", policy="rules") == 1
    cluster.run_jobs()
    assert metric(cluster, "sweep_overdue", policy="rules") == 0


@pytest.mark.parametrize("spec", [{"maxEntries": "many"}, {"prune": {"schedule": "0 0 31 2 *"}}])
def test_a_policy_under_which_no_prune_can_be_scheduled_is_overdue(cluster, spec):
    cluster.deployment()
    cluster.policy()
    cluster.run_jobs()
    cluster.policy(**spec)
    assert metric(cluster, "prune_overdue") == 1


def test_a_jobs_words_make_no_label_and_its_numbers_break_no_scrape(cluster):
    cluster.deployment()
    cluster.policy()
    odd = {"alice": 10**400, "bob": -1}
    reports = PodReports(evicted=odd, flushes=odd, recalls=odd, turns_given_up=10**400)
    first_day = datetime.fromisoformat("0001-01-01")
    cluster.run_jobs(Result(entries=10**400, shipped=-1, evicted=odd, oldest_entry=first_day, reports=reports))
    assert "alice" not in page(cluster)
    assert (metric(cluster, "flushes_total", outcome="other"), metric(cluster, "shipped_total")) == (MAX_COUNT, 0)


def test_agents_that_no_policy_is_enforced_on_are_counted_by_reason(cluster):
    def uncovered():
        return {s.labels["reason"]: s.value for s in samples(cluster) if s.name == "learnpolicy_uncovered_workloads"}

    cluster.deployment("database", labels={}, claim=None)
    cluster.deployment(image="praisonai")
    assert uncovered() == {"NoPolicy": 1}
    cluster.policy(mode="Audit")
    cluster.restart()
    assert uncovered() == {"Audit": 1}
    cluster.cluster_policy()
    cluster.apply("Pod", "bare", metadata={"labels": {"governed": "yes"}}, spec={"containers": [{"name": "a"}]})
    cluster.wait(minutes=1)
    assert (uncovered(), metric(cluster, "uncovered_pods", policy="rules")) == ({}, 1)
    cluster.delete("LearnPolicy", "support")
    cluster.delete("ClusterLearnPolicy", "rules", None)
    cluster.delete("Deployment", "support")
    assert (uncovered(), metric(cluster, "uncovered_pods")) == ({}, None)


@pytest.mark.parametrize(
    ("kind", "namespace", "spec", "days"),
    [
        ("LearnErasure", NAMESPACE, {"targetRef": TARGET}, 30),
        ("ClusterLearnErasure", None, {}, 30),
        ("ClusterLearnErasure", None, {"deadline": "2025-06-08T00:00:00Z"}, 7),
    ],
)
def test_an_erasure_has_a_deadline_until_it_is_completed_and_names_nobody(cluster, kind, namespace, spec, days):
    cluster.deployment()
    cluster.policy(legalHold=True)
    created = {"creationTimestamp": THEN.isoformat()}
    cluster.apply(kind, "erase-alice", namespace, metadata=created, spec=spec | {"userId": "alice"})
    cluster.wait(minutes=1)
    labels = {"kind": kind, "workload_namespace": namespace or ""}
    assert metric(cluster, "erasures", **labels, phase="Waiting") == 1
    assert metric(cluster, "erasure_deadline_timestamp_seconds", **labels) == THEN.timestamp() + days * DAY
    assert metric(cluster, "erasure_workloads", state="held") == (namespace is None)
    assert "alice" not in page(cluster)
    cluster.policy(legalHold=False)
    for _ in range(3):
        cluster.run_jobs(Result(erased=1))
        cluster.wait(minutes=1)
    assert (metric(cluster, "erasures"), metric(cluster, "erasures", phase="Completed")) == (1, 1)
    assert (metric(cluster, "erasure_deadline_timestamp_seconds"), metric(cluster, "erasure_workloads")) == (None, 0)
    cluster.delete(kind, "erase-alice", namespace)
    assert metric(cluster, "erasures") is None
