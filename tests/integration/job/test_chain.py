"""Receipts that are removed, changed or inserted are found. The real controller keeps the heads, and Jobs run."""

import functools
import itertools
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import boto3
import pytest

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import RequestOrders
from learnpolicy_operator.archive import chain
from learnpolicy_operator.archive.receipts import ReceiptWriter
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.recording import results
from learnpolicy_operator.job.actions.audit import audit
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.job.message import termination_message
from tests.support.controller import NAMESPACE, Controller, orders_of
from tests.support.crashes import crashes, requests_and
from tests.support.records import PERSONA, days_on, numbered, write
from tests.support.s3_proxy import s3_proxy

RECEIPTS = "v1/default/ns/deployment.support/_receipts/"


class Team:
    """One workload, whose claim is a directory of the test."""

    def __init__(self, data, bucket):
        self.data, self.bucket, self.cluster = data, bucket, Controller()
        self.cluster.deployment()
        self.policy()
        self.finish()

    def policy(self, **s3):
        s3 = self.bucket and {"s3": {"bucket": self.bucket.name, "endpoint": self.bucket.server.endpoint} | s3}
        self.cluster.policy(maxEntries=1, archive={"purgeAfterDays": 30} | (s3 or {}))

    def evictable(self):
        write(self.data.parent / PERSONA, numbered(3))

    def finish(self, run=execute, **changes):
        """Runs the Jobs that are due."""
        while jobs := self.cluster.active_jobs():
            result = None
            if task := orders_of(jobs[0]):
                self.task = task.model_copy(update={"paths": [str(self.data)]})
                result = Result.model_validate_json(termination_message(run(self.task.model_copy(update=changes))))
            self.cluster.finish(jobs[0], result)

    def prune(self, run=execute, *, idle=False, **changes):
        idle or self.evictable()
        self.cluster.ask_for_prune()
        self.finish(run, **changes)

    def heads(self):
        return self.cluster.worker.world.locations.heads(Key(NAMESPACE, "Deployment", "support"))

    def audit(self, **changes):
        return audit(self.task.model_copy(update={"heads": self.heads()} | changes), verify=True)

    def chain(self, **changes):
        return self.audit(**changes).verification.chain

    def assert_all_confirmed(self):
        found = self.audit()
        assert (found.is_clean, found.verification.chain.not_checked) == (True, [])
        assert found.verification.chain.confirmed >= len(self.names()) > 0

    def names(self):
        if self.bucket:
            return [key.removeprefix(RECEIPTS) for key in self.bucket.keys(RECEIPTS)]
        return [file.name for file in self.data.glob(".learnpolicy/receipts/*.json")]

    def read(self, name):
        return self.bucket.read(RECEIPTS + name) if self.bucket else self.file(name).read_bytes()

    def replace(self, name, content=None):
        if not self.bucket:
            self.file(name).unlink(missing_ok=True)
            content and self.file(name).write_bytes(content)
        elif content:
            self.bucket.client.put_object(Bucket=self.bucket.name, Key=RECEIPTS + name, Body=content)
        else:
            self.bucket.client.delete_object(Bucket=self.bucket.name, Key=RECEIPTS + name)

    def remove_notes(self):
        shutil.rmtree(self.data / ".learnpolicy/chain")

    def file(self, name):
        return self.data / ".learnpolicy/receipts" / name


@pytest.fixture(autouse=True)
def one_session(monkeypatch):
    """Each new boto3 session loads S3's description again, which would be most of these tests' time."""
    monkeypatch.setattr(boto3, "Session", functools.cache(boto3.Session))


@pytest.fixture
def team(data, bucket):
    return Team(data, bucket)


@pytest.fixture(params=["bucket", "volume"])
def either(request, data):
    return Team(data, request.getfixturevalue("bucket") if request.param == "bucket" else None)


def test_any_receipt_that_is_removed_or_changed_is_named(either):
    either.prune()
    either.cluster.restart()
    either.prune()
    either.assert_all_confirmed()
    either.remove_notes()
    for name in either.names():
        original = either.read(name)
        either.replace(name)
        found = either.audit()
        assert (found.verification.chain.removed, found.is_clean) == ([name], False)
        either.replace(name, original.replace(b'"cap":2', b'"cap":1'))
        found = either.audit()
        assert (found.verification.chain.changed, found.is_clean) == ([name], False)
        either.replace(name, original)


def test_later_runs_do_not_hide_that_the_newest_receipt_was_removed(either):
    either.prune()
    notes = {file: file.read_bytes() for file in either.data.glob(".learnpolicy/chain/*")}
    either.prune()
    (newest,) = either.heads()
    either.replace(newest.name)
    for file, earlier in notes.items():
        file.write_bytes(earlier)
    either.prune()
    either.prune()
    assert either.chain().removed == [newest.name]


