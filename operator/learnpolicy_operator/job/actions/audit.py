"""Reads a workload's receipts, and checks the bucket against them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.archive import receipts
from learnpolicy_operator.archive.keys import ObjectKey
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

    @property
    def is_clean(self) -> bool:
        found = self.verification
        return not (self.unreadable or (found and (found.changed or found.missing)))


def audit(task: Task, *, verify: bool = False, progress: Progress | None = None) -> Audit:
    """Changes nothing. Raises Failure if the bucket cannot be read."""
    orders, outcome = Orders(task, datetime.now(UTC)), Outcome(dry_run=task.dry_run, progress=progress)
    with connected(orders, outcome) as storage:
        if storage.has_failed:
            raise Failure(outcome.result.problems[0].reason, outcome.result.problems[0].message)
        found = _read(orders, storage, outcome.progress)
        if verify:
            found.verification = _verify(orders, storage, outcome.progress, found.receipts)
        return found


def _read(orders: Orders, storage: ObjectStorage, progress: Progress) -> Audit:
    runs: dict[str, list[Receipt]] = defaultdict(list)
    unreadable = []
    for name, receipt in receipts.read(orders, storage):
        progress(f"Reading receipts: {len(runs):,}")
        if receipt:
            runs[receipt.run].append(receipt)
        else:
            unreadable.append(name)
    return Audit(receipts=sorted(map(_joined, runs.values()), key=lambda receipt: receipt.at), unreadable=unreadable)


def _joined(parts: list[Receipt]) -> Receipt:
    parts = sorted(parts, key=lambda receipt: receipt.part)
    lists = {name: [key for part in parts for key in getattr(part, name)] for name in ("added", "removing")}
    return parts[-1].model_copy(update=lists)


def _removed(history: Iterable[Receipt]) -> set[str]:
    return {key for receipt in history for key in set(receipt.removing) - set(receipt.kept)}


def _verify(orders: Orders, storage: ObjectStorage, progress: Progress, history: list[Receipt]) -> Verification:
    found = Verification()
    if not storage.is_usable:
        return found
    bucket = storage.bucket

    def check(key: ObjectKey) -> tuple[str, bool | None]:
        try:
            return str(key), None if bucket.read(key) is None else True
        except BucketFailure:
            raise
        except Failure:
            return str(key), False

    shipped = {key for receipt in history for key in receipt.added}
    absent = shipped - _removed(history)
    # What should be there is asked for by name: after a large delete, SeaweedFS's listings briefly leave objects out.
    for key, intact in bucket.each(check, filter(None, map(ObjectKey.parse, sorted(absent.union(bucket.keys()))))):
        if intact is None:
            continue
        absent.discard(key)
        if not intact:
            found.changed.append(key)
        elif key in shipped:
            found.intact += 1
        else:
            found.unrecorded.append(key)
        progress(f"Verifying: {found.intact:,} objects")
    # A purge that ran while we were reading has left its receipt since.
    found.missing = sorted(absent - _removed(_read(orders, storage, progress).receipts)) if absent else []
    return found
