"""Reading a live file, and knowing cheaply whether it has changed since."""

from __future__ import annotations

import os
import stat
import time
from pathlib import Path
from typing import NamedTuple

from learnpolicy.store.errors import StoreError, TooLarge, explained

MAX_FILE_BYTES = 256 << 20


class Version(NamedTuple):
    """What a file looked like when it was read or written."""

    stamp: tuple[int, ...] = ()
    digest: int | None = None
    """The content's hash, kept while the file is so new that another write could leave the same stamp."""


ABSENT = Version()


def stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns


def is_settled(time_ns: int) -> bool:
    """Whether a write from now on would get another time than this one from the volume's clock."""
    return abs(time.time_ns() - time_ns) > (50_000_000 if time_ns % 1_000_000_000 else 2_100_000_000)


def too_large(path: Path) -> TooLarge:
    return TooLarge(f"{path} is larger than the limit of {MAX_FILE_BYTES >> 20} MiB; split it or move it away")


def read_if_changed(path: Path, known: Version | None) -> tuple[Version, bytes | None]:
    """A file's version, with its bytes unless they are those of `known`. An absent file is empty."""
    try:
        # Opening, unlike stat, makes NFS ask the server. Without O_NONBLOCK a named pipe would hang the agent.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return ABSENT, None if known == ABSENT else b""
    except OSError as error:
        raise explained("read", path, error) from error
    try:
        status = os.fstat(descriptor)
        if known is not None and known == Version(stamp(status)):
            return known, None
        if not stat.S_ISREG(status.st_mode):
            raise StoreError(f"{path} is not a regular file; move it away")
        if status.st_size > MAX_FILE_BYTES:
            raise too_large(path)
        settled = is_settled(status.st_mtime_ns)
        with open(descriptor, "rb", buffering=0, closefd=False) as file:
            data = file.readall()
    finally:
        os.close(descriptor)
    unchanged = known is not None and known.digest is not None and known.digest == hash(data)
    return Version(stamp(status), None if settled else hash(data)), None if unchanged else data


def seal_version(descriptor: int, data: bytes) -> Version:
    """Give a file just written a time to the nanosecond, which no later file will share, and return its version."""
    now = time.time_ns() | 1
    try:
        os.utime(descriptor, ns=(now, now))
    except OSError:  # Some network volumes do not let a client set times.
        now = 0
    status = os.fstat(descriptor)
    return Version(stamp(status), None if status.st_mtime_ns == now else hash(data))
