"""Finding things on the volume, and keeping two runs apart. Symbolic links are never followed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from learnpolicy.durable import make_directories
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy.lock import FileLock, LockTimeout
from learnpolicy.memory.walk import find_memory
from learnpolicy.store.source import Source
from learnpolicy.store.walk import find_shared_stores, find_stores
from learnpolicy_operator.api.result import Step
from learnpolicy_operator.job.errors import Failure
from learnpolicy_operator.job.run import Run

LOCK_SECONDS = 300


def sources(run: Run, step: Step) -> Iterator[tuple[Path, Source]]:
    """Every store and memory, each with the directory in which it was found."""
    on_error = run.unlistable(step)
    for data in run.paths:
        for find in (find_stores, find_memory):
            for source in find(data, on_error=on_error):
                yield data, source
    for directory in run.store_paths:
        for source in find_shared_stores(directory, on_error=on_error):
            yield directory, source


def entries(root: Path, *parts: str) -> list[os.DirEntry[str]]:
    """What a directory below `root` holds, by name. Nothing if it is absent, or if a link leads to it."""
    if linked(root, *parts):
        return []
    try:
        with os.scandir(root.joinpath(*parts)) as found:
            return sorted(found, key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return []


def files(root: Path, *parts: str) -> list[Path]:
    return [Path(entry.path) for entry in entries(root, *parts) if entry.is_file(follow_symlinks=False)]


def linked(root: Path, *parts: str) -> bool:
    return any(os.path.islink(root.joinpath(*parts[: depth + 1])) for depth in range(len(parts)))


def own_directory(home: Path, *parts: str) -> Path:
    """A directory for files of our own, made if need be."""
    directory = home.joinpath(OWN_DIRECTORY, *parts)
    if linked(home, OWN_DIRECTORY, *parts):
        raise Failure("StoreFailed", f"{directory} is behind a symbolic link; replace the link with a directory")
    make_directories(directory)
    return directory


@contextmanager
def one_run_at_a_time(run: Run) -> Iterator[None]:
    """Otherwise a prune could ship, after an erasure, a batch that it had read before. Agents never take this lock."""
    with ExitStack() as locks:
        for home in sorted(home.resolve() for home in run.homes if home.is_dir() and not run.task.dry_run):
            run.progress("Waiting for another run to finish")
            try:
                locks.enter_context(FileLock(own_directory(home) / "run", timeout=LOCK_SECONDS))
            except LockTimeout:
                raise Failure("VolumeBusy", f"Another run is working on {home}; run again", retry=True) from None
        yield
