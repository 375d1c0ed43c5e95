"""A run's object storage: the policy names none, or its bucket is usable, or its bucket has failed."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from learnpolicy_operator.archive import keys
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

if TYPE_CHECKING:
    from learnpolicy_operator.archive.bucket import Bucket


@dataclass(frozen=True)
class ObjectStorage:
    """With no bucket, the volume has the whole archive. With one that has failed, holds and receipts may be unseen."""

    _outcome: Outcome
    _bucket: "Bucket | None" = None

    @property
    def has_failed(self) -> bool:
        """From the first failure of the bucket as a whole, until the run ends."""
        return self._outcome.bucket_failed

    @property
    def is_usable(self) -> bool:
        return self._bucket is not None and not self.has_failed

    @property
    def bucket(self) -> "Bucket":
        """Only while `is_usable`."""
        assert self._bucket and not self.has_failed
        return self._bucket


@contextmanager
def connected(orders: Orders, outcome: Outcome) -> Iterator[ObjectStorage]:
    """A bucket that cannot be opened is a problem in the outcome, and the run goes on without it."""
    if not orders.task.s3:
        yield ObjectStorage(outcome)
        return
    # Imported here, since boto3 takes longer to load than most runs without a bucket take in all.
    from learnpolicy_operator.archive.bucket import Bucket

    bucket = None
    with outcome.attempt(orders.bucket_step, "The bucket"):
        bucket = Bucket.open(orders.task.s3, keys.workload_prefix(orders.task))
    if bucket is None:
        outcome.bucket_failed = True
        yield ObjectStorage(outcome)
        return
    with closing(bucket):
        yield ObjectStorage(outcome, bucket)
