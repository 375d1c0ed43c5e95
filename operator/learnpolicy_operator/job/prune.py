"""The scheduled run: apply the limits to every store, purge what is past its time, and ship the rest."""

from pathlib import Path

from learnpolicy.store.source import Source
from learnpolicy_operator.job import archives, purge, volume
from learnpolicy_operator.job.receipts import Ledger
from learnpolicy_operator.job.run import Run
from learnpolicy_operator.job.ship import Shipper


def prune(run: Run, ledger: Ledger) -> None:
    with run.attempt("ship", "The claim"):
        purge.update_claim(run)
    shipper = Shipper(run, ledger)
    seen: set[Path] = set()
    undated = 0
    for directory, source in volume.sources(run, "prune"):
        run.result.stores += 1
        run.progress(f"Pruning: {run.result.stores:,} stores")
        # Apart, so that a store that cannot be pruned still has its archive shipped and purged.
        with run.attempt("prune", source):
            undated += _apply_limits(run, source)
        with run.attempt("ship" if run.task.s3 else "purge", source):
            _tend_archive(run, ledger, shipper, source, directory)
        with run.attempt("purge", source):
            archives.purge_remains(run, ledger, source, seen)
    shipper.settle()
    if run.task.dry_run:
        run.result.archived += sum(run.result.evicted.values())
        if run.bucket:
            run.result.shipped, run.result.archived = run.result.archived, 0
    with run.attempt("purge", "The bucket"):
        purge.purge_bucket(run, ledger)
    with run.attempt("prune", "A data directory"):
        _name_what_never_expires(run, undated)


def _apply_limits(run: Run, source: Source) -> int:
    """Returns how many entries have no date."""
    pruned = source.prune(run.limits, now=run.now, dry_run=run.task.dry_run)
    result = run.result
    result.entries += pruned.entries
    for reason, count in pruned.evicted.items():
        run.count_evicted(reason, count)
    if pruned.oldest and (result.oldest_entry is None or pruned.oldest < result.oldest_entry):
        result.oldest_entry = pruned.oldest
    if pruned.damaged:
        archives.report_damage(run, source, "a file that is not valid")
    return pruned.undated


def _tend_archive(run: Run, ledger: Ledger, shipper: Shipper, source: Source, directory: Path) -> None:
    shipping = run.bucket and not run.task.dry_run
    if run.task.purge_after_days or not shipping:
        left = sum(archives.tend(run, ledger, source, file) for file in (None, *source.sealed()))
        if not (shipping and run.bucket):
            run.result.archived += left
            return
    source.seal()
    shipper.take(source, directory, source.sealed())


def _name_what_never_expires(run: Run, undated: int) -> None:
    if undated and (run.task.max_age_days or run.task.retention_days):
        run.out_of_reach(f"Entries with no readable date do not expire ({undated})")
    for data in run.paths if run.task.max_age_days else ():
        if volume.entries(data, "sessions"):
            run.out_of_reach("Saved sessions are not covered by maxAgeDays")
        if any(entry.name.startswith("chroma_db") for entry in volume.entries(data)):
            run.out_of_reach("Chroma memory is not covered by maxAgeDays")
