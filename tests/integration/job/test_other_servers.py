"""MinIO behind a proxy that answers as Google Cloud Storage, Ceph and AWS are documented to."""

import re

import pytest

from learnpolicy_operator.job.actions.audit import audit
from tests.support.records import ARCHIVE, ago, record, write
from tests.support.s3_proxy import s3_proxy

ALICE = {"user_id": "alice"}


@pytest.fixture
def shipped(run, bucket, tmp_path):
    write(tmp_path / ARCHIVE, [record(str(days), evicted_at=ago(days)) for days in (20, 21, 22)])
    assert run("prune", bucket).shipped == 3


def objects(bucket):
    return [key for key, _ in bucket.versions() if key.endswith(".gz")]


def test_google_is_asked_for_s3s_format_and_to_delete_one_by_one(run, bucket, shipped):
    def no_bulk_delete(exchange):
        if exchange.method == "POST":
            exchange.refuse(400, "NotImplemented")

    def generations(exchange):
        if exchange.headers["x-amz-interop-list-objects-format"] != "enabled":
            exchange.body = exchange.body.replace(b"VersionId>", b"Generation>")

    with s3_proxy(bucket.server, before=no_bulk_delete, after=generations) as proxy:
        result = run("erase", bucket, endpoint=proxy.endpoint, request=ALICE)
    assert (result.erased, result.problems, objects(bucket)) == (3, [], [])


LISTINGS = {
    "generations": lambda body: body.replace(b"VersionId>", b"Generation>"),
    "contents": lambda body: body.replace(b"Version>", b"Contents>"),
    "no marker": lambda body: re.sub(rb"<IsTruncated>false", b"<NextMarker>x</NextMarker><IsTruncated>true", body),
    "a marker that loops": lambda body: (
        b"<R><IsTruncated>true</IsTruncated><NextKeyMarker>%s</NextKeyMarker></R>"
        % re.search(rb"<Prefix>(.*?)<", body)[1]
    ),
    "a web page": lambda body: b"<html><body>Sign in</body></html>",
    "nothing": lambda body: b"",
}


@pytest.mark.parametrize("garble", LISTINGS.values(), ids=LISTINGS)
def test_a_listing_that_cannot_be_finished_or_understood_is_an_error(run, bucket, shipped, garble):
    def after(exchange):
        if "versions" in exchange.path:
            exchange.body = garble(exchange.body)

    with s3_proxy(bucket.server, after=after) as proxy:
        erasure = run("erase", bucket, endpoint=proxy.endpoint, request=ALICE)
        purge = run("prune", bucket, endpoint=proxy.endpoint, purge_after_days=1)
    assert [problem.reason for problem in erasure.problems + purge.problems] == ["BucketListingInvalid"] * 2
    assert (erasure.not_found, len(objects(bucket))) == (False, 3)


def test_a_403_for_a_missing_key_is_not_a_refusal_and_one_for_a_key_that_is_there_is(run, task, bucket, tmp_path):
    def ceph(exchange):
        if exchange.status == 404:
            exchange.refuse(403, "AccessDenied")

    def no_reading(exchange):
        if exchange.method == "GET" and exchange.path.endswith(".gz"):
            exchange.refuse(403, "AccessDenied")

    write(tmp_path / ARCHIVE, [record("one")])
    with s3_proxy(bucket.server, after=ceph) as proxy:
        result = run("prune", bucket, endpoint=proxy.endpoint, purge_after_days=9, purge_policy="P")
    assert (result.problems, result.shipped) == ([], 1)
    with s3_proxy(bucket.server, before=no_reading) as proxy:
        result = run("restore", bucket, endpoint=proxy.endpoint, request=ALICE)
    assert [problem.reason for problem in result.problems] == ["BucketDenied"]


def test_an_object_in_glacier_is_named_as_such_and_can_still_be_erased(run, task, bucket, shipped):
    def glacier(exchange):
        if exchange.method == "GET" and ago(21)[:10] in exchange.path:
            exchange.refuse(403, "InvalidObjectState")

    with s3_proxy(bucket.server, before=glacier) as proxy:
        found = audit(task("prune", bucket, endpoint=proxy.endpoint, paths=[]), verify=True)
        restored = run("restore", bucket, endpoint=proxy.endpoint, request=ALICE)
        erased = run("erase", bucket, endpoint=proxy.endpoint, request=ALICE)
    assert (found.verification.intact, found.verification.changed, found.is_clean) == (2, [], False)
    assert (restored.restored, [problem.reason for problem in restored.problems]) == (2, ["ObjectInColdStorage"])
    assert (erased.problems, objects(bucket)) == ([], [])


def test_a_refusal_by_kms_names_the_rights_that_are_needed(run, bucket, tmp_path):
    def kms(exchange):
        if exchange.method == "PUT":
            exchange.refuse(403, "AccessDenied", "User: AKIA1 is not authorized to perform: kms:GenerateDataKey")

    write(tmp_path / ARCHIVE, [record("one")])
    with s3_proxy(bucket.server, before=kms) as proxy:
        (problem,) = run("prune", bucket, endpoint=proxy.endpoint).problems
    assert "kms:GenerateDataKey and kms:Decrypt" in problem.message
    assert "AKIA1" not in problem.message
