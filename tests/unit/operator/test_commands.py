"""The commands that go through a cluster, against the real controller in memory."""

import json
import shutil
import signal
import time
from types import SimpleNamespace

import pytest

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.standing import VolumeState, WentBack
from learnpolicy_operator.api.status import MAX_LISTED
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cli.remote import following
from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.job import standby
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.run.interruption import Interrupted
from tests.support.controller import NAMESPACE, orders_of
from tests.support.erasing import remove_tenant
from tests.support.pages import Page
from tests.support.pods import running
from tests.support.records import PERSONA, numbered, write
from tests.support.remembering import LONG_TERM, fact, verbatim

SUPPORT = ("deployment/support", "-n", NAMESPACE)
ALICE = ("--user", "alice")


def in_one_namespace(verb, resource, namespace):
    return namespace == NAMESPACE


def rows(done):
    found = map(json.loads, done.out.splitlines())
    return sorted((row["workload"], row["store"], row["record"]["content"]) for row in found)


def facts(workload, count):
    return [(workload, "persona", f"fact {number}") for number in range(count)]


def second_team(cluster, caller):
    cluster.tenant("other")
    cluster.deployment(namespace="other")
    cluster.run_jobs()
    write(caller.volume("other") / PERSONA, numbered(1))


def test_an_export_of_the_cluster_includes_a_workload_that_is_gone_and_leaves_no_trace(cluster, caller, learnpolicy):
    second_team(cluster, caller)
    cluster.delete("Deployment", "support", "other")
    done = learnpolicy("export", "-A", *ALICE)
    assert (done.code, done.err) == (0, "")
    assert rows(done) == facts("ns/Deployment/support", 2) + facts("other/Deployment/support", 1)
    assert (len(caller.created), caller.readers(), "alice" in "".join(caller.created)) == (2, [], False)
    mounts = [mount for pod in caller.created for mount in json.loads(pod)["spec"]["containers"][0]["volumeMounts"]]
    assert [mount["readOnly"] for mount in mounts if mount["name"] == "volume"] == [True, True]


def test_an_export_gives_what_it_can_read_and_fails_naming_the_rest(cluster, caller, learnpolicy):
    second_team(cluster, caller)
    cluster.deployment("diskless", claim=None)
    caller.may = lambda verb, resource, namespace: resource != "pods/exec" or namespace == NAMESPACE
    done = learnpolicy("export", "-A", *ALICE)
    assert (done.code, rows(done)) == (1, facts("ns/Deployment/support", 2))
    assert "not exported: ns/Deployment/diskless" in done.err
    assert "other/Deployment/support: claim data: you may not create pods/exec in namespace other" in done.err


def test_an_export_names_the_bucket_of_a_namespace_that_is_gone(cluster, caller, learnpolicy):
    second_team(cluster, caller)
    cluster.policy(namespace="other", archive={"s3": {"bucket": "theirs", "secretName": "keys"}})
    cluster.run_jobs()
    for kind, namespace, name in list(cluster.api.objects):
        if "other" in (namespace, name):
            cluster.api.remove(kind, namespace, name)
    for _ in ("in the ledger", "forgotten by it"):
        done = learnpolicy("export", "-A", *ALICE)
        assert (done.code, rows(done)) == (1, facts("ns/Deployment/support", 2))
        assert done.err.count("\n") == done.err.count("other/Deployment/support: s3://theirs/") == 1
        cluster.restart()


@pytest.mark.parametrize("verb", [("export", *ALICE), ("audit", "--verify")])
def test_a_volume_that_outlives_its_claim_is_named_as_unread(cluster, caller, learnpolicy, verb):
    second_team(cluster, caller)
    spec = {"claimRef": {"namespace": "other", "name": "data"}, "persistentVolumeReclaimPolicy": "Retain"}
    cluster.apply("PersistentVolume", "kept", None, spec=spec)
    assert learnpolicy(*verb, "-A").code == 0
    remove_tenant(cluster, "other")
    for _ in ("in the ledger", "forgotten by it"):
        done = learnpolicy(*verb, "-A")
        assert (done.code, "other/PersistentVolume/kept" in done.err) == (1, True)
        cluster.restart()


