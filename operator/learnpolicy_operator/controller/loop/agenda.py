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
        self._waiting: dict[tuple[bool, str], dict[Key, int]] = {}
        """For a Job to end so that theirs may start, by urgency and namespace. Each has its number in the queue."""

    def wait_for_a_slot(self, key: Key, *, urgent: bool) -> None:
        if key in self._waiting.get((True, key.namespace), ()):
            return
        number = self._waiting.get((False, key.namespace), {}).get(key, next(self._order))
        if urgent:
            self.stop_waiting(key)
        self._waiting.setdefault((urgent, key.namespace), {})[key] = number

    def stop_waiting(self, key: Key) -> None:
        for line in ((True, key.namespace), (False, key.namespace)):
            if self._waiting.get(line, {}).pop(key, None) is not None and not self._waiting[line]:
                del self._waiting[line]

    @property
    def first_in_line(self) -> list[tuple[bool, Key, int]]:
        """For each namespace and urgency: whether it is urgent, the key, and its number."""
        return [(urgent, *next(iter(line.items()))) for (urgent, _), line in self._waiting.items()]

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
