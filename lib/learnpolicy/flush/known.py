"""The stored facts that a flush is shown, so that the model can say which of them no longer hold."""

from __future__ import annotations

import contextlib
import html
from collections.abc import Callable, Iterable

from learnpolicy.flush.transcript import Utterance, encodable, estimate_tokens

MAX_TOKENS = 8000
"""Enough for a few hundred long ones. A correction seldom shares a word with what it corrects."""

_CANDIDATES, _QUERY_CHARACTERS = 400, 4000


def bearing_on(turns: Iterable[Utterance], search: Callable[[str, int], Iterable[str]], max_tokens: float) -> list[str]:
    known, room = [], min(max_tokens, MAX_TOKENS)
    query = " ".join(turn.text for turn in turns if turn.role == "user")
    with contextlib.suppress(Exception):  # The new facts can still be saved.
        for fact in search(query[:_QUERY_CHARACTERS], _CANDIDATES):
            if (room := room - estimate_tokens(fact) - 2) < 0:
                break
            known.append(fact)
    return sorted(known, key=lambda fact: getattr(fact, "said_at", 0))


def render(known: list[str]) -> str:
    lines = (
        f"{at}. {html.escape(' '.join(encodable(fact).split()), quote=False)}\n" for at, fact in enumerate(known, 1)
    )
    return f"<known_facts>\n{''.join(lines)}</known_facts>\n" if known else ""
