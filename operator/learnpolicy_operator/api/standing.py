"""An erasure is a standing order: each prune destroys the person's records from before it, should they come back.

Times are seconds since the epoch.
"""

import math
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AwareDatetime, Field, FiniteFloat

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Digest

CLOCK_SECONDS = 60
"""How far a pod's clock may be behind that of the run which erased."""
MAX_RECENT = 48
DATA_BACK = "ErasedDataBack"
PENDING = "ErasuresPending"


class Cutoff(Model):
    """Tells a person's records from before an erasure from their later ones, by creation time."""

    at: FiniteFloat
    """When the erasure began. Of two cutoffs for one person, the later counts."""
    through: FiniteFloat
    """A record that was created by this time is destroyed. An erasure sets it to CLOCK_SECONDS before `at`."""
    recent: Annotated[list[FiniteFloat], Field(max_length=MAX_RECENT)] = []
    """The creation times after `through` of records that the erasure found. A record with one of them is destroyed."""
    unsure_until: FiniteFloat = 0
    """Any other record that was created by this time is only named."""

    def dooms(self, time: float) -> bool:
        return time <= self.through or any(abs(time - each) < 0.001 for each in self.recent)

    def including(self, times: Iterable[float]) -> Self:
        """With these times of erased records.

        It is unsure up to the newest, since a backup may have earlier records that had gone by the erasure, such as
        messages that waited for their flush. A time with no fraction stands for its whole second.
        """
        recent = sorted({round(each, 3) for each in (*self.recent, *times) if self.through < each < math.inf})
        unsure = [min(each + 0.001, self.at + CLOCK_SECONDS) for each in recent[MAX_RECENT:]]
        unsure += [min(each + (0.001 if each % 1 else 0.999), self.at) for each in recent[-1:]]
        return self.model_copy(
            update={"recent": recent[:MAX_RECENT], "unsure_until": max([self.unsure_until, *unsure])}
        )

    def after_a_restore(self) -> Self:
        """For a volume that has gone back to before the erasure, where a slow clock no longer explains a record."""
        return self.model_copy(update={"through": max(self.through, min(self.unsure_until, self.at))})

    @classmethod
    def between(cls, earliest: float, latest: float) -> Self:
        """For an erasure that kept no cutoff, and is only known to have begun between these times."""
        return cls(at=earliest, through=earliest - CLOCK_SECONDS, unsure_until=latest)

    @classmethod
    def elsewhere(cls, cutoffs: list["Cutoff"]) -> "Cutoff":
        """For a volume that a request did not visit, such as a new claim from a snapshot of one that it did."""
        first = min(cutoffs, key=lambda each: each.at)
        unsure = max(max(each.unsure_until, each.through * (each is not first)) for each in cutoffs)
        return first.model_copy(update={"unsure_until": unsure}).including(t for each in cutoffs for t in each.recent)


class Order(Model):
    user_key: Digest
    cutoff: Cutoff
    ran_here: bool = False
    """The erasure left this order on the run's own volume."""
    is_own: bool = True
    """False if the erasure was of another workload that shares the directory. It then destroys only on the volume."""
    position: FiniteFloat = 0
    """Its place in the controller's list, which only grows."""


class StandingOrders(Model):
    """A page of the controller's list, since a Job's orders cannot hold all of it."""

    orders: list[Order] = []
    after: float = 0
    """The position of the order before the first of these."""
    newest: float = 0
    """The position of the last in the whole list."""
    visits: int = 0
    """What the volume's count was at the last prune."""
    held: bool = False
    """A legal hold may be meant for the workload, though it has no marker."""


class WentBack(Model):
    """A volume has lost what a Job wrote there."""

    reason: Literal["VolumeRestored", "VolumeWiped"]
    """VolumeWiped if nothing of it is left."""
    time: AwareDatetime
    """When a prune noticed."""

    @property
    def described(self) -> str:
        wiped = "wiped, replaced, or restored from before its first prune"
        what = wiped if self.reason == "VolumeWiped" else "restored from an earlier copy"
        return f"The volume was {what}, as a prune found at {self.time:%Y-%m-%dT%H:%M:%SZ}"


class VolumeState(Model):
    """What a workload's prunes keep on a volume, so that the next can tell whether it has gone back in time."""

    visits: int = 0
    """How many Jobs have pruned there, for any workload."""
    position: FiniteFloat = 0
    """The volume has the controller's orders up to this one."""
    bucket: Digest | None = None
    """The volume has the bucket's orders as of the notice with this digest."""
    has_adopted: bool = False
    """The volume has the orders of the receipts that are on it."""
    went_back: WentBack | None = None
    """For a day after it was noticed."""
