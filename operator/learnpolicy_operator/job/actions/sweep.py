"""Purges the objects of workloads that may be gone. A marker in the bucket says whose purge time applies to each."""

from dataclasses import replace
from typing import TYPE_CHECKING

from learnpolicy_operator.api.task import Origin
from learnpolicy_operator.archive import keys, sweep_marker
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.job.actions.purge import purge_buckets
from learnpolicy_operator.job.execution import Execution
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

if TYPE_CHECKING:
    from learnpolicy_operator.archive.bucket import Bucket

MAX_FOUND = 32
"""A termination message holds no more. The next sweep names the rest."""


def sweep(orders: Orders, outcome: Outcome, storage: ObjectStorage) -> None:
    """Purge each workload that is marked for the task's purge policy, as a run of its own with its own receipt."""
    vacated = [] if orders.dry_run else orders.task.vacated
    for each in storage.everywhere():
        empty: list[str] = []
        with outcome.attempt("purge", "The bucket"):
            cluster = each.bucket.of_the_cluster()
            swept = _sweep_cluster(orders, outcome, cluster) if orders.task.purge_policy else {}
            empty = [name for name in vacated if (swept[name] if name in swept else _is_empty(cluster, name))]
        vacated = empty
    if not outcome.failed_buckets:
        outcome.result.found = vacated[:MAX_FOUND]


def _is_empty(cluster: "Bucket", name: str) -> bool:
    namespace, _, workload = name.partition("/")
    return not cluster.at(f"{cluster.prefix}{keys.segment(namespace)}/{keys.segment(workload)}/").has_archived_objects()


def _sweep_cluster(orders: Orders, outcome: Outcome, cluster: "Bucket") -> dict[str, bool]:
    """For each <namespace>/<workload> that was purged, whether no archived object is left."""
    task, swept = orders.task, {}
    for namespace in cluster.directories():
        for prefix in cluster.directories(namespace):
            names = [keys.text_of(part) for part in prefix.split("/")]
            bucket, name = cluster.at(cluster.prefix + prefix), "/".join(names[:2])
            spared = name in task.spared or f"{names[0]}/*" in task.spared
            if spared or sweep_marker.policy_in(bucket) != task.purge_policy:
                continue
            origin = Origin(cluster=task.origin.cluster, namespace=names[0], workload=names[1], volume="")
            own_orders = replace(orders, task=task.model_copy(update={"origin": origin}))
            own = Outcome(dry_run=orders.dry_run, progress=outcome.progress)
            job = Execution.begin(own_orders, own, ObjectStorage(own, replace(bucket, earlier=None)))
            swept[name] = _sweep_workload(job)
            outcome.result.purged += own.result.purged
            outcome.result.held |= own.result.held
            for policy in own.result.held_by:
                outcome.held_by(policy, told_of=task.holds)
            for problem in own.result.problems:
                message = f"{origin.namespace}/{origin.workload}: {problem.message}"
                outcome.fail(problem.step, Failure(problem.reason, message, retry=problem.retry))
    return swept


def _sweep_workload(job: Execution) -> bool:
    is_empty = bool(purge_buckets(job))
    job.holds.name_holders()
    with job.outcome.attempt("purge", "The receipt"):
        job.receipt.close()
    return is_empty
