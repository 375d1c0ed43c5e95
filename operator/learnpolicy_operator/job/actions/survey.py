"""Finds the workloads that have a person's objects in a bucket, also those that the cluster no longer knows."""

from learnpolicy.layout import user_key
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.job.search import unowned_keys
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

# Within these limits, the result fits a termination message without any list or name being shortened.
MAX_FOUND = 32
MAX_FOUND_BYTES = 3500


def survey(orders: Orders, outcome: Outcome, storage: ObjectStorage) -> None:
    """The names are as they stand in the keys, so that a prefix that we did not write is not taken for another."""
    task, result = orders.task, outcome.result
    if not (task.request and task.request.user_id and task.s3):
        raise Failure("InvalidTask", "The task to survey does not say where or for whom; report this")
    if not storage.is_usable:
        return
    users = list(
        dict.fromkeys(key for id_ in task.request.user_ids for key in (user_key(id_), *unowned_keys(id_, orders)))
    )
    with outcome.attempt("erase", "The bucket"):
        cluster = storage.bucket.of_the_cluster()
        names = sorted(prefix[:-1] for namespace in cluster.directories() for prefix in cluster.directories(namespace))
        for name in (name for name in names if name > task.after):
            if any(next(cluster.versions(f"{name}/{user}/"), None) for user in users):
                size = sum(len(each.encode()) + 3 for each in (*result.found, name))
                if result.found and (len(result.found) == MAX_FOUND or size > MAX_FOUND_BYTES):
                    result.more = True
                    return
                result.found.append(name)
