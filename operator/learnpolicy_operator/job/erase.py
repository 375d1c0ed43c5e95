"""Destroys one person's data on the volume and in the bucket."""

from pathlib import Path

from learnpolicy import erasures
from learnpolicy.layout import user_key
from learnpolicy_operator.job import holds, volume
from learnpolicy_operator.job.destroy import destroy, survey
from learnpolicy_operator.job.person import search, stores
from learnpolicy_operator.job.receipts import Ledger, Receipt
from learnpolicy_operator.job.run import Run


def erase(run: Run, ledger: Ledger, backends: list[str], earlier: list[Receipt]) -> None:
    assert run.task.request and run.task.request.user_id
    user, result = run.task.request.user_id, run.result
    if not holds.may_destroy(run):
        return
    for data in () if run.task.dry_run else filter(Path.is_dir, run.paths):
        with run.attempt("erase", "The notice to running agents"):
            erasures.announce(volume.own_directory(data, erasures.DIRECTORY), user)
    # Counted first and recorded, so that a run that finishes a killed one's work does not say that it found nothing.
    found = []
    for holding in search.holdings(run, user, backends):
        with run.attempt("erase", holding.label):
            found.append((holding, sum(1 for _ in holding.records())))
    objects = list(survey(run, run.bucket.versions(f"{user_key(user)}/"))) if run.bucket else []
    total = sum(count for _, count in found) + sum(doomed.records for doomed in objects)
    planned = max(total, *(receipt.planned or 0 for receipt in earlier), 0)
    if found or objects:
        ledger.note(planned=planned)

    result.erased = planned - total
    for holding, count in found:
        if not holds.may_destroy(run):
            return
        with run.attempt("erase", holding.label):
            if not run.task.dry_run:
                holding.destroy()
            result.erased += count
        run.progress(f"Erasing: {result.erased:,} of {planned:,} entries")
    for data in () if run.task.dry_run or result.problems else run.paths:
        stores.remove_directories(run, data, user)
    kept = 0
    for erased, locked in destroy(run, ledger, objects):
        result.erased += erased
        kept += locked
        run.progress(f"Erasing: {result.erased:,} of {planned:,} entries")
    if kept:
        run.out_of_reach(f"An object lock keeps objects of this user ({kept}); erase again when it has ended")
    result.not_found = not (planned or objects or result.problems)
