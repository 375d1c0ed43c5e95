"""Walking a data directory, and removing the directories in it that are named after a person."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from learnpolicy.layout import OnError
from learnpolicy_operator.backends.protocols import OutOfReach
from learnpolicy_operator.run import volume

Parts = tuple[str, ...]
"""A directory below a data directory."""

T = TypeVar("T")


def walked(walk: Callable[[OnError], Iterable[T]]) -> Iterator[T | OutOfReach]:
    """What a walk finds, and then each directory that it could not list."""
    errors: list[OSError] = []
    yield from walk(errors.append)
    yield from (OutOfReach("A directory on the volume", error) for error in errors)


def links(data: Path, directories: Iterable[Parts]) -> Iterator[OutOfReach]:
    for parts in directories:
        if volume.linked(data, *parts):
            yield OutOfReach(f"A symbolic link in {parts[0]}/ was not followed")


def remove_empty(data: Path, directories: Iterable[Parts], *, nested_users: bool = False) -> Iterator[OutOfReach]:
    """Remove the directories that are empty, and report those that still hold files.

    With `nested_users`, a subdirectory belongs to another person, and is not reported.
    """
    for parts in directories:
        if volume.linked(data, *parts):
            continue
        left = [entry for entry in volume.entries(data, *parts) if not entry.name.endswith(".lock")]
        if any(not (nested_users and entry.is_dir(follow_symlinks=False)) for entry in left):
            yield OutOfReach(
                f"The user's directory in {parts[0]}/ has links, files that are not PraisonAI's, or new writes"
            )
        with contextlib.suppress(OSError):
            data.joinpath(*parts).rmdir()
