"""The rules of retention: which entries go, and why. Nothing here touches a file or reads a clock."""

from __future__ import annotations

import heapq
import math
import re
from collections.abc import Collection, Container
from dataclasses import dataclass
from datetime import datetime, timezone
from operator import attrgetter
from typing import Protocol, TypeVar

DAY = 86400.0
NEVER = math.inf
"""Stands for a time that cannot be read. Such an entry does not expire: in doubt, it stays."""

_LATEST = 253402214400  # The last day that datetime can hold.
_FRACTION = re.compile(r"[.,](\d+)")
_OFFSET = re.compile(r"(:\d\d(?:\.\d+)?) ?([+-]\d\d):?(\d\d)?$")


@dataclass(frozen=True)
class Limits:
    """0 means no limit."""

    max_entries: int = 0
    retention_days: float = 0
    max_age_days: float = 0
    max_facts: int = 0
    """For each person, in file and sqlite memory."""

    def created_before(self, now: float) -> float:
        """Whatever was created before this time is too old."""
        return now - self.max_age_days * DAY if self.max_age_days else -math.inf

    def active_before(self, now: float) -> float:
        """Whatever was last active before this time is idle."""
        return now - self.retention_days * DAY if self.retention_days else -math.inf


Number = TypeVar("Number", int, float)


def tighter(one: Number, other: Number) -> Number:
    return min(one, other) if one and other else one or other


class Retained(Protocol):
    key: str
    created: float
    active: float
    """The latest of last_used, updated_at and created_at."""
    rank: tuple[float, float]
    """use_count, then created_at. The lowest goes first."""


Entry = TypeVar("Entry", bound=Retained)


def expired(entries: Collection[Entry], limits: Limits, now: float) -> list[tuple[Entry, str]]:
    """The entries that are past a time limit, each with its reason."""
    if not (limits.max_age_days or limits.retention_days):
        return []
    created, active = limits.created_before(now), limits.active_before(now)
    return [(e, "age" if e.created < created else "idle") for e in entries if e.created < created or e.active < active]


def over_cap(entries: Collection[Entry], limits: Limits, spared: Container[str] = ()) -> list[Entry]:
    """The entries that must go for the cap to hold. Spared ones go only if they alone are more than the cap."""
    excess = len(entries) - limits.max_entries
    if not limits.max_entries or excess <= 0:
        return []
    victims = heapq.nsmallest(excess, [entry for entry in entries if entry.key not in spared], key=attrgetter("rank"))
    if len(victims) < excess:
        victims += [entry for entry in entries if entry.key in spared][: excess - len(victims)]
    return victims


def parse_time(value: object) -> float | None:
    """Seconds since the epoch, from an ISO time (UTC unless it says otherwise) or a number. None if unreadable."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            try:
                moment = datetime.fromisoformat(_plain_iso(value))
            except ValueError:
                return None
        value = (moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)).timestamp()
    elif value is None or isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value < _LATEST else None


def _plain_iso(text: str) -> str:
    """Python 3.10 reads only the spelling that it writes. A pod and a Job must not disagree about an entry's age."""
    text = _FRACTION.sub(lambda match: f".{match[1]:0<6.6}", text.strip().upper().replace("Z", "+00:00"))
    return _OFFSET.sub(lambda match: f"{match[1]}{match[2]}:{match[3] or '00'}", text)


def to_datetime(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, timezone.utc)


def format_time(seconds: float) -> str:
    return to_datetime(seconds).isoformat(timespec="microseconds")
