"""What can go wrong with a store."""

from __future__ import annotations

import contextlib
import errno
from collections.abc import Iterator
from pathlib import Path

from learnpolicy import report

_REMEDIES = {
    errno.ENOSPC: "free some space or grow the volume",
    errno.EDQUOT: "free some space or raise the quota",
    errno.EROFS: "mount the volume read-write",
    errno.EACCES: "give this user access to the directory and its files",
}


class StoreError(OSError):
    """A store could not be read or written. What it held before is intact."""


class DamagedArchive(StoreError):
    """An archive is not a JSON array."""


class TooLarge(StoreError):
    """A live file is over the size limit."""


def explained(action: str, path: Path, error: OSError) -> StoreError:
    remedy = _REMEDIES.get(error.errno or 0, "check the volume")
    return StoreError(error.errno, f"cannot {action} {path}: {error.strerror}; {remedy}")


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the operating system's errors into ones that name the store and the remedy."""
    try:
        yield
    except OSError as error:
        if isinstance(error, StoreError) or error.errno is None:
            raise
        report.note("writeErrors")
        raise explained("write", path, error) from error
