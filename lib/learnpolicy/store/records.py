"""Records as bytes, and the marks that eviction puts on them."""

from __future__ import annotations

import json
from typing import Any

from learnpolicy.retention import NEVER, format_time, parse_time

Record = dict[str, Any]

_MARKS = ("evicted_at", "reason")
_SHADOWED = "learnpolicy_shadowed"
_encoder = json.JSONEncoder(ensure_ascii=False, default=str)


def encode(value: object) -> bytes:
    """One line of JSON. A lone surrogate, which UTF-8 cannot hold, comes out as its JSON escape."""
    return _encoder.encode(value).encode("utf-8", "backslashreplace")


def as_record(value: object) -> Record:
    """The value as a record. One that is not a dict is wrapped in one, so that it is not lost."""
    return value if isinstance(value, dict) else {"value": value}


def created(value: object) -> float:
    time = parse_time(as_record(value).get("created_at"))
    return NEVER if time is None else time


def marked(record: Record, reason: str, now: float) -> Record:
    """The record as it is archived. Fields of its own that have the marks' names are set aside, not overwritten."""
    own = {name: record[name] for name in _MARKS if name in record}
    return {**record, **({_SHADOWED: own} if own else {}), "evicted_at": format_time(now), "reason": reason}


def unmarked(record: Record) -> Record:
    """An archived record as it was when live."""
    own = record.get(_SHADOWED)
    live = {name: value for name, value in record.items() if name not in (*_MARKS, _SHADOWED)}
    return {**live, **own} if isinstance(own, dict) else live
