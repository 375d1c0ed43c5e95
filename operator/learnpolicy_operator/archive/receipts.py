"""Receipts: immutable records of what a run changed, in the bucket or else on the volume.

A run writes its receipt in parts. A part is written before each destruction and before shipped entries leave the
volume, so that a run that is killed has still accounted for every object. The last part has the result.
"""

import re
import secrets
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import AwareDatetime, ValidationError

from learnpolicy.durable import write_atomic
from learnpolicy.layout import OWN_DIRECTORY, user_key
from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Origin, Task
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome

DIRECTORY = "receipts"


class Receipt(Model):
    format: Literal[1] = 1
    run: str
    part: int
    last: bool
    """A run with no last part was stopped, or is still going."""
    at: AwareDatetime
    action: str
    origin: Origin
    policies: list[str]
    revision: str
    request: str | None = None
    user_key: str | None = None
    holds: dict[str, str] = {}
    """Policies whose marker was "placed" or "lifted"."""
    result: Result
    """So far."""
    planned: int | None = None
    """How many entries an erasure found, before it destroyed any."""
    added: list[str] = []
    """Keys below the workload's prefix. Each ends in its object's digest."""
    removing: list[str] = []
    kept: list[str] = []
    """Announced under `removing`, and then not removed."""

    @property
    def finished(self) -> bool:
        return self.last and not self.result.problems and not (self.result.held and self.action == "erase")


class ReceiptWriter:
    """Writes one run's receipt."""

    def __init__(self, orders: Orders, outcome: Outcome, storage: ObjectStorage, holds: dict[str, str]) -> None:
        """`holds` are the markers that the run has placed or lifted."""
        self._orders = orders
        self._outcome = outcome
        self._storage = storage
        self._holds = holds
        self._id = f"{orders.now.astimezone(UTC):%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}"
        self._parts = 0
        self.kept: list[str] = []

    def begin(self) -> None:
        """Call before destroying: nothing is destroyed by a run that cannot leave a receipt."""
        if not self._parts:
            self.note()

    def note(self, *, added: Iterable[str] = (), removing: Iterable[str] = (), planned: int | None = None) -> None:
        self._write(last=False, added=list(added), removing=list(removing), planned=planned)

    def close(self) -> None:
        result = self._outcome.result
        answered = self._orders.task.request and not (result.already_done or result.problems or result.held)
        if self._parts or self._holds or answered or result.evicted or result.restored:
            self._write(last=True, kept=self.kept)

    def _write(self, *, last: bool, **details: Any) -> None:
        task = self._orders.task
        if task.dry_run:
            return
        user = task.request.user_id if task.request else None
        receipt = Receipt(
            run=self._id,
            part=self._parts,
            last=last,
            at=datetime.now(UTC),
            action=task.action,
            origin=task.origin,
            policies=task.policies,
            revision=task.revision,
            request=_without(user, task.request.name) if task.request else None,
            user_key=user_key(user) if user else None,
            holds=self._holds,
            result=self._outcome.result,
            **details,
        )
        name = f"{_stem(task)}{self._id}.{self._parts:04}.json"
        document = receipt.model_dump_json(exclude_none=True, exclude={"result": {"reports"}}).encode()
        self._parts += 1
        if self._storage.is_usable:
            self._storage.bucket.put(keys.RECEIPTS + name, document, once=True)
        elif homes := self._orders.homes:
            write_atomic(volume.own_directory(homes[0], DIRECTORY) / name, document, mode=0o444)


def _without(user: str | None, name: str) -> str:
    """People name a request after the person."""
    return re.sub(re.escape(user), "*", name, flags=re.IGNORECASE) if user else name


def _stem(task: Task) -> str:
    request = task.request
    return f"{task.action}.{keys.digest(request.name.encode())[:16]}." if request else f"{task.action}."


def read(orders: Orders, storage: ObjectStorage, stem: str = "") -> Iterator[tuple[str, Receipt | None]]:
    """Each part whose name starts with `stem`, by name, with None for one that cannot be read."""
    for home in orders.homes:
        for file in volume.files(home, OWN_DIRECTORY, DIRECTORY):
            if file.name.startswith(stem) and file.suffix == ".json":
                yield file.name, _parse(file.read_bytes())
    if storage.is_usable:
        bucket = storage.bucket
        yield from bucket.each(
            lambda key: (key.removeprefix(keys.RECEIPTS), _parse(bucket.get(keys.Version(key)) or b"")),
            bucket.keys(keys.RECEIPTS + stem),
        )


def _parse(document: bytes) -> Receipt | None:
    try:
        return Receipt.model_validate_json(document)
    except ValidationError:
        return None


def earlier_attempts(orders: Orders, storage: ObjectStorage) -> list[Receipt]:
    """What runs of this request have recorded for this volume."""
    assert orders.task.request
    user = orders.task.request.user_id
    parts = [receipt for _, receipt in read(orders, storage, _stem(orders.task)) if receipt]
    if any(receipt.user_key != (user_key(user) if user else None) for receipt in parts):
        message = "A request of this name has already run for another userId; give this one a new name"
        raise Failure("ReceiptConflict", message)
    return [receipt for receipt in parts if receipt.origin == orders.task.origin]
