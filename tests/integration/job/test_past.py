"""Buckets, prefixes, cluster names and claims that a workload no longer uses."""

import json
import socket
from datetime import UTC, datetime

import pytest

from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.job.actions.audit import audit
from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.command import learnpolicy
from tests.support.records import ARCHIVE, PERSONA, ago, contents, days_on, record, write
from tests.support.s3_proxy import s3_proxy

ALICE = {"user_id": "alice"}


@pytest.fixture
def at(task, bucket):
    """A task under another prefix, or with another part of its origin."""

    def at(prefix, action="prune", origin=None, s3=None, **settings):
        made = task(action, bucket, **settings)
        spec = S3.model_validate(made.s3.wire() | {"prefix": prefix} | (s3 or {}))
        return made.model_copy(update={"s3": spec, "origin": made.origin.model_copy(update=origin)})

    return at


@pytest.fixture
def ship(tmp_path):
    def ship(task, *texts):
        write(tmp_path / ARCHIVE, [record(text, evicted_at=ago(5)) for text in texts])
        assert execute(task).shipped == len(texts)
        return task

    return ship


def left(bucket):
    return sorted(each["content"] for each in bucket.records())


@pytest.mark.parametrize("known_by", ["the volume", "the controller"])
def test_every_action_visits_an_earlier_prefix(at, ship, bucket, tmp_path, known_by):
    old = ship(at("old"), "a", "b")
    ship(at("new"), "c")
    known = {} if known_by == "the volume" else {"earlier": [old.destination], "paths": [str(tmp_path / "other")]}

    rows = export("alice", Orders(at("new", "erase", dry_run=True, **known), datetime.now(UTC)), Outcome(dry_run=True))
    assert sorted(row["record"]["content"] for row in rows) == ["a", "b", "c"]
    assert audit(at("new", **known), verify=True).verification.intact == 2
    assert execute(at("new", purge_after_days=9, dry_run=True, **known), now=days_on(9)).purged == 3
    assert execute(at("new", "restore", request=ALICE | {"entry_ids": ["a"]}, **known)).restored == 1
    assert left(bucket) == ["b", "c"]
    result = execute(at("new", "erase", request=ALICE, **known))
    assert (result.erased, result.out_of_reach, result.problems, left(bucket)) == (3, [], [], [])
    found = audit(at("new", **known), verify=True)
    assert (found.is_clean, [receipt.last for receipt in found.receipts]) == (True, [True] * 4)


def test_a_request_does_not_run_again_because_the_prefix_has_changed(at, tmp_path):
    execute(at("old", "erase", request=ALICE))
    write(tmp_path / PERSONA, {"said since": record("said since")})
    assert execute(at("new", "erase", request=ALICE)).already_done


def test_a_hold_is_kept_placed_and_lifted_in_an_earlier_prefix(at, ship, bucket):
    known = {"earlier": [ship(at("old"), "a").destination], "paths": [], "purge_after_days": 1}
    execute(at("new", holds=["H"], **known))
    assert execute(at("old", paths=[], purge_after_days=1)).held
    assert execute(at("newer", "erase", request=ALICE, **known)).held
    assert execute(at("newer", releases=["H"], **known)).purged == 1


def test_a_sweep_visits_the_prefixes_that_its_policy_had(at, ship, bucket):
    old = ship(at("old", purge_policy="P"), "a")
    origin, settings = {"namespace": "", "workload": ""}, {"paths": [], "purge_after_days": 1, "purge_policy": "P"}
    assert execute(at("new", "sweep", origin, earlier=[old.destination], **settings)).purged == 1


def test_a_copied_volume_does_not_purge_the_archive_of_the_cluster_that_it_came_from(at, ship, bucket):
    ship(at("p", origin={"cluster": "prod"}), "a")
    result = execute(at("p", purge_after_days=1))
    assert (result.purged, "p/v1/prod/" in result.out_of_reach[0]) == (0, True)
    assert execute(at("p", "erase", request=ALICE)).erased == 1


def test_another_workloads_archive_is_named_only_if_it_has_the_person(at, ship, bucket):
    ship(at("p", origin={"workload": "deployment.former"}), "a")
    assert execute(at("p", "erase", request={"user_id": "bob", "name": "bob"})).out_of_reach == []
    assert "deployment.former" in execute(at("p", "erase", request=ALICE)).out_of_reach[0]
    assert left(bucket) == ["a"]


def test_a_server_that_only_the_volume_names_gets_no_request(at, ship, bucket):
    with s3_proxy(bucket.server) as proxy:
        ship(at("old", endpoint=proxy.endpoint), "a")
        proxy.seen.clear()
        result = execute(at("new", "erase", request=ALICE))
    assert (proxy.seen, proxy.endpoint in result.out_of_reach[0]) == ([], True)


