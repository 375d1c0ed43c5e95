"""Locations that several workloads use, at once or one after another."""

import pytest

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.cli.remote import sources
from learnpolicy_operator.cli.remote.view import View
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller import worker
from tests.support.controller import NAMESPACE, orders_of
from tests.support.erasing import S3, erase, ready, work
from tests.support.pods import TEMPLATE
from tests.support.terminal import Caller

CASE = "ClusterLearnPolicy/case"
LISTED = {"databases": [{"env": "URL"}, {"env": "OWN"}]}


def from_secret(variable, secret):
    return {"name": variable, "valueFrom": {"secretKeyRef": {"name": secret, "key": "url"}}}


def bind_the_volume(cluster, claim, namespace=NAMESPACE):
    spec = {"claimRef": {"namespace": namespace, "name": claim}, "persistentVolumeReclaimPolicy": "Retain"}
    cluster.apply("PersistentVolume", "kept", None, spec=spec)
    cluster.apply("PersistentVolumeClaim", claim, namespace, spec={"volumeName": "kept"}, status={"phase": "Bound"})


def erase_from(cluster, name):
    cluster.apply("LearnErasure", "one", spec={"targetRef": {"kind": "Deployment", "name": name}, "userId": "alice"})
    cluster.run_jobs(Result(erased=1))
    return cluster.api.objects["LearnErasure", NAMESPACE, "one"]["status"]


@pytest.mark.parametrize(("namespace", "claim"), [(NAMESPACE, "old"), (NAMESPACE, "new"), ("other", "new")])
def test_a_retained_volume_passes_its_hold_and_its_purge_time_to_its_next_claim(cluster, namespace, claim):
    cluster.tenant("other")
    cluster.cluster_policy(archive={"purgeAfterDays": 2555})
    bind_the_volume(cluster, "old")
    cluster.deployment(claim="old")
    cluster.run_jobs()
    cluster.delete("Deployment", "support"), cluster.delete("PersistentVolumeClaim", "old")
    cluster.cluster_policy("case", legalHold=True)
    bind_the_volume(cluster, claim, namespace)
    cluster.deployment("heir", {}, claim, namespace=namespace)
    cluster.policy("heir", namespace, archive={"purgeAfterDays": 1})
    tasks = cluster.run_jobs()
    cluster.wait(hours=2)
    assert [(task.purge_after_days, task.holds) for task in tasks + cluster.run_jobs()] == [(2555, [CASE])] * 2
    assert cluster.locations("Volume") == []


def test_the_retained_volume_of_a_running_workload_is_named_by_all_that_answers_for_it(cluster, tmp_path):
    cluster.cluster_policy(maxAgeDays=30)
    bind_the_volume(cluster, "old")
    cluster.deployment(claim="old")
    cluster.deployment()
    cluster.delete("PersistentVolumeClaim", "old")
    cluster.run_jobs()
    (named,) = erase_from(cluster, "support")["outOfReach"]
    assert "PersistentVolume kept" in named
    view = View.load(Caller(cluster, tmp_path), NAMESPACE)
    assert sources.of(view, view.world.workloads.targets()[0]).workloads[0].unvisited == [named]
    cluster.wait(seconds=3)
    conditions = cluster.api.objects["ClusterLearnPolicy", None, "rules"]["status"]["conditions"]
    assert [each["reason"] for each in conditions if each["type"] == "Ready"] == ["LocationsFailing"]


def test_a_hold_on_the_labels_of_a_workload_that_is_gone_holds_the_directory_that_it_shared(cluster):
    cluster.cluster_policy(archive={"purgeAfterDays": 1})
    cluster.deployment()
    cluster.deployment("import", {"governed": "yes", "case": "yes"})
    cluster.run_jobs()
    cluster.delete("Deployment", "import")
    cluster.cluster_policy("case", selector={"matchLabels": {"case": "yes"}}, legalHold=True)
    assert [task.holds for task in cluster.run_jobs()] == [[CASE]]


def test_a_hold_on_a_directory_holds_what_its_earlier_users_have_shipped_from_it(cluster):
    """Their prunes ship every entry of the directory, also those of the workload that is held later."""
    cluster.cluster_policy(archive={"s3": S3, "purgeAfterDays": 1})
    cluster.deployment()
    for number in range(12):
        cluster.apply("Job", str(number), spec={"template": TEMPLATE})
        cluster.run_jobs()
        cluster.delete("Job", str(number))
    for held, holds in ((True, ["LearnPolicy/ns/support"]), (False, [])):
        cluster.policy(legalHold=held)
        tasks = [task for task in cluster.run_jobs() if task.action == "prune" and task.origin.workload == "job.0"]
        assert tasks[-1].holds == holds
        assert [each["status"]["legalHold"] for each in cluster.locations("Prefix")] == [held] * 13


def test_the_hold_of_a_user_that_there_is_no_room_to_list_is_on_the_database(cluster):
    cluster.cluster_policy(storage=LISTED)
    cluster.policy("w10", legalHold=True)
    for number in range(11):
        cluster.deployment(f"w{number}", claim=None, env=[from_secret("URL", "db")])
    assert [each["status"]["legalHold"] for each in cluster.locations("Database")] == [True]


@pytest.fixture
def sharing_a_database(cluster):
    """`gone` has left a database of its own, and one that `support` uses under other limits."""
    cluster.cluster_policy(maxAgeDays=30, storage=LISTED)
    cluster.deployment(claim=None, env=[from_secret("URL", "db")])
    cluster.policy(maxEntries=5)
    cluster.deployment("gone", claim=None, env=[from_secret("URL", "db"), from_secret("OWN", "own")])
    cluster.run_jobs()
    cluster.delete("Deployment", "gone")
    return cluster


