"""Reads a workload's receipts, and checks the bucket against them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.archive import receipts
from learnpolicy_operator.archive.keys import RECEIPTS, ObjectKey
from learnpolicy_operator.archive.receipts import Receipt
from learnpolicy_operator.archive.storage import ObjectStorage, connected
from learnpolicy_operator.run.errors import BucketFailure, Failure
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome, Progress


class Verification(Model):
    intact: int = 0
    changed: list[str] = []
    missing: list[str] = []
    """Shipped, and gone with no purge, erasure or restore to explain it."""
    unrecorded: list[str] = []
    """In no receipt, as after a kill, until the next run."""


class Audit(Model):
    receipts: list[Receipt]
    """One for each run, oldest first."""
    unreadable: list[str]
    verification: Verification | None = None
    out_of_reach: list[str] = []
    """Earlier archives that were not visited, and objects that could not be read."""

    @property
    def is_clean(self) -> bool:
        found = self.verification
        return not (self.unreadable or self.out_of_reach or (found and (found.changed or found.missing)))


def audit(task: Task, *, verify: bool = False, progress: Progress | None = None) -> Audit:
    """Changes nothing. Raises Failure if the present bucket cannot be read."""
    orders, outcome = Orders(task, datetime.now(UTC)), Outcome(dry_run=task.dry_run, progress=progress)
    verification = Verification() if verify else None
    parts = dict(receipts.on_volume(orders))
    with connected(orders, outcome) as storage:
        for place in storage.everywhere():
            with outcome.attempt("ship", "The bucket"):
                quick = ObjectStorage(outcome, place.bucket.for_many_reads())
                own = _read(quick, outcome)
                parts |= own
                if verification:
                    _verify(quick, outcome, own, verification)
        storage.name_the_rest()
    if problems := outcome.result.problems:
        raise Failure(problems[0].reason, problems[0].message)
    return Audit(
        receipts=_runs(parts.values()),
        unreadable=[name for name, receipt in parts.items() if receipt is None],
        verification=verification,
        out_of_reach=outcome.result.out_of_reach,
    )


def _read(storage: ObjectStorage, outcome: Outcome) -> dict[str, Receipt | None]:
    parts: dict[str, Receipt | None] = {}
    outcome.progress("Listing receipts")
    names = list(storage.bucket.keys(RECEIPTS))
    for name, receipt in receipts.fetched(storage, names):
        parts[name] = receipt
        outcome.progress(f"Reading: {len(parts):,} of {len(names):,} receipts")
    return parts


def _runs(parts: Iterable[Receipt | None]) -> list[Receipt]:
    runs: dict[str, list[Receipt]] = defaultdict(list)
    for receipt in filter(None, parts):
        runs[receipt.run].append(receipt)
    return sorted(map(_joined, runs.values()), key=lambda receipt: receipt.at)


def _joined(parts: list[Receipt]) -> Receipt:
    parts = sorted(parts, key=lambda receipt: receipt.part)
    lists = {name: [key for part in parts for key in getattr(part, name)] for name in ("added", "removing", "kept")}
    return parts[-1].model_copy(update=lists)


def _removed(history: Iterable[Receipt]) -> set[str]:
    return {key for receipt in history for key in set(receipt.removing) - set(receipt.kept)}


def _verify(storage: ObjectStorage, outcome: Outcome, parts: dict[str, Receipt | None], found: Verification) -> None:
    bucket, history = storage.bucket, _runs(parts.values())

    def check(key: ObjectKey) -> tuple[str, bool | Failure]:
        try:
            return str(key), bucket.read(key) is not None
        except BucketFailure:
            raise
        except Failure as failure:
            return str(key), failure

    shipped = {key for receipt in history for key in receipt.added}
    absent = shipped - _removed(history)
    # What should be there is asked for by name: after a large delete, SeaweedFS's listings briefly leave objects out.
    wanted = list(filter(None, map(ObjectKey.parse, sorted(absent.union(bucket.keys())))))
    for done, (key, state) in enumerate(bucket.each(check, wanted), 1):
        outcome.progress(f"Verifying: {done:,} of {len(wanted):,} objects")
        if state is False:
            continue
        absent.discard(key)
        if isinstance(state, Failure) and state.reason != "ObjectChanged":
            outcome.out_of_reach(str(state))
        elif isinstance(state, Failure):
            found.changed.append(_named(storage, key))
        elif key in shipped:
            found.intact += 1
        else:
            found.unrecorded.append(_named(storage, key))
    if absent:  # A purge that ran while we were reading has left its receipt since.
        absent -= _removed(_runs(_read(storage, outcome).values()))
    found.missing += [_named(storage, key) for key in sorted(absent)]


def _named(storage: ObjectStorage, key: str) -> str:
    bucket = storage.bucket
    return f"s3://{bucket.spec.bucket}/{bucket.prefix}{key}" if bucket.earlier else key
