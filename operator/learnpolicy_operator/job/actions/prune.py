"""The scheduled run: apply the limits to every store, purge what is past its time, and ship the rest."""

from contextlib import suppress
from functools import partial

from learnpolicy.store.source import Pruned
from learnpolicy_operator.archive import keys, prefixes, receipts, sweep_marker
from learnpolicy_operator.archive.prefixes import Trust
from learnpolicy_operator.archive.shipping import Shipper
from learnpolicy_operator.archive.sidecars import Remnant, VolumeArchive
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.backends.protocols import OutOfReach, PrunedBacklog, RecordStore, ShipsItself
from learnpolicy_operator.job import search
from learnpolicy_operator.job.actions import purge
from learnpolicy_operator.job.actions.uphold import Upholding
from learnpolicy_operator.job.execution import Execution
from learnpolicy_operator.job.summaries import Summaries
from learnpolicy_operator.run.errors import BucketFailure


def prune(job: Execution) -> None:
    """Evict first, and only then use the bucket, so that a bucket that hangs does not delay the limits."""
    orders, outcome, storage, result = job.orders, job.outcome, job.storage, job.outcome.result
    upholding = Upholding(job)
    archives = _evict(job, upholding)
    with outcome.attempt("prune", "The receipt"):
        job.receipt.draft()
    job.holds.mark_buckets()
    for each in () if orders.dry_run else storage.everywhere(Trust.FULL):
        with outcome.attempt("ship", "The sweep marker"):
            sweep_marker.update(each.bucket, orders.task.purge_policy)
    if storage.is_usable and not orders.dry_run:
        with outcome.attempt("ship", "The receipt"):
            job.receipt.forward()
    upholding.finish()
    shipper = Shipper(orders, outcome, storage, job.receipt)
    seen: set[Remnant] = set()
    for number, archive in enumerate(archives):
        outcome.progress(f"Archiving: {number:,} of {len(archives):,} stores")
        with outcome.attempt("ship" if orders.task.s3 else "purge", archive.address.label):
            _tend_archive(job, shipper, archive)
        with outcome.attempt("purge", archive.address.label):
            purge.purge_remnants(job, archive, seen)
    shipper.settle()
    if result.evicted:
        purge.note_oldest(job, keys.day_of(orders.now.timestamp()))
    if orders.dry_run:
        result.archived += sum(result.evicted.values())
        if storage.is_usable:
            result.shipped, result.archived = result.archived, 0
    emptied = purge.purge_buckets(job)
    if not orders.dry_run:
        _name_empty_buckets(job, emptied)
        _tidy_notes(job)
    listed = orders.task.purge_after_days or not (orders.task.s3 or orders.task.earlier)
    result.archive_seen = bool(listed) and not (result.problems or outcome.failed_buckets)


def _evict(job: Execution, upholding: Upholding) -> list[VolumeArchive]:
    """Returns the stores' archives. A store that cannot be pruned still has its archive shipped and purged."""
    outcome, result = job.outcome, job.outcome.result
    archives: list[VolumeArchive] = []
    ageless: list[OutOfReach] = []
    undated, summaries = 0, Summaries(job.orders)
    for store in search.stores(job.orders, outcome, "prune"):
        if isinstance(store, OutOfReach):
            ageless.append(store)
            continue
        result.stores += 1
        outcome.progress(f"Pruning: {result.stores:,} stores")
        upholding.look(store)
        is_idle = False
        with outcome.attempt("prune", store.address.label):
            pruned, is_idle = _pruned(job, store, summaries)
            undated += _count(job, store, pruned)
        if store.archive and not is_idle:
            archives.append(store.archive)
    summaries.save()
    _name_what_never_expires(job, undated, ageless)
    search.name_other_directories(job.orders, outcome)
    return archives


def _pruned(job: Execution, store: RecordStore, summaries: Summaries) -> tuple[Pruned, bool]:
    """The result of pruning the store, and whether its archive is known to be empty."""
    stamp = store.archive.stamp() if store.archive else None
    if stamp and (known := summaries.if_not_due(stamp)):
        return known, True
    pruned = _apply_limits(job, store)
    if stamp:
        summaries.add(stamp, pruned)
    return pruned, bool(stamp) and not (pruned.evicted or pruned.damaged)


def _count(job: Execution, store: RecordStore, pruned: Pruned) -> int:
    """Returns how many entries have no date."""
    result = job.outcome.result
    if isinstance(pruned, PrunedBacklog):
        job.outcome.count_waiting(pruned, job.orders.now)
    else:
        result.entries += pruned.entries
    for reason, count in pruned.evicted.items():
        job.outcome.count_evicted(reason, count)
    if pruned.oldest and (result.oldest_entry is None or pruned.oldest < result.oldest_entry):
        result.oldest_entry = pruned.oldest
    if pruned.damaged:
        job.outcome.damaged(store.address.label, "a file that is not valid")
    return pruned.undated


def _apply_limits(job: Execution, store: RecordStore) -> Pruned:
    orders, storage = job.orders, job.storage
    if storage.is_usable and isinstance(store, ShipsItself):
        ship = partial(Shipper(orders, job.outcome, storage, job.receipt).ship_now, store.address, store.owner_of)
        try:
            return store.prune_into(ship, orders.limits, now=orders.now, dry_run=orders.dry_run)
        except BucketFailure as failure:
            job.outcome.fail("ship", failure)
    return store.prune(orders.limits, now=orders.now, dry_run=orders.dry_run)


def _tend_archive(job: Execution, shipper: Shipper, archive: VolumeArchive) -> None:
    shipping = job.storage.is_usable and not job.orders.dry_run
    if job.orders.task.purge_after_days or not shipping:
        left = sum(purge.purge_file(job, file) for file in (archive.sidecar, *archive.sealed()))
        if not shipping or job.storage.has_failed:
            job.outcome.result.archived += left
            return
    archive.seal()
    shipper.take(archive)


def _name_empty_buckets(job: Execution, emptied: list[ObjectStorage]) -> None:
    """A run with no purge time has listed no bucket, and lists only those that the workload may have left.

    A bucket that has lost its newest receipt is not named: it may be another bucket of the same name, or a wiped one.
    """
    task = job.orders.task
    ids = {prefix.url: prefix.destination.id for prefix in prefixes.given(task)}
    is_in_use = bool(job.orders.homes) and not task.volume_retired
    for storage in job.storage.everywhere(Trust.FULL):
        with job.outcome.attempt("ship", "The bucket"):
            if storage.url not in ids or (storage is job.storage and is_in_use and not task.purge_after_days):
                continue
            is_empty = storage in emptied if task.purge_after_days else not storage.bucket.has_archived_objects()
            if is_empty and receipts.has_heads(storage, task.heads or ()):
                job.outcome.result.empty_buckets.append(ids[storage.url])


def _tidy_notes(job: Execution) -> None:
    """The keys may be for this workload's prefix alone. A note that stays does no harm, so that is no problem."""
    if job.storage.is_usable:
        with suppress(BucketFailure, OSError):
            prefixes.tidy(job.orders, lambda prefix: job.storage.bucket.at(prefix).has_archived_objects())


def _name_what_never_expires(job: Execution, undated: int, ageless: list[OutOfReach]) -> None:
    limits = job.orders.limits
    if undated and (limits.max_age_days or limits.retention_days):
        job.outcome.out_of_reach(f"Entries with no readable date do not expire ({undated})")
    for data in ageless if limits.max_age_days else ():
        job.outcome.out_of_reach(data.what)
