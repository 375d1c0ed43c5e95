"""Leaving a report in the data directories."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Iterable
from pathlib import Path

from learnpolicy import policy
from learnpolicy.report.reading import DIRECTORY, STALE_AFTER, ReportedLocation, read

MAX_FINISHED_REPORTS = 200

log = logging.getLogger("learnpolicy")


def directories_for(places: Iterable[ReportedLocation]) -> set[str]:
    used = [place.path for place in places if place.kind in ("learn", "memory") and place.backend == "file"]
    directories = {os.path.abspath(path) for path in policy.current().data_paths}
    directories.update(path for path in used if os.path.isdir(path))
    default_home = os.path.expanduser("~/.praisonai")
    if not os.environ.get("PRAISONAI_HOME") and not os.path.isdir(default_home):
        # PraisonAI prefers this directory once it exists: making it would hide the data of an agent that uses another.
        directories.discard(default_home)
    return directories


class ReportFile:
    """One process's report, under the same name in each data directory."""

    def __init__(self) -> None:
        self._name = f"{os.uname().nodename}.{os.getpid()}.{os.urandom(4).hex()}"
        self._tidied: set[str] = set()
        self._unwritable: set[str] = set()

    def write_into(self, data_directory: str, data: bytes) -> None:
        directory = Path(data_directory) / DIRECTORY
        temporary = directory / f"{self._name}.tmp"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            temporary.write_bytes(data)
            temporary.replace(directory / f"{self._name}.json")
            if data_directory not in self._tidied:
                self._tidied.add(data_directory)
                _tidy(directory)
        except OSError as error:
            with contextlib.suppress(OSError):
                temporary.unlink()
            if data_directory not in self._unwritable:
                self._unwritable.add(data_directory)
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
