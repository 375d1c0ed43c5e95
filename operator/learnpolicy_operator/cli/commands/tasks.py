"""prune, erase, restore and export with a policy file: the Job's own code, in this process."""

import secrets
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from learnpolicy_operator.api.request import id_fields
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import RequestOrders, Task
from learnpolicy_operator.cli.commands.exporting import Export
from learnpolicy_operator.cli.local.orders import Local, task_for
from learnpolicy_operator.cli.pages.confirmation import Ticket
from learnpolicy_operator.cli.terminal import output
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


def erase(local: Local, ticket: Ticket, *, dry_run: bool, yes: bool, as_json: bool) -> int:
    users = ticket.users
    request = RequestOrders(name=_request_name(), user_id=users[0], aliases=users[1:], reference=ticket.reference)
    task = task_for(local, "erase", request)
    databases = [f"database {database.name}" for database in task.databases]
    places = " and ".join([*task.paths, *databases, *([f"bucket {task.s3.bucket}"] if task.s3 else [])])

    def conclude(result: Result) -> int:
        output.name_unmatched(id_fields(users)[field] for field in result.unmatched if not result.not_found)
        code = output.print_result(result, "erase", as_json=as_json)
        ticket.confirm_run(request.name, places, result)
        return code

    if not (dry_run or task.dry_run or yes):
        plan = _execute(task, dry_run=True)
        if plan.problems or plan.held or plan.not_found:
            return conclude(plan)
        for what in plan.out_of_reach:
            output.warn(f"out of reach: {what}")
        doomed = f"{output.entries(plan.erased)} of {output.ids(users)}"
        output.confirm(f"This destroys for good {doomed} in {places}. Erase?", yes=yes)
    return conclude(_execute(task, dry_run=dry_run))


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


def export(local: Local, wanted: Export) -> int:
    task = task_for(local, "erase").model_copy(update={"dry_run": True})

    def rows(outcome: Outcome) -> Iterator[dict[str, Any]]:
        yield from export_all(wanted.users, Orders(task, datetime.now(UTC)), outcome, set())
        wanted.unread += [("", what) for what in outcome.unread]

    with output.progress() as show:
        wanted.print(rows(Outcome(dry_run=True, progress=show)))
    return wanted.conclude()


def _was_interrupted(result: Result) -> bool:
    return any(problem.reason == "Interrupted" for problem in result.problems)


def _execute(task: Task, *, dry_run: bool) -> Result:
    with output.progress() as show:
        return execute(task.model_copy(update={"dry_run": dry_run or task.dry_run}), progress=show)


def _request_name() -> str:
    """A new one each time: unlike a re-created resource, a command that is typed again is meant to run again."""
    return f"cli-{secrets.token_hex(6)}"
