"""Facts that say one thing in other words. Nothing here touches a file or reads a clock.

A topic is two words side by side that end a short fact, with that fact's names and numbers. Short facts that hold a
topic restate each other if there are many of them. Leaving out a fact costs more than repeating one, so a few that look
alike all count, and so do any number that begin alike, such as "does not eat pork" and "does not eat eggs".
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable
from itertools import pairwise

from learnpolicy.words import STEM, names_in, words_in

_MAX_WORDS, _MANY = 7, 5

Topic = tuple[str, str, frozenset[str]]


@functools.lru_cache(maxsize=4096)
def _pairs(text: str) -> tuple[Topic, ...]:
    stems = [word.removesuffix("s")[:STEM] for word, is_whole in words_in(text) if is_whole and word != "user"]
    if len(stems) > _MAX_WORDS:
        return ()
    names = frozenset(names_in(text))
    return tuple((*pair, names) for pair in pairwise(stems))


class Restatements:
    def __init__(self, facts: Iterable[str]) -> None:
        pairs = [each for fact in facts if (each := _pairs(str(fact)))]
        holders = Counter(pair for each in pairs for pair in each)
        self._topics = {each[-1]: holders[each[-1]] for each in pairs if holders[each[-1]] >= _MANY}

    def topic_of(self, fact: str) -> Topic | None:
        """What it has in common with the most others. None if it restates nothing."""
        held = (pair for pair in _pairs(str(fact)) if pair in self._topics) if self._topics else ()
        return max(held, key=self._topics.__getitem__, default=None)
