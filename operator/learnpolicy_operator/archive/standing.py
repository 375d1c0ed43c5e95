"""Where a run finds the standing orders of erasures, and how the volume is kept up to date with them.

- The volume has a file for each person, `.learnpolicy/erased/<user key>`. An ordinary prune lists that directory, and
  reads the files of those whose records it meets. `<user key>.due` says that the bucket may have their old records.
- The bucket has the erasures' receipts. Each erasure also rewrites one notice there with random bytes, and the receipts
  are listed only by a run whose volume has not seen the present notice.
- Each Job's prune adds one to `visits` there. The controller gives the next the count, so a lower one is seen.
- The controller gives each prune a page of its own list. The volume says up to which position it has that list.

Agents can write to the volume, and other tenants may mount it. So in a Job, an order that only the volume has destroys
nothing outside the volume. Nor does a receipt that a prune has moved from the volume to the bucket.
"""

import contextlib
import os
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from pathlib import Path
from typing import Literal

from learnpolicy.durable import remove_file, write_atomic
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy_operator.api.standing import CLOCK_SECONDS, Cutoff, Order, VolumeState, WentBack
from learnpolicy_operator.archive import keys, receipts
from learnpolicy_operator.archive.prefixes import Trust
from learnpolicy_operator.archive.receipts import Part, Receipt
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders

DIRECTORY = "erased"
SAID_FOR = timedelta(hours=24)
_DUE = ".due"
_VISITS = "visits"
_MAX_VISITS = 2**32
_MAX_BYTES = 4096


