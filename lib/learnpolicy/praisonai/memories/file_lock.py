"""The lock that takes the place of FileMemory's own, under which FileMemory does all its work.

Ours also keeps other processes out and first brings the cache up to date, so that nothing is saved over another's
write, and nothing erased or expired is returned or written back.
"""

from __future__ import annotations

import contextlib
import logging
import os
import threading
import time
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from learnpolicy import durable, lock, policy
from learnpolicy.memory.files import LOCK, NAMES, MemoryFile
from learnpolicy.retention import NEVER, Limits
from learnpolicy.store.reading import stamp
from learnpolicy.store.records import created

log = logging.getLogger("learnpolicy")


def age_limit() -> Limits:
    return Limits(max_age_days=policy.current().max_age_days)


def _remove_if_empty(directory: Path) -> None:
    with contextlib.suppress(OSError):
        directory.rmdir()


class _Directory:
    """What the FileMemory objects of one user share in a process."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.mutex = threading.RLock()
        self.depth = 0
        self.held = contextlib.ExitStack()


_directories: weakref.WeakValueDictionary[Path, _Directory] = weakref.WeakValueDictionary()
_directories_mutex = threading.Lock()


class MemoryLock:
    """Re-entrant, like the lock whose place it takes."""

    def __init__(self, memory: Any) -> None:
        path = Path(os.path.abspath(memory.user_path))
        with _directories_mutex:
            self._directory = _directories.setdefault(path, _Directory(path))
        self._memory = weakref.ref(memory)
        self._sources = [MemoryFile(path, name) for name in NAMES]
        self._loaded: dict[Path, tuple[int, ...]] | None = None
        self._pruned: object = None
        self._oldest = NEVER
        self.hiding = False
        """Expired items could not be archived, and are only left out of the cache."""
        self.has_others_out = False
        """Whether the file lock is held, which keeps other processes out."""

    def acquire(self, blocking: bool = True, timeout: float = -1) -> bool:
        directory, started = self._directory, time.monotonic()
        if not directory.mutex.acquire(blocking, timeout):
            return False
        directory.depth += 1
        try:
            if directory.depth == 1:
                patience = lock.TIMEOUT if timeout < 0 else max(0, timeout - (time.monotonic() - started))
                directory.held.enter_context(self._entered(patience if blocking else 0))
        except BaseException as error:
            self.release()
            if isinstance(error, lock.LockTimeout) and (timeout >= 0 or not blocking):
                return False
            raise
        return True

    def release(self) -> None:
        directory = self._directory
        directory.depth -= 1
        try:
            if not directory.depth:
                directory.held.close()
        finally:
            directory.mutex.release()

    __enter__ = acquire

    def __exit__(self, *exception: object) -> None:
        self.release()

    @contextlib.contextmanager
    def _entered(self, patience: float) -> Iterator[None]:
        was_hiding, limits = self.hiding, age_limit()
        self._expire(limits)
        with contextlib.ExitStack() as stack:
            stack.callback(_remove_if_empty, self._directory.path)
            try:
                self._keep_others_out(stack, patience)
            except lock.LockTimeout:
                raise
            except OSError:
                pass  # The directory cannot be written. Reads still work, and a write reports it.
            stamps = self._stamps()
            if stamps != self._loaded or was_hiding or self.hiding:
                self._reload(limits)
                self._loaded = stamps
            yield

    def _keep_others_out(self, stack: contextlib.ExitStack, patience: float) -> None:
        """Take the file lock. If an erasure has removed the directory, it is created again to hold the lock."""
        path = self._directory.path
        while True:
            try:
                stack.enter_context(lock.FileLock(path / LOCK, patience))
                break
            except FileNotFoundError:
                # Another process may remove it again before it is synced.
                with contextlib.suppress(FileNotFoundError):
                    durable.make_directories(path)
                if not path.parent.is_dir():
                    raise
        self.has_others_out = True
        stack.callback(setattr, self, "has_others_out", False)

    def note_saved(self, path: Path) -> None:
        """The cache has just been written to this file, and so need not be read from it again."""
        if self._loaded is not None and self.has_others_out:
            with contextlib.suppress(OSError):
                self._loaded = {**self._loaded, path: stamp(os.stat(path))}

    def _stamps(self) -> dict[Path, tuple[int, ...]]:
        stamps = {}
        for source in self._sources:
            with contextlib.suppress(OSError):
                stamps[source.path] = stamp(os.stat(source.path))
        return stamps

    def _expire(self, limits: Limits) -> None:
        was_hiding, self.hiding = self.hiding, False
        if not limits.max_age_days:
            return
        stamps = self._stamps()
        if stamps == self._pruned and self._oldest >= limits.created_before(time.time()):
            return
        try:
            times = [source.prune(limits).oldest for source in self._sources]
        except OSError as error:
            self.hiding, self._pruned = True, None
            if not was_hiding:
                log.warning("learnpolicy cannot archive expired memory: %s", os.strerror(error.errno or 0))
        else:
            self._pruned, self._oldest = stamps, min((oldest.timestamp() for oldest in times if oldest), default=NEVER)

    def _reload(self, limits: Limits) -> None:
        memory: Any = self._memory()
        memory._load_all()
        if self.hiding:
            cutoff = limits.created_before(time.time())
            memory._short_term = [item for item in memory._short_term if created(vars(item)) >= cutoff]
            memory._long_term = [item for item in memory._long_term if created(vars(item)) >= cutoff]
            memory._entities = {key: item for key, item in memory._entities.items() if created(vars(item)) >= cutoff}
            memory._summaries = [item for item in memory._summaries if created(item) >= cutoff]
