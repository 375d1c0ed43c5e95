"""Purges the bucket, also after the workload is gone: a claim in the bucket says whose purge time applies."""

import json

from learnpolicy_operator.api.task import Origin
from learnpolicy_operator.job import holds, keys
from learnpolicy_operator.job.archives import purge_before
from learnpolicy_operator.job.destroy import destroy, survey
from learnpolicy_operator.job.errors import Failure
from learnpolicy_operator.job.receipts import Ledger
from learnpolicy_operator.job.run import Run

CLAIM_FORMAT = 1


def purge_bucket(run: Run, ledger: Ledger) -> None:
    """Covers the objects of all the workload's volumes, since a volume that is gone has no Job of its own."""
    if not (run.bucket and run.task.purge_after_days) or run.result.held:
        return
    first_day_kept = keys.day_of(max(0, purge_before(run, whole_days=True)))
    expired = (
        version
        for version in run.bucket.versions()
        if (key := keys.ObjectKey.parse(version.key)) and key.day < first_day_kept
    )
    run.progress("Purging the bucket")
    kept = 0
    for purged, locked in destroy(run, ledger, survey(run, expired)):
        run.result.purged += purged
        kept += locked
        run.progress(f"Purging the bucket: {run.result.purged:,} entries")
    if kept:
        message = f"An object lock keeps objects that are past purgeAfterDays ({kept}); they are purged when it ends"
        run.fail("purge", Failure("ObjectLocked", message))


def update_claim(run: Run) -> None:
    """A claim that stayed after its policy stopped applying would let that policy's sweep go on purging."""
    if not run.bucket or run.task.dry_run:
        return
    policy = run.task.purge_policy
    if _claimant(run, "") == policy:
        return
    if policy:
        run.bucket.put(keys.CLAIM, json.dumps({"format": CLAIM_FORMAT, "policy": policy}).encode(), once=False)
    else:
        run.bucket.remove(keys.CLAIM)


def _claimant(run: Run, prefix: str) -> str | None:
    assert run.bucket
    try:
        claim = json.loads(run.bucket.get(keys.Version(prefix + keys.CLAIM)) or b"")
        return str(claim["policy"]) if claim["format"] == CLAIM_FORMAT else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def sweep(run: Run) -> None:
    """Purge each workload that the task's purge policy has claimed, as a run of its own with its own receipt."""
    if not (run.bucket and run.task.purge_policy):
        return
    run.bucket = cluster = run.bucket.at(keys.cluster_prefix(run.task))
    for namespace in cluster.directories():
        for prefix in cluster.directories(namespace):
            names = [keys.text_of(part) for part in prefix.split("/")]
            if "/".join(names[:2]) in run.task.spared or _claimant(run, prefix) != run.task.purge_policy:
                continue
            origin = Origin(cluster=run.task.origin.cluster, namespace=names[0], workload=names[1], volume="")
            part = Run(run.task.model_copy(update={"origin": origin}), run.now, run.progress)
            part.bucket = cluster.at(cluster.prefix + prefix)
            _sweep_workload(part)
            run.result.purged += part.result.purged
            run.result.held |= part.result.held
            for problem in part.result.problems:
                message = f"{origin.namespace}/{origin.workload}: {problem.message}"
                run.fail(problem.step, Failure(problem.reason, message, retry=problem.retry))


def _sweep_workload(run: Run) -> None:
    ledger = Ledger(run)
    ledger.holds = holds.apply(run)
    with run.attempt("purge", "The bucket"):
        purge_bucket(run, ledger)
    with run.attempt("purge", "The receipt"):
        ledger.close()