class Ledger:
    """The orders that one run knows of. A dry run, or one with no volume, keeps what it learns in memory."""

    def __init__(self, orders: Orders, storage: ObjectStorage) -> None:
        self._orders, self._storage = orders, storage
        self._home = next(iter(orders.homes), None)
        origin = orders.task.origin
        self._state_name = f"{keys.digest(repr((origin.namespace, origin.workload)).encode())[:32]}.json"
        names: list[str] = []
        if self._home and not volume.linked(self._home, OWN_DIRECTORY, DIRECTORY):
            with contextlib.suppress(FileNotFoundError, NotADirectoryError):
                names = os.listdir(self._home / OWN_DIRECTORY / DIRECTORY)
        self.keys = {name for name in names if len(name) == 64}
        self.due = {name.removesuffix(_DUE) for name in names if name.endswith(_DUE)} & self.keys
        self._cutoffs: dict[str, Cutoff] = {}
        self._visits = 0
        self._saved = self._load_state()
        self.state = self._saved.model_copy() if self._saved else VolumeState()

    def _read(self, home: Path | None, name: str) -> bytes:
        if home is None or volume.linked(home, OWN_DIRECTORY, DIRECTORY):
            raise FileNotFoundError
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(home / OWN_DIRECTORY / DIRECTORY / name, flags), "rb") as file:
            return file.read(_MAX_BYTES)

    def _write(self, name: str, content: str) -> None:
        if self._home and not self._orders.dry_run:
            write_atomic(volume.own_directory(self._home, DIRECTORY) / name, content.encode(), mode=0o644)

    def _load_state(self) -> VolumeState | None:
        with contextlib.suppress(OSError, ValueError):
            return VolumeState.model_validate_json(self._read(self._home, self._state_name))
        return None

    def cutoff(self, key: str) -> Cutoff:
        """Of one of `keys`. With a file that is damaged, or dated in the future, all their records are only named."""
        if key not in self._cutoffs:
            self._cutoffs[key] = Cutoff(at=0, through=-1, unsure_until=time.time() + CLOCK_SECONDS)
            with contextlib.suppress(OSError, ValueError):
                if _has_passed(found := Cutoff.model_validate_json(self._read(self._home, key))):
                    self._cutoffs[key] = found
        return self._cutoffs[key]

    def _keep(self, key: str, cutoff: Cutoff) -> None:
        if key in self.keys:
            before = self.cutoff(key)
            cutoff = cutoff.model_copy(update={"through": max(cutoff.through, before.through)}).including(before.recent)
        self._cutoffs[key] = cutoff
        self.keys.add(key)
        self._write(key, cutoff.model_dump_json(exclude_defaults=True))

    def learn(self, found: Iterable[Order]) -> None:
        for order in found:
            key = order.user_key
            if _has_passed(order.cutoff) and (key not in self.keys or order.cutoff.at > self.cutoff(key).at):
                if went_back := order.ran_here and self._home:
                    self._note_going_back("VolumeRestored")
                self.mark_due(key)
                self._keep(key, order.cutoff.after_a_restore() if went_back else order.cutoff)

    def mark_due(self, key: str) -> None:
        if key not in self.due:
            self.due.add(key)
            with contextlib.suppress(OSError):  # On a full volume, erasing is what makes room.
                self._write(key + _DUE, "")

    def settle(self, key: str) -> None:
        self.due.discard(key)
        if self._home and not self._orders.dry_run:
            remove_file(self._home / OWN_DIRECTORY / DIRECTORY / (key + _DUE))

    def record(self, erased: Iterable[str], cutoff: Cutoff) -> None:
        """For an erasure that has done its work."""
        for key in erased:
            self._keep(key, cutoff)
            self.settle(key)

    def notify(self) -> None:
        """Call after an erasure's last receipt is stored, since other runs then read the receipts."""
        if self._storage.is_usable:
            was_current = self.state.bucket == self._notice()
            self._storage.bucket.put(keys.ERASURE_NOTICE, notice := os.urandom(16).hex().encode(), once=False)
            if was_current:
                self.state.bucket = keys.digest(notice)
                self.save()

    def count_visit(self) -> None:
        """Call first. An erasure by an earlier release is known only from its receipt."""
        given, state = self._orders.task.standing, self.state
        if state.went_back and not timedelta(0) <= self._orders.now - state.went_back.time < SAID_FOR:
            state.went_back = None
        if given and self._home:
            self._visits = max(map(self._visits_in, self._orders.homes))
            if self._visits < given.visits:
                self._note_going_back("VolumeRestored" if self._visits else "VolumeWiped")
            count = max(self._visits, given.visits) + 1
            for home in self._orders.homes if not self._orders.dry_run else ():
                with contextlib.suppress(OSError, Failure):
                    if home.is_dir() or (given.visits and home == self._home):
                        write_atomic(volume.own_directory(home, DIRECTORY) / _VISITS, b"%d" % count, mode=0o644)
                        self._visits = count
        if not state.has_adopted:
            parts = list(receipts.on_volume(self._orders, "erase."))
            self.learn(order.model_copy(update={"ran_here": False}) for order in _orders_in(self._orders, parts))
            state.has_adopted = bool(parts or self.keys or self._visits)

    def _visits_in(self, home: Path) -> int:
        with contextlib.suppress(OSError, ValueError):
            return min(max(int(self._read(home, _VISITS)), 0), _MAX_VISITS)
        return 0

    def _note_going_back(self, reason: Literal["VolumeRestored", "VolumeWiped"]) -> None:
        if not (self.state.went_back and self.state.went_back.time == self._orders.now):
            self.state.went_back = WentBack(reason=reason, time=self._orders.now)

    def learn_from_the_controller(self) -> None:
        if given := self._orders.task.standing:
            self.learn(order for order in given.orders if not 0 < order.position <= self.state.position)
            if given.after <= self.state.position:
                self.state.position = max([self.state.position, *(order.position for order in given.orders)])

    @property
    def is_behind(self) -> bool:
        """Whether the controller has orders that the volume has not been given yet."""
        given = self._orders.task.standing
        return bool(given and self._home and self.state.position < given.newest)

    def _notice(self) -> str:
        return keys.digest(self._storage.bucket.get(keys.ObjectVersion(keys.ERASURE_NOTICE)) or b"")

    def learn_from_the_bucket(self) -> None:
        """A Job with no volume would have to list the receipts each time, so it relies on the controller."""
        if not self._storage.is_usable or (self._orders.task.standing and not self._home):
            return
        if (notice := self._notice()) != self.state.bucket:
            known = {key[:16]: key for key in self.keys}
            for storage, names in self._receipt_names.items():
                wanted = {_request_of(name) for name in names if self._is_news(name, known)}
                parts = receipts.fetched(storage, [name for name in names if _request_of(name) in wanted])
                self.learn(_orders_in(self._orders, parts))
            if self._home and self._home.is_dir():
                self.state.bucket = notice

    def _is_news(self, name: str, known: dict[str, str]) -> bool:
        key = known.get(name.split(".")[2])
        return key is None or (_start_of(receipts.run_of(name)) or 0) > self.cutoff(key).at

    @cached_property
    def _receipt_names(self) -> dict[ObjectStorage, list[str]]:
        """As `_receipts/erase.<request>.<start of the user key>.<run>.<part>.json`."""
        listed = ((each, each.bucket.keys(f"{keys.RECEIPTS}erase.")) for each in self._storage.everywhere(Trust.FULL))
        return {each: [name for name in names if name.count(".") >= 4] for each, names in listed}

    def confirmed(self, key: str) -> list[Cutoff]:
        """The cutoffs for destroying in a database or the bucket: in a Job, those that did not come from the volume."""
        if (given := self._orders.task.standing) is None:
            return [self.cutoff(key)]
        found = [order for order in given.orders if order.is_own]
        for storage, names in self._receipt_names.items():
            theirs = [name for name in names if name.split(".")[2] == key[:16]]
            parts = (part for part in receipts.fetched(storage, theirs) if part.receipt and part.receipt.is_from_bucket)
            found += _orders_in(self._orders, parts)
        return [order.cutoff for order in found if order.user_key == key and _has_passed(order.cutoff)]

    def save(self) -> VolumeState | None:
        """Returns what to report. A volume that is full keeps its last position."""
        if self._home and self.state != (self._saved or VolumeState()):
            with contextlib.suppress(OSError, Failure):
                self._write(self._state_name, self.state.model_dump_json(exclude_defaults=True))
                self._saved = self.state.model_copy()
        known = {
            "visits": self._visits,
            "bucket": None,
            "has_adopted": False,
            "position": self._saved.position if self._saved else 0,
        }
        state = self.state.model_copy(update=known)
        return None if state == VolumeState() else state


