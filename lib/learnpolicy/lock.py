"""A lock between processes that stock PraisonAI respects, and that a dead holder does not keep.

PraisonAI's lock is a marker, `<file>.lock`: made exclusively, removed on release, and broken when ten seconds old.
Ours is the same marker with a flock on it, which the kernel drops when the holder dies. It is made with the sticky bit,
so there is no instant at which a marker of ours looks like one of PraisonAI's, which never has a flock.
On NFS, any call on a marker that another client has removed may fail with ESTALE, which means that the marker is gone.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import stat
import threading
import time
from pathlib import Path

STALE_AFTER = 10.0
TIMEOUT = 60.0

_HEARTBEAT = 2.0
_OUR_MODE = stat.S_ISVTX | 0o666


class LockTimeout(TimeoutError):
    """Another holder kept the lock for longer than the caller would wait."""


class FileLock:
    """Holds `<path>.lock`. Not re-entrant. A timeout of 0 tries once."""

    def __init__(self, path: Path, timeout: float = TIMEOUT) -> None:
        self._marker = f"{path}.lock"
        self._timeout = timeout
        self._descriptor = -1

    def __enter__(self) -> FileLock:
        deadline = time.monotonic() + self._timeout
        while not self._take():
            # After clearing an abandoned marker, try again even past the deadline, so that a timeout of 0 can succeed.
            # STALE_AFTER bounds that, for a mount that keeps answering ESTALE.
            if self._clear_abandoned() and time.monotonic() < deadline + STALE_AFTER:
                continue
            if time.monotonic() >= deadline:
                raise LockTimeout(f"another process has held {self._marker} for {self._timeout:g} s; try again later")
            # A pause that grew with the wait would starve whoever has waited longest.
            time.sleep(0.001 + os.urandom(1)[0] / 64_000)
        return self

    def __exit__(self, *exception: object) -> None:
        if not _holdings.discard(self):  # A forked child: the lock is its parent's.
            return
        try:
            # A failure to remove the marker is harmless: once its flock is gone, the next taker clears it.
            with contextlib.suppress(OSError):
                if self._is_marker(self._descriptor):
                    os.unlink(self._marker)
        finally:
            _close(self._descriptor)

    def _take(self) -> bool:
        try:
            descriptor = os.open(self._marker, os.O_RDWR | os.O_CREAT | os.O_EXCL, _OUR_MODE)
        except FileExistsError:
            return False
        try:
            # Until the flock is on, a waiter may take the marker for abandoned and clear it.
            if _flock(descriptor) and self._is_marker(descriptor):
                self._descriptor = descriptor
                _holdings.add(self)
                return True
        except BaseException as error:
            _holdings.discard(self)
            if not _is_gone(error):
                _close(descriptor)
                raise
        _close(descriptor)
        return False

    def _clear_abandoned(self) -> bool:
        """Remove a marker whose holder is dead. True if there is none any longer."""
        flags = os.O_NOFOLLOW | os.O_NONBLOCK
        try:
            try:
                descriptor = os.open(self._marker, os.O_RDWR | flags)  # NFS locks only what is open for writing.
            except PermissionError:
                descriptor = os.open(self._marker, os.O_RDONLY | flags)
        except OSError as error:
            if _is_gone(error):
                return True
            raise
        try:
            status = os.fstat(descriptor)
            provable = status.st_mode & stat.S_ISVTX or abs(time.time() - status.st_mtime) > STALE_AFTER
            if not (provable and _flock(descriptor)):
                return False
            if self._is_marker(descriptor):
                os.unlink(self._marker)
            return True
        except OSError as error:
            if _is_gone(error):
                return True
            raise
        finally:
            _close(descriptor)

    def _is_marker(self, descriptor: int) -> bool:
        return os.path.samestat(os.fstat(descriptor), os.lstat(self._marker))


def _is_gone(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOENT, errno.ESTALE)


def _close(descriptor: int) -> None:
    with contextlib.suppress(OSError):  # Nothing was written to it, and it is closed whatever the answer.
        os.close(descriptor)


def _flock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


class _Holdings:
    """The locks that this process holds. One thread keeps their markers fresh, or stock PraisonAI would break them."""

    def __init__(self) -> None:
        self._locks: set[FileLock] = set()
        self._mutex = threading.RLock()
        self._beating = False

    def add(self, lock: FileLock) -> None:
        with self._mutex:
            self._locks.add(lock)
            if not self._beating:
                with contextlib.suppress(RuntimeError):  # No thread starts while the interpreter shuts down.
                    threading.Thread(target=self._beat, name="learnpolicy-lock", daemon=True).start()
                    self._beating = True

    def discard(self, lock: FileLock) -> bool:
        with self._mutex:
            held = lock in self._locks
            self._locks.discard(lock)
            return held

    def _beat(self) -> None:
        while True:
            time.sleep(_HEARTBEAT)
            with self._mutex:
                if not self._locks:
                    self._beating = False
                    return
                for lock in list(self._locks):
                    with contextlib.suppress(OSError):
                        os.utime(lock._descriptor)

    def leave_to_parent(self) -> None:
        """A child that kept these descriptors would keep its parent's locks alive after the parent's death."""
        for lock in self._locks:
            os.close(lock._descriptor)
        self._locks, self._mutex, self._beating = set(), threading.RLock(), False


_holdings = _Holdings()
os.register_at_fork(after_in_child=_holdings.leave_to_parent)