def test_an_export_names_a_workload_whose_policy_is_not_in_force(cluster, caller, learnpolicy):
    cluster.tenant("kube-system")
    cluster.deployment(namespace="kube-system")
    cluster.policy(namespace="kube-system")
    done = learnpolicy("export", "-A", *ALICE)
    assert (done.code, "not exported: kube-system/Deployment/support" in done.err) == (1, True)


def test_an_export_names_a_pod_that_still_keeps_its_data_off_the_lent_claim(cluster, caller, learnpolicy):
    running(cluster, claim=None)
    cluster.policy(storage={"claimName": "data"})
    done = learnpolicy("export", *SUPPORT, *ALICE)
    assert (done.code, "lacks the mount of storage.claimName" in done.err) == (1, True)


@pytest.mark.parametrize("is_gone", [False, True])
def test_an_export_reads_the_directory_that_a_workload_has_moved_from(cluster, caller, learnpolicy, is_gone):
    cluster.deployment(workingDir="/data/new")
    write(caller.volume(NAMESPACE) / "new" / PERSONA, numbered(1))
    if is_gone:
        cluster.delete("Deployment", "support")
    done = learnpolicy("export", "-A", *ALICE)
    assert (done.code, len(rows(done))) == (0, 3)


def test_an_export_that_is_cut_short_fails(caller, learnpolicy):
    write(caller.volume(NAMESPACE) / PERSONA, numbered(100))
    caller.answer_limit = 10_000
    done = learnpolicy("export", *SUPPORT, *ALICE)
    assert (done.code, "cut short" in done.err, caller.readers()) == (1, True, [])
    assert 0 < len(rows(done)) < 100


def test_an_export_of_an_unknown_person_says_how_bots_name_people(learnpolicy):
    done = learnpolicy("export", *SUPPORT, "--user", "4711")
    assert (done.code, done.out, "<platform>:<id>" in done.err) == (0, "", True)


def test_an_interrupted_export_removes_its_reader(caller, learnpolicy, monkeypatch):
    def interrupted(*_, **__):
        assert caller.readers()
        raise Interrupted

    write(caller.volume(NAMESPACE) / PERSONA, numbered(100))
    monkeypatch.setattr("learnpolicy_operator.cli.commands.exporting.json", SimpleNamespace(dumps=interrupted))
    assert (learnpolicy("export", *SUPPORT, *ALICE).code, caller.readers()) == (1, [])


def test_a_reader_that_nobody_uses_ends(tmp_path, monkeypatch):
    monkeypatch.setattr(standby, "IN_USE", tmp_path / "in-use")
    standby.stand_by(0.05)
    assert time.time() >= standby.IN_USE.stat().st_mtime + 0.05


def test_the_controller_removes_a_reader_that_a_killed_command_left(cluster, caller, learnpolicy):
    caller.delete = lambda *_: None
    learnpolicy("export", *SUPPORT, *ALICE)
    cluster.restart()
    (reader,) = caller.readers()
    cluster.apply("Pod", reader["metadata"]["name"], status={"phase": "Succeeded"})
    cluster.restart()
    assert caller.readers() == []


def test_a_namespaces_admin_can_address_a_workload_under_a_cluster_policy(cluster, caller, learnpolicy):
    caller.may, caller.result = in_one_namespace, Result(erased=2, evicted={"cap": 7})
    done = learnpolicy("export", *SUPPORT, *ALICE)
    assert (done.code, rows(done)) == (0, facts("ns/Deployment/support", 2))
    assert "maxEntries: 5 (from ClusterLearnPolicy/rules)" in learnpolicy("status", *SUPPORT).out
    done = learnpolicy("prune", *SUPPORT, "--yes")
    assert (done.code, "7 entries" in done.out) == (0, True)
    done = learnpolicy("erase", *SUPPORT, *ALICE, "--yes")
    assert (done.code, "Erased 2 entries" in done.out) == (0, True)


