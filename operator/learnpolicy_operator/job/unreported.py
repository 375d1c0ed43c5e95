"""Carries the counts of a Job that was stopped over to the next, so that the status has them.

The controller stops a Job by deleting it, as when a legal hold arrives, and its result goes with it. That happens only
when the settings change. Under the same revision the next run is a retry, whose attempts the controller adds up itself.
"""

import contextlib
from pathlib import Path

from learnpolicy.durable import remove_file, write_atomic
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Task

FILE = "unreported.json"


class _Counts(Model):
    revision: str
    purged: int
    shipped: int


def carry_over(task: Task, result: Result) -> None:
    """Call after the receipt is closed, since the stopped run's own receipt has its counts."""
    if task.action != "prune" or task.dry_run or not task.paths:
        return
    file = Path(task.paths[0], OWN_DIRECTORY, FILE)
    with contextlib.suppress(OSError, ValueError):
        left = _Counts.model_validate_json(file.read_bytes())
        remove_file(file)
        if left.revision != task.revision:
            result.purged += left.purged
            result.shipped += left.shipped
    if any(problem.reason == "Interrupted" for problem in result.problems):
        counts = _Counts(revision=task.revision, purged=result.purged, shipped=result.shipped)
        with contextlib.suppress(OSError):
            write_atomic(file, counts.model_dump_json().encode(), mode=0o644)
