"""Receipts: immutable records of what a run changed, in the bucket or else on the volume.

A run writes its receipt in parts. A part is written before each destruction and before shipped entries leave the
volume, so that a run that is killed has still accounted for every object. The last part has the result.
Parts are linked by hash, as `chain` describes.
"""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import AwareDatetime, ValidationError

from learnpolicy.durable import remove_file, write_atomic
from learnpolicy.layout import OWN_DIRECTORY, user_key
from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Head, Link
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Origin, Task
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.chain import Chain, place_of_bucket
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
    ignored: list[str] = []
    """What the policy declared to hold no personal data. It was not searched."""
    request: str | None = None
    reference: str | None = None
    user_key: str | None = None
    alias_keys: list[str] | None = None
    holds: dict[str, str] = {}
    """Policies whose marker was "placed" or "lifted"."""
    result: Result
    """So far."""
    planned: int | None = None
    """How many entries an erasure found, before it destroyed any."""
    upheld: list[str] = []
    """The user keys of erased people whose records had come back, and are destroyed next."""
    added: list[str] = []
    """Keys below the workload's prefix. Each ends in its object's digest."""
    removing: list[str] = []
    kept: list[str] = []
    """Announced under `removing`, and then not removed."""
    place: str | None = None
    """Where it was written."""
    previous: list[Link] | None = None
    """None in a receipt from before they were chained."""
    heads: list[Head] = []
    """Those that the controller gave to the run."""
    series: str | None = None
    """That of the volume's note, if the run is noted there."""
    interrupted: list[str] = []
    """Earlier runs on the volume that may have left a part with no link to it."""
    moved: list[Link] = []
    """Parts that the run has moved from the volume to the bucket."""

    @property
    def user_keys(self) -> frozenset[str]:
        return frozenset(filter(None, [self.user_key, *(self.alias_keys or ())]))

    @property
    def is_from_bucket(self) -> bool:
        """Whether it says that it was written to a bucket. `forward` never moves an erasure's that says so."""
        return (self.place or "").startswith("bucket ")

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
        self._draft: Path | None = None
        self._chain = Chain(orders)

    @property
    def head(self) -> Link | None:
        """What the run tells the controller, if there is one."""
        return None if self._orders.task.heads is None else self._chain.last

    def begin(self) -> None:
        """Call before destroying: nothing is destroyed by a run that cannot leave a receipt."""
        if not self._parts:
            self.note()

    def note(
        self,
        *,
        added: Iterable[str] = (),
        removing: Iterable[str] = (),
        kept: Iterable[str] = (),
        upheld: Iterable[str] = (),
        planned: int | None = None,
        at: ObjectStorage | None = None,
    ) -> None:
        """A part goes to the bucket whose keys it lists, which is `at` if that is an earlier one."""
        lists = {"added": list(added), "removing": list(removing), "kept": list(kept), "upheld": list(upheld)}
        # With no volume to keep a note, a kill would otherwise leave the objects gone and no link to this part.
        needs_note = lists["removing"] and not (self._orders.homes or self._orders.dry_run)
        noted_in = (self._storage if self._storage.is_usable else at) if needs_note else None
        if noted_in:
            self._chain.look_in(noted_in.bucket)
        self._write(at or self._storage, last=False, planned=planned, **lists)
        if noted_in:
            self._chain.leave_note_in(noted_in.bucket)

    def draft(self) -> None:
        """Put the counts so far on the volume, asking nothing of the bucket. The next part replaces this one."""
        if not self._orders.dry_run and self._has_news():
            self._draft = self._keep_on_volume(*self._part(self._chain.volume_place, last=False))

    def close(self) -> None:
        result = self._outcome.result
        answered = self._orders.task.request and not (result.already_done or result.problems or result.held)
        if not (answered or self._has_news() or (self._chain.has_loose_ends and not self._orders.task.request)):
            return
        before = self._chain.last
        with self._outcome.attempt(self._orders.bucket_step, "The receipt"):
            self._write(self._storage, last=True)
            if self._storage.is_usable:
                self._chain.leave_note_in(self._storage.bucket)
        if self._storage.has_failed and self._chain.last is before:  # It failed just now, so try the volume.
            self._write(self._storage, last=True)

    def forward(self) -> None:
        """Move to the bucket the workload's receipts that are on the volume, such as those from an outage."""
        origin, bucket = self._orders.task.origin, self._storage.bucket
        if self._orders.task.heads is not None:
            self._chain.look_in(bucket)
        for file in _on_volume(self._orders):
            if file == self._draft or not (receipt := _parse(document := file.read_bytes())):
                continue
            if receipt.action == "erase" and receipt.is_from_bucket:
                continue  # No run left it here, and in the bucket it would pass for an order to destroy.
            if (receipt.origin.namespace, receipt.origin.workload) == (origin.namespace, origin.workload):
                bucket.put(key := keys.RECEIPTS + file.name, document, once=True)
                # A killed run's draft has the name of the part that replaced it, which the bucket may have already.
                if bucket.get(keys.ObjectVersion(key)) == document:
                    with suppress(ValidationError):  # The agent can write a file of any name here.
                        self._chain.moved.append(_link(file.name, document, place_of_bucket(bucket)))
                remove_file(file)

    def _has_news(self) -> bool:
        result = self._outcome.result
        return bool(self._parts or self._holds or result.evicted or result.restored)

    def _write(self, storage: ObjectStorage, *, last: bool, **details: Any) -> None:
        if self._orders.dry_run:
            return
        if storage is self._storage and storage.is_usable:
            self._chain.look_in(storage.bucket)
        place = place_of_bucket(storage.bucket) if storage.is_usable else self._chain.volume_place
        name, document = self._part(place, last=last, **details)
        self._parts += 1
        file = None
        if storage.is_usable:
            storage.bucket.put(keys.RECEIPTS + name, document, once=True)
        else:
            file = self._keep_on_volume(name, document)
        if file or storage.is_usable:
            self._chain.extend(_link(name, document, place))
        if self._draft and self._draft != file:
            remove_file(self._draft)
        self._draft = None

    def _keep_on_volume(self, name: str, document: bytes) -> Path | None:
        if not (homes := self._orders.homes):
            return None
        write_atomic(file := volume.own_directory(homes[0], DIRECTORY) / name, document, mode=0o444)
        return file

    def _part(self, place: str, *, last: bool, **details: Any) -> tuple[str, bytes]:
        task = self._orders.task
        users, reference = (task.request.user_ids, task.request.reference) if task.request else ([], None)
        self._chain.begin(self._id)
        receipt = Receipt(
            run=self._id,
            part=self._parts,
            last=last,
            at=datetime.now(UTC),
            action=task.action,
            origin=task.origin,
            policies=task.policies,
            revision=task.revision,
            ignored=task.ignore,
            request=without(users, task.request.name) if task.request else None,
            reference=reference and without(users, reference),
            user_key=user_key(users[0]) if users else None,
            alias_keys=[user_key(alias) for alias in users[1:]] or None,
            holds=self._holds,
            result=self._outcome.result,
            place=place,
            previous=self._chain.previous,
            heads=task.heads or [],
            series=self._chain.series,
            interrupted=self._chain.interrupted,
            moved=self._chain.moved,
            **details,
        )
        name = f"{_stem(task)}{_person(users)}{self._id}.{self._parts:04}.json"
        return name, receipt.model_dump_json(exclude_none=True, exclude={"result": {"reports"}}).encode()


