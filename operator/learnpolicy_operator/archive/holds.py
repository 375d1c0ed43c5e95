"""Legal holds. A marker outlives its policy, so that deleting the policy lifts nothing."""

import json
import os

from learnpolicy.durable import remove_file, write_atomic
from learnpolicy.layout import holds_directory, is_held
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

FORMAT = 1


def marker_name(policy: str) -> str:
    """A digest, because a policy's full name may be longer than a file's name can be."""
    return f"{keys.digest(policy.encode())[:32]}.json"


class Holds:
    """The markers of one workload, on its volume and in its bucket."""

    def __init__(self, orders: Orders, outcome: Outcome, storage: ObjectStorage) -> None:
        self._orders = orders
        self._outcome = outcome
        self._storage = storage
        self._holding = orders.task.holds
        self._releasing = [policy for policy in orders.task.releases if policy not in self._holding]

    def apply(self) -> dict[str, str]:
        """Write the task's markers and remove those that it releases. Returns "placed" or "lifted" for each change."""
        orders, outcome = self._orders, self._outcome
        changes: dict[str, str] = {}
        outcome.result.held = bool(self._holding)
        if not orders.dry_run:
            with outcome.attempt("hold", "The hold marker"):
                self._mark_volume(changes)
        with outcome.attempt(orders.bucket_step, "The hold marker"):
            if self._storage.is_usable and not orders.dry_run:
                self._mark_bucket(changes)
            self.may_destroy()
        return changes

    def may_destroy(self) -> bool:
        """Ask right before each destructive step. While the bucket's markers cannot be read, the answer is no."""
        result = self._outcome.result
        result.held = result.held or self._is_marked()
        return not result.held and not self._storage.has_failed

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

    def _mark_bucket(self, changes: dict[str, str]) -> None:
        bucket = self._storage.bucket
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

    def _is_marked(self) -> bool:
        orders = self._orders
        # A dry run leaves in place the markers that a real run would have removed.
        lifted = {marker_name(policy) for policy in orders.task.releases} if orders.dry_run else set()
        for directory in (*orders.paths, *orders.store_paths):
            if is_held(directory) and (not lifted or set(os.listdir(holds_directory(directory))) - lifted):
                return True
        markers = self._storage.bucket.keys(keys.HOLDS) if self._storage.is_usable else ()
        return any(key.removeprefix(keys.HOLDS) not in lifted for key in markers)