def test_prune_says_that_it_found_a_restored_volume(cluster, caller, learnpolicy):
    caller.result = Result(volume=VolumeState(went_back=WentBack(reason="VolumeRestored", time=cluster.api.now())))
    assert "The volume was restored from an earlier copy" in learnpolicy("prune", *SUPPORT, "--yes").out


def test_status_says_how_many_messages_wait(cluster, caller, learnpolicy):
    cluster.policy(flush={})
    cluster.run_jobs(Result(waiting_messages=3, oldest_waiting_seconds=130))
    caller.may = lambda verb, resource, namespace: verb in ("get", "list")
    assert "Waiting messages: 3 to be flushed, the oldest for 2 min" in learnpolicy("status", *SUPPORT).out


def test_a_namespaces_admin_exports_every_claim_of_a_workload(cluster, caller, learnpolicy):
    cluster.apply("PersistentVolumeClaim", "new", spec={}, status={"phase": "Bound"})
    cluster.deployment(claim="new")
    cluster.run_jobs()
    write(caller.volume(NAMESPACE, "new") / PERSONA, numbered(1))
    caller.may = in_one_namespace
    done = learnpolicy("export", *SUPPORT, *ALICE)
    assert (done.code, [json.loads(row)["volume"] for row in done.out.splitlines()]) == (0, ["new", "data", "data"])


def test_an_audit_finds_a_removed_receipt_by_the_controllers_head(cluster, caller, learnpolicy):
    cluster.cluster_policy(maxEntries=1)
    (job,) = cluster.active_jobs()
    task = orders_of(job).model_dump_json().replace('"/volume', f'"{caller.volume(NAMESPACE)}')
    cluster.finish(job, execute(Task.model_validate_json(task)))
    done = learnpolicy("audit", "-A", "--verify")
    assert (done.code, "1 confirmed by the controller" in done.out, "Not checked" in done.out) == (0, True, False)
    shutil.rmtree(caller.volume(NAMESPACE) / ".praisonai/.learnpolicy")
    for directory in ("/data", "/data/moved"):
        cluster.deployment(workingDir=directory)
        done = learnpolicy("audit", *SUPPORT, "--verify")
        assert (done.code, "Removed receipt" in done.out) == (1, True)


@pytest.mark.parametrize(
    ("result", "held", "code", "said"),
    [
        (Result(erased=2), False, 0, "is Completed"),
        (Result(not_found=True), False, 1, "<platform>:<id>"),
        (Result(erased=2, out_of_reach=["a file"]), False, 1, "Partial: ns/deployment/support"),
        (Result(), True, 1, "Held: ns/deployment/support"),
    ],
)
def test_erasing_everywhere_succeeds_only_if_all_is_erased(cluster, caller, learnpolicy, result, held, code, said):
    cluster.cluster_policy(maxEntries=5, legalHold=held)
    cluster.run_jobs()
    caller.result = result
    done = learnpolicy("erase", "-A", *ALICE, "--yes")
    assert (done.code, said in done.out + done.err) == (code, True), done
    assert [each["spec"]["userId"] for each in cluster.api.all("ClusterLearnErasure")] == ["alice"]


@pytest.mark.parametrize(("scope", "kind"), [(SUPPORT, "LearnErasure"), (("-A",), "ClusterLearnErasure")])
def test_every_id_that_is_given_is_exported_and_in_one_request(cluster, caller, learnpolicy, scope, kind):
    write(caller.volume(NAMESPACE) / PERSONA.replace("alice", "bob"), numbered(1))
    done = learnpolicy("export", *scope, *ALICE, "--user", "bob")
    assert (done.code, [json.loads(row)["user"] for row in done.out.splitlines()]) == (0, ["alice", "alice", "bob"])
    caller.result = Result(erased=2)
    done = learnpolicy("erase", *scope, *ALICE, "--user", "bob", "--reference", "DSR-7", "--yes")
    (spec,) = (each["spec"] for each in cluster.api.all(kind))
    assert (done.code, spec["userId"], spec["aliases"], spec["reference"]) == (0, "alice", ["bob"], "DSR-7")


