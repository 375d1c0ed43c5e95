"""All that is held on one person."""

from collections.abc import Iterator
from itertools import groupby

from learnpolicy.layout import user_key
from learnpolicy.store.records import Record
from learnpolicy_operator.archive.batches import ENVELOPE, rows
from learnpolicy_operator.archive.keys import ObjectKey, text_of
from learnpolicy_operator.archive.storage import ObjectStorage, connected
from learnpolicy_operator.backends.protocols import Found
from learnpolicy_operator.backends.registry import open_databases, untended
from learnpolicy_operator.job import reports, search
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


def export_all(users: list[str], orders: Orders, outcome: Outcome, visited: set[str]) -> Iterator[Record]:
    """`export` for each of a person's ids. If there are several, each row says whose it is."""
    read = [set(visited) for _ in users]
    for user, own in zip(users, read, strict=True):
        whose = {"user": user} if len(users) > 1 else {}
        yield from (whose | row for row in export(user, orders, outcome, own, asked=users))
    visited.update(set.intersection(*read))


def export(
    user: str, orders: Orders, outcome: Outcome, visited: set[str] | None = None, *, asked: list[str] | None = None
) -> Iterator[Record]:
    """One row for each record. What was left out is in the outcome. The task must be a dry run.

    `visited` has the URLs of the bucket prefixes that the run on another volume has read, and gains those read here.
    """
    assert orders.dry_run
    visited = set() if visited is None else visited
    outcome.left_alone |= untended(orders)
    with (
        connected(orders, outcome) as storage,
        open_databases(orders, outcome),
        outcome.attempt("erase", "The data directory"),
    ):
        unreachable = reports.collect(orders, outcome)
        for store in search.stores_of(user, orders, outcome, storage, unreachable=unreachable, asked=asked or [user]):
            with outcome.attempt("erase", store.address.label):
                yield from (_row(store.address.kind, found) for found in store.records_of(user))
        seen: set[str] = set()
        for each in storage.everywhere():
            if (url := each.url) not in visited:
                with outcome.attempt("erase", "The bucket"):
                    yield from _shipped(user, outcome, each, seen)
                    visited.update([url] if each.is_usable else [])


def _row(store: str, found: Found) -> Record:
    return {"store": store, "state": found.state, "place": found.where, "record": found.record}


def _shipped(user: str, outcome: Outcome, storage: ObjectStorage, seen: set[str]) -> Iterator[Record]:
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
                where = f"s3://{bucket.spec.bucket}/{bucket.prefix}{key}"
                yield _row(text_of(key.store), Found("shipped", where, record))
            seen.add(name)
        if storage.has_failed:
            return
