"""Legal holds. A marker outlives its policy, so that deleting the policy lifts nothing."""

import math
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Protocol

from learnpolicy_operator.archive.hold_markers import BucketMarkers, DirectoryMarkers, HoldMarkers
from learnpolicy_operator.archive.prefixes import Trust
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

MAX_MARKERS_READ = 50
_POLICY = re.compile(r"[\w./-]{1,330}", re.ASCII)


class MarkedDatabases(Protocol):
    """The run's databases, which other workloads may share, and which therefore keep markers of their own."""

    in_doubt: bool
    """True if some database's markers cannot be read."""

    @property
    def marked(self) -> Sequence[HoldMarkers]: ...

    def announce_erasure(self, user: str) -> None: ...


class Holds:
    """The markers of one workload, on its volume, in its databases and in its bucket."""

    def __init__(
        self, orders: Orders, outcome: Outcome, storage: ObjectStorage, databases: MarkedDatabases | None = None
    ) -> None:
        self._orders = orders
        self._outcome = outcome
        self._storage = storage
        self._on_volume = [DirectoryMarkers(directory) for directory in (*orders.paths, *orders.store_paths)]
        self._in_databases = databases.marked if databases else ()
        self._in_doubt = bool(databases and databases.in_doubt)
        self._holding = orders.task.holds
        self._releasing = [policy for policy in orders.task.releases if policy not in self._holding]
        self._asked_at = -math.inf
        self._seen: dict[HoldMarkers, set[str]] = {}
        """The names that each location had when it was last looked at."""
        self.changes: dict[str, str] = {}
        """By policy, "placed" or "lifted"."""

    def mark_volume(self) -> None:
        """Write the task's markers on the volume and in the databases, and remove those that it releases."""
        self._outcome.result.held = bool(self._holding)
        for markers in (*map(DirectoryMarkers, self._orders.homes), *self._in_databases):
            with self._outcome.attempt("hold", "The hold marker"):
                self._mark(markers)

    def mark_buckets(self) -> None:
        """Write and remove the markers in the present and earlier buckets."""
        step, outcome = self._orders.bucket_step, self._outcome
        for storage in self._storage.everywhere(Trust.FULL):
            with outcome.attempt(step, "The hold marker"):
                self._mark(BucketMarkers(storage))
        for storage in (self._storage, *self._storage.earlier(Trust.FULL)):
            with outcome.attempt(step, "The hold marker"):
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
            result.held = any(map(self._has_hold, self._in_databases)) or self._is_marked_in(self._storage)
            self._asked_at = time.monotonic()
        if at and at is not self._storage:
            result.held = result.held or self._is_marked_in(at)
        return not (result.held or self._storage.has_failed or self._in_doubt)

    def name_holders(self) -> None:
        """Put in the result the policies whose markers the run leaves. Call it after the action.

        A marker is named only if a release of that policy by this workload's Job would remove it. That leaves out
        another cluster's markers, and those made by hand.
        """
        if not self._outcome.result.held:
            return
        for markers in (*self._on_volume, *self._in_databases):
            # `may_destroy` has taken markers that cannot be read for a hold.
            with self._outcome.attempt("hold", "The hold marker"), suppress(OSError):
                self._name_holders_in(markers)
        for storage in self._storage.everywhere(Trust.FULL):
            with self._outcome.attempt(self._orders.bucket_step, "The hold marker"):
                self._name_holders_in(BucketMarkers(storage))

    def _name_holders_in(self, markers: HoldMarkers) -> None:
        if markers not in self._seen:
            self._has_hold(markers)
        known = {markers.name_of(policy): policy for policy in (*self._holding, *self._outcome.result.held_by)}
        for name in sorted(self._seen[markers], key=lambda name: (name in known, name))[:MAX_MARKERS_READ]:
            policy = known.get(name) or markers.policy_in(name)
            if policy and _POLICY.fullmatch(policy) and markers.name_of(policy) == name:
                self._outcome.held_by(policy, told_of=self._holding)

    def _mark(self, markers: HoldMarkers) -> None:
        if self._orders.dry_run or not (self._holding or self._releasing):
            return
        names = markers.names()
        for policy in self._holding:
            if markers.name_of(policy) not in names:
                markers.add(policy, self._orders.now)
                self.changes[policy] = "placed"
        for policy in self._releasing:
            if markers.name_of(policy) in names:
                markers.remove(policy)
                self.changes[policy] = "lifted"
        self._seen[markers] = names.union(map(markers.name_of, self._holding)).difference(
            map(markers.name_of, self._releasing)
        )

    def _has_hold(self, markers: HoldMarkers) -> bool:
        # A dry run has not removed the markers that a real run would have.
        lifted = map(markers.name_of, self._releasing if self._orders.dry_run else ())
        self._seen[markers] = markers.names().difference(lifted)
        return bool(self._seen[markers])

    def _is_marked_on_volume(self) -> bool:
        """True also if the markers cannot be read."""
        try:
            return any(map(self._has_hold, self._on_volume))
        except OSError:
            return True

    def _is_marked_in(self, storage: ObjectStorage) -> bool:
        return storage.is_usable and self._has_hold(BucketMarkers(storage))
