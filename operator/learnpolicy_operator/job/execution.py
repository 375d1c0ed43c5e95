"""What an action works with."""

from dataclasses import dataclass
from typing import Self

from learnpolicy_operator.archive.holds import Holds, MarkedDatabases
from learnpolicy_operator.archive.receipts import ReceiptWriter
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


@dataclass(frozen=True)
class Execution:
    """A task being carried out on one workload. Backends and the archive are given only the parts that they need."""

    orders: Orders
    outcome: Outcome
    storage: ObjectStorage
    databases: MarkedDatabases | None
    holds: Holds
    receipt: ReceiptWriter

    @classmethod
    def begin(
        cls, orders: Orders, outcome: Outcome, storage: ObjectStorage, databases: MarkedDatabases | None = None
    ) -> Self:
        """Place and lift the task's hold markers, so that they are in force before any action runs.

        A prune writes the bucket's markers itself, after it has evicted, so that a bucket that hangs does not delay
        eviction.
        """
        holds = Holds(orders, outcome, storage, databases)
        holds.mark_volume()
        if orders.task.action != "prune":
            holds.mark_buckets()
        return cls(orders, outcome, storage, databases, holds, ReceiptWriter(orders, outcome, storage, holds.changes))
