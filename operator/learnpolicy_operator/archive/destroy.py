"""Destroys objects, with every version, after the hold check and the receipt."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice

from learnpolicy_operator.archive.holds import Holds
from learnpolicy_operator.archive.keys import Version
from learnpolicy_operator.archive.receipts import ReceiptWriter
from learnpolicy_operator.archive.storage import ObjectStorage

BATCH = 500


@dataclass(frozen=True)
class Doomed:
    key: str
    versions: list[Version]
    records: int


def survey(storage: ObjectStorage, versions: Iterable[Version]) -> Iterator[Doomed]:
    """The objects that these versions belong to, and how many entries each holds."""
    bucket = storage.bucket

    def count(group: list[Version]) -> Doomed:
        head = next((bucket.head(version) for version in group if not version.deleted), None)
        return Doomed(group[0].key, group, head.records if head else 0)

    return bucket.each(count, (list(group) for _, group in groupby(versions, lambda version: version.key)))


def destroy(
    objects: Iterable[Doomed], storage: ObjectStorage, holds: Holds, receipt: ReceiptWriter, *, dry_run: bool
) -> Iterator[tuple[int, int]]:
    """Yields, batch by batch, the entries destroyed and the objects that a lock kept. A hold ends it."""
    remaining = iter(objects)
    while batch := list(islice(remaining, BATCH)):
        if not (storage.is_usable and holds.may_destroy()):
            return
        locked: set[str] = set()
        if not dry_run:
            receipt.note(removing=[doomed.key for doomed in batch])
            locked = storage.bucket.destroy([version for doomed in batch for version in doomed.versions])
            receipt.kept += sorted(locked)
        yield sum(doomed.records for doomed in batch if doomed.key not in locked), len(locked)