def test_the_prunes_of_a_database_that_another_workload_keeps_make_no_job_due(sharing_a_database):
    assert sharing_a_database.active_jobs() == []


def test_an_erasure_of_one_workload_names_the_database_that_another_has_taken_over(sharing_a_database):
    cluster = sharing_a_database
    cluster.delete("ClusterLearnPolicy", "rules", None)
    cluster.policy("gone")
    (named,) = erase_from(cluster, "gone")["outOfReach"]
    assert "Secret db, which Deployment support has taken over" in named


@pytest.mark.parametrize(
    ("variable", "phase"),
    [(from_secret("URL", "db"), "Completed"), ({"name": "URL", "value": "postgresql://db/app"}, "Partial")],
)
def test_a_database_outlasts_a_policy_that_is_deleted_before_its_workload(cluster, variable, phase):
    cluster.cluster_policy(maxAgeDays=30)
    cluster.deployment(env=[variable])
    cluster.policy(storage={"databases": [{"env": "URL"}]})
    cluster.run_jobs()
    cluster.delete("LearnPolicy", "support")
    assert [each["status"]["state"] for each in cluster.locations("Database")] == ["OutOfReach"]
    assert [task.databases for task in cluster.run_jobs()] == [[]]
    cluster.delete("Deployment", "support")
    erase(cluster)
    ((_, task),) = work(cluster)
    assert (len(task.databases), ready(cluster)[0]) == (phase == "Completed", phase)


@pytest.mark.parametrize("before", [from_secret("URL", "db-1"), {"name": "URL", "value": "postgresql://db/app"}])
def test_a_listed_variable_that_moves_to_another_secret_leaves_no_database_behind(cluster, before):
    cluster.cluster_policy(storage=LISTED)
    for variable in (before, from_secret("URL", "db-2")):
        cluster.deployment(env=[variable])
        cluster.run_jobs()
    assert [each["spec"]["address"] for each in cluster.locations("Database")] == [
        "the database in key url of Secret db-2"
    ]


def test_a_workload_that_goes_before_its_first_prune_does_not_fail_on_another_teams_database(cluster):
    cluster.cluster_policy(storage={"databases": [{"secretName": "db", "key": "url"}]})
    cluster.deployment()
    cluster.delete("Deployment", "support")
    cluster.delete("Job", cluster.active_jobs()[0]["metadata"]["name"])
    (task,) = cluster.run_jobs(Result(absent_databases=["db.url"]))
    assert ([each.required for each in task.databases], cluster.locations("Database")) == ([False], [])


def test_a_request_for_the_whole_cluster_looks_at_no_other_workloads_prefix_twice(cluster, tmp_path):
    """The directory has a note of each of them, and its location lists only the latest."""
    cluster.cluster_policy(archive={"s3": S3})
    cluster.deployment()
    cluster.run_jobs()
    view = View.load(Caller(cluster, tmp_path), None)
    assert sources.everything(view).workloads[0].readers[0].task.spared == ["ns/*"]
    assert sources.of(view, view.world.workloads.targets()[0]).workloads[0].readers[0].task.spared == []
    erase(cluster)
    assert [task.spared for _, task in work(cluster)] == [["ns/*"]]
    cluster.apply("LearnErasure", "one", spec={"targetRef": {"kind": "Deployment", "name": "support"}, "userId": "a"})
    assert [orders_of(job).spared for job in cluster.active_jobs()] == [[]]


def test_a_workload_that_has_left_only_its_prefix_is_read_by_its_name_and_with_its_namespace(cluster, tmp_path):
    cluster.cluster_policy(archive={"s3": S3})
    cluster.deployment("gone")
    cluster.run_jobs()
    cluster.delete("Deployment", "gone")
    cluster.deployment()
    view = View.load(Caller(cluster, tmp_path), NAMESPACE)
    (alone,) = sources.of(view, Key(NAMESPACE, "Deployment", "gone")).workloads
    assert alone.locations == ["bucket archive"]
    assert alone.name in [each.name for each in sources.everything(view, NAMESPACE).workloads]


def test_a_job_of_ours_wakes_the_other_users_of_its_claim_only_when_it_ends(cluster, monkeypatch):
    cluster.cluster_policy()
    for name in ("first", "second"):
        cluster.apply("Job", name, spec={"template": TEMPLATE})
    (job,), woken, reconcile = cluster.active_jobs(), [], worker.reconcile_workload
    monkeypatch.setattr(worker, "reconcile_workload", lambda *given: (woken.append(given[2].name), reconcile(*given)))
    cluster.apply("Job", job["metadata"]["name"], metadata=job["metadata"] | {"deletionTimestamp": "2026-06-01"})
    assert woken == ["first"]
    cluster.finish(job)
    assert [orders_of(each).origin.workload for each in cluster.active_jobs()] == ["job.second"]


@pytest.mark.parametrize("settings", [{}, {"archive": {"s3": S3}}], ids=["no bucket", "bucket"])
def test_jobs_that_follow_each_other_too_fast_for_a_prune_to_finish_make_it_overdue(cluster, settings):
    """Each takes the directory over, which stops the prune of the one before."""
    cluster.cluster_policy(maxAgeDays=30, **settings)
    for number in range(14):
        cluster.apply("Job", str(number), spec={"template": TEMPLATE})
        cluster.delete("Job", str(number))
        for job in cluster.active_jobs():
            if not orders_of(job).paths:
                cluster.finish(job)
        cluster.wait(minutes=5)
    (directory,) = cluster.locations("Directory")
    assert (directory["status"]["state"], "has been due" in directory["status"]["message"]) == ("Failing", True)
    cluster.run_jobs()
    assert [each["status"]["state"] for each in cluster.locations("Directory")] == ["Left"]
