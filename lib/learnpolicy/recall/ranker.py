"""Ranks texts against a message, in any script and with no dictionary. Nothing here touches a file or reads a clock.

A text is known by its terms: the first letters of each word, which stand in for its stem, and the runs of characters
in each word. Texts are scored by BM25, and each also gets a share of its neighbours' scores, because what was said
just before and after a match is often what the message is about.
"""

from __future__ import annotations

import functools
import math
from collections import defaultdict
from collections.abc import Sequence

from learnpolicy.words import STEM, words_in

MAX_MESSAGE_CHARACTERS = 4000
MAX_MESSAGE_TERMS = 96

_RUN = 4
_STEM_WEIGHT = 3.0
_SATURATION, _LENGTH_MATTERS = 1.2, 0.75
_EARLIER = (0.5, 0.25)
_NEXT, _NEXT_BUT_ONE = 0.25, 0.125


def _terms(text: str) -> set[str]:
    terms: set[str] = set()
    for word, is_whole in words_in(text):
        terms.update(_word_terms(word[:40]) if is_whole else (word,))
    return terms


@functools.lru_cache(maxsize=2048)
def _word_terms(word: str) -> tuple[str, ...]:
    padded = f" {word} "
    return (f"={word[:STEM]}", *(padded[at : at + _RUN] for at in range(len(padded) - _RUN + 1)))


def best_first(scores: Sequence[float]) -> list[int]:
    """Their positions. The later wins a tie."""
    return sorted(range(len(scores) - 1, -1, -1), key=scores.__getitem__, reverse=True)


class Ranker:
    """Keeps an index of the texts that it was last given, so that ranking much the same texts again is cheap."""

    def __init__(self) -> None:
        self._texts: Sequence[str] | None = None
        self._scales: list[tuple[int, float]] = []
        self._slots: dict[str, int] = {}
        self._lengths: list[int] = []
        self._holders: defaultdict[str, list[int]] = defaultdict(list)

    def rank(self, texts: Sequence[str], message: str, earlier: Sequence[str] = ()) -> list[int]:
        """The positions of all `texts`, the best first. They are given oldest first, and the later wins a tie.

        The last two of the `earlier` messages count too, for less.
        """
        return best_first(self.scores(texts, message, earlier))

    def scores(self, texts: Sequence[str], message: str, earlier: Sequence[str] = ()) -> list[float]:
        """What `rank` orders the texts by. Scores compare only within one call."""
        if texts is not self._texts or not isinstance(texts, tuple):
            self._texts, self._scales = texts, self._index(texts)
        matches = self._match(message)
        for weight, before in zip(_EARLIER, reversed(earlier), strict=False):
            matches = [now + weight * then for now, then in zip(matches, self._match(before), strict=True)]
        own = [0.0, 0.0, *[matches[slot] * scale for slot, scale in self._scales], 0.0, 0.0]
        around = zip(own, own[1:], own[2:], own[3:], own[4:], strict=False)
        return [score + _NEXT * (b + c) + _NEXT_BUT_ONE * (a + d) for a, b, score, c, d in around]

    def _index(self, texts: Sequence[str]) -> list[tuple[int, float]]:
        """Each text's slot, and how much its length lowers its score."""
        # A text that is no longer given keeps its slot, until such texts are many enough to skew the weights.
        if len(self._slots) > len(texts) * 1.1 + 10:
            self._slots, self._lengths, self._holders = {}, [], defaultdict(list)
        slots = self._slots
        for text in [text for text in texts if text not in slots]:
            if (slot := slots.setdefault(text, len(slots))) == len(self._lengths):
                terms = _terms(text)
                self._lengths.append(len(terms))
                for term in terms:
                    self._holders[term].append(slot)
        lengths = self._lengths
        average = sum(lengths) / max(len(lengths), 1) or 1
        base, slope = 1 + _SATURATION * (1 - _LENGTH_MATTERS), _SATURATION * _LENGTH_MATTERS / average
        return [(slot, 1 / (base + slope * lengths[slot])) for slot in map(slots.__getitem__, texts)]

    def _match(self, message: str) -> list[float]:
        """For each slot, the weight of the terms that it shares with the message. Only the rarest terms count."""
        if len(message) > MAX_MESSAGE_CHARACTERS:  # The question stands before or after whatever was pasted.
            message = f"{message[: MAX_MESSAGE_CHARACTERS // 2]} {message[-MAX_MESSAGE_CHARACTERS // 2 :]}"
        count, matches = len(self._lengths), [0.0] * len(self._lengths)
        known = sorted((len(self._holders[term]), term) for term in _terms(message) if term in self._holders)
        for holders, term in known[:MAX_MESSAGE_TERMS]:
            weight = math.log(1 + (count - holders + 0.5) / (holders + 0.5)) * (_STEM_WEIGHT if term[0] == "=" else 1)
            for slot in self._holders[term]:
                matches[slot] += weight
        return matches
