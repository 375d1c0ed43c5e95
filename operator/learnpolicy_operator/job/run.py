"""What the steps of one run share: its orders, its clock, its bucket and what it has observed so far."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from learnpolicy.retention import Limits
from learnpolicy.store.source import Source
from learnpolicy_operator.api.result import Problem, Result, Step
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.job import keys
from learnpolicy_operator.job.errors import BucketFailure, Failure, explain
from learnpolicy_operator.job.owners import label

if TYPE_CHECKING:
    from learnpolicy_operator.job.bucket import Bucket

MAX_LISTED = 20
Progress = Callable[[str], None]

log = logging.getLogger("learnpolicy.job")


class Run:
    def __init__(self, task: Task, now: datetime, progress: Progress | None = None) -> None:
        self.task = task
        self.now = now
        self.progress = progress or (lambda _: None)
        self.result = Result(dry_run=task.dry_run)
        self.limits = Limits(task.max_entries, task.retention_days, task.max_age_days)
        self.paths = _distinct(task.paths)
        self.store_paths = _distinct(task.store_paths)
        self.bucket: Bucket | None = None
        """None without archive.s3, and from the moment that the bucket fails."""

    @property
    def homes(self) -> list[Path]:
        """The directories that hold files of our own."""
        return self.paths or self.store_paths

    @property
    def bucket_is_down(self) -> bool:
        return self.task.s3 is not None and self.bucket is None

    @property
    def bucket_step(self) -> Step:
        """The step that a run needs its bucket for, and that fails if the bucket is down from the start."""
        action = self.task.action
        return "ship" if action == "prune" else "purge" if action == "sweep" else action

    @contextmanager
    def connected(self) -> Iterator[None]:
        if self.task.s3:
            # Imported here, since boto3 takes longer to load than most runs without a bucket take in all.
            from learnpolicy_operator.job.bucket import Bucket

            with self.attempt(self.bucket_step, "The bucket"):
                self.bucket = Bucket.open(self.task.s3, keys.workload_prefix(self.task))
        opened = self.bucket
        try:
            yield
        finally:
            if opened:
                opened.close()

    @contextmanager
    def attempt(self, step: Step, subject: Source | str) -> Iterator[None]:
        """A failure inside becomes a problem in the result, and the run goes on."""
        try:
            yield
        except Exception as error:
            self.fail(step, explain(error, subject if isinstance(subject, str) else label(subject)))

    def fail(self, step: Step, failure: Failure) -> None:
        if isinstance(failure, BucketFailure):
            self.bucket = None
        problem = Problem(step=step, reason=failure.reason, message=str(failure), retry=failure.retry)
        problems = self.result.problems
        if problem in problems:
            return
        log.warning(problem.message, extra={"fields": {"step": step, "reason": problem.reason}})
        self.result.outcome = "PartlyFailed"
        # Ten thousand unreadable stores must not crowd out the one line about the bucket.
        if len(problems) < MAX_LISTED or all((old.step, old.reason) != (step, problem.reason) for old in problems):
            problems.append(problem)

    def unlistable(self, step: Step) -> Callable[[OSError], None]:
        return lambda error: self.fail(step, explain(error, "A directory on the volume"))

    def out_of_reach(self, what: str) -> None:
        if what not in self.result.out_of_reach and len(self.result.out_of_reach) < MAX_LISTED:
            self.result.out_of_reach.append(what)

    def count_evicted(self, reason: str, count: int) -> None:
        if count:
            self.result.evicted[reason] = self.result.evicted.get(reason, 0) + count


def _distinct(paths: list[str]) -> list[Path]:
    """One directory under two names would be counted twice, and would wait for its own lock."""
    return list({Path(path).resolve(): Path(path) for path in paths}.values())
