"""The marks in our one table of a database: legal holds, the workload that rules it, and an eviction under way."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from learnpolicy.databases import ERASED, MARKS
from learnpolicy.layout import user_key
from learnpolicy.retention import DAY
from learnpolicy_operator.api.task import Origin
from learnpolicy_operator.archive.hold_markers import marker_name
from learnpolicy_operator.run.errors import Failure

RULER = "ruler"
_HOLD = "hold/"


class Marks(Protocol):
    def read(self, prefix: str) -> dict[str, str]:
        """The marks whose names start with this. None are there before the first write makes the table."""

    def add(self, name: str, value: str) -> bool:
        """False, and no change, if there is a mark of this name."""

    def remove(self, name: str) -> bool: ...


@dataclass(frozen=True, eq=False)
class MarkedDatabase:
    """A listed database, as one workload marks it. Its marks under `hold/` are its `HoldMarkers`."""

    subject: str
    marks: Marks
    origin: Origin
    has_memory: bool
    """Running agents flush facts into it."""

    @property
    def _workload(self) -> str:
        return f"{self.origin.cluster}/{self.origin.namespace}/{self.origin.workload}"

    def name_of(self, policy: str) -> str:
        """Two clusters may each have a policy of the same name."""
        return _HOLD + marker_name(f"{self.origin.cluster}/{policy}").removesuffix(".json")

    def names(self) -> set[str]:
        return set(self.marks.read(_HOLD))

    def policy_in(self, name: str) -> str | None:
        return self.marks.read(name).get(name, "").removeprefix(f"{self.origin.cluster}/")

    def add(self, policy: str, since: datetime) -> None:
        self.marks.add(self.name_of(policy), f"{self.origin.cluster}/{policy}")

    def remove(self, policy: str) -> None:
        self.marks.remove(self.name_of(policy))

    def rival(self, *, claim: bool) -> str | None:
        """The other workload that rules the database, if one does. The first to claim it rules."""
        if claim and not self.marks.read(RULER):
            self.marks.add(RULER, self._workload)
        ruler = self.marks.read(RULER).get(RULER, self._workload)
        # Whoever can write to the database can write this mark, and it is published.
        return None if ruler == self._workload else re.sub(r"[^\w./-]", "?", ruler[:200])

    def conflict(self, rival: str) -> Failure:
        advice = f"give each workload a database of its own, or if that one is gone, delete '{RULER}' from {MARKS}"
        return Failure("Conflict", f"{self.subject} is ruled by {rival}, so this policy does not prune it; {advice}")

    def announce_erasure(self, user: str) -> None:
        """Each erasure has a mark of its own, so the set that an agent reads only grows."""
        if self.has_memory:
            self.marks.add(f"{ERASED}{user_key(user)}/{os.urandom(8).hex()}", "")


@contextmanager
def eviction_time(marks: Marks, store: str, now: float) -> Iterator[float]:
    """The time to put on evicted rows. After a kill it is the killed run's, for up to a day.

    The batch that was archived and not deleted then comes out the same, and is not stored twice. An older time would
    bring the rows' purge forward.
    """
    name = f"evicting/{user_key(store)[:16]}"
    earlier = marks.read(name).get(name, "")
    if re.fullmatch(r"\d{1,12}\.\d+", earlier) and 0 <= now - float(earlier) < DAY:
        now = float(earlier)
    else:
        marks.remove(name)
        marks.add(name, repr(float(now)))
    yield now
    marks.remove(name)
