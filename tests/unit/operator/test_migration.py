"""An upgrade keeps all that an earlier release remembered.

cluster_at_e5dc5f5.json has the objects that the controller of that commit left in the API server in memory. There:

- `rules` ships to `archive`, and before that to its prefix `before`. It keeps archives for 2,555 days.
- `support` is under it. `leaver` has dropped its label, and `deleted` is gone.
- `held` and `audited` were under holds of their own, and are gone with their policies. So is the cluster policy `case`.
- The namespace `preview` is gone, and has left its own bucket, a database and a retained volume.
- A LearnErasure has finished and been deleted, and a ClusterLearnErasure waits for `held`.
"""

import copy
import itertools
import json
from pathlib import Path

import pytest

from learnpolicy_operator.api.summary import SummaryReceipt
from learnpolicy_operator.cli.report import findings
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.objects.workload import Key, digest
from tests.support.api import Stopped
from tests.support.controller import NAMESPACE, Controller, orders_of
from tests.support.erasing import erase, incomplete, ready, status, work
from tests.support.terminal import Caller

SECOND = json.loads(Path(__file__).with_name("cluster_at_e5dc5f5.json").read_text())
RULES, HELD, AUDITED = "ClusterLearnPolicy/rules", "LearnPolicy/ns/held", "LearnPolicy/ns/audited"
GONE, CASE = "LearnPolicy/ns/gone", "ClusterLearnPolicy/case"
FIRST_LEDGER = {
    "format": 1,
    "holds": {"ns/Deployment/support": [GONE]},
    "clusterHolds": {CASE: {"selector": {"matchLabels": {"case": "yes"}}}},
    "rollouts": {
        "ns/Deployment/blocked": {
            "fingerprint": "f",
            "failures": 1,
            "block": {"reason": "PodRefused", "message": "no", "since": "2026-01-01T00:00:00Z"},
        }
    },
}


def config_map(name, **files):
    data = {f"{file}.json": json.dumps(content) for file, content in files.items()}
    return {"kind": "ConfigMap", "metadata": {"namespace": "operator", "name": name}, "data": data}


def first_release():
    """A covered workload, and the single ledger of 0a642ae."""
    cluster = Controller()
    cluster.deployment()
    cluster.policy(archive={"purgeAfterDays": 30})
    kinds = ("Namespace", "PersistentVolumeClaim", "Deployment", "LearnPolicy")
    return [
        *(body for kind in kinds for body in cluster.api.all(kind)),
        config_map("learnpolicy-ledger", ledger=FIRST_LEDGER),
    ]


def before_the_upgrade(objects):
    cluster = Controller()
    cluster.api.objects, cluster.api.watch = {}, lambda body, deleted: None
    for body in copy.deepcopy(objects):
        cluster.api.put(body.pop("kind"), body["metadata"].get("namespace"), body["metadata"]["name"], **body)
    return cluster


def upgraded(objects):
    cluster = before_the_upgrade(objects)
    cluster.restart()
    return cluster


def earlier_config_maps(cluster):
    families = ("learnpolicy-ledger", "learnpolicy-departed.", "learnpolicy-evidence.")
    return [body for body in cluster.api.all("ConfigMap") if body["metadata"]["name"].startswith(families)]


def prunes(cluster):
    return {task.origin.workload: task for task in cluster.run_jobs() if task.action == "prune"}


def successor(cluster, claim, **container):
    cluster.deployment("heir", {}, claim, **container)
    cluster.policy("heir", archive={"purgeAfterDays": 1})
    return prunes(cluster)["deployment.heir"]


def test_the_first_releases_holds_stand_and_can_be_lifted_for_good():
    cluster = upgraded(first_release())
    assert (cluster.holds(), prunes(cluster)["deployment.support"].holds) == ([CASE, GONE], [GONE])
    cluster.policy("gone", targetRef={"kind": "Deployment", "name": "support"}, legalHold=False)
    cluster.delete("LearnPolicy", "gone")
    cluster.restart()
    assert (cluster.holds(), prunes(cluster)["deployment.support"].holds) == ([CASE], [])


def test_the_first_releases_block_is_there_before_any_reconcile():
    cluster = before_the_upgrade(first_release())
    cluster.start()
    assert [each.block.reason for each in cluster.worker.world.catalog.rollouts] == ["PodRefused"]


