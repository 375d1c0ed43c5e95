"""Carries out a task."""

from datetime import UTC, datetime

from learnpolicy_operator.api.result import Result, Step
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.job import holds, purge, receipts, reports, volume
from learnpolicy_operator.job.erase import erase
from learnpolicy_operator.job.errors import Failure, explain
from learnpolicy_operator.job.prune import prune
from learnpolicy_operator.job.restore import restore
from learnpolicy_operator.job.run import Progress, Run
from learnpolicy_operator.job.stopping import Interrupted


def execute(task: Task, *, now: datetime | None = None, progress: Progress | None = None) -> Result:
    """Never raises: whatever went wrong is among the result's problems."""
    run = Run(task, now or datetime.now(UTC), progress)
    step: Step = "purge" if task.action == "sweep" else task.action
    try:
        with volume.one_run_at_a_time(run), run.connected():
            if task.action == "sweep":
                purge.sweep(run)
            else:
                _on_one_workload(run, step)
    except Interrupted:
        run.fail(step, Failure("Interrupted", "The run was stopped; the next one finishes its work", retry=True))
        run.result.outcome = "Failed"
    except Exception as error:
        run.fail(step, explain(error, "The data directory"))
        run.result.outcome = "Failed"
    result = run.result
    if result.problems and not (result.stores or result.purged or result.erased or result.restored):
        result.outcome = "Failed"
    return result


def _on_one_workload(run: Run, step: Step) -> None:
    ledger = receipts.Ledger(run)
    ledger.holds = holds.apply(run)
    backends: list[str] = []
    with run.attempt(step, "The pods' reports"):
        backends = reports.collect(run)
    with run.attempt(step, "The data directory"):
        if run.task.action == "prune":
            prune(run, ledger)
        elif not run.bucket_is_down:  # Otherwise neither a hold nor an earlier receipt could be seen.
            _answer_request(run, ledger, backends)
    with run.attempt(run.bucket_step, "The receipt"):
        ledger.close()


def _answer_request(run: Run, ledger: receipts.Ledger, backends: list[str]) -> None:
    request = run.task.request
    if not request or (run.task.action == "erase" and not request.user_id):
        raise Failure("InvalidTask", f"The task to {run.task.action} does not say what; report this")
    earlier = receipts.earlier_attempts(run)
    if done := next((receipt for receipt in earlier if receipt.finished), None):
        run.result = done.result.model_copy(update={"already_done": True, "reports": run.result.reports})
    elif run.task.action == "erase":
        erase(run, ledger, backends, earlier)
    else:
        restore(run, ledger, earlier)
