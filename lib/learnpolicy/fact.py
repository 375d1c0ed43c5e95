"""A fact, and the metadata that tells it from whatever else a memory holds. Nothing here touches a file."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping
from typing import Any

from learnpolicy.retention import parse_time

SOURCE = "pre_compaction_flush"
REPLACED, FORGOTTEN = "replaced", "forgotten"
"""Why a fact is evicted."""

_RAW_TURN = re.compile(r"User: (.*?)\nAssistant: ", re.DOTALL)
_RETRIEVED = re.compile(r"\n\n(?:<retrieved_context>\n|Knowledge: )")
_MAX_TURNS = 20
_NOTES = ("through", "cues", "turn", "hidden")


class Fact(str):
    """A fact's text, with the time at which it was said: seconds since the epoch, or 0 if that is not known."""

    said_at: float
    key: Any
    """Its id in the memory that it was read from."""
    through = ""
    """The id of the last message in the flush that found it. It tells a later process how far a backlog is saved."""
    cues = ""
    """Words for the requests on which it matters. They are ranked, and never shown."""
    turn = ""
    """A digest of each of the user's messages that it rests on, oldest first, with spaces between them."""
    hidden = ""
    """Why it no longer holds, in a memory that has no archive to evict it to."""

    def __new__(cls, text: str, said_at: float = 0.0, *, key: Any = None, **notes: str) -> Fact:
        fact = super().__new__(cls, text)
        fact.said_at, fact.key = said_at, key
        for name, note in notes.items():
            if note:
                setattr(fact, name, note)
        return fact

    @property
    def notes(self) -> dict[str, str]:
        return {name: note for name in _NOTES if (note := getattr(self, name))}

    @property
    def with_cues(self) -> str:
        """What it is ranked by."""
        return f"{self} {self.cues}" if self.cues else self

    def renewed_by(self, later: Fact) -> Fact:
        """It keeps its earlier turns, so that they are forgotten with it."""
        turns = list(dict.fromkeys(f"{self.turn} {later.turn}".split()))[-_MAX_TURNS:]
        return Fact(self, later.said_at, key=self.key, **{**self.notes, **later.notes, "turn": " ".join(turns)})

    def metadata(self) -> dict[str, Any]:
        return {"source": SOURCE, "said_at": self.said_at, **self.notes}


def as_typed(message: str) -> str:
    """Without the knowledge that PraisonAI has retrieved and appended, in either of its default forms."""
    return _RETRIEVED.split(message, maxsplit=1)[0]


def digest_of(message: str) -> str:
    """Equal for a user's message and for what `_RAW_TURN` can tell of it in a verbatim copy."""
    start = as_typed(message).partition("\nAssistant: ")[0]
    return hashlib.blake2b(" ".join(start.split()).encode(errors="replace"), digest_size=8).hexdigest()


def turn_in(text: Any) -> str:
    """The digest of the user's message in a verbatim turn, or "" for anything else."""
    found = _RAW_TURN.match(text) if isinstance(text, str) else None
    return digest_of(found[1]) if found else ""


def stored_fact(text: str, metadata: Any, *, key: Any = None, created: Any = None) -> Fact:
    """A fact from its stored form.

    It is dated by `created`, the store's own time, because Jobs age it by that. If the metadata's `said_at` is within a
    second of that, it is the same time with more digits, and is used instead.
    """
    fields = metadata if isinstance(metadata, Mapping) else {}
    own, exact = parse_time(created), parse_time(fields.get("said_at"))
    said_at = exact if own is None or (exact is not None and abs(exact - own) < 1) else own
    return Fact(text, said_at or 0.0, key=key, **{name: str(fields[name]) for name in _NOTES if name in fields})


def is_fact(metadata: Any) -> bool:
    return isinstance(metadata, (dict, Mapping)) and metadata.get("source") == SOURCE


def is_raw_turn(text: Any) -> bool:
    """PraisonAI stores every turn verbatim, in this form."""
    return isinstance(text, str) and bool(_RAW_TURN.match(text))


def last_used(metadata: Mapping[str, Any], created: Any) -> tuple[float, float]:
    """When a fact was last said or recalled, and then when it was said. At a limit, the lowest is evicted first."""
    said_at = stored_fact("", metadata, created=created).said_at
    return max(said_at, parse_time(metadata.get("recalled_at")) or 0), said_at
