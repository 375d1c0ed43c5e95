"""Prints an export, whether its rows were read here or through a cluster."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED, UsageError


@dataclass
class Export:
    users: list[str]
    reference: str | None
    as_page: bool
    unread: list[tuple[str, str]] = field(default_factory=list)
    """Each gap's workload, which is empty with no cluster, and its cause. Whoever gives the rows adds to it."""
    _matched: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        if self.reference and not self.as_page:
            raise UsageError("--reference goes with --format html")

    def print(self, rows: Iterable[dict[str, Any]]) -> None:
        if self.as_page:
            from learnpolicy_operator.cli.pages import export  # JSON Lines need no template engine.

            export.write(self._noting_ids(rows), self.unread, self.users, self.reference)
        else:
            for row in self._noting_ids(rows):
                print(json.dumps(row, default=repr))

    def _noting_ids(self, rows: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
        for row in rows:
            self._matched.update(user for user in self.users if user == row.get("user", self.users[0]))
            yield row

    def conclude(self) -> int:
        """Says what was left out, and returns the exit code."""
        for workload, what in sorted(set(self.unread)):
            output.error(": ".join(filter(None, ("not exported", workload, what))))
        output.name_unmatched(user for user in self.users if not (self.unread or user in self._matched))
        return FAILED if self.unread else DONE
