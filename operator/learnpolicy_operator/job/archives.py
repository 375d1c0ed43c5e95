"""Looks after the archives on the volume: dates stock PraisonAI's records, and purges what is past its time."""

import contextlib
from pathlib import Path

from learnpolicy.durable import remove_file
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.source import Source, quarantined_at
from learnpolicy_operator.job import holds
from learnpolicy_operator.job.batches import evicted_at, sealed_at, stamped
from learnpolicy_operator.job.errors import Failure
from learnpolicy_operator.job.keys import DAY
from learnpolicy_operator.job.owners import Record, label
from learnpolicy_operator.job.receipts import Ledger
from learnpolicy_operator.job.run import Run


def purge_before(run: Run, *, whole_days: bool) -> float:
    """What was evicted earlier than this is past its time."""
    if not run.task.purge_after_days:
        return float("-inf")
    seconds = run.now.timestamp() - run.task.purge_after_days * DAY
    return seconds - seconds % DAY if whole_days else seconds


def tend(run: Run, ledger: Ledger, source: Source, sealed: Path | None) -> int:
    """Date and purge the sidecar, or else a sealed file. Returns how many records are left in it."""
    # Part of a sealed file may be in the bucket already. Taking out whole days leaves its other objects the same.
    cutoff = purge_before(run, whole_days=sealed is not None)
    first_seen = sealed_at(sealed) if sealed else run.now.timestamp()
    records = undated = expired = 0
    try:
        for record in source.archived(sealed):
            seconds = evicted_at(record)
            records += 1
            undated += seconds is None
            expired += (first_seen if seconds is None else seconds) < cutoff
    except DamagedArchive:
        set_aside(run, source, sealed)
        return 0
    if expired and not _may_purge(run, ledger):
        expired, cutoff = 0, float("-inf")

    def edit(record: Record) -> Record | None:
        seconds = evicted_at(record)
        if (first_seen if seconds is None else seconds) < cutoff:
            return None
        return stamped(record, first_seen) if seconds is None else record

    if not run.task.dry_run and (expired or (undated and not sealed)):
        source.rewrite_archive(edit, sealed)
    run.result.purged += expired
    return records - expired


def purge_remains(run: Run, ledger: Ledger, source: Source, seen: set[Path]) -> None:
    """Purge quarantined and temporary files. `seen` keeps a file that several stores list from counting twice."""
    cutoff = purge_before(run, whole_days=False)
    quarantined = source.quarantined()
    run.result.quarantined += len(quarantined)
    for file in (*quarantined, *source.leftovers()) if run.task.purge_after_days else ():
        # A temporary file may belong to a write that is under way, and be gone by now.
        with contextlib.suppress(FileNotFoundError):
            since = quarantined_at(file) if file in quarantined else None
            seconds = since.timestamp() if since else file.lstat().st_mtime
            if seconds < cutoff and file not in seen and _may_purge(run, ledger):
                if run.task.dry_run:
                    seen.add(file)
                else:
                    remove_file(file)
                run.result.removed_files += 1
                run.result.quarantined -= file in quarantined


def _may_purge(run: Run, ledger: Ledger) -> bool:
    with run.attempt("purge", "The receipt"):
        if holds.may_destroy(run):
            ledger.begin()
            return True
    return False


def set_aside(run: Run, source: Source, sealed: Path | None) -> None:
    if not run.task.dry_run:
        source.quarantine(sealed)
    report_damage(run, source, "a damaged archive")


def report_damage(run: Run, source: Source, what: str) -> None:
    fate = "would be" if run.task.dry_run else "is"
    message = f"{label(source)} has {what}, which {fate} kept beside it as *.corrupt; mend it by hand if it matters"
    run.fail("prune", Failure("StoreDamaged", message))
