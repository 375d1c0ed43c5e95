"""A LearnLocation stands for data, also after its workload is gone, and for no longer than the data exists."""

import copy
import json

import pytest

from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cli.report import findings
from learnpolicy_operator.controller.recording import tracking
from tests.support.controller import NAMESPACE, orders_of
from tests.support.erasing import S3, add_tenant, erase, incomplete, ready, remove_tenant, status, work
from tests.support.pods import TEMPLATE
from tests.support.terminal import Caller

RULES = "ClusterLearnPolicy/rules"
EMPTY = Result(empty_buckets=[Destination(s3=S3, cluster="default").id])
FAILED = Result(outcome="Failed", problems=[Problem(step="prune", reason="JobFailed", message="no room", retry=True)])
FROM_SECRET = {"name": "URL", "valueFrom": {"secretKeyRef": {"name": "db", "key": "url"}}}
LISTED = {"databases": [{"env": "URL"}]}


def rules(cluster):
    cluster.wait(seconds=3)
    found = cluster.api.objects["ClusterLearnPolicy", None, "rules"]["status"]
    return found["conditions"][0]["reason"], found["left"]


def states(cluster):
    return {each["spec"]["type"]: each["status"]["state"] for each in cluster.locations()}


def come_and_go(cluster, name, claim="data", result=None):
    template = copy.deepcopy(TEMPLATE)
    template["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] = claim
    cluster.apply("Job", name, spec={"template": template})
    cluster.run_jobs(result)
    cluster.delete("Job", name)


def give_up(cluster, type):
    for each in cluster.locations(type):
        cluster.delete("LearnLocation", each["metadata"]["name"], "operator")


@pytest.fixture
def left(cluster):
    """The claim of three Jobs that are gone."""
    cluster.cluster_policy(maxAgeDays=30)
    for name in "abc":
        come_and_go(cluster, name)
    return cluster


def test_each_directory_database_and_prefix_is_listed_with_its_user_and_its_last_prune(cluster):
    cluster.deployment(env=[FROM_SECRET])
    cluster.policy(storage=LISTED, archive={"s3": S3})
    cluster.run_jobs(Result(entries=7))
    assert sorted(each["spec"]["address"] for each in cluster.locations()) == [
        "directory .praisonai of claim data",
        "s3://archive/v1/default/ns/deployment.support/",
        "the database in key url of Secret db",
    ]
    for each in cluster.locations():
        found = each["status"]
        assert (found["state"], found["users"][0]["workload"]) == ("InUse", "Deployment/support")
        assert found["lastPrune"]["result"] == {"outcome": "Succeeded", "entries": 7}


def test_a_workload_that_no_policy_covers_or_that_is_only_audited_has_none(cluster):
    cluster.deployment()
    cluster.policy(mode="Audit", archive={"s3": S3})
    cluster.run_jobs()
    assert cluster.locations() == []


def test_the_claim_of_deleted_jobs_is_pruned_once_on_each_schedule_and_is_one_row(left, tmp_path):
    left.restart()
    for _ in range(2):
        left.wait(minutes=66)
        (job,) = left.active_jobs()
        task, pod = orders_of(job), job["spec"]["template"]["spec"]
        assert (task.max_age_days, task.paths, pod["securityContext"]["runAsUser"]) == (30, ["/volume/.praisonai"], 1)
        left.finish(job, Result(entries=3))
    assert (rules(left), left.api.all("Job"), states(left)) == (("Enforced", 1), [], {"Directory": "Left"})
    found = findings.gather(Caller(left, tmp_path), None, left.api.now())
    (row,) = found.covered
    assert (row.left, row.last_prune.entries, row.problems) == (["directory .praisonai of claim data"], 3, [])
    assert found.uncovered == []


def test_nothing_is_written_between_two_prunes(left):
    left.wait(seconds=3)
    before = copy.deepcopy(left.api.objects)
    left.wait(minutes=20)
    left.restart()
    assert left.api.objects == before


def test_a_prune_that_is_asked_for_and_a_change_of_limits_reach_it_at_once(left):
    left.cluster_policy(maxAgeDays=7)
    assert rules(left) == ("LocationsPending", 1)
    assert [task.max_age_days for task in left.run_jobs()] == [7]
    metadata = left.api.objects["ClusterLearnPolicy", None, "rules"]["metadata"]
    left.apply(
        "ClusterLearnPolicy",
        "rules",
        None,
        metadata=metadata | {"annotations": {"learnpolicy.dev/prune-requested": "1"}},
    )
    assert len(left.run_jobs()) == 1


@pytest.mark.parametrize("hinder", ["fails", "is deleted"])
def test_the_cluster_policy_is_not_ready_while_jobs_do_not_succeed_there(left, hinder):
    for _ in range(8):
        left.wait(minutes=20)
        for job in left.active_jobs():
            left.finish(job, FAILED) if hinder == "fails" else left.delete("Job", job["metadata"]["name"])
        left.restart()
    assert (rules(left), states(left)) == (("LocationsFailing", 1), {"Directory": "Failing"})
    left.wait(minutes=20)
    left.run_jobs()
    assert rules(left) == ("Enforced", 1)


def test_only_the_cluster_policy_that_selects_its_last_labels_applies(left):
    left.cluster_policy(
        "other", selector={"matchLabels": {"other": "yes"}}, maxAgeDays=1, archive={"purgeAfterDays": 999}
    )
    left.cluster_policy(maxAgeDays=30, archive={"purgeAfterDays": 9})
    assert [(task.max_age_days, task.purge_after_days) for task in left.run_jobs()] == [(30, 9)]


def test_a_hold_stops_its_purge_and_keeps_it_listed_without_its_claim(left):
    left.cluster_policy(archive={"purgeAfterDays": 9}, legalHold=True)
    assert [task.holds for task in left.run_jobs()] == [[RULES]]
    left.delete("PersistentVolumeClaim", "data")
    assert [each["status"]["legalHold"] for each in left.locations()] == [True]
    left.cluster_policy(archive={"purgeAfterDays": 9}, legalHold=False)
    assert left.locations() == []


def test_it_is_left_alone_and_named_while_a_workload_with_no_policy_mounts_the_claim(left):
    left.deployment("stranger", labels={}, workingDir="/data/elsewhere")
    left.wait(hours=2)
    assert (left.run_jobs(), rules(left), states(left)) == ([], ("LocationsFailing", 1), {"Directory": "OutOfReach"})
    left.delete("Deployment", "stranger")
    assert (len(left.run_jobs()), rules(left)) == (1, ("Enforced", 1))


def test_its_purge_is_stopped_when_a_held_workload_takes_it_over(left):
    left.cluster_policy(archive={"purgeAfterDays": 9})
    left.policy(legalHold=True)
    left.deployment()
    assert [orders_of(job).holds for job in left.active_jobs()] == [["LearnPolicy/ns/support"]]


def test_it_goes_with_its_claim_which_no_job_of_ours_keeps_from_going(cluster):
    cluster.deployment()
    cluster.policy()
    cluster.run_jobs()
    cluster.apply("PersistentVolumeClaim", "data", metadata={"deletionTimestamp": cluster.api.now().isoformat()})
    assert cluster.api.all("Job") == []
    cluster.delete("PersistentVolumeClaim", "data")
    assert len(cluster.locations()) == 1, "the workload still names the claim"
    cluster.delete("Deployment", "support")
    assert cluster.locations() == []


def test_a_retained_volume_is_listed_in_place_of_its_claim_until_it_is_deleted(left):
    spec = {"claimRef": {"namespace": NAMESPACE, "name": "data"}, "persistentVolumeReclaimPolicy": "Retain"}
    left.apply("PersistentVolume", "kept", None, spec=spec)
    left.delete("PersistentVolumeClaim", "data")
    assert (states(left), rules(left)) == ({"Volume": "OutOfReach"}, ("LocationsFailing", 1))
    left.delete("PersistentVolume", "kept", None)
    left.wait(minutes=5)
    assert (states(left), rules(left)) == ({}, ("NoWorkloads", 0))


def test_short_lived_workloads_leave_nothing_and_no_erasure_partial(cluster, monkeypatch):
    monkeypatch.setattr(tracking, "MAX_LOCATIONS", 5)
    cluster.cluster_policy(archive={"s3": S3})
    for name in (f"job-{number}" for number in range(20)):
        cluster.apply("PersistentVolumeClaim", name, spec={}, status={"phase": "Bound"})
        come_and_go(cluster, name, claim=name)
        cluster.delete("PersistentVolumeClaim", name)
        assert [task.paths for task in cluster.run_jobs(EMPTY)] == [[]]
    assert list(states(cluster)) == ["Bucket"]
    cluster.deployment()
    erase(cluster)
    work(cluster)
    assert ready(cluster)[0] == "Completed"


def test_a_prefix_with_data_is_purged_daily_until_it_is_empty(cluster):
    cluster.cluster_policy(archive={"s3": S3, "purgeAfterDays": 9})
    come_and_go(cluster, "once")
    cluster.delete("PersistentVolumeClaim", "data")
    cluster.run_jobs()
    for hours, jobs in ((12, 0), (13, 1)):
        cluster.wait(hours=hours)
        assert (len(cluster.locations("Prefix")), len(cluster.active_jobs(NAMESPACE))) == (1, jobs)
    cluster.run_jobs(EMPTY)
    assert cluster.locations("Prefix") == []


def test_a_prefix_that_was_empty_stays_if_a_job_that_may_have_shipped_is_deleted(cluster):
    cluster.deployment()
    cluster.policy(archive={"s3": S3})
    cluster.run_jobs(EMPTY)
    cluster.ask_for_prune()
    for kind, name in (("LearnPolicy", "support"), ("Deployment", "support"), ("PersistentVolumeClaim", "data")):
        cluster.delete(kind, name)
    assert states(cluster) == {"Prefix": "NotCovered"}


def test_the_prefix_of_a_deleted_namespace_goes_once_a_sweep_finds_it_empty(cluster):
    cluster.cluster_policy(archive={"s3": S3, "purgeAfterDays": 9})
    add_tenant(cluster, "old"), add_tenant(cluster, "full")
    remove_tenant(cluster, "old"), remove_tenant(cluster, "full")
    cluster.wait(hours=2)
    (sweep,) = cluster.active_jobs()
    assert orders_of(sweep).vacated == ["full/deployment.support", "old/deployment.support"]
    cluster.finish(sweep, Result(found=["old/deployment.support"]))
    assert ([each["spec"]["namespace"] for each in cluster.locations("Prefix")], rules(cluster)) == (
        ["full"],
        ("Enforced", 1),
    )


def test_the_bucket_of_a_deleted_cluster_policy_is_not_covered(cluster):
    cluster.cluster_policy(archive={"s3": S3, "purgeAfterDays": 9})
    cluster.delete("ClusterLearnPolicy", "rules", None)
    assert states(cluster) == {"Bucket": "NotCovered"}


def test_a_tenant_past_the_limit_makes_only_its_own_erasures_partial(cluster, monkeypatch):
    cluster.cluster_policy()
    add_tenant(cluster, "other", team="b")
    monkeypatch.setattr(tracking, "MAX_LOCATIONS", 3)
    for number in range(9):
        cluster.deployment(workingDir=f"/data/{number}")
    assert len([each for each in cluster.locations() if each["spec"]["namespace"] == NAMESPACE]) == 4
    erase(cluster)
    work(cluster)
    assert {name.split("/")[0] for name in incomplete(cluster)} == {NAMESPACE}
    assert status(cluster)["workloads"]["completed"] == 1


def test_only_the_latest_users_are_listed_and_many_at_once_do_not_displace_each_other(cluster):
    cluster.cluster_policy()
    for number in range(15):
        cluster.deployment(f"w{number}")
    for number in range(15):
        cluster.delete("Deployment", f"w{number}")
    (found,) = cluster.locations()
    assert [user["workload"] for user in found["status"]["users"]] == [f"Deployment/w{n}" for n in range(14, 4, -1)]


@pytest.mark.parametrize(
    ("container", "field"), [({"env": [FROM_SECRET]}, "env"), ({"envFrom": [{"secretRef": {"name": "db"}}]}, "envFrom")]
)
def test_a_database_whose_url_is_in_a_secret_is_pruned_and_erased_after_its_workload(cluster, container, field):
    cluster.cluster_policy(maxAgeDays=30, storage=LISTED)
    cluster.deployment(claim=None, **container)
    cluster.run_jobs()
    cluster.delete("Deployment", "support")
    cluster.wait(hours=2)
    (job,) = cluster.active_jobs()
    assert '"name": "db"' in json.dumps(job["spec"]["template"]["spec"]["containers"][0][field])
    erase(cluster)
    ((_, task),) = work(cluster)
    assert ([each.variable for each in task.databases], ready(cluster)[0]) == (["URL"], "Completed")


@pytest.mark.parametrize(("absent", "required"), [([], [True]), (["db.url"], [])])
def test_a_database_that_a_cluster_policy_lists_is_left_only_if_a_job_has_had_its_url(cluster, absent, required):
    """Its Secret may have gone with the workload, and an erasure must then not pass over it."""
    cluster.cluster_policy(storage={"databases": [{"secretName": "db", "key": "url"}]})
    cluster.deployment()
    cluster.run_jobs(Result(absent_databases=absent))
    cluster.delete("Deployment", "support")
    erase(cluster)
    ((_, task),) = work(cluster)
    assert ([each.required for each in task.databases], len(cluster.locations("Database"))) == (required, len(required))


def test_a_url_that_is_written_out_is_not_copied_and_its_database_is_named_until_it_is_given_up(cluster):
    cluster.cluster_policy(storage=LISTED)
    cluster.deployment(claim=None, env=[{"name": "URL", "value": "postgresql://app:hunter2@db/app"}])
    cluster.run_jobs()
    cluster.delete("Deployment", "support")
    assert "hunter2" not in json.dumps(cluster.locations())
    assert (rules(cluster), states(cluster)) == (("LocationsFailing", 1), {"Database": "OutOfReach"})
    give_up(cluster, "Database")
    assert (rules(cluster), states(cluster)) == (("NoWorkloads", 0), {})


def test_one_that_is_deleted_in_use_comes_back_whole_and_that_is_logged(cluster, caplog):
    cluster.deployment()
    cluster.policy(legalHold=True)
    cluster.run_jobs()
    before = [each["status"] for each in cluster.locations()]
    give_up(cluster, "Directory")
    assert ([each["status"] for each in cluster.locations()], "is made again" in caplog.text) == (before, True)


def lose_while_down(cluster):
    cluster.api.watch = lambda body, deleted: None
    give_up(cluster, None)
    cluster.restart()


def test_markers_put_the_hold_of_a_lost_location_back(cluster):
    cluster.deployment("twin")
    cluster.policy("twin", legalHold=True)
    cluster.delete("Deployment", "twin"), cluster.delete("LearnPolicy", "twin")
    cluster.deployment()
    cluster.policy(archive={"purgeAfterDays": 1})
    cluster.run_jobs()
    lose_while_down(cluster)
    (job,) = cluster.active_jobs()
    cluster.finish(job, Result(held=True, held_by=["LearnPolicy/ns/twin", "LearnPolicy/other/x", "<b>"]))
    assert [task.holds for task in cluster.run_jobs()] == [["LearnPolicy/ns/twin"]]
    cluster.policy("twin", legalHold=False)
    assert [(task.holds, task.releases) for task in cluster.run_jobs()] == [([], ["LearnPolicy/ns/twin"])]


def test_a_lost_location_shortens_no_purge_time(cluster):
    cluster.cluster_policy(archive={"purgeAfterDays": 2555})
    cluster.deployment()
    cluster.deployment(labels={})
    cluster.policy(archive={"purgeAfterDays": 1})
    cluster.run_jobs()
    lose_while_down(cluster)
    cluster.wait(hours=2)
    assert [task.purge_after_days for task in cluster.run_jobs()] == [2555]


def test_one_in_another_namespace_counts_for_nothing(left):
    (found,) = copy.deepcopy(left.locations())
    give_up(left, None)
    left.apply("LearnLocation", found["metadata"]["name"], spec=found["spec"], status=found["status"])
    left.wait(hours=2)
    assert left.active_jobs() == []


def test_new_settings_do_not_wait_for_the_retry_of_a_failed_run(left):
    left.cluster_policy(maxAgeDays=20)
    left.run_jobs(FAILED)
    left.cluster_policy(maxAgeDays=10)
    assert [task.max_age_days for task in left.run_jobs()] == [10]


def test_a_job_that_ends_just_as_it_is_stopped_is_no_failure(left):
    left.cluster_policy(maxAgeDays=20)
    (job,) = left.active_jobs()
    now = left.api.now().isoformat()
    ended = {"conditions": [{"type": "Complete", "status": "True", "lastTransitionTime": now}]}
    left.apply("Job", job["metadata"]["name"], metadata={"deletionTimestamp": now}, status=ended)
    assert "left no result" not in json.dumps(left.locations())
    left.delete("Job", job["metadata"]["name"])
    assert len(left.run_jobs()) == 1
