"""What a run tells the controller about its locations: whose holds they have, and which buckets are empty."""

import json

import pytest

from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.job.message import MAX_BYTES, termination_message
from tests.support.databases import CONVERSATION_TABLES, new_database, sql
from tests.support.records import ARCHIVE, days_on, record, write
from tests.support.s3_proxy import s3_proxy
from tests.support.services import Bucket

OWN, CLUSTER_WIDE = "LearnPolicy/team/support", "ClusterLearnPolicy/case-12"
LISTED = [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}]
PURGING = {"purge_after_days": 10, "purge_policy": "P"}


@pytest.fixture
def database(request, tmp_path, monkeypatch):
    sql(url := new_database("postgresql", request, tmp_path), CONVERSATION_TABLES)
    monkeypatch.setenv("DATABASE_URL", url)


@pytest.mark.parametrize("kept_in", ["volume", "bucket", "earlier bucket", "database"])
def test_a_run_names_the_policy_of_a_marker_that_it_was_not_told_of(request, run, task, bucket, kept_in):
    where = {} if kept_in == "volume" else {"paths": []}
    if kept_in == "database":
        request.getfixturevalue("database")
        where["databases"] = LISTED
    where["bucket"] = bucket if kept_in == "bucket" else None
    where["earlier"] = [task("prune", bucket).destination] if kept_in == "earlier bucket" else []
    assert run(**where).held_by == []
    assert run(holds=[OWN], **where).held_by == [OWN]
    assert run(holds=[CLUSTER_WIDE], **where).held_by == [OWN, CLUSTER_WIDE]
    assert run("erase", request={"user_id": "alice"}, **where).held_by == [CLUSTER_WIDE, OWN]
    assert run(releases=[OWN], dry_run=True, **where).held_by == [CLUSTER_WIDE]
    assert run(releases=[OWN], **where).held_by == [CLUSTER_WIDE]


def test_a_marker_on_the_volume_does_not_hide_one_in_the_bucket_and_a_sweep_names_that(run, bucket):
    run("prune", bucket, paths=[], holds=[CLUSTER_WIDE], **PURGING)
    run(holds=[OWN])
    assert run("prune", bucket, **PURGING).held_by == [CLUSTER_WIDE, OWN]
    assert run("sweep", bucket, paths=[], **PURGING).held_by == [CLUSTER_WIDE]


@pytest.mark.parametrize("content", ["", "[]", json.dumps({"policy": OWN}), json.dumps({"policy": "said\nthis"})])
def test_a_marker_that_no_release_would_lift_holds_and_names_nobody(run, data, content):
    write(data / ".learnpolicy/holds/by-hand.json", content)
    assert (run().held, run().held_by) == (True, [])


def test_another_clusters_hold_in_a_database_is_not_named_as_one_of_ours(run, task, database):
    elsewhere = task().origin.model_copy(update={"cluster": "other"})
    execute(task(paths=[], databases=LISTED, holds=[OWN]).model_copy(update={"origin": elsewhere}))
    result = run("erase", request={"user_id": "alice"}, databases=LISTED)
    assert (result.held, result.held_by) == (True, [])


def test_a_request_that_is_already_done_names_the_holds_of_today(run):
    run("restore", request={}, holds=[OWN])
    run("restore", request={}, releases=[OWN])
    again = run("restore", request={}, holds=[CLUSTER_WIDE])
    assert (again.already_done, again.held_by) == (True, [CLUSTER_WIDE])


def test_names_stay_whole_in_a_termination_message(run):
    policies = [f"LearnPolicy/{'n' * 63}/{number:x<253}" for number in range(20)]
    result = run(holds=policies)
    result.empty_buckets = [f"{number:010}" for number in range(11)]
    result.found = [f"{'n' * 63}/deployment.{number:x<253}" for number in range(32)]
    result.problems = [Problem(step="prune", reason="StoreFailed", message="x" * 900)] * 20
    message = termination_message(result)
    assert len(message) <= MAX_BYTES
    kept = Result.model_validate_json(message)
    assert (kept.held_by, kept.empty_buckets) == (sorted(policies)[:5], result.empty_buckets)
    assert kept.found == result.found[: len(kept.found)] != []


