"""What one run has done, and what has gone wrong, so far."""

import logging
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from datetime import datetime

from learnpolicy.store.source import Pruned
from learnpolicy_operator.api.result import MAX_HELD_BY, Problem, Result, Step
from learnpolicy_operator.run.errors import BucketFailure, Failure, explain

MAX_LISTED = 20
Progress = Callable[[str], None]

log = logging.getLogger("learnpolicy.job")


class Outcome:
    """Builds a run's result, and tells whoever is watching how far the run is."""

    def __init__(self, *, dry_run: bool, progress: Progress | None = None) -> None:
        self.result = Result(dry_run=dry_run)
        self.progress = progress or (lambda _: None)
        self.failed_buckets: set[str | None] = set()
        """Earlier buckets are listed by URL, and the present bucket as None."""
        self.left_alone: set[str] = set()
        """The names of databases that could not be opened, or that another workload rules."""

    @property
    def bucket_failed(self) -> bool:
        return None in self.failed_buckets

    @property
    def unread(self) -> list[str]:
        """All that a run which only reads has left out."""
        return [*self.result.out_of_reach, *(f"{each.message} ({each.reason})" for each in self.result.problems)]

    @contextmanager
    def attempt(self, step: Step, subject: str) -> Iterator[None]:
        """A failure inside becomes a problem in the result, and the run goes on. `subject` is published."""
        try:
            yield
        except Exception as error:
            self.fail(step, explain(error, subject))

    def fail(self, step: Step, failure: Failure) -> None:
        if isinstance(failure, BucketFailure):
            self.failed_buckets.add(failure.earlier)
            if failure.earlier:
                self.out_of_reach(f"The earlier archive {failure.earlier} could not be visited: {failure}")
                return
        problem = Problem(step=step, reason=failure.reason, message=str(failure), retry=failure.retry)
        problems = self.result.problems
        if problem in problems:
            return
        log.warning(problem.message, extra={"fields": {"step": step, "reason": problem.reason}})
        self.result.outcome = "PartlyFailed"
        # Past the cap, a new kind of problem is still listed, so that unreadable stores cannot hide a failed bucket.
        if len(problems) < MAX_LISTED or all((old.step, old.reason) != (step, problem.reason) for old in problems):
            problems.append(problem)

    def damaged(self, store: str, what: str) -> None:
        """Report a file that has been quarantined, or in a dry run would be."""
        fate = "would be" if self.result.dry_run else "is"
        message = f"{store} has {what}, which {fate} kept beside it as *.corrupt; mend it by hand if it matters"
        self.fail("prune", Failure("StoreDamaged", message))

    def out_of_reach(self, what: str) -> None:
        if what not in self.result.out_of_reach and len(self.result.out_of_reach) < MAX_LISTED:
            self.result.out_of_reach.append(what)

    def held_by(self, policy: str, *, told_of: Collection[str]) -> None:
        """Holds that the task has not `told_of` come first, since those are the ones that the controller has lost."""
        policies = {*self.result.held_by, policy}
        self.result.held_by = sorted(policies, key=lambda each: (each in told_of, each))[:MAX_HELD_BY]

    def count_waiting(self, backlog: Pruned, now: datetime) -> None:
        self.result.waiting_messages += backlog.entries
        age = round((now - backlog.oldest).total_seconds()) if backlog.oldest else 0
        self.result.oldest_waiting_seconds = max(self.result.oldest_waiting_seconds, age)

    def count_evicted(self, reason: str, count: int) -> None:
        if count:
            self.result.evicted[reason] = self.result.evicted.get(reason, 0) + count
