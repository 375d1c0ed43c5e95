"""Lets a prune skip the stores that have not changed and in which nothing is due.

A summary says what a store held, and nothing of the limits, so it serves under any limits and at any time. It counts
only while the file has the same inode, size, modification time and change time. The last cannot be set back.
"""

import contextlib
import json
from datetime import UTC, datetime
from hashlib import blake2b

from learnpolicy.durable import write_atomic
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy.store.source import Pruned
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders

FILE = "summaries.json"
FORMAT = 1
MIN_STORES = 100
"""With fewer stores, reading them all is quick, so no summaries are written."""
MAX_BYTES = 32 << 20

_Summary = tuple[int, float | None, int, float]
"""Entries, when the oldest was created, how many have no date, and when the idlest was last active."""


class Summaries:
    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._created_before = orders.limits.created_before(orders.now.timestamp())
        self._active_before = orders.limits.active_before(orders.now.timestamp())
        self._before = self._load()
        self._after: dict[str, _Summary] = {}

    def _load(self) -> dict[str, _Summary]:
        """The saved summaries. If they cannot be read there are none, and every store is read."""
        try:
            with (self._orders.homes[0] / OWN_DIRECTORY / FILE).open("rb") as file:
                document = json.loads(file.read(MAX_BYTES))
            return {
                key: (int(entries), None if oldest is None else float(oldest), int(undated), float(idle_since))
                for key, (entries, oldest, undated, idle_since) in document["stores"].items()
                if document["format"] == FORMAT
            }
        except (OSError, ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError):
            return {}

    def if_not_due(self, stamp: str) -> Pruned | None:
        """What pruning the store would return, if it would change nothing."""
        if not (summary := self._before.get(key := _key(stamp))):
            return None
        entries, oldest, undated, idle_since = summary
        # The margin of one second allows for the rounding of `oldest`.
        too_old = oldest is not None and not self._created_before + 1 < oldest < 2**37
        if too_old or not idle_since >= self._active_before or 0 < self._orders.limits.max_entries < entries:
            return None
        self._after[key] = summary
        return Pruned({}, entries, None if oldest is None else datetime.fromtimestamp(oldest, UTC), undated)

    def add(self, stamp: str, pruned: Pruned) -> None:
        """`stamp` was taken before the store was read, so a write since makes the summary void."""
        if not (pruned.evicted or pruned.damaged):
            oldest = pruned.oldest.timestamp() if pruned.oldest else None
            self._after[_key(stamp)] = (pruned.entries, oldest, pruned.undated, pruned.idle_since)

    def save(self) -> None:
        if self._orders.dry_run or self._after == self._before or (len(self._after) < MIN_STORES and not self._before):
            return
        with contextlib.suppress(OSError, Failure):
            document = json.dumps({"format": FORMAT, "stores": self._after}).encode()
            write_atomic(volume.own_directory(self._orders.homes[0]) / FILE, document, mode=0o644, sync=False)


def _key(stamp: str) -> str:
    """A hash, because a stamp contains the store's path, and so a user id."""
    return blake2b(stamp.encode(errors="surrogateescape"), digest_size=12).hexdigest()