def test_an_alias_that_an_earlier_crd_has_dropped_is_an_error(caller, learnpolicy, monkeypatch):
    create = caller.create

    def dropping(resource, namespace, body):
        return create(resource, namespace, body | {"spec": {k: v for k, v in body["spec"].items() if k != "aliases"}})

    monkeypatch.setattr(caller, "create", dropping)
    done = learnpolicy("erase", *SUPPORT, *ALICE, "--user", "bob", "--yes")
    assert (done.code, "made without aliases" in done.err) == (1, True)


def test_erasing_everywhere_stops_following_when_more_are_stuck_than_the_status_lists(cluster, caller, learnpolicy):
    for number in range(MAX_LISTED + 1):
        cluster.apply("PersistentVolumeClaim", f"data-{number}", spec={}, status={"phase": "Bound"})
        cluster.deployment(f"agent-{number}", claim=f"data-{number}")
    cluster.run_jobs()
    create = cluster.api.create

    def refuse_jobs(resource, *arguments, **options):
        if resource.kind == "Job":
            raise ApiError(403, "exceeded quota")
        return create(resource, *arguments, **options)

    cluster.api.create = refuse_jobs
    done = learnpolicy("erase", "-A", *ALICE, "--yes")
    assert (done.code, "2 more are not complete" in done.out, "the request stays" in done.err) == (1, True, True)


def test_a_command_that_is_interrupted_says_that_its_request_stays(learnpolicy, monkeypatch):
    monkeypatch.setattr(following.time, "sleep", lambda _: signal.default_int_handler(signal.SIGINT, None))
    done = learnpolicy("erase", "-A", *ALICE, "--yes")
    assert (done.code != 0, "kubectl delete clusterlearnerasure" in done.err) == (True, True)


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        (("erase", "-A", "--user", "", "--yes"), 2, "--user"),
        (("export", "-A", "--user", " "), 2, "--user"),
        (("export", "-A", *ALICE, *ALICE), 2, "given twice"),
        (("export", "-A", *ALICE, "--reference", "DSR-7"), 2, "goes with --format html"),
        (("erase", "-A", *ALICE, "--reference", "x" * 201, "--yes"), 2, "at most 200"),
        (("erase", "-A", *(f"--user={number}" for number in range(18)), "--yes"), 2, "at most 17 ids"),
        (("restore", *SUPPORT, *ALICE, "--user", "bob"), 2, "one --user"),
        (("erase", "-A", "-n", NAMESPACE, *ALICE, "--yes"), 2, "-A is the whole cluster"),
        (("erase", "-A", *ALICE, "--yes", "--dry-run"), 2, "--dry-run goes with --policy"),
        (("erase", "service/support", "-n", NAMESPACE, *ALICE, "--yes"), 2, "KIND is one of"),
        (("erase", "sts/support", "-n", NAMESPACE, *ALICE, "--yes"), 1, "there is no StatefulSet support"),
        (("export", "deploy/free", "-n", NAMESPACE, *ALICE), 1, "no policy covers"),
        (("report", "-n", ""), 2, "-n must not be empty"),
        (("restore", *SUPPORT, "--store", "personas"), 2, "persona, "),
    ],
)
def test_bad_input_is_explained_and_changes_nothing(cluster, caller, learnpolicy, arguments, code, said):
    cluster.deployment("free", labels={}, claim=None)
    done = learnpolicy(*arguments)
    assert (done.code, said in done.err, caller.created) == (code, True, []), done


@pytest.mark.parametrize(
    ("arguments", "lacking"),
    [
        (("erase", "-A", *ALICE, "--yes"), "create clusterlearnerasures in the cluster"),
        (("erase", *SUPPORT, *ALICE, "--yes"), "create learnerasures in namespace ns"),
        (("prune", *SUPPORT, "--yes"), "patch deployments in namespace ns"),
        (("export", *SUPPORT, *ALICE), "create pods in namespace ns"),
    ],
)
def test_a_missing_permission_is_named_before_anything_is_made(caller, learnpolicy, arguments, lacking):
    caller.may = lambda verb, resource, namespace: verb in ("get", "list")
    done = learnpolicy(*arguments)
    assert (done.code, f"you may not {lacking}" in done.err, caller.created) == (1, True, [])


