"""Recall for an agent's turn: within a deadline, and with each person's index kept from one turn to the next."""

from __future__ import annotations

import contextvars
import copy
import threading
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import Future

from learnpolicy.flush.result import FlushError, describe
from learnpolicy.praisonai.memories.backends import FactBackend
from learnpolicy.praisonai.memories.backends.local import LocalBackend
from learnpolicy.recall import Recaller
from learnpolicy.recall.section import Scored

DEADLINE = 5.0
"""For a memory on another server."""
MAX_PEOPLE, MAX_FACTS = 256, 12_000
"""Limits on the facts that stay parsed and indexed. The latest person's stay, however many they have."""

_kept: OrderedDict[Hashable, tuple[Recaller, LocalBackend]] = OrderedDict()
_lock = threading.Lock()


def ranked(backend: FactBackend, message: str, earlier: Sequence[str] = ()) -> Iterable[Scored]:
    if not isinstance(backend, LocalBackend):
        return _within_deadline(Recaller(backend), message)
    with _lock:
        if backend.key not in _kept:
            # A copy, so that the cached facts do not stay alive with the longer-lived `backend`.
            reader = copy.copy(backend)
            _kept[backend.key] = (Recaller(reader), reader)
        _kept.move_to_end(backend.key)
        recaller = _kept[backend.key][0]
    facts = recaller._best_first(message, earlier)
    with _lock:
        total = sum(reader.cached for _, reader in _kept.values())
        while len(_kept) > MAX_PEOPLE or (total > MAX_FACTS and len(_kept) > 1):
            total -= _kept.popitem(last=False)[1][1].cached
    return facts


def _within_deadline(recaller: Recaller, message: str) -> list[Scored]:
    chosen: Future[list[Scored]] = Future()

    def work() -> None:
        try:
            chosen.set_result(list(recaller._best_first(message)))
        except BaseException as error:  # Also a native library's panic.
            chosen.set_exception(FlushError(describe(error)))

    # A daemon, unlike an executor's thread, does not hold up the process's exit when a server never answers.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="recall", daemon=True).start()
    return chosen.result(DEADLINE)