def _link(name: str, document: bytes, place: str) -> Link:
    return Link(name=name, digest=keys.digest(document), place=place)


def without(users: list[str], text: str, *, whole_words: bool = False) -> str:
    """The text with `*` in place of each id. People name a request after the person."""
    # The longest first, since one id may be a part of another.
    ids = "|".join(map(re.escape, sorted(users, key=len, reverse=True)))
    pattern = rf"(?<![^\W_])(?:{ids})(?![^\W_])" if whole_words else ids
    return re.sub(pattern, "*", text, flags=re.IGNORECASE) if ids else text


def _stem(task: Task) -> str:
    request = task.request
    return f"{task.action}.{keys.digest(request.name.encode())[:16]}." if request else f"{task.action}."


def _person(users: list[str]) -> str:
    """The same for the same ids in any order."""
    return f"{min(map(user_key, users))[:16]}." if users else ""


def _on_volume(orders: Orders) -> Iterator[Path]:
    for home in orders.homes:
        yield from (file for file in volume.files(home, OWN_DIRECTORY, DIRECTORY) if file.suffix == ".json")


class Part(NamedTuple):
    name: str
    digest: str
    receipt: Receipt | None
    """None if it cannot be read."""

    @classmethod
    def of(cls, name: str, document: bytes) -> "Part":
        return cls(name, keys.digest(document), _parse(document))


