"""Sums the reports that the agent's processes leave, and tidies away those of processes that have ended."""

import contextlib
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal, get_args

from pydantic import Field

from learnpolicy import report
from learnpolicy.durable import write_atomic
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy.report import Report
from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.result import (
    MAX_ATTACH_FAILURES,
    POLICY_FILE,
    REFUSAL_REASONS,
    TOKEN_DIRECTIONS,
    PodReports,
    only_failed,
)
from learnpolicy_operator.backends.registry import not_reached
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import is_full
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import MAX_LISTED, Outcome

TOTALS = "totals.json"
MAX_REMEMBERED = 500
_REACHABLE = {("learn", "file"), ("storePath", "file"), ("files", "file"), ("memory", "file"), ("memory", "sqlite")}
_REACHABLE |= {("memory", "chroma")}  # Chroma does not age, which its backend reports itself.
_RECALL_OUTCOMES = ("recalled", "empty", "withheld", "failed")
# A report is written by a tenant's process, so only names that the library is known to use reach the status.
_NOTES = (*get_args(report.Note), "sharedHistories")  # Pods with library 0.1.0 write the last.
_POINTLESS: dict[str, Literal["NeverCompacts", "NoMemory", "GeneratedUserId"]] = {
    "neverCompacts": "NeverCompacts",
    "noMemory": "NoMemory",
    "generatedUserId": "GeneratedUserId",
}


class Counts(Model):
    evictions: dict[str, int] = {}
    flushes: dict[str, int] = {}
    flush_tokens: dict[str, int] = {}
    facts_refused: dict[str, int] = {}
    recalls: dict[str, int] = {}
    turns_given_up: int = 0


class Totals(Counts):
    """Running totals, which are kept after the processes' reports are removed."""

    format: Literal[1] = 1
    counted: dict[str, Counts] = {}
    """What each recent process has already added to the totals.

    If a run is killed before it removes a report, the next does not count it again.
    """
    backends: list[str] = []
    """Every backend out of our reach that was ever in use: its data is still there after the agent has moved on."""
    last_given_up_at: Annotated[int, Field(ge=0, lt=2**37)] = 0
    """Seconds since the epoch, within what a datetime can hold."""

    def add(self, process: Report, now: float) -> None:
        before = self.counted.pop(process.id, Counts())
        died_with = 0 if process.alive(now) else max(process.turns_overdue, 0)
        counts = Counts(
            evictions=process.evictions,
            flushes=process.flushes,
            flush_tokens=_only(TOKEN_DIRECTIONS, process.flush_tokens),
            facts_refused=_only(REFUSAL_REASONS, process.facts_refused),
            recalls=_only(_RECALL_OUTCOMES, process.recalls),
            # The count must not fall. A process that seemed dead may report again, and then give up the same turns.
            turns_given_up=max(before.turns_given_up, process.turns_given_up + died_with),
        )
        self.evictions = _grown(self.evictions, before.evictions, counts.evictions)
        self.flushes = _grown(self.flushes, before.flushes, counts.flushes)
        self.flush_tokens = _grown(self.flush_tokens, before.flush_tokens, counts.flush_tokens)
        self.facts_refused = _grown(self.facts_refused, before.facts_refused, counts.facts_refused)
        self.recalls = _grown(self.recalls, before.recalls, counts.recalls)
        if lost := counts.turns_given_up - before.turns_given_up:
            self.turns_given_up += lost
            at = process.updated_at if died_with else process.last_given_up_at
            # A pod's clock may be wrong, and a time in the future would keep the loss recent for too long.
            self.last_given_up_at = max(self.last_given_up_at, int(at if 0 < at < now else now))
        if counts != Counts():
            self.counted[process.id] = counts
        self.backends = sorted({*self.backends, *_unreachable(process)})[:MAX_LISTED]


def _only(known: tuple[str, ...], counts: dict[str, int]) -> dict[str, int]:
    return {name: count for name, count in counts.items() if name in known}


def _grown(total: dict[str, int], before: dict[str, int], after: dict[str, int]) -> dict[str, int]:
    return dict(Counter(total) + (Counter(after) - Counter(before)))


