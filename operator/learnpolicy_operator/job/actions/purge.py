"""Destroys archived records that are past their time, on the volume and in the bucket."""

import contextlib
import math
from collections.abc import Iterator
from datetime import UTC, date, datetime, time

from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.batches import evicted_at, stamped
from learnpolicy_operator.archive.destroy import destroy, with_counts
from learnpolicy_operator.archive.prefixes import Trust
from learnpolicy_operator.archive.sidecars import ArchiveFile, Remnant, VolumeArchive
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.job.execution import Execution
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders

HOLD_SECONDS = 5
"""While files on the volume are purged, the bucket is asked for holds this often, and not once for each file."""


def purge_file(job: Execution, file: ArchiveFile) -> int:
    """Purge one archive file, and return how many records are left.

    Records that stock PraisonAI archived are given an eviction time here.
    """
    # Part of a sealed file may be in the bucket already. It is purged by whole days, so that the remaining records make
    # the same objects when shipping is retried.
    cutoff = _cutoff(job.orders, whole_days=file.is_sealed)
    first_seen = file.sealed_at if file.is_sealed else job.orders.now.timestamp()
    records = undated = expired = 0
    oldest = {True: math.inf, False: math.inf}  # By whether it has expired.
    try:
        for record in file.records():
            seconds = evicted_at(record)
            records += 1
            undated += seconds is None
            is_expired = (seconds := first_seen if seconds is None else seconds) < cutoff
            expired += is_expired
            oldest[is_expired] = min(oldest[is_expired], seconds)
    except DamagedArchive:
        file.set_aside(job.outcome)
        return 0
    if expired and not _may_purge(job):
        expired, cutoff = 0, float("-inf")
    if (left := oldest[False] if expired else min(oldest.values())) < math.inf:
        note_oldest(job, keys.day_of(min(max(left, 0), job.orders.now.timestamp())))

    def edit(record: Record) -> Record | None:
        seconds = evicted_at(record)
        if (first_seen if seconds is None else seconds) < cutoff:
            return None
        return stamped(record, first_seen) if seconds is None else record

    if not job.orders.dry_run and (expired or (undated and not file.is_sealed)):
        file.rewrite(edit)
    job.outcome.result.purged += expired
    return records - expired


def purge_remnants(job: Execution, archive: VolumeArchive, seen: set[Remnant]) -> None:
    """Purge quarantined and temporary files. `seen` keeps a file that several stores list from counting twice."""
    result, cutoff = job.outcome.result, _cutoff(job.orders, whole_days=False)
    quarantined = archive.quarantined()
    result.quarantined += len(quarantined)
    for file in (*quarantined, *archive.leftovers()) if job.orders.task.purge_after_days else ():
        # A temporary file may belong to a write that is under way, and be gone by now.
        with contextlib.suppress(FileNotFoundError):
            if file.since() < cutoff and file not in seen and _may_purge(job):
                if job.orders.dry_run:
                    seen.add(file)
                else:
                    file.remove()
                result.removed_files += 1
                result.quarantined -= file.is_quarantined


def purge_buckets(job: Execution) -> list[ObjectStorage]:
    """Returns those in which no archived object is left.

    It covers the objects of all the workload's volumes, since a volume that is gone has no Job of its own.
    """
    if not job.orders.task.purge_after_days:
        return []
    empty = []
    for storage in job.storage.everywhere(Trust.FULL):
        with job.outcome.attempt("purge", "The bucket"):
            if _purge_bucket(job, storage):
                empty.append(storage)
    job.storage.name_the_rest(Trust.FULL)
    return empty


def _purge_bucket(job: Execution, storage: ObjectStorage) -> bool:
    """Whether it is now empty. That is told from the listing before the deletes.

    After a large delete, SeaweedFS's listings briefly leave objects out.
    """
    orders, outcome = job.orders, job.outcome
    first_day_kept = keys.day_of(max(0, _cutoff(orders, whole_days=True)))
    days: set[date] = set()

    def expired() -> Iterator[keys.ObjectVersion]:
        for version in storage.bucket.versions():
            if key := keys.ObjectKey.parse(version.key):
                days.add(key.day)
                if key.day < first_day_kept and not outcome.result.held:
                    yield version

    def count(purged: int) -> None:
        outcome.result.purged += purged
        outcome.progress(f"Purging the bucket: {outcome.result.purged:,} entries")

    count(0)
    listing = expired()
    kept = destroy(with_counts(storage, listing), storage, job.holds, job.receipt, count, dry_run=orders.dry_run)
    # If a hold stopped the purge, finish the listing to learn the oldest day.
    stopped = any(True for _ in listing) if storage.is_usable else True
    if left := [day for day in days if day >= first_day_kept or kept or stopped or outcome.result.held]:
        note_oldest(job, min(left))
    if kept:
        message = f"An object lock keeps objects that are past purgeAfterDays ({kept}); they are purged when it ends"
        outcome.fail("purge", Failure("ObjectLocked", message))
    return not (left or stopped) and (not days or job.holds.may_destroy(storage))


def note_oldest(job: Execution, day: date) -> None:
    evicted = datetime.combine(day, time(), UTC)
    job.outcome.result.oldest_archived = min(evicted, job.outcome.result.oldest_archived or evicted)


def _cutoff(orders: Orders, *, whole_days: bool) -> float:
    """What was evicted earlier than this is past its time."""
    if not orders.task.purge_after_days:
        return float("-inf")
    seconds = orders.now.timestamp() - orders.task.purge_after_days * keys.DAY
    return seconds - seconds % keys.DAY if whole_days else seconds


def _may_purge(job: Execution) -> bool:
    with job.outcome.attempt("purge", "The receipt"):
        if job.holds.may_destroy(within=HOLD_SECONDS):
            job.receipt.begin()
            return True
    return False
