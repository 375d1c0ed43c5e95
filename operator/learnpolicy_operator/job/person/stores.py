"""A person's learn stores and file memory."""

import contextlib
import itertools
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from learnpolicy.durable import remove_file
from learnpolicy.layout import directory_name
from learnpolicy.memory.walk import find_memory
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.source import Source
from learnpolicy.store.walk import find_shared_stores, find_stores
from learnpolicy_operator.job import volume
from learnpolicy_operator.job.owners import Record, is_sqlite, label
from learnpolicy_operator.job.person.holding import Holding, as_records, whole_file
from learnpolicy_operator.job.run import Run

_SAVED = ("sessions", "checkpoints")


def find(run: Run, data: Path, user: str) -> Iterator[Holding]:
    on_error = run.unlistable("erase")
    sources = list(find_stores(data, user=user, on_error=on_error))
    for parts in directories(data, user):
        if volume.linked(data, *parts):
            run.out_of_reach(f"A symbolic link in {parts[0]}/ was not followed")
        elif parts[0] == "learn" and len(parts) > 3:
            sources += find_shared_stores(data.joinpath(*parts), on_error=on_error)
    if user == user.strip():
        sources += (source for source in find_memory(data, user=user, on_error=on_error) if not is_sqlite(source))
    elif "/" not in user and volume.entries(data, "memory", user.strip()):
        run.out_of_reach("File memory is shared with the same id without its leading or trailing spaces")
    for source in sources:
        yield Holding(label(source), source.path, partial(contents, source), source.remove)
    if _has_memory(user):
        for file in volume.files(data, "memory", user):
            if file.name.lstrip(".").startswith("config.json"):
                yield Holding("The settings of file memory", file, tuple, partial(remove_file, file))
        for file in (file for name in _SAVED for file in volume.files(data, "memory", user, name)):
            if file.suffix in (".json", ".tmp"):
                yield whole_file("A saved session or checkpoint of file memory", file)


def contents(source: Source) -> Iterator[tuple[str, Record]]:
    """A file that does not parse is given whole: it is held on the person all the same."""
    try:
        yield from zip(itertools.repeat("live"), source.records())
    except OSError as error:
        if error.errno:
            raise
        yield from as_records([source.path] if source.path.is_file() else volume.files(source.path))
    for file in (source.archive, *source.sealed()):
        try:
            yield from zip(itertools.repeat("archived"), source.archived(file))
        except DamagedArchive:
            yield from as_records([file])
    yield from as_records(source.quarantined())
    with contextlib.suppress(FileNotFoundError):
        yield from as_records(source.leftovers())


def _has_memory(user: str) -> bool:
    return user == user.strip() and directory_name(user) == user


def directories(data: Path, user: str) -> Iterator[tuple[str, ...]]:
    """The person's directories below `data`, innermost first."""
    if volume.linked(data, "learn"):
        yield ("learn",)
    for scope in volume.entries(data, "learn"):
        yield "learn", scope.name, directory_name(user)
        if "/" in user and all(len(part.encode()) <= 255 for part in user.split("/")):
            yield "learn", scope.name, *user.split("/")  # Stock PraisonAI makes a directory of each part.
    if _has_memory(user):
        for inner in ("episodic", *_SAVED):
            yield "memory", user, inner
        yield "memory", user


def remove_directories(run: Run, data: Path, user: str) -> None:
    """Their names are the user's id. Files that are not PraisonAI's stay, and are reported."""
    for parts in directories(data, user):
        if volume.linked(data, *parts):
            continue
        left = [entry for entry in volume.entries(data, *parts) if not entry.name.endswith(".lock")]
        # Below a learn directory, another directory is another person's: stock PraisonAI's alice/bob.
        if any(parts[0] == "memory" or not entry.is_dir(follow_symlinks=False) for entry in left):
            run.out_of_reach(
                f"The user's directory in {parts[0]}/ has links, files that are not PraisonAI's, or new writes"
            )
        with contextlib.suppress(OSError):
            data.joinpath(*parts).rmdir()


def name_shared(run: Run) -> None:
    for directory in run.store_paths:
        for source in find_shared_stores(directory, on_error=run.unlistable("erase")):
            if next(contents(source), None):
                run.out_of_reach(f"{source.path} is shared by all users, whose entries cannot be told apart")
