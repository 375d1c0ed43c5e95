"""Legal holds. A marker outlives its policy, so that deleting the policy lifts nothing."""

import json
import math
import os
import time
from typing import Protocol

from learnpolicy.durable import remove_file, write_atomic
from learnpolicy.layout import holds_directory, is_held
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.prefixes import Trust
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

FORMAT = 1


def marker_name(policy: str) -> str:
    """A digest, because a policy's full name may be longer than a file's name can be."""
    return f"{keys.digest(policy.encode())[:32]}.json"


class MarkedDatabases(Protocol):
    """The run's databases, which other workloads may share, and which therefore keep markers of their own."""

    in_doubt: bool
    """True if some database's markers cannot be read."""

    def place_hold(self, policy: str) -> bool: ...

    def lift_hold(self, policy: str) -> bool: ...

    def is_held(self, lifted: list[str]) -> bool: ...

    def announce_erasure(self, user: str) -> None: ...


class Holds:
    """The markers of one workload, on its volume, in its databases and in its bucket."""

    def __init__(
        self, orders: Orders, outcome: Outcome, storage: ObjectStorage, databases: MarkedDatabases | None = None
    ) -> None:
        self._databases = databases
        self._orders = orders
        self._outcome = outcome
        self._storage = storage
        self._holding = orders.task.holds
        self._releasing = [policy for policy in orders.task.releases if policy not in self._holding]
        # A dry run leaves in place the markers that a real run would have removed.
        self._lifted = {marker_name(policy) for policy in orders.task.releases} if orders.dry_run else set()
        self._asked_at = -math.inf
        self.changes: dict[str, str] = {}
        """By policy, "placed" or "lifted"."""

    def mark_volume(self) -> None:
        """Write the task's markers on the volume and in the databases, and remove those that it releases."""
        self._outcome.result.held = bool(self._holding)
        if not self._orders.dry_run:
            with self._outcome.attempt("hold", "The hold marker"):
                self._mark_volume(self.changes)
            with self._outcome.attempt("hold", "The hold marker"):
                self._mark_databases()

    def mark_buckets(self) -> None:
        """Write and remove the markers in the present and earlier buckets.

        A sweep has no volume, and learns of a hold only from these.
        """
        orders, outcome = self._orders, self._outcome
        for storage in () if orders.dry_run else self._storage.everywhere(Trust.FULL):
            with outcome.attempt(orders.bucket_step, "The hold marker"):
                self._mark_bucket(storage, self.changes)
        for storage in (self._storage, *self._storage.earlier(Trust.FULL)):
            with outcome.attempt(orders.bucket_step, "The hold marker"):
                self.may_destroy(storage)

    def may_destroy(self, at: ObjectStorage | None = None, *, within: float = 0) -> bool:
        """Whether no hold is marked. Call it right before each destructive step.

        It is False while the bucket's markers cannot be read. If the step destroys in an earlier bucket, pass that as
        `at`. The volume is checked on every call; the bucket and databases only if `within` seconds have passed since
        their last check.
        """
        result = self._outcome.result
        result.held = result.held or self._is_marked_on_volume()
        if not result.held and time.monotonic() - self._asked_at >= within:
            result.held = self._is_marked_in_a_database() or self._is_marked_in(self._storage)
            self._asked_at = time.monotonic()
        if at and at is not self._storage:
            result.held = result.held or self._is_marked_in(at)
        return not (result.held or self._storage.has_failed or (self._databases and self._databases.in_doubt))

    def _mark_databases(self) -> None:
        if databases := self._databases:
            self.changes |= dict.fromkeys(filter(databases.place_hold, self._holding), "placed")
            self.changes |= dict.fromkeys(filter(databases.lift_hold, self._releasing), "lifted")

    def _is_marked_in_a_database(self) -> bool:
        lifted = self._releasing if self._orders.dry_run else []
        return bool(self._databases and self._databases.is_held(lifted))

    def _mark_volume(self, changes: dict[str, str]) -> None:
        for home in self._orders.homes:
            for policy in self._holding:
                marker = volume.own_directory(home, holds_directory(home).name) / marker_name(policy)
                if not marker.exists():
                    write_atomic(marker, self._document(policy), mode=0o644)
                    changes[policy] = "placed"
            for policy in self._releasing:
                marker = holds_directory(home) / marker_name(policy)
                if marker.exists() and remove_file(marker):
                    changes[policy] = "lifted"

    def _mark_bucket(self, storage: ObjectStorage, changes: dict[str, str]) -> None:
        bucket = storage.bucket
        present = set(bucket.keys(keys.HOLDS)) if self._holding or self._releasing else set()
        for policy in self._holding:
            if (key := keys.HOLDS + marker_name(policy)) not in present:
                bucket.put(key, self._document(policy), once=False)
                changes[policy] = "placed"
        for policy in self._releasing:
            if (key := keys.HOLDS + marker_name(policy)) in present:
                bucket.remove(key)
                changes[policy] = "lifted"

    def _document(self, policy: str) -> bytes:
        return json.dumps({"format": FORMAT, "policy": policy, "since": self._orders.now.isoformat()}).encode()

    def _is_marked_on_volume(self) -> bool:
        return any(
            is_held(directory) and (not self._lifted or set(os.listdir(holds_directory(directory))) - self._lifted)
            for directory in (*self._orders.paths, *self._orders.store_paths)
        )

    def _is_marked_in(self, storage: ObjectStorage) -> bool:
        markers = storage.bucket.keys(keys.HOLDS) if storage.is_usable else ()
        return any(key.removeprefix(keys.HOLDS) not in self._lifted for key in markers)