def test_an_earlier_bucket_that_is_down_is_named_and_one_that_is_deleted_is_not(at, ship, bucket):
    ship(at("new"), "a")
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        down = at("old", endpoint=f"http://127.0.0.1:{unheard.getsockname()[1]}").destination
        gone = at("old", s3={"bucket": "no-such-bucket"}).destination
        result = execute(at("new", "erase", request=ALICE, earlier=[down, gone]))
    assert (result.erased, result.problems, [down.server in what for what in result.out_of_reach]) == (1, [], [True])


@pytest.mark.parametrize("known_by", ["the volume", "the controller"])
def test_an_earlier_bucket_that_is_gone_for_good_can_be_given_up_as_the_message_says(at, ship, bucket, known_by):
    with s3_proxy(bucket.server) as proxy:
        dead = ship(at("old", endpoint=proxy.endpoint), "a").destination
    known = {"earlier": [dead]} if known_by == "the controller" else {}

    def erase(name, *ignore):
        return execute(at("new", "erase", request=ALICE | {"name": name}, ignore=list(ignore), **known))

    (named,) = erase("one", f"s3://{bucket.name}").out_of_reach  # That is a bucket of the same name on AWS.
    declaration = named.split('"')[-2]
    result = erase("two", declaration)
    assert (result.out_of_reach, result.problems) == ([], [])
    assert any(declaration.encode() in content for key, content in bucket.versions() if "_receipts" in key)


def test_an_earlier_bucket_that_is_given_up_and_answers_is_erased_all_the_same(at, ship, bucket):
    known = {"earlier": [ship(at("old"), "a").destination]}
    ignore = [f"s3://{bucket.name} at {bucket.server.endpoint}"]
    assert execute(at("new", "erase", request=ALICE, ignore=ignore, **known)).erased == 1


@pytest.mark.parametrize("wrong", ["AWS_SECRET_ACCESS_KEY", "LEARNPOLICY_EARLIER_0_AWS_SECRET_ACCESS_KEY"])
def test_an_earlier_bucket_is_reached_with_its_own_credentials_or_the_present_ones(
    at, ship, task, bucket, monkeypatch, wrong
):
    old = Destination(s3=ship(at("old"), "a").s3, cluster="c")
    for name, value in bucket.server.env.items():
        monkeypatch.setenv(f"LEARNPOLICY_EARLIER_0_{name}", value)
    monkeypatch.setenv(wrong, "revoked")
    result = execute(task("erase", request=ALICE, earlier=[old]))
    assert (result.erased, result.out_of_reach) == (1, [])


def test_a_note_that_cannot_be_read_is_named(run, data):
    write(data / ".learnpolicy/buckets/torn.json", "torn")
    assert "cannot be read" in run("erase", request=ALICE).out_of_reach[0]


def test_a_new_claim_takes_back_what_the_old_one_shipped(at, ship, tmp_path):
    ship(at("p"), "a")
    new = tmp_path / "new"
    assert execute(at("p", "restore", {"volume": "data-2"}, request=ALICE, paths=[str(new / ".praisonai")])).restored
    assert contents(new / PERSONA) == ["a"]


def test_a_replica_takes_back_only_what_its_own_ordinal_shipped(at, ship, tmp_path):
    def replica(volume, action="prune", **settings):
        return at("p", action, {"workload": "statefulset.s", "volume": volume}, **settings)

    ship(replica("old-s-0"), "zero"), ship(replica("old-s-1"), "one")
    unsure = execute(replica("new-s-1", "restore", request={"name": "unsure"}))
    assert (unsure.restored, "another replica" in unsure.out_of_reach[0]) == (0, True)
    execute(replica("new-s-1", "restore", request={"volumes": ["new-s-0", "new-s-1"]}))
    assert contents(tmp_path / PERSONA) == ["one"]


def test_an_export_finds_the_clusters_name_in_a_saved_policy_or_says_what_it_left(at, ship, bucket, tmp_path):
    s3 = ship(at("p", origin={"cluster": "prod"}), "a").s3.wire()
    (tmp_path / "copy").mkdir()
    policy = {
        "apiVersion": "learnpolicy.dev/v1alpha1",
        "kind": "LearnPolicy",
        "metadata": {"name": "support", "namespace": "team"},
        "spec": {"targetRef": {"kind": "Deployment", "name": "support"}},
    }

    def exported(saved):
        file = write(tmp_path / "policy.yaml", policy | saved)
        ran = learnpolicy("export", "--policy", file, "--data", tmp_path / "copy", "--user", "alice")
        return ran.returncode, [json.loads(line)["record"]["content"] for line in ran.stdout.splitlines()], ran.stderr

    assert exported({"status": {"cluster": "prod", "effective": {"archive.s3": {"value": s3}}}}) == (0, ["a"], "")
    code, rows, errors = exported({"spec": policy["spec"] | {"archive": {"s3": s3}}})
    assert (code, rows, "--cluster prod" in errors) == (1, [], True)