def test_a_bucket_is_empty_from_the_run_that_purges_its_last_object(run, task, bucket, tmp_path):
    write(tmp_path / ARCHIVE, [record("due")])
    assert run("prune", bucket, **PURGING).empty_buckets == []
    later = PURGING | {"now": days_on(12)}
    assert run("prune", bucket, dry_run=True, **later).empty_buckets == []
    assert run("prune", bucket, databases=LISTED, **later).empty_buckets == []  # Its holds cannot be read.
    assert run("prune", bucket, holds=[OWN], **later).empty_buckets == []
    empty = [task("prune", bucket).destination.id]
    assert run("prune", bucket, releases=[OWN], **later).empty_buckets == empty
    assert run("prune", bucket, holds=[OWN], **later).empty_buckets == empty


def test_with_no_purge_time_a_bucket_that_the_workload_has_left_is_looked_at(run, task, server, bucket, tmp_path):
    write(tmp_path / ARCHIVE, [record("hers")])
    run("prune", bucket)
    old, new = task("prune", bucket).destination, Bucket(server, server.bucket(), "")
    (key,) = [key for key, _ in bucket.versions() if key.endswith(".gz")]
    bucket.client.delete_object(Bucket=bucket.name, Key=key)  # An old version still holds the entry.
    assert run("prune", new, earlier=[old]).empty_buckets == []
    assert run("erase", new, earlier=[old], request={"user_id": "alice"}).erased == 1
    assert run("prune", new, earlier=[old]).empty_buckets == [old.id]
    assert run("prune", bucket, paths=[]).empty_buckets == [old.id]
    assert run("prune", bucket, volume_retired=True).empty_buckets == [old.id]


@pytest.mark.parametrize("settings", [PURGING, {}], ids=["purging", "not purging"])
def test_a_bucket_whose_listing_fails_or_whose_head_is_missing_is_not_empty(run, task, server, bucket, settings):
    def refuse_versions(exchange):
        if "versions" in exchange.path:
            exchange.refuse(403, "AccessDenied")

    link = run("prune", bucket, paths=[], heads=[], holds=[OWN]).head
    settings = settings | {"paths": [], "heads": [Head.after([], link)]}
    assert run("prune", bucket, **settings).empty_buckets == [task("prune", bucket).destination.id]
    with s3_proxy(server, before=refuse_versions) as proxy:
        assert run("prune", bucket, endpoint=proxy.endpoint, **settings).empty_buckets == []
    for key, _ in bucket.versions():
        if key.endswith(link.name):
            bucket.client.delete_object(Bucket=bucket.name, Key=key)
    assert run("prune", bucket, **settings).empty_buckets == []


@pytest.mark.parametrize(("settings", "requests"), [(PURGING, 5), ({}, 3), ({"holds": [OWN]}, 3)])
def test_an_idle_run_learns_these_things_with_no_more_requests(run, server, bucket, tmp_path, settings, requests):
    """One of them reads the notice of erasures."""
    write(tmp_path / ARCHIVE, [record("kept")])
    with s3_proxy(server) as proxy:
        run("prune", bucket, endpoint=proxy.endpoint, **settings)
        proxy.seen.clear()
        assert run("prune", bucket, endpoint=proxy.endpoint, **settings).problems == []
    assert len(proxy.seen) == requests


def test_a_sweep_says_which_vacated_workloads_have_nothing_left(run, task, server, bucket, tmp_path):
    old = Bucket(server, server.bucket(), "")
    shipped = {"due": (bucket, "P"), "theirs": (bucket, "Q"), "moved": (old, "Q"), "in-use": (bucket, "P")}
    for namespace, (target, policy) in shipped.items():
        write(tmp_path / namespace / ARCHIVE, [record(namespace)])
        paths = [str(tmp_path / namespace / ".praisonai")]
        run("prune", target, namespace=namespace, paths=paths, purge_after_days=10, purge_policy=policy)
    vacated = [f"{namespace}/deployment.support" for namespace in ("due", "theirs", "moved", "never")]
    settings = {"paths": [], "vacated": vacated, "earlier": [task("prune", old).destination]}
    assert run("sweep", bucket, **settings).found == vacated[3:]
    assert run("sweep", bucket, **settings, **PURGING).found == vacated[3:]
    assert run("sweep", bucket, **settings, **PURGING, now=days_on(12)).found == [vacated[0], vacated[3]]
    with s3_proxy(server, before=lambda exchange: exchange.refuse(403, "AccessDenied")) as proxy:
        refusing = Destination(s3=task("prune", old, endpoint=proxy.endpoint).s3, cluster="c")
        assert run("sweep", bucket, **settings | {"earlier": [refusing]}).found == []
        assert run("sweep", bucket, endpoint=proxy.endpoint, **settings).found == []