def _has_passed(cutoff: Cutoff) -> bool:
    return cutoff.through <= cutoff.at <= time.time() + CLOCK_SECONDS


def _request_of(name: str) -> str:
    return name.split(".")[1]


def _start_of(run: str) -> float | None:
    try:
        return datetime.strptime(run.partition("-")[0], "%Y%m%dT%H%M%SZ").replace(tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _cutoff_in(receipt: Receipt) -> Cutoff | None:
    """That of a finished erasure's last part. Releases before 0.2.0 kept none."""
    start = _start_of(receipt.run)
    return receipt.result.cutoff or (None if start is None else Cutoff.between(start, start + 1))


def _orders_in(orders: Orders, parts: Iterable[Part]) -> Iterator[Order]:
    """One for each request and person: the last run on this volume that finished, or else those on others."""
    ours = orders.task.origin
    runs: defaultdict[tuple[str, str], dict[str, Receipt]] = defaultdict(dict)
    for name, _, receipt in sorted(parts, key=lambda part: receipts.run_of(part.name)):
        if not (receipt and receipt.action == "erase" and receipt.finished):
            continue
        is_ours = (receipt.origin.namespace, receipt.origin.workload) == (ours.namespace, ours.workload)
        if is_ours and not (receipt.result.dry_run or receipt.result.already_done) and _cutoff_in(receipt):
            for key in receipt.user_keys:
                runs[_request_of(name), key][receipt.origin.volume] = receipt
    for (_, key), by_volume in runs.items():
        own = by_volume.get(ours.volume)
        cutoffs = list(filter(None, map(_cutoff_in, [own] if own else by_volume.values())))
        with contextlib.suppress(ValueError):  # The agent can write a receipt with any user key.
            yield Order(user_key=key, cutoff=Cutoff.elsewhere(cutoffs), ran_here=bool(own and own.result.cutoff))
