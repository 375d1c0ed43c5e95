"""An erasure stands: a prune destroys what a restored backup brings back, and nothing else."""

import json
import os
import re
import shutil
import time
from datetime import UTC, datetime

import pytest

from hack.paths import ROOT
from hack.shell import run as shell
from learnpolicy import owners
from learnpolicy.layout import hashed_name, user_key
from learnpolicy.memory.walk import database_at
from learnpolicy_operator.api.standing import Cutoff, Order, StandingOrders
from learnpolicy_operator.archive.chain import name_of_prefix
from learnpolicy_operator.job.execute import execute
from tests.support.command import LEARNPOLICY
from tests.support.records import numbered, record, write
from tests.support.s3_proxy import s3_proxy
from tests.support.storing import holding

HERS = "learn/private/alice/persona.json"


@pytest.fixture
def backup(data, tmp_path):
    """Alice and Bob have entries. Gives the function that puts the volume back as it is now."""
    write(data / HERS, numbered(2, "zebrafinch", days=3))
    write(data / "learn/private/bob/persona.json", numbered(2, "wolverine", days=3))
    shutil.copytree(data, tmp_path / "backup")

    def restore():
        shutil.rmtree(data)
        shutil.copytree(tmp_path / "backup", data)

    return restore


def say(data, text, created):
    entries = json.loads((data / HERS).read_bytes()) if (data / HERS).exists() else {}
    at = created and datetime.fromtimestamp(created, UTC).isoformat()
    write(data / HERS, entries | {text: record(text) | {"id": text, "created_at": at}})


def order(cutoff, user="alice", position=1):
    return Order(user_key=user_key(user), cutoff=cutoff, ran_here=True, position=position)


def reasons(result):
    return [problem.reason for problem in result.problems]


def test_what_she_said_afterwards_stays_even_by_a_slow_clock(backup, data, bucket, erase, run):
    erase("alice", bucket=bucket)
    backup()
    say(data, "later", time.time() - 50)
    result = run("prune", bucket)
    assert (result.erased_again, result.entries, result.problems) == (2, 3, [])
    assert result.volume.went_back.reason == "VolumeRestored"
    assert (holding(data, "zebrafinch"), holding(data, "later")) == ([], [HERS])
    receipts = [json.loads(content) for key, content in bucket.versions() if "_receipts/prune." in key]
    assert [each["upheld"] for each in receipts if not each["last"]] == [[user_key("alice")]]


def test_what_only_the_backup_has_of_her_last_minute_is_erased_too(backup, data, bucket, erase, run):
    """Such as a message that waited for its flush. SQLite dates its turn by the whole second."""
    second = int(time.time()) - 20
    say(data, "the turn", second)
    erase("alice", bucket=bucket)
    backup()
    say(data, "marmoset", second + 0.7)
    say(data, "later", time.time() - 10)
    assert run("prune", bucket).problems == []
    assert (holding(data, "marmoset"), holding(data, "later")) == ([], [HERS])


def test_it_is_only_named_if_the_volume_is_not_known_to_have_gone_back(data, erase, run):
    say(data, "the turn", time.time() - 20)
    erase("alice")
    say(data, "marmoset", time.time() - 30)
    assert (reasons(run("prune")), holding(data, "marmoset")) == (["ErasedDataBack"], [HERS])


def test_what_she_says_straight_afterwards_stays_in_a_store_that_dates_by_the_second(data, erase, run):
    for name in ("one", "two", "three"):  # A second may end by chance between two of these steps.
        say(data, "before", int(time.time()))
        erase("alice", name)
        say(data, "later", int(time.time()))
        assert (run("prune").problems, holding(data, "later")) == ([], [HERS])


@pytest.mark.parametrize("how", [{"dry_run": True}, {"holds": ["P"]}])
def test_an_erasure_that_did_not_run_does_not_stand(backup, data, bucket, erase, run, how):
    erase("alice", bucket=bucket, **how)
    assert run("prune", bucket, releases=["P"]).erased_again == 0
    assert holding(data, "zebrafinch") == [HERS]


def test_a_hold_keeps_what_came_back_until_it_is_lifted_even_in_the_bucket(backup, data, bucket, erase, run):
    erase("alice", bucket=bucket)
    backup()
    held = run("prune", bucket, holds=["P"], max_entries=1)
    assert (reasons(held), held.shipped, held.still_back) == (["ErasedDataBack"], 2, [user_key("alice")[:8]])
    assert "legal hold" in held.problems[0].message
    result = run("prune", bucket, releases=["P"])
    assert (result.erased_again, result.problems) == (2, [])
    assert [each["content"] for each in bucket.records()] == ["wolverine 0"]


def test_a_record_with_no_date_is_named_until_she_is_erased_again(backup, data, erase, run):
    erase("alice")
    say(data, "undated", None)
    assert (reasons(run("prune")), holding(data, "undated")) == (["ErasedDataBack"], [HERS])
    erase("alice", "two")
    assert run("prune").problems == []


