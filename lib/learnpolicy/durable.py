"""File operations that survive a crash, and leave files usable by the agent that owns them."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path


def write_atomic(
    path: Path, data: bytes | Iterable[bytes], *, like: Path | None = None, mode: int = 0o600, sync: bool = True
) -> None:
    """Replace a file whole. It keeps the owner and mode of the file replaced, else takes those of `like`."""
    temporary = temporary_name(path)
    try:
        with created(temporary, like=[path, like] if like else [path], mode=mode) as descriptor:
            for chunk in [data] if isinstance(data, bytes) else data:
                write_all(descriptor, chunk)
            if sync:
                os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
    if sync:
        sync_directory(path.parent)


def temporary_name(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")


@contextlib.contextmanager
def created(path: Path, *, like: Iterable[Path], mode: int = 0o600) -> Iterator[int]:
    """Open a new file, with the owner and mode of the first regular file in `like`."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    try:
        model = next(filter(None, map(_regular, like)), None)
        if model:
            _imitate(descriptor, model, stat.S_IMODE(model.st_mode))
        elif os.geteuid() == 0:
            _imitate(descriptor, os.stat(path.parent), mode)
        yield descriptor
    finally:
        os.close(descriptor)


def _regular(path: Path) -> os.stat_result | None:
    try:
        status = os.lstat(path)
    except FileNotFoundError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _imitate(descriptor: int, owner: os.stat_result, mode: int) -> None:
    """Set a file's owner and mode, so that the agent can use what a Job wrote. Some volumes do not allow that."""
    status = os.fstat(descriptor)
    if (status.st_uid, status.st_gid) != (owner.st_uid, owner.st_gid):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner.st_uid if os.geteuid() == 0 else -1, owner.st_gid)
    if stat.S_IMODE(status.st_mode) != mode:
        with contextlib.suppress(OSError):
            os.fchmod(descriptor, mode)


def write_all(descriptor: int, data: bytes) -> None:
    """Write until nothing is left, because a disk that is filling up can take part of a write without an error."""
    rest = memoryview(data)
    while rest:
        rest = rest[os.write(descriptor, rest) :]


def make_directories(path: Path) -> None:
    """Make a directory and its parents. Those that root makes take their parent's owner and mode."""
    if path.is_dir():
        return
    make_directories(path.parent)
    try:
        os.mkdir(path)
    except FileExistsError:
        if not path.is_dir():
            raise
    else:
        parent = os.stat(path.parent)
        # A directory open to all, such as /tmp or a new volume, says nothing about who should own what is in it.
        if os.geteuid() == 0 and (parent.st_uid or not parent.st_mode & stat.S_IWOTH):
            with _directory(path, os.O_NOFOLLOW) as descriptor:
                _imitate(descriptor, parent, stat.S_IMODE(parent.st_mode))
    sync_directory(path.parent)


def remove_file(path: Path) -> bool:
    """Remove a file for good. False if it was not there."""
    try:
        os.unlink(path)
    except FileNotFoundError:
        return False
    sync_directory(path.parent)
    return True


def sync_directory(path: Path) -> None:
    with _directory(path) as descriptor:
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # SMB and some FUSE volumes cannot sync a directory.
                raise


@contextlib.contextmanager
def _directory(path: Path, flags: int = 0) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
