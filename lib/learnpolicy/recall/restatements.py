"""Facts that say one thing in other words. Nothing here touches a file or reads a clock.

They are short, have two words side by side in common, and differ in no name or number.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping
from itertools import pairwise

from learnpolicy.fact import Fact
from learnpolicy.words import STEM, names_in, words_in

MAX_ALIKE = 2
"""More than one, because "likes window seats" and "hates window seats" look alike too."""

_MAX_WORDS = 7

_Topic = tuple[str, str, frozenset[str]]


@functools.lru_cache(maxsize=4096)
def _topics(text: str) -> tuple[_Topic, ...]:
    stems = [word.removesuffix("s")[:STEM] for word, is_whole in words_in(text) if is_whole and word != "user"]
    names = frozenset(names_in(text))
    named = {name.removesuffix("s")[:STEM] for name in names}
    return (
        tuple((*pair, names) for pair in pairwise(stems) if named.isdisjoint(pair)) if len(stems) <= _MAX_WORDS else ()
    )


class Restatements:
    def __init__(self) -> None:
        self._keys: defaultdict[_Topic, set[str]] = defaultdict(set)

    def add(self, key: str, fact: Fact) -> None:
        for topic in _topics(str(fact)):
            self._keys[topic].add(key)

    def oldest_rival(self, fact: Fact, chosen: Mapping[str, Fact]) -> str:
        """If enough of the chosen facts already say this, the key of the oldest. Otherwise ""."""
        for topic in _topics(str(fact)):
            if len(rivals := self._keys.get(topic, set()) & chosen.keys()) >= MAX_ALIKE:
                return min(rivals, key=lambda key: chosen[key].said_at)
        return ""
