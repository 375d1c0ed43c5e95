"""What this process has seen, left in the data directories for Jobs to read.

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
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from learnpolicy import policy

FORMAT = 1
DIRECTORY = Path(".learnpolicy", "reports")
WRITE_INTERVAL = 2.0
HEARTBEAT = 60.0
STALE_AFTER = 300.0
MAX_PLACES = 32
MAX_FINISHED_REPORTS = 200
MAX_BYTES = 1 << 18

WAITING = "waiting"
ATTACHED = "attached"

log = logging.getLogger("learnpolicy")


@dataclass(frozen=True)
class Place:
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
    places: list[Place]
    evictions: dict[str, int]
    notes: dict[str, int]
    agents: dict[str, int]
    flush_enabled: bool
    flushes: dict[str, int]
    last_flush: str
    last_flush_at: float
    last_flush_detail: str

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
)
_TABLES = {"versions": str, "hooks": str, "evictions": int, "notes": int, "agents": int, "flushes": int}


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
    for key, kind in _TABLES.items():
        values[key] = {name: kind(value) for name, value in document.get(key, {}).items()}
    places = [Place(*(str(row.get(key, "")) for key in ("kind", "backend", "path"))) for row in document.get("places")]
    return Report(file=file, places=places, **values)


@dataclass
class _Process:
    """What a forked child must not inherit: its parent's name, counts, thread and locks."""

    name: str = field(default_factory=lambda: f"{os.uname().nodename}.{os.getpid()}.{os.urandom(4).hex()}")
    started_at: float = field(default_factory=time.time)
    evictions: Counter[str] = field(default_factory=Counter)
    notes: Counter[str] = field(default_factory=Counter)
    flushes: Counter[str] = field(default_factory=Counter)
    last_flush: tuple[str, float, str] = ("", 0.0, "")
    # Reentrant, because a signal handler or a finalizer may record while this thread is recording.
    counting: threading.RLock = field(default_factory=threading.RLock)
    writing: threading.RLock = field(default_factory=threading.RLock)
    changed: bool = False
    exited: bool = False
    has_writer: bool = False
    tidied: set[str] = field(default_factory=set)
    unwritable: set[str] = field(default_factory=set)


_process = _Process()
_started = False
_versions: dict[str, str] = {}
_hooks: dict[str, str] = {}
_places: dict[Place, None] = {}
_agents: Counter[str] = Counter()
_flush_in_code = False


def count_evictions(reason: str, count: int = 1) -> None:
    with _recording() as process:
        process.evictions[reason] += count


def note(what: Literal["damagedFiles", "badRecords", "writeErrors", "generatedUserIds"], count: int = 1) -> None:
    with _recording() as process:
        process.notes[what] += count


def note_place(kind: Literal["learn", "storePath", "memory"], backend: str, path: str | os.PathLike[str] = "") -> None:
    """Record where data is kept. `path` is a data directory or a store path, never a user's own directory."""
    place = Place(kind, backend, os.path.abspath(path) if path else "")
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
        log.warning("learnpolicy could not attach to PraisonAI's %s (%s); that part runs as stock", name, state)


def note_version(name: str, version: str) -> None:
    with _recording():
        _versions[name] = version


def note_agent(*, obstacle: str, flush_enabled: bool) -> None:
    """Count an agent under what makes a flush pointless for it, or under "ready" if `obstacle` is empty."""
    global _flush_in_code
    with _recording():
        _agents[obstacle or "ready"] += 1
        _flush_in_code |= flush_enabled


def count_flush(reason: str, *, attempted: bool, detail: str = "") -> None:
    """Count an outcome. Only an attempt becomes the latest, so that a skipped turn does not hide a failing flush."""
    with _recording() as process:
        process.flushes[reason] += 1
        if attempted:
            process.last_flush = (reason, time.time(), detail[:200])


@contextlib.contextmanager
def _recording() -> Iterator[_Process]:
    process = _process
    with process.counting:
        yield process
        process.changed = True
        if _started and not process.has_writer:
            process.has_writer = True
            with contextlib.suppress(RuntimeError):  # No thread to be had: the report is still written at exit.
                threading.Thread(target=_keep_writing, args=(process,), name="learnpolicy-report", daemon=True).start()
    if process.exited:  # Another exit handler, running after ours.
        write()


def start() -> None:
    """Begin leaving this process's report in the data directories."""
    global _started
    if not _started:
        _started = True
        atexit.register(_finish)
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


def _finish() -> None:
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
            directories = _directories()
        for directory in directories:
            _write_into(directory, data, process)
    except Exception:
        log.debug("learnpolicy could not write its report", exc_info=True)
    finally:
        process.writing.release()


def _document(process: _Process) -> dict[str, Any]:
    in_force = policy.current()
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
        "lastFlush": process.last_flush[0],
        "lastFlushAt": round(process.last_flush[1], 3),
        "lastFlushDetail": process.last_flush[2],
    }


def _directories() -> set[str]:
    used = [place.path for place in _places if place.kind != "storePath" and place.backend == "file"]
    directories = {os.path.abspath(path) for path in policy.current().data_paths}
    directories.update(path for path in used if os.path.isdir(path))
    default_home = os.path.expanduser("~/.praisonai")
    if not os.environ.get("PRAISONAI_HOME") and not os.path.isdir(default_home):
        # PraisonAI prefers this directory once it exists: making it would hide the data of an agent that uses another.
        directories.discard(default_home)
    return directories


def _write_into(data_directory: str, data: bytes, process: _Process) -> None:
    directory = Path(data_directory) / DIRECTORY
    temporary = directory / f"{process.name}.tmp"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        temporary.write_bytes(data)
        temporary.replace(directory / f"{process.name}.json")
        if data_directory not in process.tidied:
            process.tidied.add(data_directory)
            _tidy(directory)
    except OSError as error:
        with contextlib.suppress(OSError):
            temporary.unlink()
        if data_directory not in process.unwritable:
            process.unwritable.add(data_directory)
            log.warning("learnpolicy cannot write its report in %s: %s", directory, error.strerror)


def _tidy(directory: Path) -> None:
    """Where no Job collects reports, a program that is started over and over must not fill the volume with them."""
    now = time.time()
    if len(os.listdir(directory)) <= MAX_FINISHED_REPORTS:
        return
    finished = [report.file for report in read(directory.parents[1]) if not report.alive(now)]
    for file in finished[:-MAX_FINISHED_REPORTS]:
        file.unlink(missing_ok=True)
    for file in directory.glob("*.tmp"):
        with contextlib.suppress(FileNotFoundError):
            if now - file.stat().st_mtime > STALE_AFTER:
                file.unlink()
