"""prune, erase, restore and export with a policy file: the Job's own code, in this process."""

import json
import secrets
from datetime import UTC, datetime

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Request, Task
from learnpolicy_operator.cli import output
from learnpolicy_operator.cli.errors import DONE, FAILED
from learnpolicy_operator.cli.local import Local, task_for
from learnpolicy_operator.job.actions.export import export as held_on
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


def prune(local: Local, *, dry_run: bool, yes: bool, as_json: bool) -> int:
    task = task_for(local, "prune")
    if task.purge_after_days and not (dry_run or task.dry_run or yes):
        plan = _execute(task, dry_run=True)
        if any(problem.reason == "Interrupted" for problem in plan.problems):
            return output.print_result(plan, "prune", as_json=as_json)
        if plan.purged or plan.removed_files:
            past = f"evicted over {task.purge_after_days} days ago"
            output.confirm(f"This purges for good what was {past}: {output.purged(plan)}. Go ahead?", yes=yes)
        else:
            # Nobody was asked, so nothing may go, even if the bucket comes back or a hold ends in the meantime.
            task = task.model_copy(update={"purge_after_days": 0})
    return output.print_result(_execute(task, dry_run=dry_run), "prune", as_json=as_json)


def erase(local: Local, user: str, *, dry_run: bool, yes: bool, as_json: bool) -> int:
    task = task_for(local, "erase", Request(name=_request_name(), user_id=user))
    if not (dry_run or task.dry_run or yes):
        plan = _execute(task, dry_run=True)
        if plan.problems or plan.held or plan.not_found:
            return output.print_result(plan, "erase", as_json=as_json)
        for what in plan.out_of_reach:
            output.warn(f"out of reach: {what}")
        databases = [f"database {database.name}" for database in task.databases]
        places = " and ".join([*task.paths, *databases, *([f"bucket {task.s3.bucket}"] if task.s3 else [])])
        output.confirm(f"This destroys for good {output.entries(plan.erased)} of {user!r} in {places}. Erase?", yes=yes)
    return output.print_result(_execute(task, dry_run=dry_run), "erase", as_json=as_json)


def restore(
    local: Local,
    user: str | None,
    store: str | None,
    entry_ids: list[str] | None,
    evicted_after: datetime | None,
    *,
    dry_run: bool,
    as_json: bool,
) -> int:
    request = Request(name=_request_name(), user_id=user, store=store, entry_ids=entry_ids, evicted_after=evicted_after)
    result = _execute(task_for(local, "restore", request), dry_run=dry_run)
    return output.print_result(result, "restore", as_json=as_json)


def export(local: Local, user: str) -> int:
    task = task_for(local, "erase").model_copy(update={"dry_run": True})
    rows = 0
    with output.progress() as show:
        outcome = Outcome(dry_run=True, progress=show)
        for row in held_on(user, Orders(task, datetime.now(UTC)), outcome):
            print(json.dumps(row, default=repr))
            rows += 1
    for what in outcome.result.out_of_reach:
        output.warn(f"not exported: {what}")
    for problem in outcome.result.problems:
        output.error(f"{problem.message} ({problem.reason})")
    if outcome.result.problems or outcome.result.out_of_reach:
        return FAILED
    if not rows:
        output.warn(output.NO_SUCH_USER)
    return DONE


def _execute(task: Task, *, dry_run: bool) -> Result:
    with output.progress() as show:
        return execute(task.model_copy(update={"dry_run": dry_run or task.dry_run}), progress=show)


def _request_name() -> str:
    """A new one each time: unlike a re-created resource, a command that is typed again is meant to run again."""
    return f"cli-{secrets.token_hex(6)}"
