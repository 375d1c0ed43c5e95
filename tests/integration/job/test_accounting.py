"""What a run asks of the bucket, and what it records when something gets in its way."""

import json
import os
import signal
import socket
import subprocess
import sys

import pytest

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.archive import destroy
from learnpolicy_operator.job.actions.audit import audit
from tests.support.crashes import crashes
from tests.support.records import ARCHIVE, PERSONA, ago, contents, numbered, record, write
from tests.support.s3_proxy import s3_proxy

PREFIX = "v1/c/team/deployment.support/"


@pytest.mark.parametrize("server", ["minio", "seaweedfs"], indirect=True)
def test_an_idle_run_asks_the_same_however_many_receipts_there_are(run, bucket, tmp_path):
    for user in ("alice", "carol", "grace"):  # Their keys fall on both sides of the receipts.
        write(tmp_path / ARCHIVE.replace("alice", user), [record(user, evicted_at=ago(5))])
    run("prune", bucket)
    costs = []
    for day in range(2):
        for hour in range(60):
            bucket.client.put_object(Bucket=bucket.name, Key=f"{PREFIX}_receipts/prune.{day}{hour:02}.json", Body=b"")
        with s3_proxy(bucket.server) as proxy:
            run("prune", bucket, endpoint=proxy.endpoint, purge_after_days=9, paths=[])
        costs.append((len(proxy.seen), sum(each.body.count(b"<Key>") for each in proxy.seen)))
    assert costs[0] == costs[1]
    assert run("prune", bucket, purge_after_days=1).purged == 3


def test_purging_many_archives_on_the_volume_takes_a_few_listings(run, bucket, tmp_path):
    for user in range(60):
        write(tmp_path / ARCHIVE.replace("alice", str(user)), [record("due", evicted_at=ago(9))])
    with s3_proxy(bucket.server) as proxy:
        assert run("prune", bucket, endpoint=proxy.endpoint, purge_after_days=1).purged == 60
    assert len(proxy.seen) < 20


def test_every_store_is_pruned_before_the_bucket_is_asked_for_anything(run, bucket, tmp_path):
    stores = [write(tmp_path / PERSONA.replace("alice", user), numbered(2)) for user in "abc"]
    sizes = []
    with s3_proxy(bucket.server, before=lambda _: sizes.append([len(contents(path)) for path in stores])) as proxy:
        run("prune", bucket, endpoint=proxy.endpoint, max_entries=1, holds=["H"])
    assert sizes[0] == [1, 1, 1]


@pytest.mark.parametrize("outage", ["down", "no writes", "killed while it hangs"])
def test_evictions_during_an_outage_reach_the_buckets_receipts_once(run, task, bucket, tmp_path, outage):
    write(tmp_path / PERSONA, numbered(3))
    if outage == "killed while it hangs":
        assert crashes(lambda: run("prune", bucket, max_entries=1), 0, [(socket.socket, "connect")])
    else:
        failing = ("PUT",) if outage == "no writes" else ("PUT", "GET")
        with s3_proxy(bucket.server, before=lambda e: e.method in failing and e.refuse(503, "Down")) as proxy:
            assert run("prune", bucket, endpoint=proxy.endpoint, max_entries=1).problems
    run("prune", bucket, max_entries=1)
    for paths in ({}, {"paths": []}):
        assert sum(each.result.evicted.get("cap", 0) for each in audit(task("prune", bucket, **paths)).receipts) == 2


def test_an_erasure_run_again_under_a_new_name_counts_what_the_killed_one_destroyed(run, tmp_path):
    write(tmp_path / PERSONA, numbered(3))
    assert crashes(lambda: run("erase", request={"user_id": "alice"}), 0, [(os, "rmdir")])
    again, later = (run("erase", request={"user_id": "alice", "name": name}) for name in ("again", "later"))
    assert (again.erased, again.not_found, later.erased, later.not_found) == (3, False, 0, True)


@pytest.fixture
def due(run, bucket, tmp_path):
    write(tmp_path / ARCHIVE, [record(str(days), evicted_at=ago(days)) for days in range(9, 9 + 3 * destroy.BATCH)])
    return run("prune", bucket).shipped


def test_a_hold_in_mid_purge_stops_it_after_the_batch_in_flight(run, bucket, due):
    def hold(exchange):
        if exchange.method == "POST":
            bucket.client.put_object(Bucket=bucket.name, Key=f"{PREFIX}_holds/new.json", Body=b"{}")

    with s3_proxy(bucket.server, before=hold) as proxy:
        result = run("prune", bucket, endpoint=proxy.endpoint, purge_after_days=1)
    assert (result.held, result.purged, len(bucket.records())) == (True, destroy.BATCH, due - destroy.BATCH)


def test_what_a_stopped_job_purged_is_in_the_next_jobs_result_and_in_one_receipt(task, bucket, due, tmp_path):
    def start(**settings):
        orders = task("prune", bucket, **settings).model_copy(update={"revision": json.dumps(list(settings))})
        env = {"LEARNPOLICY_TASK": orders.model_dump_json(), "LEARNPOLICY_RESULT": str(tmp_path / "result")}
        return subprocess.Popen([sys.executable, "-m", "learnpolicy_operator.job"], env=os.environ | env)

    with s3_proxy(bucket.server, before=lambda e: e.method == "POST" and job.send_signal(signal.SIGTERM)) as proxy:
        job = start(endpoint=proxy.endpoint, purge_after_days=1)
        job.wait()
    start(holds=["H"]).wait()
    purged = Result.model_validate_json((tmp_path / "result").read_bytes()).purged
    assert purged == due - len(bucket.records()) == destroy.BATCH
    assert sum(each.result.purged for each in audit(task("prune", bucket, paths=[])).receipts) == purged
