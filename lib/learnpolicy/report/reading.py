"""The report's format, and how a Job reads it. A field that an older library did not write reads as empty."""

from __future__ import annotations

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FORMAT = 1
DIRECTORY = Path(".learnpolicy", "reports")
STALE_AFTER = 300.0
MAX_BYTES = 1 << 18

WAITING = "waiting"
ATTACHED = "attached"


@dataclass(frozen=True)
class ReportedLocation:
    """Somewhere that the process keeps data."""

    kind: str
    """ "learn", "storePath" or "memory"."""
    backend: str
    path: str
    """The data directory (for "storePath", the store path), or "" if the data is in no local directory."""


@dataclass(frozen=True)
class Report:
    """One process's report, as a Job reads it. Times are seconds since the epoch; counts are totals since its start."""

    file: Path
    host: str
    pid: int
    started_at: float
    updated_at: float
    exited: bool
    versions: dict[str, str]
    revision: str
    policy_problem: str
    hooks: dict[str, str]
    places: list[ReportedLocation]
    evictions: dict[str, int]
    notes: dict[str, int]
    agents: dict[str, int]
    flush_enabled: bool
    flushes: dict[str, int]
    last_flush: str
    last_flush_at: float
    last_flush_detail: str
    flush_tokens: dict[str, int]
    """By direction: input or output."""
    facts_refused: dict[str, int]
    """By reason."""
    recalls: dict[str, int]
    """By outcome: recalled, empty, withheld or failed."""
    turns_given_up: int
    """Messages that will never be flushed."""
    last_given_up_at: float
    turns_overdue: int
    """Messages that wait only in this process's RAM. If the process is dead, they were lost with it."""

    @property
    def id(self) -> str:
        """The same in every data directory that holds a copy of this report."""
        return self.file.stem

    @property
    def failed_hooks(self) -> dict[str, str]:
        return {name: state for name, state in self.hooks.items() if state not in (WAITING, ATTACHED)}

    def alive(self, now: float) -> bool:
        return not self.exited and now - self.updated_at < STALE_AFTER


# JSON key, Report field, type.
_FIELDS = (
    ("host", "host", str),
    ("pid", "pid", int),
    ("startedAt", "started_at", float),
    ("updatedAt", "updated_at", float),
    ("exited", "exited", bool),
    ("revision", "revision", str),
    ("policyProblem", "policy_problem", str),
    ("flushEnabled", "flush_enabled", bool),
    ("lastFlush", "last_flush", str),
    ("lastFlushAt", "last_flush_at", float),
    ("lastFlushDetail", "last_flush_detail", str),
    ("turnsGivenUp", "turns_given_up", int),
    ("lastGivenUpAt", "last_given_up_at", float),
    ("turnsOverdue", "turns_overdue", int),
)
_TABLES = (
    ("versions", "versions", str),
    ("hooks", "hooks", str),
    ("evictions", "evictions", int),
    ("notes", "notes", int),
    ("agents", "agents", int),
    ("flushes", "flushes", int),
    ("flushTokens", "flush_tokens", int),
    ("factsRefused", "facts_refused", int),
    ("recalls", "recalls", int),
)


def read(data_directory: str | os.PathLike[str]) -> list[Report]:
    """The reports in a data directory, oldest first. Files that are not reports of this format are passed over."""
    reports = []
    for file in _files(Path(data_directory) / DIRECTORY):
        with contextlib.suppress(OSError, ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            reports.append(_load(file))
    return sorted(reports, key=lambda report: report.updated_at)


def _files(directory: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        if directory.is_symlink() or directory.parent.is_symlink():
            return
        with os.scandir(directory) as entries:
            for entry in entries:
                if entry.name.endswith(".json") and entry.is_file(follow_symlinks=False):
                    yield Path(entry.path)


def _load(file: Path) -> Report:
    with file.open("rb") as stream:
        document = json.loads(stream.read(MAX_BYTES))
    if document.get("format") != FORMAT:
        raise ValueError("unknown report format")
    values: dict[str, Any] = {name: kind(document.get(key) or kind()) for key, name, kind in _FIELDS}
    for key, name, kind in _TABLES:
        values[name] = {word: kind(value) for word, value in document.get(key, {}).items()}
    places = [
        ReportedLocation(*(str(row.get(key, "")) for key in ("kind", "backend", "path")))
        for row in document.get("places")
    ]
    return Report(file=file, places=places, **values)
