"""Destroys objects, with every version, after the hold check and the receipt."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from learnpolicy_operator.archive.holds import Holds
from learnpolicy_operator.archive.keys import ObjectVersion
from learnpolicy_operator.archive.receipts import ReceiptWriter
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run.interruption import postponed

BATCH = 20
"""Holds are checked before each batch, so at most this many objects are destroyed after a hold is marked."""


@dataclass(frozen=True)
class Doomed:
    key: str
    versions: list[ObjectVersion]
    records: int


def with_counts(storage: ObjectStorage, versions: Iterable[ObjectVersion]) -> Iterator[Doomed]:
    """The objects that these versions belong to, and how many entries each holds."""
    bucket = storage.bucket

    def count(group: list[ObjectVersion]) -> Doomed:
        head = next((bucket.head(version) for version in group if not version.deleted), None)
        return Doomed(group[0].key, group, head.records if head else 0)

    return bucket.each(count, (list(group) for _, group in groupby(versions, lambda version: version.key)))


def destroy(
    objects: Iterable[Doomed],
    storage: ObjectStorage,
    holds: Holds,
    receipt: ReceiptWriter,
    count: Callable[[int], None],
    *,
    dry_run: bool,
) -> int:
    """Destroy the objects in batches, and stop at a legal hold.

    `count` is called with the number of entries in each batch. Returns the number of objects that Object Lock kept.
    """
    remaining, kept = iter(objects), 0
    while (batch := list(islice(remaining, BATCH))) and storage.is_usable and holds.may_destroy(storage):
        locked: set[str] = set()
        if not dry_run:
            receipt.note(removing=[doomed.key for doomed in batch], at=storage)
        # A stop between the delete and the count would leave the count too low.
        with postponed():
            if not dry_run:
                locked = storage.bucket.destroy([version for doomed in batch for version in doomed.versions])
            count(sum(doomed.records for doomed in batch if doomed.key not in locked))
        if locked:
            receipt.note(kept=sorted(locked), at=storage)
        kept += len(locked)
    return kept