def on_volume(orders: Orders, stem: str = "") -> Iterator[Part]:
    """The parts whose names start with `stem`."""
    return (Part.of(file.name, file.read_bytes()) for file in _on_volume(orders) if file.name.startswith(stem))


def in_bucket(storage: ObjectStorage, stem: str) -> Iterator[Part]:
    return fetched(storage, storage.bucket.keys(keys.RECEIPTS + stem))


def fetched(storage: ObjectStorage, names: Iterable[str]) -> Iterator[Part]:
    """Those of these keys that exist."""
    for key, document in storage.bucket.get_many(names):
        if document is not None:
            yield Part.of(key.removeprefix(keys.RECEIPTS), document)


def has_heads(storage: ObjectStorage, heads: Iterable[Head]) -> bool:
    """Whether each of these that was written to the bucket is still there, unchanged."""
    own = {head.name: head.digest for head in heads if head.place == place_of_bucket(storage.bucket)}
    return {part.name: part.digest for part in fetched(storage, [keys.RECEIPTS + name for name in own])} == own


def _everywhere(
    outcome: Outcome, storage: ObjectStorage, read: Callable[[ObjectStorage], Iterable[Part]]
) -> list[Part]:
    parts = list(read(storage)) if storage.is_usable else []
    for earlier in storage.earlier():
        with outcome.attempt("erase", "An earlier receipt"):
            parts += read(earlier)
    return parts


def _parse(document: bytes) -> Receipt | None:
    try:
        return Receipt.model_validate_json(document)
    except ValidationError:
        return None


def earlier_attempts(orders: Orders, outcome: Outcome, storage: ObjectStorage) -> list[Receipt]:
    """What runs of this request have recorded for this volume."""
    assert orders.task.request
    asked = set(map(user_key, orders.task.request.user_ids))
    stem = _stem(orders.task)
    found = [*on_volume(orders, stem), *_everywhere(outcome, storage, lambda each: in_bucket(each, stem))]
    parts = [part.receipt for part in found if part.receipt]
    if any(receipt.user_keys != asked for receipt in parts):
        message = "A request of this name has already run for another userId or other aliases; give this one a new name"
        raise Failure("ReceiptConflict", message)
    return _of_this_volume(orders, parts)


def unfinished_erasures(orders: Orders, outcome: Outcome, storage: ObjectStorage, users: list[str]) -> list[Receipt]:
    """What erasures of these ids, under any name, have recorded for this volume since the last that finished."""
    asked = set(map(user_key, users))

    def own(parts: list[Part]) -> list[Receipt]:
        return _of_this_volume(orders, [each for *_, each in parts if each and each.user_keys == asked])

    def latest(at: ObjectStorage) -> Iterator[Part]:
        """Back to the second in which a run that finished began. Names end in <time>-<run>.<part>.json."""
        names = [key for key in at.bucket.keys(f"{keys.RECEIPTS}erase.") if f".{_person(users)}" in key]
        names.sort(key=began, reverse=True)
        for _, group in groupby(names, began):
            read = list(fetched(at, group))
            yield from read
            if any(receipt.finished for receipt in own(read)):
                return

    found = [*on_volume(orders, "erase."), *_everywhere(outcome, storage, latest)]
    parts = own(found)
    finished = max((receipt.at for receipt in parts if receipt.finished), default=None)
    return [receipt for receipt in parts if finished is None or receipt.at > finished]


def run_of(name: str) -> str:
    """The id of the run that wrote the part of this name."""
    return name.removesuffix(".json").rpartition(".")[0].rpartition(".")[2]


def began(name: str) -> str:
    return run_of(name).rpartition("-")[0]


def _of_this_volume(orders: Orders, parts: list[Receipt]) -> list[Receipt]:
    ours = orders.task.origin
    return [receipt for receipt in parts if receipt.origin.model_copy(update={"cluster": ours.cluster}) == ours]