def test_the_removal_of_all_receipts_shows_after_the_workload_and_its_namespace_are_gone(team):
    team.prune()
    for kind, name in (("LearnPolicy", "support"), ("Deployment", "support"), ("PersistentVolumeClaim", "data")):
        team.cluster.delete(kind, name)
    team.cluster.delete("Namespace", NAMESPACE, None)
    team.cluster.restart()
    for name in team.names():
        team.replace(name)
    assert team.chain(paths=[]).removed == [head.name for head in team.heads()] != []
    without_cluster = team.chain(paths=[], heads=None)
    assert not without_cluster.removed
    assert "whether the newest receipts, or all of them, were removed" in without_cluster.not_checked[0]


def test_a_job_that_reports_a_fresh_chain_is_found_out(either):
    either.prune()
    for name in either.names():
        either.replace(name)
    either.remove_notes()
    either.prune(heads=[])
    (fresh,) = either.heads()
    either.prune()
    assert either.chain().changed == [fresh.name]


def forge(team, original, **changes):
    """Plants an edited copy of a receipt, and returns its name."""
    receipt = json.loads(team.read(original)) | {"run": "20260101T000000Z-00000000"} | changes
    team.replace(name := f"erase.{receipt['run']}.{receipt['part']:04}.json", json.dumps(receipt).encode())
    return name


def test_an_inserted_receipt_is_named_and_later_runs_do_not_take_it_in(either):
    either.prune()
    (head,) = either.heads()
    real = json.loads(either.read(head.name))
    names = [
        forge(either, head.name),
        forge(either, head.name, run=real["run"], series=None),
        forge(either, head.name, run=real["run"], series=None, part=real["part"] + 1),
    ]
    for _ in range(2):
        found = either.audit()
        assert (found.verification.chain.inserted, found.is_clean) == (sorted(names), False)
        either.prune()


def test_a_receipt_planted_on_the_volume_is_still_named_once_a_job_has_moved_it(team):
    team.prune()
    (head,) = team.heads()
    name = forge(team, head.name, at="2026-01-01T00:00:00Z")
    team.file(name).write_bytes(team.read(name))
    team.replace(name)
    team.prune()
    assert name in team.names()
    assert team.chain().inserted == team.chain(paths=[]).inserted == [name]


def test_a_receipt_that_claims_to_be_from_no_volume_is_named_and_never_confirmed(team):
    team.prune()
    (head,) = team.heads()
    names = [forge(team, head.name, series=None), forge(team, head.name, series=None, previous=None, run="x")]
    team.replace(names[1], json.dumps(json.loads(team.read(names[1])) | {"at": days_on(1).isoformat()}).encode())
    team.prune()
    assert team.chain().unconfirmed == names


def test_a_backdated_receipt_that_explains_a_newer_objects_absence_does_not_pass_as_an_old_one(team):
    team.prune()
    added = [key for receipt in team.audit().receipts for key in receipt.added]
    name = forge(team, team.heads()[0].name, series=None, previous=None, at="2020-01-01T00:00:00Z", removing=added)
    assert team.chain().unconfirmed == [name]


def test_a_receipt_that_is_planted_to_explain_a_deleted_object_fails_the_audit(team):
    team.prune()
    (key,) = [key for receipt in team.audit().receipts for key in receipt.added]
    name = forge(team, team.heads()[0].name, series=None, removing=[key])
    assert team.audit().is_clean
    team.bucket.client.delete_object(Bucket=team.bucket.name, Key=RECEIPTS.removesuffix("_receipts/") + key)
    for _ in range(2):
        found = team.audit()
        assert (found.is_clean, found.verification.chain.unlinked) == (False, [name])
        team.prune(idle=True)


def test_a_purge_with_no_volume_that_is_killed_after_a_delete_raises_no_alarm(team):
    team.prune()
    local = team.task.model_copy(update={"heads": None, "claim_uid": None, "paths": []})
    assert crashes(lambda: execute(local, now=days_on(40)), 0, [(ReceiptWriter, "close")])
    assert (team.bucket.records(), team.audit().is_clean) == ([], True)


def test_runs_that_overlap_raise_no_alarm(team, tmp_path):
    team.prune()
    others = [tmp_path / name / team.data.name for name in "ab"]
    for data in (team.data, *others):
        write(data.parent / PERSONA, numbered(3))
    local = team.task.model_copy(update={"heads": None, "claim_uid": None})
    with ThreadPoolExecutor() as pool:
        runs = [pool.submit(execute, local.model_copy(update={"paths": [str(at)]})) for at in (team.data, *others)]
        audits = [pool.submit(team.audit) for _ in range(2)]
        team.prune(idle=True)
    assert [run.result().outcome for run in runs] == ["Succeeded"] * 3
    assert all(each.result().is_clean for each in audits)
    team.prune()
    assert team.audit().is_clean


def test_a_job_that_was_never_heard_of_raises_no_alarm_after_its_claim_is_replaced(team):
    team.prune()
    team.prune(lambda task: execute(task) and Result())
    shutil.rmtree(team.data)
    team.cluster.delete("PersistentVolumeClaim", "data")
    team.cluster.tenant(NAMESPACE)
    team.prune()
    found = team.audit()
    assert found.is_clean
    assert found.verification.chain.unconfirmed


