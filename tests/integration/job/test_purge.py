import json
import os
import time

from learnpolicy_operator.job.actions.audit import audit
from tests.support.records import ARCHIVE, PERSONA, ago, contents, days_on, numbered, record, snapshot, write
from tests.support.services import Bucket


def objects(bucket):
    return [key for key, _ in bucket.versions() if key.endswith(".gz")]


def test_nothing_is_destroyed_without_a_purge_time(run, tmp_path):
    archive = write(tmp_path / ARCHIVE, [record("ancient", evicted_at=ago(9999))])
    assert (run(max_age_days=1).purged, contents(archive)) == (0, ["ancient"])


def test_sidecars_quarantined_and_temporary_files_are_purged_when_due(run, task, tmp_path):
    archive = write(tmp_path / ARCHIVE, [record("due", evicted_at=ago(11)), record("not yet", evicted_at=ago(9))])
    for days in (9, 11):
        then = int(time.time() - days * 86_400)
        write(archive.with_name(f"persona.archive.json.1.{then}.corrupt"), "torn")
        for name in (f".persona.json.{days}.tmp", f"tmpabcdef{days:02}.tmp", f"notes{days}.txt"):
            os.utime(write(archive.with_name(name), "left"), (then, then))
    result = run(purge_after_days=10)
    assert (result.purged, result.removed_files, result.quarantined, contents(archive)) == (1, 3, 1, ["not yet"])
    assert len(list(archive.parent.iterdir())) == 6
    (receipt,) = audit(task()).receipts
    assert (receipt.policies, receipt.revision, receipt.result.purged) == (["P"], "r", 1)


def test_the_clock_of_a_record_that_stock_archived_starts_when_we_first_see_it(run, tmp_path):
    write(tmp_path / ARCHIVE, [record("stock's", 999)])
    assert [run(purge_after_days=10, now=days_on(days)).purged for days in (0, 9, 11)] == [0, 0, 1]


def test_every_version_is_purged_also_behind_a_delete_marker(run, bucket, tmp_path):
    write(tmp_path / ARCHIVE, [record("due")])
    run("prune", bucket)
    (key,) = objects(bucket)
    bucket.client.put_object(
        Bucket=bucket.name, Key=key, Body=bucket.client.get_object(Bucket=bucket.name, Key=key)["Body"].read()
    )
    bucket.client.delete_object(Bucket=bucket.name, Key=key)
    run("prune", bucket, paths=[], purge_after_days=10, now=days_on(12))
    listing = bucket.client.list_object_versions(Bucket=bucket.name, Prefix=key)
    assert listing.get("Versions", []) + listing.get("DeleteMarkers", []) == []


def test_a_locked_object_is_reported_by_purge_and_erasure(run, server, tmp_path):
    bucket = Bucket(server, server.bucket(ObjectLockEnabledForBucket=True), "")
    write(tmp_path / ARCHIVE, [record("due", evicted_at=ago(20))])
    run("prune", bucket)
    bucket.client.put_object_legal_hold(Bucket=bucket.name, Key=objects(bucket)[0], LegalHold={"Status": "ON"})
    purge = run("prune", bucket, purge_after_days=10)
    assert (purge.purged, [problem.reason for problem in purge.problems]) == (0, ["ObjectLocked"])
    erasure = run("erase", bucket, request={"user_id": "alice"})
    assert (erasure.erased, "object lock" in erasure.out_of_reach[0]) == (0, True)


def test_either_marker_holds_until_its_own_policy_releases_it(run, bucket, tmp_path):
    write(tmp_path / PERSONA, numbered(2))
    write(tmp_path / ARCHIVE, [record("due", evicted_at=ago(20))])
    held = run("prune", bucket, holds=["A"], max_entries=1, purge_after_days=10)
    assert (held.held, held.purged, held.evicted, held.shipped) == (True, 0, {"cap": 1}, 2)
    assert run("prune", bucket, paths=[], releases=["B"], purge_after_days=10).held
    assert run("erase", request={"user_id": "alice"}).held
    assert (len(objects(bucket)), contents(tmp_path / PERSONA)) == (2, ["fact 1"])
    assert run("prune", bucket, releases=["A"], purge_after_days=10).purged == 1


def test_a_sweep_purges_only_what_its_policy_claimed_and_nothing_held(run, bucket, tmp_path):
    claims = {"ours": {}, "theirs": {"purge_policy": "Q"}, "marked": {"holds": ["H"]}, "spared": {}}
    for namespace, settings in claims.items():
        write(tmp_path / namespace / ARCHIVE, [record(namespace)])
        paths = [str(tmp_path / namespace / ".praisonai")]
        run("prune", bucket, namespace=namespace, paths=paths, purge_after_days=10, **{"purge_policy": "P"} | settings)
    spared = ["spared/deployment.support"]
    assert (
        run("sweep", bucket, paths=[], purge_after_days=10, purge_policy="P", spared=spared, now=days_on(12)).purged
        == 1
    )
    assert sorted(each["content"] for each in bucket.records()) == ["marked", "spared", "theirs"]


def test_a_dry_run_changes_no_byte_and_foretells_the_real_one(run, bucket, tmp_path):
    write(tmp_path / PERSONA, numbered(5))
    write(tmp_path / ARCHIVE, [record("due", evicted_at=ago(20)), record("stock's")])
    write(tmp_path / ".praisonai/memory/alice/long_term.json", [{"content": "old", "created_at": 1}])
    before, settings = snapshot(tmp_path), {"max_entries": 2, "max_age_days": 9, "purge_after_days": 10}
    dry = run("prune", bucket, dry_run=True, **settings)
    assert run("erase", bucket, dry_run=True, request={"user_id": "alice"}).erased == 8
    assert (snapshot(tmp_path), bucket.versions()) == (before, [])
    real = run("prune", bucket, **settings)
    assert (real.evicted, real.purged, real.shipped) == ({"cap": 3, "age": 1}, 1, 5)
    assert json.loads(dry.model_dump_json()) == json.loads(real.model_dump_json()) | {"dryRun": True}
