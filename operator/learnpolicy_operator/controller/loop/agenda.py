"""What is to be reconciled, and when."""

import heapq
import itertools
from datetime import datetime

from learnpolicy_operator.cluster.objects.workload import Key


class Agenda:
    """Holds each key once, at the earliest time that was asked for. Equal times keep their order."""

    def __init__(self) -> None:
        self._due: dict[Key, datetime] = {}
        self._heap: list[tuple[datetime, int, Key]] = []
        self._order = itertools.count()
        self.waiting: dict[Key, bool] = {}
        """For a Job to end, so that theirs may start, and whether it is urgent. The first has waited longest."""

    def __len__(self) -> int:
        return len(self._due)

    def add(self, key: Key, due: datetime) -> None:
        if key not in self._due or due < self._due[key]:
            self._due[key] = due
            heapq.heappush(self._heap, (due, next(self._order), key))
        if len(self._heap) > 2 * len(self._due) + 1000:
            self._heap = sorted({item[2]: item for item in self._heap if self._due.get(item[2]) == item[0]}.values())

    def postpone(self, key: Key, due: datetime) -> None:
        self._due.pop(key, None)
        self.add(key, due)

    @property
    def next_due(self) -> datetime | None:
        while self._heap and self._due.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def take(self, now: datetime) -> Key | None:
        if (due := self.next_due) is None or due > now:
            return None
        key = heapq.heappop(self._heap)[2]
        del self._due[key]
        return key
