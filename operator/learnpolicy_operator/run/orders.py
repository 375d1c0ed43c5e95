"""What one run is to do. Nothing here changes while it runs."""

from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from pathlib import Path

from learnpolicy.retention import Limits
from learnpolicy_operator.api.result import Step
from learnpolicy_operator.api.task import Task


@dataclass(frozen=True)
class Orders:
    """A task, and the time as of which it is carried out."""

    task: Task
    now: datetime

    @property
    def dry_run(self) -> bool:
        return self.task.dry_run

    @cached_property
    def limits(self) -> Limits:
        return Limits(self.task.max_entries, self.task.retention_days, self.task.max_age_days, self.task.max_facts)

    @property
    def ages_all(self) -> bool:
        """Whether maxAgeDays also covers the stores on the volume that are neither learn stores nor memory."""
        return self.task.age_scope == "All"

    @cached_property
    def paths(self) -> list[Path]:
        return _distinct(self.task.paths)

    @cached_property
    def store_paths(self) -> list[Path]:
        return _distinct(self.task.store_paths)

    @property
    def homes(self) -> list[Path]:
        """The directories that hold files of our own."""
        return self.paths or self.store_paths

    @property
    def step(self) -> Step:
        """The step that a failure of the run as a whole is reported under."""
        if self.task.action == "survey":
            return "erase"
        if self.task.action == "forget":
            return "prune"
        return "purge" if self.task.action == "sweep" else self.task.action

    @property
    def bucket_step(self) -> Step:
        """The step that the run needs its bucket for, and that fails if the bucket is down from the start."""
        return "ship" if self.step == "prune" else self.step


def _distinct(paths: list[str]) -> list[Path]:
    """Drop other names for the same directory. A run would count it twice, and wait for its own lock."""
    return list({Path(path).resolve(): Path(path) for path in paths}.values())
