"""Short-lived workloads share a data directory and a bucket. Each leaves a note of its own prefix in the directory."""

import json

import pytest

from learnpolicy_operator.archive import prefixes, s3
from learnpolicy_operator.job.execute import execute
from tests.support.records import ARCHIVE, record, write
from tests.support.s3_proxy import s3_proxy

ALICE = {"user_id": "alice"}


@pytest.fixture
def notes(data):
    return data / ".learnpolicy" / prefixes.DIRECTORY


@pytest.fixture
def leave_notes(task, bucket, notes, tmp_path):
    """The first of the workloads has shipped an entry of alice's, and the others' prefixes are empty."""

    def leave(count, endpoint=None):
        write(tmp_path / ARCHIVE, [record("hers")])
        first = task("prune", bucket, endpoint=endpoint)
        first.origin.workload = "job.0"
        assert execute(first).shipped == 1
        note = json.loads(next(notes.iterdir()).read_text())
        for number in range(1, count):
            (notes / f"{number}.json").write_text(json.dumps(note | {"workload": f"job.{number}"}))

    return leave


def test_a_jobs_prune_asks_about_a_few_of_the_other_prefixes_and_names_none(run, server, bucket, leave_notes):
    with s3_proxy(server) as proxy:
        leave_notes(100, proxy.endpoint)
        proxy.seen.clear()
        result = run("prune", bucket, endpoint=proxy.endpoint, claim_uid="uid", purge_after_days=10, purge_policy="P")
    assert (result.problems, result.out_of_reach) == ([], [])
    assert len(proxy.seen) < 60


def test_the_note_of_a_prefix_goes_once_that_has_no_archived_data(run, bucket, notes, leave_notes):
    leave_notes(30)
    for _ in range(2):
        run("prune", bucket, claim_uid="uid")
    assert [json.loads(each.read_text())["workload"] for each in notes.iterdir()] == ["job.0"]


def test_an_erasure_looks_at_every_prefix_through_one_client(run, bucket, leave_notes, monkeypatch):
    leave_notes(30)
    clients, connect = [], s3.connect
    monkeypatch.setattr(s3, "connect", lambda *given: clients.append(given) or connect(*given))
    (named,) = run("erase", bucket, claim_uid="uid", request=ALICE).out_of_reach
    assert ("/job.0/" in named, len(clients)) == (True, 2)


def test_an_erasure_of_the_whole_cluster_leaves_them_to_the_search_of_the_bucket(run, bucket, leave_notes):
    leave_notes(2500)
    result = run("erase", bucket, claim_uid="uid", request=ALICE, spared=["team/*"])
    assert (result.problems, result.out_of_reach) == ([], [])
