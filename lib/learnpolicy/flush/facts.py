"""The facts that the model has offered, held back until they are committed."""

from __future__ import annotations

import unicodedata
from collections.abc import Set

from learnpolicy.flush.credentials import holds_credential
from learnpolicy.flush.transcript import DELIMITER, encodable, unescape

MAX_FACTS = 1000
MAX_FACT_CHARACTERS = 1000
NOT_A_FACT = "it is not one short fact"


def identity(fact: str) -> str:
    """Equal for facts that differ only in case, spacing, Unicode form or a closing full stop."""
    text = unicodedata.normalize("NFKC", fact).casefold().replace("\u2019", "'")
    return " ".join(text.split()).rstrip(" .!\u3002")


class Staging:
    def __init__(self) -> None:
        self.facts: dict[str, str] = {}
        """By identity, in the order said. A fact that is said again moves to the end, so that it counts as newer."""
        self.refused = 0

    def offer(self, offered: str, secrets: Set[str] = frozenset()) -> str:
        """Stage a fact. Returns why it was refused, or "". `secrets` are those that the conversation gave away."""
        if len(offered) > MAX_FACT_CHARACTERS or DELIMITER.search(offered):
            return self._refuse(NOT_A_FACT)
        # One line, so that a fact cannot pose as a heading or a speaker in the prompt that recalls it.
        fact = " ".join(encodable(unescape(offered)).replace("\0", "").split())
        if holds_credential(fact, secrets):
            return self._refuse("it holds a credential or a card number")
        key = identity(fact)
        self.facts.pop(key, None)
        if len(self.facts) >= MAX_FACTS:
            return self._refuse(f"a flush stores at most {MAX_FACTS} facts")
        if key:
            self.facts[key] = fact
        return ""

    def _refuse(self, why: str) -> str:
        self.refused += 1
        return why
