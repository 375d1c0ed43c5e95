"""Recording what this process sees.

Recording is a dictionary update. A background thread writes, and only once `start` has been called, so that a Job or a
program that uses the library by itself leaves no report. Nothing here raises into the agent, and nothing may be given
entry content or a user id.
"""

from __future__ import annotations

import atexit
import contextlib
import json
import logging
import os
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from learnpolicy import policy
from learnpolicy.report.files import ReportFile, directories_for
from learnpolicy.report.reading import ATTACHED, FORMAT, WAITING, ReportedLocation
from learnpolicy.threads import start_with_signals_blocked

WRITE_INTERVAL = 2.0
HEARTBEAT = 60.0
MAX_PLACES = 32

log = logging.getLogger("learnpolicy")


@dataclass
class _Process:
    """What a forked child must not inherit: its parent's name, counts, thread and locks."""

    file: ReportFile = field(default_factory=ReportFile)
    started_at: float = field(default_factory=time.time)
    evictions: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    flushes: Counter[str] = field(default_factory=Counter)
    last_flush: tuple[str, float, str] = ("", 0.0, "")
    failing: dict[int, tuple[str, str]] = field(default_factory=dict)
    flush_tokens: Counter[str] = field(default_factory=Counter)
    refusals: Counter[str] = field(default_factory=Counter)
    recalls: Counter[str] = field(default_factory=Counter)
    given_up: tuple[int, float] = (0, 0.0)
    overdue: int = 0
    # Reentrant, because a signal handler or a finalizer may record while this thread is recording.
    counting: threading.RLock = field(default_factory=threading.RLock)
    writing: threading.RLock = field(default_factory=threading.RLock)
    changed: bool = False
    exited: bool = False
    has_writer: bool = False


_process = _Process()
_started = False
_versions: dict[str, str] = {}
_hooks: dict[str, str] = {}
_places: dict[ReportedLocation, None] = {}
_agents: Counter[str] = Counter()
_flush_in_code = False


def count_evictions(reason: str, count: int = 1) -> None:
    with _recording() as process:
        process.evictions[reason] += count


Note = Literal[
    "assignedHistories",
    "backlogInMemory",
    "badRecords",
    "damagedFiles",
    "flushesWithoutTools",
    "generatedUserIds",
    "onExitNeedsRestart",
    "placesLeftOut",
    "writeErrors",
]


def note(what: Note, count: int = 1) -> None:
    with _recording() as process:
        process.notes[what] += count


def note_place(
    kind: Literal["learn", "storePath", "memory", "files", "database"], backend: str, path: str | os.PathLike[str] = ""
) -> None:
    """Record where data is kept. `path` is a data directory or a store path, never a user's own directory."""
    place = ReportedLocation(kind, backend, os.path.abspath(path) if path else "")
    if place in _places:
        return
    with _recording() as process:
        if len(_places) < MAX_PLACES:
            _places[place] = None
        else:
            process.notes["placesLeftOut"] += 1


def note_hook(name: str, state: str) -> None:
    """Record WAITING, ATTACHED or why a hook does not fit. A failure is logged once, and stays."""
    with _recording():
        if _hooks.get(name, WAITING) not in (WAITING, ATTACHED):
            return
        _hooks[name] = state[:300]
    if state not in (WAITING, ATTACHED):
        log.warning("learnpolicy could not attach for its guarantee of %s (%s); that part runs as stock", name, state)


def note_version(name: str, version: str) -> None:
    with _recording():
        _versions[name] = version


def note_agent(*, obstacle: str, flush_enabled: bool) -> None:
    """Count an agent under what makes a flush pointless for it, or under "ready" if `obstacle` is empty."""
    global _flush_in_code
    with _recording():
        _agents[obstacle or "ready"] += 1
        _flush_in_code |= flush_enabled


def count_flush(reason: str, *, attempted: bool, detail: str = "", refusals: Mapping[str, int] | None = None) -> None:
    """Count an outcome. Only an attempt becomes the latest, so that a skipped turn does not hide a failing flush."""
    with _recording() as process:
        process.flushes[reason] += 1
        process.refusals.update(refusals or {})
        if attempted:
            process.last_flush = (reason, time.time(), detail[:200])


