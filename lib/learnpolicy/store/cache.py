"""The stores that this process keeps parsed, and the thread that writes their use counts."""

from __future__ import annotations

import atexit
import contextlib
import logging
import os
import threading
import time
from collections import OrderedDict
from pathlib import Path

from learnpolicy.store.learn import LearnFile

MAX_STORES = 256
MAX_BYTES = 32 << 20
"""Measured as file sizes; parsed, they take a few times that. The store last used is kept whatever its size."""
USES_WAIT = 4.0

_LOCK_WAIT = 1.0

log = logging.getLogger("learnpolicy")


class _Cache:
    def __init__(self) -> None:
        self.mutex = threading.RLock()
        self.files: OrderedDict[Path, LearnFile] = OrderedDict()
        self.used: dict[LearnFile, None] = {}
        self.has_writer = False
        self.warned = False


_cache = _Cache()


def file_at(path: Path) -> LearnFile:
    """Two objects for one path are safe, since the file lock is what keeps writers apart; one is only faster."""
    cache = _cache
    with cache.mutex:
        file = cache.files.get(path)
        if file is not None:
            cache.files.move_to_end(path)
            return file
        file = cache.files[path] = LearnFile(path)
        size = sum(other.size for other in cache.files.values())
        while len(cache.files) > MAX_STORES or (size > MAX_BYTES and len(cache.files) > 2):
            dropped = cache.files.popitem(last=False)[1]
            size -= dropped.size
            _release(dropped)
        return file


def _release(file: LearnFile) -> None:
    """Free a store's parsed entries. The object itself may live on until its use counts are written."""
    if file.mutex.acquire(blocking=False):
        try:
            file.forget()
        finally:
            file.mutex.release()


def write_uses_soon(file: LearnFile) -> None:
    cache = _cache
    with cache.mutex:
        cache.used[file] = None
        if not cache.has_writer:
            with contextlib.suppress(RuntimeError):  # No thread to be had: they are still written at exit.
                # Not a daemon, because a multiprocessing worker waits for its threads but runs no exit handlers.
                threading.Thread(target=_keep_writing, args=(cache,), name="learnpolicy-uses", daemon=False).start()
                cache.has_writer = True


def _keep_writing(cache: _Cache) -> None:
    main = threading.main_thread()
    while True:
        if main.is_alive():
            main.join(USES_WAIT)  # Returns early when the program ends.
        else:
            time.sleep(0.1)
        write_uses()
        with cache.mutex:
            # Daemon threads that go on reading must not keep this one, and so the process, alive.
            if not cache.used or not main.is_alive():
                cache.has_writer = False
                return


def write_uses() -> None:
    """Write all waiting use counts. Those that cannot be written wait for their store's next read or write."""
    cache = _cache
    with cache.mutex:
        files, cache.used = list(cache.used), {}
    for file in files:
        try:
            if file.uses and file.path.exists():  # Taking the lock would make an erased user's directory again.
                with file.change(timeout=_LOCK_WAIT):
                    pass
        except TimeoutError:
            with cache.mutex:
                cache.used[file] = None
        except OSError as error:
            if not cache.warned:
                cache.warned = True
                log.warning("learnpolicy cannot write use counts: %s", os.strerror(error.errno or 0))
        if cache.files.get(file.path) is not file:
            _release(file)


def _start_afresh() -> None:
    """A forked child must neither write its parent's uses again nor wait for its parent's threads."""
    global _cache
    _cache = _Cache()


os.register_at_fork(after_in_child=_start_afresh)
atexit.register(write_uses)