def test_a_hold_that_the_second_release_has_lifted_does_not_come_back_from_the_first_ledger():
    root = {"format": 2, "parts": {}, "imported": digest(FIRST_LEDGER["holds"], FIRST_LEDGER["clusterHolds"])}
    assert upgraded([*first_release(), config_map("learnpolicy-ledger-root", ledger=root)]).holds() == []


def test_purge_times_earlier_buckets_and_heads_are_kept():
    cluster = upgraded(SECOND)
    jobs = [orders_of(job) for job in cluster.active_jobs("operator")]
    tasks = prunes(cluster)
    support = tasks["deployment.support"]
    assert [each.s3.prefix for each in support.earlier] == ["before"]
    assert sorted(head.place.split()[0] for head in support.heads) == ["bucket", "bucket"]
    assert (tasks["deployment.leaver"].purge_after_days, tasks["deployment.leaver"].purge_policy) == (2555, RULES)
    assert [each["spec"]["address"].split("/")[3] for each in cluster.locations("Bucket")] == ["before", "v1"]
    assert not any(task.action == "sweep" for task in jobs), "the hold of a deleted cluster policy pauses sweeps"


def test_the_claim_of_a_workload_that_was_gone_already_is_pruned_as_its_user():
    cluster = upgraded(SECOND)
    (job,) = [job for job in cluster.active_jobs() if orders_of(job).origin.workload == "deployment.deleted"]
    assert (job["spec"]["template"]["spec"]["securityContext"]["runAsUser"], orders_of(job).paths) == (
        1,
        ["/volume/.praisonai"],
    )


@pytest.mark.parametrize(
    ("claim", "container", "expected"),
    [("held", {}, (1, [HELD])), ("audited", {"workingDir": "/data/deep"}, (1, [AUDITED])), ("deleted", {}, (2555, []))],
)
def test_a_later_workload_inherits_what_protected_its_directory(claim, container, expected):
    task = successor(upgraded(SECOND), claim, **container)
    assert (task.purge_after_days, task.holds) == expected


def test_no_start_is_claimed_for_a_hold_from_before_the_upgrade(tmp_path):
    cluster = upgraded(SECOND)
    cluster.policy("held", legalHold=True)
    holds = findings.gather(Caller(cluster, tmp_path), None, cluster.api.now()).holds
    assert {hold.since for hold in holds} == {None}


def test_a_later_hold_on_a_directory_holds_what_was_shipped_from_it_before_the_upgrade():
    cluster = upgraded(SECOND)
    cluster.run_jobs()
    cluster.policy("heir", legalHold=True)
    cluster.deployment("heir", {}, "deleted")
    assert prunes(cluster)["deployment.deleted"].holds == ["LearnPolicy/ns/heir"]


def test_a_hold_spreads_to_no_other_claim():
    assert prunes(upgraded(SECOND))["deployment.support"].holds == []


def test_an_unfinished_erasure_goes_on_and_does_nothing_twice():
    cluster = upgraded(SECOND)
    assert work(cluster) == []
    assert incomplete(cluster)["ns/deployment/held"] == ("Held", "LegalHold")
    cluster.policy("held", legalHold=False)
    assert [task.origin.workload for _, task in work(cluster)] == ["deployment.held"]
    assert (ready(cluster)[0], status(cluster)["entries"]) == ("Partial", 8)


def test_what_a_deleted_namespace_left_is_named_and_selected_by_its_labels():
    cluster = upgraded(SECOND)
    cluster.delete("Namespace", NAMESPACE, None)
    for name, team in (("theirs", "a"), ("others", "c")):
        erase(cluster, name, namespaceSelector={"matchLabels": {"team": team}})
        work(cluster)
    left = {
        each["workload"]: each["message"]
        for each in status(cluster, "theirs")["incomplete"]
        if each["namespace"] == "preview"
    }
    assert left.keys() == {"deployment/support", "persistentvolume/kept"}
    assert ("s3://theirs" in left["deployment/support"], "database" in left["deployment/support"]) == (True, True)
    assert ready(cluster, "others")[2] == "NoWorkloads"


