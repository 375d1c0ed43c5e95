"""Recall from one person's memory."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter, is_
from typing import Any, TypeVar

from learnpolicy import policy, report
from learnpolicy.fact import Fact
from learnpolicy.flush.result import describe
from learnpolicy.recall import section
from learnpolicy.recall.ranker import Ranker, best_first
from learnpolicy.retention import Limits

CANDIDATES = 100

Found = TypeVar("Found")

log = logging.getLogger("learnpolicy.recall")


class Recaller:
    """Recalls from the memory that a `Flusher` writes to.

    If the memory has `facts() -> Iterable[str]`, giving all of them, they are ranked here. Otherwise its
    `search(query, limit)` ranks them. A text is dated if it is a `Fact`, as those given to `commit` are.
    """

    def __init__(self, memory: Any) -> None:
        self._memory = memory
        self._ranker = Ranker()
        self._given: list[str] = []
        self._facts: tuple[Fact, ...] = ()
        self._texts: tuple[str, ...] = ()
        self._ranking = threading.Lock()

    def recall(self, message: str, max_tokens: int = policy.DEFAULT_RECALL_TOKENS) -> str:
        """Text for a prompt: the facts that best match `message`, dated, oldest first.

        It is empty if there are none, or if the memory fails. A failure is logged and counted, and never raised.
        """
        if not isinstance(message, str):
            raise TypeError(f"message must be a string, not {type(message).__name__}")
        if type(max_tokens) is not int or max_tokens < 1:
            raise ValueError("max_tokens must be a whole number, 1 or more")
        facts = attempted(lambda: section.choose(self._best_first(message), max_tokens))
        if facts is not None:
            report.count_recall("recalled" if facts else "empty")
        return section.render(facts or [])

    def _best_first(
        self, message: str, earlier: Sequence[str] = (), limit: int = CANDIDATES
    ) -> Iterable[section.Scored]:
        """Under an age limit a fact with no date is left out too, as it may be past it."""
        cutoff = Limits(max_age_days=policy.current().max_age_days).created_before(time.time())
        everything = getattr(self._memory, "facts", None)
        if callable(everything):
            ranked = self._ranked(list(everything()), message, earlier)
        else:
            ranked = ((fact, 1.0) for fact in _as_facts(self._memory.search(message, limit)))
        return ((fact, score) for fact, score in ranked if fact.said_at >= cutoff and fact)

    def _ranked(self, texts: list[str], message: str, earlier: Sequence[str]) -> Iterable[section.Scored]:
        with self._ranking:
            # Compared by identity, because a fact with a new date still equals the old one as a string.
            if len(texts) != len(self._given) or not all(map(is_, texts, self._given)):
                self._given, self._facts = texts, tuple(sorted(_as_facts(texts), key=attrgetter("said_at")))
                self._texts = tuple(fact.with_cues for fact in self._facts)
            facts, scores = self._facts, self._ranker.scores(self._texts, message, earlier)
        return ((facts[at], scores[at]) for at in best_first(scores))


def attempted(recall: Callable[[], Found]) -> Found | None:
    """None if it failed, which is logged and counted."""
    try:
        return recall()
    except Exception as error:
        log.warning("Recall failed: %s. The turn goes on without it", describe(error))
        report.count_recall("failed")
        return None


def _as_facts(texts: Iterable[str]) -> Iterable[Fact]:
    return (text if isinstance(text, Fact) else Fact(text) for text in texts)