def count_flush_tokens(kind: Literal["input", "output"], count: int) -> None:
    with _recording() as process:
        process.flush_tokens[kind] += count


def note_failing(backlog: int, failure: tuple[str, str] | None) -> None:
    """Record the reason and detail of a backlog's failed flush, or None once it no longer waits for a retry.

    While any backlog is failing, the report gives its failure as the latest flush. Otherwise one person's completed
    flush would hide that another's facts are not being saved.
    """
    with _recording() as process:
        if failure:
            process.failing[backlog] = (failure[0], failure[1][:200])
        else:
            process.failing.pop(backlog, None)


def count_recall(outcome: Literal["recalled", "empty", "withheld", "failed"]) -> None:
    with _recording() as process:
        process.recalls[outcome] += 1


def count_given_up(count: int) -> None:
    with _recording() as process:
        process.given_up = (process.given_up[0] + count, time.time())


def count_overdue(change: int) -> None:
    """Follow the number of messages that wait in RAM alone, and would be lost with the process."""
    with _recording() as process:
        process.overdue = max(0, process.overdue + change)


@contextlib.contextmanager
def _recording() -> Iterator[_Process]:
    process = _process
    with process.counting:
        yield process
        process.changed = True
        if _started and not process.has_writer:
            process.has_writer = True
            with contextlib.suppress(RuntimeError):  # No thread to be had: the report is still written at exit.
                start_with_signals_blocked(lambda: _keep_writing(process))
    if process.exited:  # Called from an exit handler that runs after ours, so write now.
        write()


def start() -> None:
    """Begin leaving this process's report in the data directories."""
    global _started
    if not _started:
        _started = True
        atexit.register(finish)
        note_version("python", sys.version.split()[0])


def _after_fork() -> None:
    global _process
    _process = _Process()


os.register_at_fork(after_in_child=_after_fork)


def _keep_writing(process: _Process) -> None:
    written_at, written_under = 0.0, None
    while not process.exited:
        in_force = (policy.current(), policy.problem())
        if process.changed or in_force != written_under or time.monotonic() - written_at >= HEARTBEAT:
            written_at, written_under = time.monotonic(), in_force
            write()
        time.sleep(WRITE_INTERVAL)


def finish() -> None:
    """Write the last report of a process that is about to end."""
    if _process.has_writer:
        _process.exited = True
        write()


def write() -> None:
    """Write the report now, if `start` has been called."""
    process = _process
    # The timeout keeps a hung volume, with the writer thread stuck in it, from holding up the agent's exit.
    if not _started or not process.writing.acquire(timeout=2):
        return
    try:
        with process.counting:
            process.changed = False
            data = json.dumps(_document(process)).encode()
            directories = directories_for(_places)
        for directory in directories:
            process.file.write_into(directory, data)
    except Exception:
        log.debug("learnpolicy could not write its report", exc_info=True)
    finally:
        process.writing.release()


def _document(process: _Process) -> dict[str, Any]:
    in_force = policy.current()
    reason, flushed_at, detail = process.last_flush
    if reason == "completed" and process.failing:
        reason, detail = next(iter(process.failing.values()))
    return {
        "format": FORMAT,
        "host": os.uname().nodename,
        "pid": os.getpid(),
        "startedAt": round(process.started_at, 3),
        "updatedAt": round(time.time(), 3),
        "exited": process.exited,
        "versions": _versions,
        "revision": in_force.revision,
        "policyProblem": policy.problem(),
        "hooks": _hooks,
        "places": [vars(place) for place in _places],
        "evictions": process.evictions,
        "notes": process.notes,
        "agents": _agents,
        "flushEnabled": in_force.flush.get("enabled", _flush_in_code),
        "flushes": process.flushes,
        "lastFlush": reason,
        "lastFlushAt": round(flushed_at, 3),
        "lastFlushDetail": detail,
        "flushTokens": process.flush_tokens,
        "factsRefused": process.refusals,
        "recalls": process.recalls,
        "turnsGivenUp": process.given_up[0],
        "lastGivenUpAt": round(process.given_up[1], 3),
        "turnsOverdue": process.overdue,
    }
