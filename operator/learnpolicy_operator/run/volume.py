"""Finding things on the volume. Symbolic links are never followed."""

import os
import tempfile
from pathlib import Path

from learnpolicy.durable import make_directories
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy_operator.run.errors import Failure, is_full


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


def has_room(directory: Path, size: int) -> bool:
    """It tries, since free space says nothing of a quota. Only a full volume makes it False."""
    try:
        with tempfile.TemporaryFile(dir=directory, buffering=0) as file:
            written = file.write(os.urandom(size))
            os.fsync(file.fileno())
    except OSError as error:
        return not is_full(error)
    return written == size


def own_directory(home: Path, *parts: str) -> Path:
    """A directory for files of our own, made if need be."""
    directory = home.joinpath(OWN_DIRECTORY, *parts)
    if linked(home, OWN_DIRECTORY, *parts):
        raise Failure("StoreFailed", f"{directory} is behind a symbolic link; replace the link with a directory")
    make_directories(directory)
    return directory
