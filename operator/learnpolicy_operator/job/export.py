"""All that is held on one person."""

from collections.abc import Iterator
from itertools import groupby

from learnpolicy.layout import user_key
from learnpolicy_operator.job import reports
from learnpolicy_operator.job.batches import ENVELOPE, rows
from learnpolicy_operator.job.keys import ObjectKey
from learnpolicy_operator.job.owners import Record
from learnpolicy_operator.job.person import search
from learnpolicy_operator.job.run import Run


def export(run: Run, user: str) -> Iterator[Record]:
    """One row for each record. What was left out is in the run's result. The task must be a dry run."""
    assert run.task.dry_run
    with run.connected(), run.attempt("erase", "The data directory"):
        for holding in search.holdings(run, user, reports.collect(run)):
            with run.attempt("erase", holding.label):
                for state, record in holding.records():
                    yield {"state": state, "place": str(holding.path), "record": record}
        yield from _shipped(run, user)


def _shipped(run: Run, user: str) -> Iterator[Record]:
    if not (bucket := run.bucket):
        return
    # A plain delete leaves an object held, as an old version. All versions of one key are alike.
    versions = (version for version in bucket.versions(f"{user_key(user)}/") if not version.deleted)
    for name, group in groupby(versions, lambda version: version.key):
        if not (key := ObjectKey.parse(name)):
            continue
        run.progress("Reading the bucket")
        with run.attempt("erase", "An object"):
            for _, record in rows(bucket.read(key, next(group).id) or b""):
                record.pop(ENVELOPE, None)
                yield {"state": "shipped", "place": f"s3://{bucket.spec.bucket}/{bucket.prefix}{key}", "record": record}
        if not run.bucket:
            return
