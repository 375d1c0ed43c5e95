"""When facts were recalled. That only decides which is evicted first, so it is saved later, and may be lost."""

from __future__ import annotations

import atexit
import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

SAVE_AFTER = 30.0
MAX_STORES = 1000

Save = Callable[[Mapping[Any, float]], object]


class _Unsaved:
    def __init__(self) -> None:
        self._stores: dict[Path, tuple[Save, dict[Any, float]]] = {}
        self._lock = threading.Lock()
        self._scheduled = False

    def note(self, store: Path, ids: Iterable[Any], save: Save) -> None:
        with self._lock:
            if store in self._stores or len(self._stores) < MAX_STORES:
                self._stores.setdefault(store, (save, {}))[1].update(dict.fromkeys(ids, time.time()))
            if not self._scheduled:
                timer = threading.Timer(SAVE_AFTER, self.save)
                timer.name, timer.daemon = "learnpolicy-recalls", True
                with contextlib.suppress(RuntimeError):
                    timer.start()
                    self._scheduled = True

    def of(self, store: Path) -> dict[Any, float]:
        with self._lock:
            return dict(self._stores[store][1]) if store in self._stores else {}

    def save(self, seconds: float = SAVE_AFTER) -> None:
        until = time.monotonic() + seconds
        with self._lock:
            self._scheduled, stores = False, list(self._stores)
        for store in stores:
            with self._lock:
                found = self._stores.pop(store, None)
            if found and time.monotonic() < until:
                with contextlib.suppress(Exception):
                    found[0](found[1])


unsaved = _Unsaved()
atexit.register(unsaved.save, 1.0)
os.register_at_fork(after_in_child=unsaved.__init__)  # type: ignore[misc]
