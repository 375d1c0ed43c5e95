"""Recall for an agent's turn: within a deadline, and with each person's index kept from one turn to the next."""

from __future__ import annotations

import contextvars
import copy
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from concurrent.futures import Future
from itertools import chain, zip_longest

from learnpolicy.flush.result import FlushError, describe
from learnpolicy.praisonai.memories.backends import FactBackend
from learnpolicy.praisonai.memories.backends.local import LocalBackend
from learnpolicy.recall import Recaller
from learnpolicy.recall.ranker import Ranker, best_first
from learnpolicy.recall.section import Scored

DEADLINE = 5.0
"""For a memory on another server."""
CANDIDATES = 500
"""How many facts such a memory is asked for. Its search knows no cues, so it may put the best far down."""
MAX_PEOPLE, MAX_FACTS = 256, 12_000
"""Limits on the facts that stay parsed and indexed. The latest person's stay, however many they have."""

_kept: OrderedDict[Hashable, tuple[Recaller, LocalBackend]] = OrderedDict()
_lock = threading.Lock()


def ranked(backend: FactBackend, message: str, earlier: Sequence[str] = ()) -> Iterable[Scored]:
    if not isinstance(backend, LocalBackend):
        return _within_deadline(lambda: _in_turns(backend, message, earlier))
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


def _in_turns(backend: FactBackend, message: str, earlier: Sequence[str]) -> list[Scored]:
    """The memory's order and ours take turns. Its search may know meaning, and ours knows cues and earlier messages."""
    found = list(Recaller(backend)._best_first(message, limit=CANDIDATES))
    dated = sorted(found, key=lambda each: each[0].said_at)
    scores = Ranker().scores(tuple(fact.with_cues for fact, _ in dated), message, earlier)
    matching = (dated[at] for at in best_first(scores) if scores[at] > 0)
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(found, matching)))))


def _within_deadline(rank: Callable[[], list[Scored]]) -> list[Scored]:
    chosen: Future[list[Scored]] = Future()

    def work() -> None:
        try:
            chosen.set_result(rank())
        except BaseException as error:  # Also a native library's panic.
            chosen.set_exception(FlushError(describe(error)))

    # A daemon, unlike an executor's thread, does not hold up the process's exit when a server never answers.
    threading.Thread(target=contextvars.copy_context().run, args=(work,), name="recall", daemon=True).start()
    return chosen.result(DEADLINE)