@pytest.mark.parametrize("content", ["{", Cutoff(at=4e9, through=4e9).model_dump_json()])
def test_a_damaged_or_future_order_destroys_nothing(backup, data, run, content):
    (erased := data / ".learnpolicy/erased").mkdir(parents=True)
    (erased / user_key("alice")).write_text(content)
    assert (reasons(run("prune")), holding(data, "zebrafinch")) == (["ErasedDataBack"], [HERS])


def test_in_a_job_a_file_on_the_volume_destroys_nothing_in_the_bucket(backup, data, bucket, run):
    run("prune", bucket, max_entries=1)
    (erased := data / ".learnpolicy/erased").mkdir(exist_ok=True)
    (erased / user_key("alice")).write_text(Cutoff(at=time.time(), through=time.time() - 60).model_dump_json())
    result = run("prune", bucket, standing=StandingOrders())
    assert (reasons(result), len(bucket.records())) == (["ErasedDataBack"], 2)


@pytest.mark.parametrize("place", ["volume", "bucket"])
def test_in_a_job_nor_does_a_receipt_that_is_left_on_the_volume(backup, data, bucket, erase, run, place):
    erase("alice")
    parts = {file.name: json.loads(file.read_bytes()) for file in data.glob(".learnpolicy/receipts/*")}
    backup()
    run("prune", bucket, max_entries=1)
    claimed = {"place": name_of_prefix(bucket.name, "v1/c/team/deployment.support/")} if place == "bucket" else {}
    for name, part in parts.items():
        write(data / ".learnpolicy/receipts" / name, part | claimed)
    result = run("prune", bucket, standing=StandingOrders())
    assert (reasons(result), len(bucket.records())) == (["ErasedDataBack"], 2)


def test_the_erasure_of_a_workload_that_shares_the_directory_destroys_only_there(backup, data, bucket, run):
    run("prune", bucket, max_entries=1)
    theirs = order(Cutoff(at=time.time(), through=time.time() - 60)).model_copy(update={"is_own": False})
    result = run("prune", bucket, standing=StandingOrders(orders=[theirs], newest=1))
    assert (reasons(result), holding(data, "zebrafinch"), len(bucket.records())) == (["ErasedDataBack"], [], 2)


def test_a_job_with_no_volume_says_that_it_was_not_given_the_oldest_erasures(bucket, run):
    given = StandingOrders(orders=[order(Cutoff(at=1000, through=940), position=2)], after=1, newest=2)
    assert run("prune", bucket, paths=[], standing=given).out_of_reach == [
        "With no claim, a restored database is checked against only the newest erasures (1)"
    ]


def test_another_tenants_erasure_destroys_nothing(backup, data, bucket, erase, run):
    erase("alice", bucket=bucket, namespace="other")
    backup()
    assert run("prune", bucket).erased_again == 0


def test_another_clusters_erasure_destroys_nothing_though_the_volume_has_a_note_of_its_prefix(
    backup, data, tmp_path, bucket, task, run
):
    theirs = task("erase", bucket, request={"user_id": "alice"})
    execute(theirs.model_copy(update={"origin": theirs.origin.model_copy(update={"cluster": "other"})}))
    shutil.copytree(data / ".learnpolicy/buckets", tmp_path / "backup/.learnpolicy/buckets")
    backup()
    assert (run("prune", bucket).erased_again, holding(data, "zebrafinch")) == (0, [HERS])


def test_the_controllers_orders_come_in_pages_and_a_volume_that_lacks_some_says_so(backup, data, erase, run):
    hers = order(erase("alice").cutoff)
    other = order(hers.cutoff, "carol", position=2)
    latest = {"orders": [other], "after": 1, "newest": 2}
    whole = run("prune", standing=StandingOrders(orders=[hers, other], newest=2))
    assert (whole.volume.visits, whole.volume.position) == (1, 2)
    backup()
    behind = run("prune", standing=StandingOrders(**latest, visits=1))
    assert (reasons(behind), behind.volume.position) == (["ErasuresPending"], 0)
    result = run("prune", standing=StandingOrders(orders=[hers, other], newest=2, visits=behind.volume.visits))
    assert (result.erased_again, result.problems, holding(data, "alice")) == (2, [], [])
    assert run("prune", standing=StandingOrders(**latest, visits=result.volume.visits)).problems == []


def test_a_volume_that_was_restored_or_wiped_is_noticed_with_no_receipt_and_no_erasure(backup, data, run):
    def prune(visits):
        went_back = run("prune", standing=StandingOrders(visits=visits)).volume.went_back
        return went_back and went_back.reason

    assert [prune(0), prune(1), prune(1)] == [None] * 3
    assert prune(7) == prune(8) == "VolumeRestored"
    shutil.rmtree(data)
    assert prune(9) == "VolumeWiped"


