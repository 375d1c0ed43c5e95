"""Destroys objects, with every version, after the hold check and the receipt."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import groupby

from learnpolicy_operator.job import holds
from learnpolicy_operator.job.keys import Version
from learnpolicy_operator.job.receipts import Ledger
from learnpolicy_operator.job.run import Run

BATCH = 500


@dataclass(frozen=True)
class Doomed:
    key: str
    versions: list[Version]
    records: int


def survey(run: Run, versions: Iterable[Version]) -> Iterator[Doomed]:
    """The objects that these versions belong to, and how many entries each holds."""
    bucket = run.bucket
    assert bucket

    def count(group: list[Version]) -> Doomed:
        head = next((bucket.head(version) for version in group if not version.deleted), None)
        return Doomed(group[0].key, group, head.records if head else 0)

    return bucket.each(count, (list(group) for _, group in groupby(versions, lambda version: version.key)))


def destroy(run: Run, ledger: Ledger, objects: Iterable[Doomed]) -> Iterator[tuple[int, int]]:
    """Yields, batch by batch, the entries destroyed and the objects that a lock kept. A hold ends it."""
    for batch in _batches(objects):
        if not (run.bucket and holds.may_destroy(run)):
            return
        locked: set[str] = set()
        if not run.task.dry_run:
            ledger.note(removing=[doomed.key for doomed in batch])
            locked = run.bucket.destroy([version for doomed in batch for version in doomed.versions])
            ledger.kept += sorted(locked)
        yield sum(doomed.records for doomed in batch if doomed.key not in locked), len(locked)


def _batches(objects: Iterable[Doomed]) -> Iterator[list[Doomed]]:
    batch = []
    for doomed in objects:
        batch.append(doomed)
        if len(batch) == BATCH:
            yield batch
            batch = []
    if batch:
        yield batch
