"""prune, erase, restore and export with a policy file: the Job's own code, in this process."""

import json
import secrets
from datetime import UTC, datetime

from learnpolicy_operator.api.request import id_fields
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import RequestOrders, Task
from learnpolicy_operator.cli.local.orders import Local, task_for
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED
from learnpolicy_operator.job.actions.export import export_all
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


def prune(local: Local, *, dry_run: bool, yes: bool, as_json: bool) -> int:
    task = task_for(local, "prune")
    if task.purge_after_days and not (dry_run or task.dry_run or yes):
        plan = _execute(task, dry_run=True)
        if _was_interrupted(plan):
            return output.print_result(plan, "prune", as_json=as_json)
        if plan.purged or plan.removed_files:
            past = f"evicted over {task.purge_after_days} days ago"
            output.confirm(f"This purges for good what was {past}: {output.purged(plan)}. Go ahead?", yes=yes)
        else:
            # Nobody was asked, so nothing may go, even if the bucket comes back or a hold ends in the meantime.
            task = task.model_copy(update={"purge_after_days": 0})
    return output.print_result(_execute(task, dry_run=dry_run), "prune", as_json=as_json)


def erase(local: Local, users: list[str], reference: str | None, *, dry_run: bool, yes: bool, as_json: bool) -> int:
    request = RequestOrders(name=_request_name(), user_id=users[0], aliases=users[1:], reference=reference)
    task = task_for(local, "erase", request)
    if not (dry_run or task.dry_run or yes):
        plan = _execute(task, dry_run=True)
        if plan.problems or plan.held or plan.not_found:
            return output.print_result(plan, "erase", as_json=as_json)
        for what in plan.out_of_reach:
            output.warn(f"out of reach: {what}")
        databases = [f"database {database.name}" for database in task.databases]
        places = " and ".join([*task.paths, *databases, *([f"bucket {task.s3.bucket}"] if task.s3 else [])])
        doomed = f"{output.entries(plan.erased)} of {output.ids(users)}"
        output.confirm(f"This destroys for good {doomed} in {places}. Erase?", yes=yes)
    result = _execute(task, dry_run=dry_run)
    output.name_unmatched(id_fields(users)[field] for field in result.unmatched if not result.not_found)
    return output.print_result(result, "erase", as_json=as_json)


def restore(
    local: Local,
    user: str | None,
    store: str | None,
    entry_ids: list[str] | None,
    evicted_after: datetime | None,
    reference: str | None,
    *,
    dry_run: bool,
    as_json: bool,
) -> int:
    request = RequestOrders(
        name=_request_name(),
        user_id=user,
        store=store,
        entry_ids=entry_ids,
        evicted_after=evicted_after,
        reference=reference,
    )
    result = _execute(task_for(local, "restore", request), dry_run=dry_run)
    return output.print_result(result, "restore", as_json=as_json)


def export(local: Local, users: list[str]) -> int:
    task = task_for(local, "erase").model_copy(update={"dry_run": True})
    matched = set()
    with output.progress() as show:
        outcome = Outcome(dry_run=True, progress=show)
        for row in export_all(users, Orders(task, datetime.now(UTC)), outcome, set()):
            print(json.dumps(row, default=repr))
            matched.add(row.get("user", users[0]))
    for what in outcome.result.out_of_reach:
        output.warn(f"not exported: {what}")
    for problem in outcome.result.problems:
        output.error(f"{problem.message} ({problem.reason})")
    if outcome.result.problems or outcome.result.out_of_reach:
        return FAILED
    output.name_unmatched(user for user in users if user not in matched)
    return DONE


def _was_interrupted(result: Result) -> bool:
    return any(problem.reason == "Interrupted" for problem in result.problems)


def _execute(task: Task, *, dry_run: bool) -> Result:
    with output.progress() as show:
        return execute(task.model_copy(update={"dry_run": dry_run or task.dry_run}), progress=show)


def _request_name() -> str:
    """A new one each time: unlike a re-created resource, a command that is typed again is meant to run again."""
    return f"cli-{secrets.token_hex(6)}"
