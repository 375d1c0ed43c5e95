"""The facts that the model has offered, held back until they are committed."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

from learnpolicy.flush.credentials import holds_credential
from learnpolicy.flush.grounding import Basis
from learnpolicy.flush.reply import Offered
from learnpolicy.flush.transcript import DELIMITER, encodable, unescape

MAX_FACTS = 1000
MAX_FACT_CHARACTERS = 1000
MAX_CUES, MAX_CUE_CHARACTERS = 12, 40
NOT_A_FACT = "notAFact"
MAX_FORGOTTEN = 5


def identity(fact: str) -> str:
    """Equal for facts that differ only in case, spacing, Unicode form or a closing full stop."""
    text = unicodedata.normalize("NFKC", fact).casefold().replace("\u2019", "'")
    return " ".join(text.split()).rstrip(" .!\u3002")


class Staged(NamedTuple):
    text: str
    cues: str = ""
    basis: Basis = Basis()
    replaces: tuple[str, ...] = ()


class Staging:
    def __init__(self, known: Sequence[str] = ()) -> None:
        self.known = list(known)
        """The stored facts that the model is shown, from number 1."""
        self.facts: dict[str, Staged] = {}
        """By identity, in the order said. A fact that is said again moves to the end, so that it counts as newer."""
        self.forget: list[str] = []
        self.refused: Counter[str] = Counter()
        """By reason."""

    def offer(self, offered: Offered, secrets: Set[str], basis: Basis) -> str:
        """Stage a fact. Returns why it was refused, or "". `secrets` are those that the conversation gave away."""
        if len(offered) > MAX_FACT_CHARACTERS or DELIMITER.search(offered):
            return self._refuse(NOT_A_FACT)
        fact = _one_line(offered)
        if holds_credential(fact, secrets):
            return self._refuse("credential")
        if not (key := identity(fact)):
            return ""
        if basis.fault:
            return self._refuse(basis.fault)
        self.facts.pop(key, None)
        if len(self.facts) >= MAX_FACTS:
            return self._refuse("tooMany")
        cues = [cue for cue in map(_one_line, ",".join(offered.cues).split(",")) if 0 < len(cue) <= MAX_CUE_CHARACTERS]
        kept = ", ".join(cue for cue in cues[:MAX_CUES] if not holds_credential(cue, secrets))
        self.facts[key] = Staged(fact, kept, basis, tuple(self._known_by(offered.replaces)))
        return ""

    def offer_to_forget(self, numbers: Sequence[int]) -> None:
        for fact in self._known_by(numbers):
            if len(self.forget) < MAX_FORGOTTEN:
                self.forget.append(fact)
            else:
                self._refuse("tooManyToForget")

    def _known_by(self, numbers: Sequence[int]) -> Iterator[str]:
        for number in dict.fromkeys(numbers):
            if 0 < number <= len(self.known):
                yield self.known[number - 1]
            else:
                self._refuse("unknownNumber")

    def _refuse(self, why: str) -> str:
        self.refused[why] += 1
        return why


def _one_line(text: str) -> str:
    """So that a fact cannot pose as a heading or a speaker in the prompt that recalls it."""
    return " ".join(encodable(unescape(text)).replace("\0", "").split())
