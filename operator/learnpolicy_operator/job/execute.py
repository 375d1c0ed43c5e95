"""Carries out a task."""

from datetime import UTC, datetime

from learnpolicy_operator.api.result import PodReports, Result
from learnpolicy_operator.api.summary import is_cluster_wide
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.archive import prefixes, receipts
from learnpolicy_operator.archive.standing import Ledger
from learnpolicy_operator.archive.storage import connected
from learnpolicy_operator.backends.registry import open_databases
from learnpolicy_operator.job import reports, search
from learnpolicy_operator.job.actions.erase import erase
from learnpolicy_operator.job.actions.prune import prune
from learnpolicy_operator.job.actions.restore import restore
from learnpolicy_operator.job.actions.survey import survey
from learnpolicy_operator.job.actions.sweep import sweep
from learnpolicy_operator.job.actions.uphold import Upholding
from learnpolicy_operator.job.exclusion import one_run_at_a_time
from learnpolicy_operator.job.execution import Execution
from learnpolicy_operator.run.errors import Failure, explain
from learnpolicy_operator.run.interruption import Interrupted
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome, Progress

_OF_THIS_RUN = ("reports", "held_by", "outcome", "problems", "erased_again", "still_back")
"""What a request that has run before does not repeat from its receipt."""


def execute(task: Task, *, now: datetime | None = None, progress: Progress | None = None) -> Result:
    """Never raises: whatever went wrong is among the result's problems."""
    orders = Orders(task, now or datetime.now(UTC))
    outcome = Outcome(dry_run=task.dry_run, progress=progress)
    try:
        with one_run_at_a_time(orders, outcome.progress), connected(orders, outcome) as storage:
            if task.action == "sweep":
                sweep(orders, outcome, storage)
            elif task.action == "survey":
                survey(orders, outcome, storage)
            else:
                with open_databases(orders, outcome) as databases:
                    job = Execution.begin(orders, outcome, storage, databases)
                    try:
                        _on_one_workload(job)
                    finally:
                        outcome.result.head = job.receipt.head
    except Interrupted:
        message = "The run was stopped; the next one finishes its work"
        outcome.fail(orders.step, Failure("Interrupted", message, retry=True))
        outcome.result.outcome = "Failed"
    except Exception as error:
        outcome.fail(orders.step, explain(error, "The data directory"))
        outcome.result.outcome = "Failed"
    result = outcome.result
    if result.problems and not (result.stores or result.purged or result.erased or result.restored):
        result.outcome = "Failed"
    return result


def _on_one_workload(job: Execution) -> None:
    orders, outcome = job.orders, job.outcome
    unreachable: list[str] = []
    with outcome.attempt(orders.step, "The pods' reports"):
        unreachable = reports.collect(orders, outcome)
    if orders.task.volume_retired:
        outcome.result.reports = PodReports()
    try:
        with outcome.attempt(orders.step, "The data directory"):
            if orders.task.action == "prune":
                prune(job)
            # A request waits while the bucket is down, because it may have a hold or an earlier receipt.
            elif not job.storage.has_failed:
                _answer_request(job, unreachable)
    except Interrupted:
        with outcome.attempt(orders.step, "The receipt"):
            job.receipt.draft()
        raise
    job.holds.name_holders()
    with outcome.attempt(orders.bucket_step, "The receipt"):
        job.receipt.close()
    if outcome.result.cutoff and not (orders.dry_run or outcome.result.problems or outcome.result.held):
        with outcome.attempt("erase", "The record of erasures"):
            Ledger(orders, job.storage).notify()
    if job.storage.is_usable and not orders.dry_run:
        with outcome.attempt(orders.bucket_step, "The note of the bucket"):
            # Shipping writes the note of the bucket. This covers a run that shipped nothing, where the bucket has
            # receipts or another volume's objects.
            if not prefixes.is_remembered(orders) and next(job.storage.bucket.directories(), None):
                prefixes.remember(orders)


def _answer_request(job: Execution, unreachable: list[str]) -> None:
    task, outcome = job.orders.task, job.outcome
    if not task.request or (task.action == "erase" and not task.request.user_id):
        raise Failure("InvalidTask", f"The task to {task.action} does not say what; report this")
    earlier = receipts.earlier_attempts(job.orders, outcome, job.storage)
    done = next((receipt for receipt in earlier if receipt.finished), None)
    # A team can write these receipts. For a ClusterLearnErasure only the controller's record says what is done.
    if (done or (task.standing and task.standing.orders)) and not is_cluster_wide(task.request.name):
        if task.action == "erase":
            Upholding(job).finish(has_looked=False)
        if not done:  # A restore has taken the receipt, which said what was out of reach. The search names that again.
            users = task.request.user_ids
            for user in users:
                list(search.stores_of(user, job.orders, outcome, job.storage, unreachable=unreachable, asked=users))
        job.holds.name_holders()
        present = {name: getattr(outcome.result, name) for name in _OF_THIS_RUN} | {"already_done": True}
        outcome.result = (done.result if done else outcome.result).model_copy(update=present)
    elif task.action == "erase":
        earlier += receipts.unfinished_erasures(job.orders, outcome, job.storage, task.request.user_ids)
        erase(job, task.request.user_ids, earlier, unreachable=unreachable)
    else:
        restore(job, task.request, earlier)