def collect(orders: Orders, outcome: Outcome) -> list[str]:
    """Put the sum in the result. Returns every unreachable backend that was ever reported."""
    if not orders.paths:
        return []
    copies = sorted((copy for data in orders.paths for copy in report.read(data)), key=lambda copy: copy.updated_at)
    processes = list({copy.id: copy for copy in copies}.values())
    home = next((data for data in orders.paths if (data / OWN_DIRECTORY / TOTALS).exists()), None)
    home = home or (copies[0].file.parents[2] if copies else orders.paths[0])
    totals = _load(home)
    before = totals.model_copy(deep=True)
    now = orders.now.timestamp()
    for process in processes:
        totals.add(process, now)
    totals.counted = dict(list(totals.counted.items())[-max(MAX_REMEMBERED, len(processes)) :])

    alive = [process for process in processes if process.alive(now)]
    # With the workload scaled to zero, the last process to have run still says where the data is.
    current = alive or sorted(processes, key=lambda process: process.updated_at)[-1:]
    outcome.result.reports = _sum(current, totals, alive)
    outcome.result.reports.unreachable_backends = not_reached(orders, outcome.result.reports.unreachable_backends)
    if not orders.dry_run:
        try:
            if totals != before:
                write_atomic(volume.own_directory(home) / TOTALS, totals.model_dump_json().encode(), mode=0o644)
            _tidy(orders, copies, {process.id for process in current})
        except OSError as error:
            if not (is_full(error) and orders.task.action == "erase"):  # The next prune counts the same reports.
                raise
    return not_reached(orders, totals.backends)


def _load(home: Path) -> Totals:
    try:
        return Totals.model_validate_json((home / OWN_DIRECTORY / TOTALS).read_bytes())
    except (FileNotFoundError, ValueError):
        return Totals()


def _unreachable(process: Report) -> set[str]:
    return {place.backend[:40] for place in process.places if (place.kind, place.backend) not in _REACHABLE}


def _sum(current: list[Report], totals: Totals, alive: list[Report]) -> PodReports:
    places = {place for process in current for place in process.places if (place.kind, place.backend) in _REACHABLE}
    failures = {name: why for process in current for name, why in process.failed_hooks.items()}
    failures.update((POLICY_FILE, process.policy_problem) for process in current if process.policy_problem)
    agents = {state for process in current for state, count in process.agents.items() if count}
    # A failure comes first, so that one process's success does not hide another's failure.
    flushed = max(
        (process for process in current if process.last_flush),
        key=lambda process: (process.last_flush != "completed", process.last_flush_at),
        default=None,
    )
    notes = {name: sum(process.notes.get(name, 0) for process in current) for name in _NOTES}
    notes["olderLibrary"] = sum(process.versions.get("learnpolicy", "").startswith("0.1.") for process in alive)
    return PodReports(
        processes=len(alive),
        none_left=not current,
        attach_failures=[f"{name}: {why}" for name, why in sorted(failures.items())][:MAX_ATTACH_FAILURES],
        directories=sorted({place.path for place in places if place.path and place.kind not in ("memory", "files")}),
        memory_directories=sorted({place.path for place in places if place.path and place.kind == "memory"}),
        other_directories=sorted({place.path for place in places if place.path and place.kind == "files"}),
        unreachable_backends=sorted(set().union(*map(_unreachable, current))),
        evicted=totals.evictions,
        flushes=totals.flushes,
        flush_tokens=totals.flush_tokens,
        facts_refused=totals.facts_refused,
        recalls=totals.recalls,
        turns_given_up=totals.turns_given_up,
        last_given_up_at=datetime.fromtimestamp(totals.last_given_up_at, UTC) if totals.last_given_up_at else None,
        notes={name: count for name, count in notes.items() if count > 0},
        recall_failing=any(only_failed(process.recalls) for process in current),
        shared_agent="sharedAgent" in agents,
        last_flush=flushed.last_flush if flushed else None,
        last_flush_detail=flushed.last_flush_detail or None if flushed else None,
        flush_enabled=any(process.flush_enabled for process in current),
        pointless=[] if "ready" in agents else [name for state, name in _POINTLESS.items() if state in agents],
    )


def _tidy(orders: Orders, copies: list[Report], keep: set[str]) -> None:
    for copy in copies:
        if copy.id not in keep:
            copy.file.unlink(missing_ok=True)
    for data in orders.paths:
        for file in volume.files(data, *report.DIRECTORY.parts):
            with contextlib.suppress(FileNotFoundError):
                if file.suffix == ".tmp" and orders.now.timestamp() - file.stat().st_mtime > report.STALE_AFTER:
                    file.unlink()