def test_without_a_cluster_a_gap_in_the_chain_shows(run, task, tmp_path, data):
    for _ in range(3):
        write(tmp_path / PERSONA, numbered(3))
        run("prune", max_entries=1)
    files = sorted(data.glob(".learnpolicy/receipts/*"), key=lambda file: json.loads(file.read_bytes())["at"])
    shutil.rmtree(data / ".learnpolicy/chain")
    assert audit(task(), verify=True).is_clean
    files[1].unlink()
    assert audit(task(), verify=True).verification.chain.removed == [files[1].name]


def test_a_kill_at_any_step_raises_no_alarm(team):
    team.prune()
    for step in itertools.count():
        team.evictable()
        task = team.task.model_copy(update={"heads": team.heads()})
        killed = crashes(lambda task=task: execute(task), step, requests_and("replace", "unlink"))
        if not killed:
            break
        assert team.audit().is_clean
        if step % 3 == 2:  # Otherwise the work that is left grows faster than the steps.
            team.prune(idle=True)
    team.prune(idle=True)
    assert team.audit().is_clean
    assert step > 8


def test_more_kills_in_a_row_than_a_note_can_hold_raise_no_alarm(data, monkeypatch):
    monkeypatch.setattr(chain, "MAX_BEGUN", 2)
    team = Team(data, None)
    team.prune()
    before = len(team.names())
    for _ in range(4):
        team.evictable()
        task = team.task.model_copy(update={"heads": team.heads()})
        assert crashes(lambda task=task: execute(task), 0, [(chain.Chain, "extend")])
    team.prune()
    found = team.audit()
    assert found.is_clean
    assert len(found.verification.chain.unconfirmed) == len(team.names()) - before - 1 == 4


def test_the_next_job_takes_in_the_receipts_that_the_controller_never_heard_of(team, tmp_path):
    team.prune()
    team.prune(lambda task: execute(task) and Result())
    assert "no Job has reported" in team.chain().not_checked[0]
    team.evictable()
    local = team.task.model_copy(update={"heads": None, "claim_uid": None})
    execute(local)
    assert execute(local.model_copy(update={"paths": []}), now=days_on(40)).purged
    team.prune(idle=True)
    team.assert_all_confirmed()
    before = team.names()
    team.prune(idle=True)
    assert team.names() == before


def test_receipts_from_an_outage_are_confirmed_on_the_volume_and_then_in_the_bucket(team):
    team.prune()
    with s3_proxy(team.bucket.server, before=lambda exchange: exchange.refuse(503, "Down")) as proxy:
        team.prune(s3=team.task.s3.model_copy(update={"endpoint": proxy.endpoint}))
    team.assert_all_confirmed()
    assert team.audit(paths=[]).is_clean
    assert "volume data" in team.chain(paths=[]).not_checked[0]
    (from_outage,) = (head.name for head in team.heads() if head.is_on_a_volume)
    team.prune(idle=True)
    team.assert_all_confirmed()
    team.replace(from_outage)
    assert team.chain(paths=[]).removed == [from_outage]


def test_the_chain_goes_on_through_a_new_prefix_a_purge_and_an_erasure(team):
    team.prune()
    (old,) = team.heads()
    team.policy(prefix="new")
    team.finish()
    team.prune()
    team.prune(lambda task: execute(task, now=days_on(40)))
    team.prune()
    spec = {"targetRef": {"kind": "Deployment", "name": "support"}, "userId": "alice"}
    team.cluster.apply("LearnErasure", "one", spec=spec)
    team.finish()
    assert team.task.request == RequestOrders(name="one", user_id="alice")
    team.assert_all_confirmed()
    team.replace(old.name)
    assert team.chain().removed == [old.name]


def test_receipts_that_went_with_a_claim_are_named_as_not_checked(data):
    team = Team(data, None)
    team.prune()
    shutil.rmtree(data)
    team.cluster.delete("PersistentVolumeClaim", "data")
    team.cluster.tenant(NAMESPACE)
    team.prune()
    found = team.audit()
    assert found.is_clean
    assert found.verification.chain.not_checked == [
        "receipts that were written to volume data, which is gone or was not visited"
    ]


def test_receipts_from_before_the_chain_stay_valid(team):
    origin = team.task.origin.wire()
    old = {"format": 1, "run": "old", "part": 0, "last": True, "at": "2026-01-01T00:00:00Z", "action": "prune"}
    old |= {"origin": origin, "policies": [], "revision": "1", "result": {"evicted": {"cap": 7}}}
    team.replace("prune.old.0000.json", json.dumps(old).encode())
    team.prune()
    found = team.audit()
    assert (found.is_clean, found.receipts[0].result.evicted) == (True, {"cap": 7})
    assert "did not chain them (1)" in found.verification.chain.not_checked[0]


def test_a_location_that_is_out_of_room_keeps_advancing_the_heads_that_it_has(team, monkeypatch):
    team.prune()
    monkeypatch.setattr(results, "MAX_HEADS", 1)
    locations, key = team.cluster.worker.world.locations, Key(NAMESPACE, "Deployment", "support")
    assert results.heads_for_job(locations, key, "another", [each.name for each in locations]) is None
    team.prune()
    team.assert_all_confirmed()