@pytest.mark.parametrize("known_from", ["bucket", "controller"])
def test_a_request_that_is_applied_again_erases_only_what_came_back(backup, data, request, erase, known_from):
    bucket = request.getfixturevalue("bucket") if known_from == "bucket" else None
    first = erase("alice", bucket=bucket)
    backup()
    say(data, "later", time.time())
    again = erase(
        "alice", bucket=bucket, standing=StandingOrders(orders=[] if bucket else [order(first.cutoff, position=0)])
    )
    assert (again.already_done, again.erased_again) == (True, 2)
    assert (holding(data, "zebrafinch"), holding(data, "later")) == ([], [HERS])


def test_a_partial_erasure_that_is_applied_again_without_its_receipt_is_still_partial(backup, data, erase):
    (data / "learn/learn.db").write_text("zebrafinch")
    first = erase("alice")
    backup()
    (data / "learn/learn.db").write_text("zebrafinch")
    again = erase("alice", standing=StandingOrders(orders=[order(first.cutoff, position=0)]))
    assert (again.already_done, len(first.out_of_reach), again.out_of_reach) == (True, 1, first.out_of_reach)


def in_stocks_nested_directory(data):
    write(data / "learn/private/org/alice/persona.json", numbered(2, "zebrafinch", days=3))
    return "org/alice"


def under_a_derived_name(data):
    hers = [each | {"metadata": owners.tagged({}, "*")} for each in numbered(2, "zebrafinch", days=3).values()]
    write(data / "memory" / hashed_name("derived") / "long_term.json", hers)
    return "*"


def in_a_file_that_the_prune_quarantines(data):
    file = write(data / HERS, numbered(2, "zebrafinch", days=3))
    file.write_bytes(file.read_bytes()[:-20])
    os.utime(file, (time.time() - 3600,) * 2)
    return "alice"


def in_a_quarantined_archive_of_sqlite(data):
    archive = database_at(data, "long_term_alice").archive
    archive.parent.mkdir(parents=True)
    archive.with_name(f"{archive.name}.12.1700000000.corrupt").write_text("zebrafinch")
    return "alice"


@pytest.mark.parametrize(
    "plant",
    [
        in_stocks_nested_directory,
        under_a_derived_name,
        in_a_file_that_the_prune_quarantines,
        in_a_quarantined_archive_of_sqlite,
    ],
)
def test_a_prune_reaches_the_odd_places_that_the_erasure_did(data, erase, run, plant):
    user = plant(data)
    cutoff = erase(user).cutoff
    assert holding(data, "zebrafinch") == []
    shutil.rmtree(data)
    plant(data)
    run("prune", max_entries=100, standing=StandingOrders(orders=[order(cutoff, user)], newest=1))
    assert holding(data, "zebrafinch") == []


def test_a_quarantined_file_that_a_restore_has_given_a_new_time_is_named_until_she_is_erased_again(data, erase, run):
    erase(in_a_file_that_the_prune_quarantines(data))
    in_a_file_that_the_prune_quarantines(data)
    os.utime(data / HERS)
    run("prune", max_entries=100)
    assert reasons(run("prune", max_entries=100)) == ["ErasedDataBack"]
    erase("alice", "two")
    assert (run("prune").problems, holding(data, "zebrafinch")) == ([], [])


def test_a_receipt_of_an_earlier_release_stands_and_its_last_minute_is_only_named(backup, data, erase, run):
    erase("alice")
    parts = {file.name: json.loads(file.read_bytes()) for file in data.glob(".learnpolicy/receipts/*")}
    backup()
    for name, part in parts.items():
        del part["result"]["cutoff"]
        write(data / ".learnpolicy/receipts" / name, part)
    say(data, "marmoset", time.time() - 30)
    result = run("prune")
    assert (result.erased_again, reasons(result), holding(data, "marmoset")) == (2, ["ErasedDataBack"], [HERS])


def test_an_idle_prune_makes_no_more_requests_after_erasures(backup, bucket, erase, run):
    def requests():
        run("prune", bucket)
        with s3_proxy(bucket.server) as proxy:
            assert run("prune", bucket, endpoint=proxy.endpoint).problems == []
        return len(proxy.seen)

    erase("carol", bucket=bucket)
    before = requests()
    erase("alice", "two", bucket=bucket)
    assert requests() <= before


def test_the_commands_of_the_backup_page_print_what_it_shows(bucket, tmp_path):
    write(tmp_path / "data" / HERS, numbered(2))
    s3 = {"bucket": bucket.name, "endpoint": bucket.server.endpoint}
    spec = {"targetRef": {"kind": "Deployment", "name": "support"}, "archive": {"s3": s3}}
    head = {"apiVersion": "learnpolicy.dev/v1alpha1", "kind": "LearnPolicy", "metadata": {"name": "support"}}
    write(tmp_path / "policy.yaml", head | {"spec": spec})
    (session,) = re.findall(r"```console\n(.*?)```", (ROOT / "docs/backup.md").read_text(), re.DOTALL)
    env = os.environ | {"PATH": f"{LEARNPOLICY.parent}:{os.environ['PATH']}"}
    for command, shown in re.findall(r"^\$ (.*)\n([^$]*)", session, re.MULTILINE):
        assert shell("bash", "-o", "pipefail", "-c", command, cwd=tmp_path, env=env).stdout == shown
