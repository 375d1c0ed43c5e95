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


def sweep(orders: Orders, outcome: Outcome, storage: ObjectStorage) -> None:
    """Purge each workload that is marked for the task's purge policy, as a run of its own with its own receipt."""
    for place in storage.everywhere() if orders.task.purge_policy else ():
        with outcome.attempt("purge", "The bucket"):
            # Up from the prefix of a namespace and a workload, to that of the cluster.
            _sweep_cluster(orders, outcome, place.bucket.at(place.bucket.prefix.rsplit("/", 3)[0] + "/"))


def _sweep_cluster(orders: Orders, outcome: Outcome, cluster: "Bucket") -> None:
    task = orders.task
    for namespace in cluster.directories():
        for prefix in cluster.directories(namespace):
            names = [keys.text_of(part) for part in prefix.split("/")]
            bucket = cluster.at(cluster.prefix + prefix)
            spared = "/".join(names[:2]) in task.spared or f"{names[0]}/*" in task.spared
            if spared or sweep_marker.policy_in(bucket) != task.purge_policy:
                continue
            origin = Origin(cluster=task.origin.cluster, namespace=names[0], workload=names[1], volume="")
            own_orders = replace(orders, task=task.model_copy(update={"origin": origin}))
            own = Outcome(dry_run=orders.dry_run, progress=outcome.progress)
            _sweep_workload(Execution.begin(own_orders, own, ObjectStorage(own, replace(bucket, earlier=None))))
            outcome.result.purged += own.result.purged
            outcome.result.held |= own.result.held
            for problem in own.result.problems:
                message = f"{origin.namespace}/{origin.workload}: {problem.message}"
                outcome.fail(problem.step, Failure(problem.reason, message, retry=problem.retry))


def _sweep_workload(job: Execution) -> None:
    purge_buckets(job)
    with job.outcome.attempt("purge", "The receipt"):
        job.receipt.close()
