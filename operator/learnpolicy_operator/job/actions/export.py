"""All that is held on one person."""

from collections.abc import Iterator
from itertools import groupby

from learnpolicy.layout import user_key
from learnpolicy.store.records import Record
from learnpolicy_operator.archive.batches import ENVELOPE, rows
from learnpolicy_operator.archive.keys import ObjectKey
from learnpolicy_operator.archive.storage import ObjectStorage, connected
from learnpolicy_operator.backends.protocols import Found
from learnpolicy_operator.backends.registry import open_databases
from learnpolicy_operator.job import reports, search
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


def export(user: str, orders: Orders, outcome: Outcome) -> Iterator[Record]:
    """One row for each record. What was left out is in the outcome. The task must be a dry run."""
    assert orders.dry_run
    with (
        connected(orders, outcome) as storage,
        open_databases(orders, outcome),
        outcome.attempt("erase", "The data directory"),
    ):
        unreachable = reports.collect(orders, outcome)
        for store in search.stores_of(user, orders, outcome, storage, unreachable=unreachable):
            with outcome.attempt("erase", store.address.label):
                yield from (found._asdict() for found in store.records_of(user))
        seen: set[str] = set()
        for place in storage.everywhere():
            with outcome.attempt("erase", "The bucket"):
                yield from (found._asdict() for found in _shipped(user, outcome, place, seen))


def _shipped(user: str, outcome: Outcome, storage: ObjectStorage, seen: set[str]) -> Iterator[Found]:
    """`seen` are the keys already given: a bucket may have been copied, or be known under two endpoints."""
    bucket = storage.bucket
    # A plain delete leaves an object held, as an old version. All versions of one key are alike.
    versions = (version for version in bucket.versions(f"{user_key(user)}/") if not version.deleted)
    for name, group in groupby(versions, lambda version: version.key):
        if name in seen or not (key := ObjectKey.parse(name)):
            continue
        outcome.progress("Reading the bucket")
        with outcome.attempt("erase", "An object"):
            for _, record in rows(bucket.read(key, next(group).id) or b""):
                record.pop(ENVELOPE, None)
                yield Found("shipped", f"s3://{bucket.spec.bucket}/{bucket.prefix}{key}", record)
            seen.add(name)
        if storage.has_failed:
            return
