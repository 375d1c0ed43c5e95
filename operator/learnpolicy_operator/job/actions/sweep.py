"""Purges the objects of workloads that may be gone. A marker in the bucket says whose purge time applies to each."""

from dataclasses import replace

from learnpolicy_operator.api.task import Origin
from learnpolicy_operator.archive import keys, sweep_marker
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.job.actions.purge import purge_bucket
from learnpolicy_operator.job.execution import Execution
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


def sweep(orders: Orders, outcome: Outcome, storage: ObjectStorage) -> None:
    """Purge each workload that is marked for the task's purge policy, as a run of its own with its own receipt."""
    task = orders.task
    if not (storage.is_usable and task.purge_policy):
        return
    cluster = storage.bucket.at(keys.cluster_prefix(task))
    for namespace in cluster.directories():
        for prefix in cluster.directories(namespace):
            names = [keys.text_of(part) for part in prefix.split("/")]
            bucket = cluster.at(cluster.prefix + prefix)
            if "/".join(names[:2]) in task.spared or sweep_marker.policy_in(bucket) != task.purge_policy:
                continue
            origin = Origin(cluster=task.origin.cluster, namespace=names[0], workload=names[1], volume="")
            own_orders = replace(orders, task=task.model_copy(update={"origin": origin}))
            own = Outcome(dry_run=orders.dry_run, progress=outcome.progress)
            _sweep_workload(Execution.begin(own_orders, own, ObjectStorage(own, bucket)))
            outcome.result.purged += own.result.purged
            outcome.result.held |= own.result.held
            for problem in own.result.problems:
                message = f"{origin.namespace}/{origin.workload}: {problem.message}"
                outcome.fail(problem.step, Failure(problem.reason, message, retry=problem.retry))


def _sweep_workload(job: Execution) -> None:
    with job.outcome.attempt("purge", "The bucket"):
        purge_bucket(job)
    with job.outcome.attempt("purge", "The receipt"):
        job.receipt.close()