def test_the_report_has_the_finished_erasures_without_the_earlier_config_maps(tmp_path):
    cluster = before_the_upgrade([*SECOND, config_map("learnpolicy-evidence.full", erasures={"dropped": 2})])
    cluster.restart()
    for body in earlier_config_maps(cluster):
        cluster.delete("ConfigMap", body["metadata"]["name"], "operator")
    cluster.restart()
    found = findings.gather(Caller(cluster, tmp_path), None, cluster.api.now())
    assert ("finished", "Completed", 2) in [(each.name, each.phase, each.entries) for each in found.erasures]
    assert [line.split(";")[0] for line in found.unread] == ["The 2 oldest erasures in full are no longer kept"]
    assert [hold.policy for hold in found.holds] == [CASE, AUDITED, HELD]


def test_what_had_overflowed_is_named_until_an_administrator_gives_it_up():
    part = config_map("learnpolicy-ledger.ns", ledger={"past": {NAMESPACE: {"overflowed": True}}})
    cluster = upgraded([*first_release()[:-1], part])
    for name, phase in (("first", "Partial"), ("second", "Completed")):
        erase(cluster, name)
        work(cluster)
        assert ready(cluster, name)[0] == phase
        for each in cluster.locations("Unrecorded"):
            cluster.delete("LearnLocation", each["metadata"]["name"], "operator")


def test_a_damaged_ledger_stops_the_controller_before_any_job():
    cluster = before_the_upgrade([*first_release()[:-1], config_map("learnpolicy-ledger", ledger={"holds": 7})])
    with pytest.raises(ValueError, match="restore it from a backup"):
        cluster.restart()
    assert cluster.active_jobs() == []


def test_the_command_line_does_not_take_a_cluster_that_is_not_migrated_for_an_empty_one(tmp_path):
    cluster = Controller()
    caller = Caller(cluster, tmp_path)
    cluster.delete("ConfigMap", "learnpolicy-migration", "operator")
    with pytest.raises(CommandError, match="has not made its LearnLocations yet"):
        findings.gather(caller, None, cluster.api.now())


def remembered(cluster):
    def without_times(value):
        if isinstance(value, dict):
            return {name: without_times(each) for name, each in value.items() if name != "since"}
        return [without_times(each) for each in value] if isinstance(value, list) else value

    names = sorted(body["metadata"]["name"] for body in cluster.api.all("ConfigMap"))
    return names, {each["spec"]["address"]: without_times(each["status"]) for each in cluster.locations()}


@pytest.mark.parametrize("objects", [first_release, lambda: SECOND], ids=["0a642ae", "e5dc5f5"])
def test_a_kill_after_any_write_changes_nothing_in_the_end(objects):
    whole = before_the_upgrade(objects := objects())
    whole.start()
    for writes in itertools.count():
        cluster = before_the_upgrade(objects)
        untouched = earlier_config_maps(cluster)
        cluster.api.stop_after(writes)
        try:
            cluster.start()
            break
        except Stopped:
            assert cluster.active_jobs() == [], writes
        cluster.start()
        assert remembered(cluster) == remembered(whole), writes
        assert earlier_config_maps(cluster) == untouched, writes
    assert writes > len(whole.locations()) + len(whole.holds()) > 0


@pytest.mark.parametrize(
    ("selector", "destroys"),
    [(None, [True]), ({"matchLabels": {"team": "a"}}, [False]), ({"matchLabels": {"team": "b"}}, [])],
)
def test_earlier_erasures_stand_and_destroy_only_where_they_are_known_to_have_run(selector, destroys):
    times = dict.fromkeys(("created", "deadline", "completionTime"), "2026-01-01T00:00:00Z")
    done = {"phase": "Completed", "reason": "Completed", "message": "", "entries": 1, "namespaceSelector": selector}
    counts = dict.fromkeys(SummaryReceipt.model_fields["workloads"].annotation.model_fields, 0)
    receipt = SummaryReceipt(name="all", userKey="a" * 64, cluster="default", workloads=counts, **times | done)
    body = receipt.config_map("all")
    body["metadata"]["namespace"] = "operator"
    cluster = upgraded([*SECOND, body | {"kind": "ConfigMap"}])
    cluster.restart()
    kept = cluster.worker.world.standing.of(Key(NAMESPACE, "Deployment", "support"))
    assert [each.order_for("data").cutoff.through > 0 for each in kept] == [True, *destroys]
