"""prune, erase, restore and export with a policy file: the Job's own code, in this process."""

import json
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import RequestOrders, Task
from learnpolicy_operator.cli.local.orders import Local, task_for
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED
from learnpolicy_operator.job.actions.export import export as held_on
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


def erase(local: Local, users: list[str], *, dry_run: bool, yes: bool, as_json: bool) -> int:
    """One run, result and receipt for each id, after one question."""
    task = task_for(local, "erase")
    tasks = [task.model_copy(update={"request": RequestOrders(name=_request_name(), user_id=user)}) for user in users]
    if not (dry_run or task.dry_run or yes):
        plans = list(_in_turn(tasks, dry_run=True))
        if any(plan.problems or plan.held for plan in plans) or all(plan.not_found for plan in plans):
            return _print_erasures(users, plans, as_json=as_json)
        for what in dict.fromkeys(what for plan in plans for what in plan.out_of_reach):
            output.warn(f"out of reach: {what}")
        databases = [f"database {database.name}" for database in task.databases]
        places = " and ".join([*task.paths, *databases, *([f"bucket {task.s3.bucket}"] if task.s3 else [])])
        doomed = f"{output.entries(sum(plan.erased for plan in plans))} of {output.ids(users)}"
        output.confirm(f"This destroys for good {doomed} in {places}. Erase?", yes=yes)
    return _print_erasures(users, _in_turn(tasks, dry_run=dry_run), as_json=as_json)


def _in_turn(tasks: list[Task], *, dry_run: bool) -> Iterator[Result]:
    for task in tasks:
        yield (result := _execute(task, dry_run=dry_run))
        if _was_interrupted(result):
            return


def _print_erasures(users: list[str], results: Iterable[Result], *, as_json: bool) -> int:
    codes = []
    for user, result in zip(users, results, strict=False):
        output.heading(user, users, as_json=as_json)
        codes.append(output.print_result(result, "erase", as_json=as_json))
    if left := users[len(codes) :]:
        output.error(f"nothing was done for {output.ids(left)}; run the command again")
    return max(codes)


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
    request = RequestOrders(
        name=_request_name(), user_id=user, store=store, entry_ids=entry_ids, evicted_after=evicted_after
    )
    result = _execute(task_for(local, "restore", request), dry_run=dry_run)
    return output.print_result(result, "restore", as_json=as_json)


def export(local: Local, users: list[str]) -> int:
    task = task_for(local, "erase").model_copy(update={"dry_run": True})
    return max(_export(task, user, users) for user in users)


def _export(task: Task, user: str, users: list[str]) -> int:
    rows = 0
    with output.progress() as show:
        outcome = Outcome(dry_run=True, progress=show)
        for row in held_on(user, Orders(task, datetime.now(UTC)), outcome):
            print(json.dumps(output.whose(user, users) | row, default=repr))
            rows += 1
    for what in outcome.result.out_of_reach:
        output.warn(f"not exported: {what}")
    for problem in outcome.result.problems:
        output.error(f"{problem.message} ({problem.reason})")
    if outcome.result.problems or outcome.result.out_of_reach:
        return FAILED
    if not rows:
        output.warn(output.no_such_user(user))
    return DONE


def _was_interrupted(result: Result) -> bool:
    return any(problem.reason == "Interrupted" for problem in result.problems)


def _execute(task: Task, *, dry_run: bool) -> Result:
    with output.progress() as show:
        return execute(task.model_copy(update={"dry_run": dry_run or task.dry_run}), progress=show)


def _request_name() -> str:
    """A new one each time: unlike a re-created resource, a command that is typed again is meant to run again."""
    return f"cli-{secrets.token_hex(6)}"
