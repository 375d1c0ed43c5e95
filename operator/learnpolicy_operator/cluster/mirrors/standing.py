"""The erasures that have run on each workload, which its prunes uphold. The controller never drops one.

They are kept apart from the requests' receipts, in pages for each workload, since a ClusterLearnErasure has a cutoff
for every volume in the cluster.
"""

from collections.abc import Hashable, Iterable, Set
from datetime import datetime

from pydantic import Field

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.standing import Cutoff, Order
from learnpolicy_operator.cluster.kube.owned import Owned
from learnpolicy_operator.cluster.mirrors.records import SavedRecord
from learnpolicy_operator.cluster.objects.workload import Key

PAGE_BYTES = 64 << 10
ANY_VOLUME = "*"


class Erased(Model):
    """What one request did for one user key."""

    user_key: str
    request: str
    """A digest of its name."""
    cutoffs: dict[str, Cutoff]
    """By volume, or under ANY_VOLUME if it is not known which were visited."""
    directories: list[str] = []
    """The names of the locations on those volumes. Whoever uses one later upholds the erasure there."""
    position: float = 0
    is_own: bool = Field(default=True, exclude=True)
    """False in the copy for another workload that shares the directory."""

    def order_for(self, volume: str) -> Order:
        own = self.cutoffs.get(volume)
        cutoff = own or Cutoff.elsewhere(list(self.cutoffs.values()))
        return Order(
            user_key=self.user_key, cutoff=cutoff, ran_here=bool(own), is_own=self.is_own, position=self.position
        )


class StandingPage(SavedRecord):
    ROLE = "standing"

    number: int
    erased: list[Erased]

    @property
    def identity(self) -> str:
        return f"{self.workload} {self.number}"


def _groups(page: StandingPage) -> set[Hashable]:
    return {page.workload, *(name for each in page.erased for name in each.directories)}


class StandingPages(Owned[StandingPage]):
    def __init__(self, home: str) -> None:
        super().__init__(StandingPage.resource(), home, StandingPage.parse, lambda page: page.namespace, _groups)

    def of(self, key: Key) -> list[Erased]:
        """Oldest first."""
        return [each for page in sorted(self.group(key), key=lambda page: page.number) for each in page.erased]

    def of_others(self, key: Key, directories: Set[str]) -> list[Erased]:
        """The erasures that other workloads have had in any of these locations."""
        pages = {page.name: page for name in directories for page in self.group(name) if page.workload != key}
        found = (each for page in pages.values() for each in page.erased if directories & set(each.directories))
        return [each.model_copy(update={"is_own": False}) for each in found]

    def add(self, key: Key, found: Iterable[Erased], now: datetime) -> None:
        """Each gets a position after all others, even if the clock has been set back. One that is known is skipped."""
        listed = self.of(key)
        known = {(each.user_key, each.request): each.cutoffs for each in listed}
        position = max(now.timestamp(), listed[-1].position if listed else 0)
        page = max(
            self.group(key), key=lambda page: page.number, default=StandingPage(workload=key, number=0, erased=[])
        )
        size = len(page.model_dump_json())
        for each in found:
            if known.get((each.user_key, each.request)) != each.cutoffs:
                if size > PAGE_BYTES:
                    page, size = StandingPage(workload=key, number=page.number + 1, erased=[]), 0
                position += 0.001
                size += len(each.model_dump_json())
                page = page.model_copy(
                    update={"erased": [*page.erased, each.model_copy(update={"position": position})]}
                )
                self.write(page)
