"""A run's object storage: the policy names none, or its bucket is usable, or its bucket has failed."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import earlier_variable
from learnpolicy_operator.archive import access, keys, prefixes
from learnpolicy_operator.archive.prefixes import Prefix, Trust
from learnpolicy_operator.run.errors import BucketFailure
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

if TYPE_CHECKING:
    from learnpolicy_operator.archive.bucket import Bucket


@dataclass(frozen=True, eq=False)
class ObjectStorage:
    """One bucket, or none.

    With none, the whole archive is on the volume. If the bucket has failed, it may have holds and receipts that this
    run cannot see.
    """

    _outcome: Outcome
    _bucket: "Bucket | None" = None
    _past: "_Past | None" = None

    @property
    def has_failed(self) -> bool:
        """True from the first failure of the bucket as a whole until the run ends."""
        return (self._bucket.earlier if self._bucket else None) in self._outcome.failed_buckets

    @property
    def is_usable(self) -> bool:
        return self._bucket is not None and not self.has_failed

    @property
    def bucket(self) -> "Bucket":
        """Only while `is_usable`."""
        assert self._bucket and not self.has_failed
        return self._bucket

    @property
    def url(self) -> str:
        """Of its prefix. Only while `is_usable`."""
        return prefixes.url_of(self.bucket.spec, self.bucket.prefix)

    def earlier(self, trust: Trust = Trust.REQUESTS) -> list["ObjectStorage"]:
        """The earlier buckets that are usable and have at least this trust. Those that fail are reported."""
        opened = self._past.opened() if self._past else []
        return [storage for prefix, storage in opened if prefix.trust >= trust and storage.is_usable]

    def everywhere(self, trust: Trust = Trust.REQUESTS) -> Iterator["ObjectStorage"]:
        """The present prefix and then the earlier ones, each if it is usable when its turn comes."""
        return (storage for storage in (self, *self.earlier(trust)) if storage.is_usable)

    def name_the_rest(self, trust: Trust = Trust.REQUESTS, *, holding: str = "") -> None:
        """Report the earlier buckets with less trust as out of reach, unless they have no objects under `holding`."""
        if self._past:
            self._past.name_the_rest(trust, holding)


@dataclass
class _Past:
    """The earlier buckets. They are opened on first use, so that a server that hangs does not delay eviction."""

    _orders: Orders
    _outcome: Outcome
    _stack: ExitStack
    _present: "Bucket | None"
    _opened: list[tuple[Prefix, ObjectStorage]] | None = None
    _doubts: list[str] = field(default_factory=list)
    _connections: dict[tuple[str, str], "Bucket"] = field(default_factory=dict)

    def opened(self) -> list[tuple[Prefix, ObjectStorage]]:
        if self._opened is None:
            found, self._doubts = prefixes.earlier(self._orders)
            known = {prefix.identity for prefix in found}
            found += [prefix for prefix in self._namesakes() if prefix.identity not in known]
            self._opened = [(prefix, self._open(prefix)) for prefix in found]
        return self._opened

    def _namesakes(self) -> list[Prefix]:
        """This workload's prefix under the bucket's other cluster names, if the user gave no cluster name."""
        task, names = self._orders.task, []
        if task.cluster_assumed and task.destination and self._present and not self._outcome.bucket_failed:
            # The listing is denied if the credentials are limited to one cluster's prefix, and then no other cluster
            # can be meant.
            with suppress(BucketFailure):
                root = self._present.at(keys.layout_prefix(task.destination.s3))
                names = [keys.text_of(name.rstrip("/")) for name in root.directories()]
            others = [task.destination.model_copy(update={"cluster": name}) for name in names]
            return [prefixes.under(task, other, Trust.LOOK) for other in others if other != task.destination]
        return []

    def _open(self, prefix: Prefix) -> ObjectStorage:
        if prefix.trust > Trust.NAME:
            with self._outcome.attempt(self._orders.bucket_step, "An earlier bucket"):
                try:
                    return ObjectStorage(self._outcome, self._reach(prefix))
                except BucketFailure as failure:
                    if not self._is_given_up(prefix):
                        failure.args = (f"{failure}. {prefix.destination.how_to_give_up}",)
                        failure.earlier = prefix.url
                        raise
        return ObjectStorage(self._outcome)

    def _is_given_up(self, prefix: Prefix) -> bool:
        """The policy declares that nothing is left there. A bucket that answers is visited all the same."""
        return prefix.destination.bucket_name in self._orders.task.ignore

    def _reach(self, prefix: Prefix) -> "Bucket | None":
        """Open an earlier bucket with its own credentials, or else the present ones. None if it no longer exists."""
        own = earlier_variable(prefix.number, "") if prefix.number is not None else ""
        for variables in access.credentials_for_earlier(prefix.destination.s3, own, self._orders.task.s3):
            try:
                bucket = replace(self._connect(prefix.destination.s3, variables).at(prefix.prefix), earlier=prefix.url)
                next(bucket.keys(keys.HOLDS), None)
                return bucket
            except BucketFailure as error:
                failure = error
                if failure.reason != "BucketDenied":
                    break
        if failure.reason == "BucketMissing":
            return None
        raise failure

    def _connect(self, s3: S3, variables: str) -> "Bucket":
        """A client takes megabytes, and a directory may have notes of hundreds of prefixes in one bucket."""
        from learnpolicy_operator.archive.bucket import Bucket

        if (key := (s3.model_dump_json(), variables)) not in self._connections:
            self._connections[key] = self._stack.enter_context(closing(Bucket.open(s3, "", variables)))
        return self._connections[key]

    def name_the_rest(self, trust: Trust, holding: str) -> None:
        for prefix, storage in self.opened():
            with self._outcome.attempt(self._orders.bucket_step, "An earlier bucket"):
                if prefix.trust >= trust:
                    continue
                if prefix.trust == Trust.NAME and not self._is_given_up(prefix):
                    advice = f"run the command with a policy that names it. {prefix.destination.how_to_give_up}"
                    self._outcome.out_of_reach(f"The earlier archive {prefix.url} is on another server; {advice}")
                elif storage.is_usable and next(storage.bucket.versions(holding), None):
                    advice = f"run the command for that workload, with --cluster {prefix.origin.cluster}"
                    self._outcome.out_of_reach(f"{prefix.url} has objects too, and was not visited; {advice}")
        for doubt in self._doubts:
            self._outcome.out_of_reach(doubt)


@contextmanager
def connected(orders: Orders, outcome: Outcome) -> Iterator[ObjectStorage]:
    """A bucket that cannot be opened is a problem in the outcome, and the run goes on without it."""
    with ExitStack() as stack:
        bucket = None
        if prefix := prefixes.present(orders.task):
            # Imported here, since boto3 takes longer to load than most runs without a bucket take in all.
            from learnpolicy_operator.archive.bucket import Bucket

            with outcome.attempt(orders.bucket_step, "The bucket"):
                access.check_present(prefix.destination.s3)
                bucket = stack.enter_context(closing(Bucket.open(prefix.destination.s3, prefix.prefix)))
            if bucket is None:
                outcome.failed_buckets.add(None)
        yield ObjectStorage(outcome, bucket, _Past(orders, outcome, stack, bucket))
