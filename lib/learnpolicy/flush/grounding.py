"""Whether a fact rests on what the user said. It cannot tell whether what they said is true."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from learnpolicy.flush.transcript import Utterance, questions_in, unescape
from learnpolicy.words import STEM, folded, names_in, words_in

MAX_CHARACTERS = 1000

_TOKEN = re.compile(r"[^\W_]+")
# Common in English, and rare in other languages.
_ENGLISH = re.compile(
    r"\b(?:the|and|my|our|your?|what|how|who|when|where|which|why|it|this|that|there|with|from|about|have|does|can"
    r"|could|should|would|need|like|tell|give|hello|thanks|please|I(?:'m| am))\b",
    re.IGNORECASE,
)
_SHORT_QUOTE = 4
_GAP = re.compile(r"\.\.\.|\u2026")
# The model is told to turn a relative day into a date, which the assistant may have done too.
_MONTH = "(?:January|February|March|April|May|June|July|August|September|October|November|December)"
_DATE = re.compile(
    rf"\d{{4}}-\d\d(?:-\d\d)?|(?:\d\d?\w* (?:of )?)?{_MONTH}(?: \d\d?\w*\b)?(?:,? \d{{4}})?|\b[A-Z]\w+day\b"
)
_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
_DIGITS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}


class Basis(NamedTuple):
    turn: int = -1
    """Which of the user's turns has its quote or, with none, the most of its words."""
    is_quoted: bool = False
    is_said: bool = True
    """The user's words have all that sets it apart, so it may give a stored fact a new date."""
    fault: str = ""
    """Why it is refused."""


def _tokens(text: str) -> list[str]:
    return [_DIGITS.get(token, token) for token in _TOKEN.findall(folded(text))]


def _roots(tokens: Iterable[str]) -> set[str]:
    """A name may be inflected or spelt out, as in "postgres" and "PostgreSQL". A number must be exact."""
    return {token[:STEM] if token.isalpha() else token for token in tokens}


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[: STEM - 1] for word, _ in words_in(text)} - {"user"}


class Ground:
    """The user's words include the questions that they answered, since "Yes." means nothing alone."""

    def __init__(self, turns: Sequence[Utterance], *, asks_for_quotes: bool) -> None:
        said = [turn.text for turn in turns if turn.role == "user"]
        answered = (asked for asked, answer in pairwise(turns) if answer.role == "user")
        own = " ".join([*said, *(each for turn in answered if turn.role != "user" for each in questions_in(turn.text))])
        replies = "\n".join(turn.text for turn in turns if turn.role != "user")
        self._said = [("".join(tokens), set(tokens)) for tokens in map(_tokens, said)]
        # Small models put facts into English, and with no quote a translation cannot be told from an invention.
        self._may_be_translated = not (asks_for_quotes or _ENGLISH.search(" ".join(said)))
        self._stems_said = list(map(_stems, said))
        self._stems, self._roots = _stems(own), _roots(_tokens(own))
        self._assistants = set(_tokens(replies))
        self._assistants_names = names_in(replies)

    def _turns_with(self, quote: Sequence[str]) -> list[bool]:
        """Spacing does not matter, and some scripts have none. But "Yes" is not in "yesterday"."""
        joined = "".join(quote)
        is_word = len(quote) == 1 and joined.isascii() and len(joined) <= _SHORT_QUOTE
        return [joined in (tokens if is_word and text.isascii() else text) for text, tokens in self._said]

    def check(self, fact: str, quote: str) -> Basis:
        fact, quote = unescape(fact[:MAX_CHARACTERS]), unescape(quote[:MAX_CHARACTERS])
        parts, stems = [part for each in _GAP.split(quote) if (part := _tokens(each))], _stems(fact)
        if not all(any(self._turns_with(part)) for part in parts):
            return Basis(fault="inventedQuote")
        if not (parts or self._may_be_translated) and self._stems.isdisjoint(stems):
            return Basis(fault="noWordShared")
        undated = _DATE.sub("", fact)
        # A first word has a capital anyway, so it is a name only if the assistant has used it as one.
        capitalised = names_in(undated) | (self._assistants_names & set(_tokens(undated)[:1]))
        names = {name for name in capitalised if _stems(name)}
        if _roots(names & self._assistants) - self._roots:
            return Basis(fault="assistantsWords")
        fits = self._turns_with(parts[-1]) if parts else [len(stems & own) for own in self._stems_said]
        turn = max(range(len(fits)), key=lambda at: (fits[at], at), default=-1)
        is_said = _roots(names) <= self._roots and bool(parts or 2 * len(stems & self._stems) > len(stems))
        return Basis(turn, bool(parts), is_said)