@pytest.mark.parametrize("arguments", [("erase", "-A", *ALICE, "--yes"), ("export", "-A", *ALICE), ("audit", "-A")])
def test_a_selector_that_matches_nothing_is_no_success(cluster, caller, learnpolicy, arguments):
    cluster.delete("Deployment", "support")
    cluster.delete("PersistentVolumeClaim", "data")
    cluster.restart()
    done = learnpolicy(*arguments)
    assert (done.code, "no policy covers any workload" in done.err, caller.created) == (1, True, [])


def test_with_no_controller_status_is_not_green_and_no_request_is_made(cluster, caller, learnpolicy):
    assert learnpolicy("status", *SUPPORT).code == 0
    caller.scale_controller(0)
    for arguments in (("status", "-A"), ("status", *SUPPORT), ("erase", "-A", *ALICE, "--yes")):
        done = learnpolicy(*arguments)
        assert (done.code, "no controller is running" in done.err, "True (" in done.out) == (1, True, False)
    assert cluster.api.all("ClusterLearnErasure") == []


def test_a_fact_is_listed_and_forgotten_on_a_workload_and_no_pod_spec_has_a_word_of_it(caller, learnpolicy):
    items = [fact("a", "Avoids peanuts", "No nuts"), fact("c", "Lives in Oslo"), verbatim("v", "No nuts")]
    file, caller.may = write(caller.volume(NAMESPACE) / LONG_TERM, items), in_one_namespace
    done = learnpolicy("facts", *SUPPORT, *ALICE, "--message", "Any peanuts?", "--json")
    assert (done.code, [row["id"] for row in json.loads(done.out)["facts"]]) == (0, ["a", "c"])
    done = learnpolicy("forget", *SUPPORT, *ALICE, "--matching", "peanuts", "--yes")
    assert (done.code, done.err, [item["id"] for item in json.loads(file.read_text())]) == (0, "", ["c"])
    mounts = [mount for pod in caller.created for mount in json.loads(pod)["spec"]["containers"][0]["volumeMounts"]]
    assert [mount["readOnly"] for mount in mounts if mount["name"] == "volume"] == [True, True, False]
    assert (caller.readers(), [word for word in ("alice", "peanuts") if word in "".join(caller.created)]) == ([], [])
    done = learnpolicy("audit", *SUPPORT, "--verify")
    assert (done.code, "2 evicted (forgotten)" in done.out) == (0, True)


def test_a_page_of_the_cluster_has_each_workloads_data_and_names_the_rest(cluster, caller, learnpolicy):
    second_team(cluster, caller)
    cluster.deployment("diskless", claim=None)
    done = learnpolicy("export", "-A", *ALICE, "--format", "html")
    page = Page(done.out)
    assert (done.code, page.texts, page.internals) == (1, {"preferences": ["fact 0", "fact 1", "fact 0"]}, [])
    assert (page.headings[0], "diskless (ns):" in page.words) == ("This copy is incomplete", True)


@pytest.mark.parametrize("scope", [SUPPORT, ("-A",)])
@pytest.mark.parametrize(
    ("result", "headline"),
    [
        (Result(erased=2), "Erased"),
        (Result(erased=2, out_of_reach=["notes/alice.txt"]), "Not everything was erased"),
        (Result(not_found=True), "Nothing matched, so nothing was erased"),
        (Result(held=True), "Stopped by a legal hold"),
    ],
)
def test_a_confirmation_says_how_the_request_stands(caller, learnpolicy, tmp_path, scope, result, headline):
    caller.result = result
    learnpolicy("erase", *scope, *ALICE, "--yes", "--confirmation", str(file := tmp_path / "ticket.html"))
    page = Page(file.read_text())
    assert (page.headings[0], "alice" in page.words) == (headline, False)
    assert ("notes/*.txt" in page.words, "goes on" in page.words) == (bool(result.out_of_reach), result.held)
