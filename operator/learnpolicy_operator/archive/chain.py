"""Chains receipts by hash, so that one that is removed, changed or inserted can be found.

A *place* is where a part was written: a bucket's prefix, or a directory on a claim. The word means nothing else here.
Each part of a receipt lists, under `previous`, the name and SHA-256 of the part that was written before it.

- The controller keeps the *heads*: for each volume of a workload, the last part that a Job reported in each place.
  It gives them to the next Job, which copies them into its parts without looking whether they still exist. So a
  receipt that has been removed stays linked for good.
- The controller never hears of a killed Job's parts, or of those of a sweep or the command line. So a run also notes
  its last part in `.learnpolicy/chain/`, and a run that reports to no controller in the bucket's `_recent.json`. The
  next Job links to these too. A note only ever adds a link, so a tenant who edits one can hide nothing that has a head.
- Only a part that is known to be stored is linked to. A kill can leave a part with no link to it, and never a link
  with no part. Runs that overlap make the chain fork, which is no fault.
- Runs on one volume never overlap, and each puts its id in the volume's note before it writes a part. Their parts
  carry the note's `series`. So a part of a series that nothing links to, and whose run was never noted, was inserted.
- A run notes a part before it deletes the objects that the part lists. So a part that nothing links to cannot be what
  explains why an object is gone.
- A receipt that a run moves from the volume to the bucket is listed under `moved`. That shows if it is removed later,
  and does not vouch for it, since anyone who can write to the volume can leave one there.
"""

import contextlib
import re
import secrets
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from learnpolicy.durable import write_atomic
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Link, PlaceName
from learnpolicy_operator.archive import keys
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders

if TYPE_CHECKING:
    from learnpolicy_operator.archive.bucket import Bucket

DIRECTORY = "chain"
MAX_NOTE_BYTES = 8 << 10
MAX_BEGUN = 100


class Note(Model):
    format: Literal[1] = 1
    last: Link | None = None
    place: PlaceName | None = None
    """The volume's own, for the command line, which does not know the claim."""
    adopted: str | None = None
    """The digest that `_recent.json` had when it was last linked to."""
    series: str | None = None
    """Random. A note that is lost, is full, or is copied to another claim begins another series."""
    begun: list[str] = []
    """The runs that have begun to write since `last`."""


def _place(kind: str, name: str, identity: str) -> str:
    return f"{kind} {re.sub('[^ -~]', '?', name)[:63]}#{keys.digest(identity.encode(errors='replace'))[:12]}"


def name_of_prefix(bucket: str, prefix: str) -> str:
    """The endpoint is left out, since a server has another address outside the cluster."""
    return _place("bucket", bucket, prefix)


def place_of_bucket(bucket: "Bucket") -> str:
    return name_of_prefix(bucket.spec.bucket, bucket.prefix)


def place_of_claim(orders: Orders, home: Path) -> str | None:
    """A claim that is created again under the same name is another place. None outside a pod."""
    task = orders.task
    return _place("volume", task.origin.volume, f"{task.claim_uid}:{home}") if task.claim_uid else None


def _file_name(orders: Orders) -> str:
    origin = orders.task.origin
    return f"{keys.digest(repr((origin.namespace, origin.workload)).encode())[:32]}.json"


def note_on_volume(orders: Orders, home: Path) -> Note | None:
    with contextlib.suppress(OSError, ValueError):
        for file in volume.files(home, OWN_DIRECTORY, DIRECTORY):
            if file.name == _file_name(orders):
                with file.open("rb") as stream:
                    return Note.model_validate_json(stream.read(MAX_NOTE_BYTES))
    return None


def note_in_bucket(bucket: "Bucket") -> Note | None:
    try:
        return Note.model_validate_json(bucket.get(keys.ObjectVersion(keys.RECENT)) or b"")
    except ValueError:
        return None


class Chain:
    """The end of the chain, while one run adds to it."""

    def __init__(self, orders: Orders) -> None:
        self._orders = orders
        self._home = home = next(iter(orders.homes), None)
        note = note_on_volume(orders, home) if home else None
        self.volume_place = (
            (place_of_claim(orders, home) if home else None)
            or (note.place if note else None)
            or _place("volume", orders.task.origin.volume, secrets.token_hex())
        )
        self.previous = [note.last] if note and note.last else []
        """What the next part links to."""
        self.moved: list[Link] = []
        """What has been moved to the bucket since the last part."""
        self.interrupted = note.begun if note else []
        """Earlier runs that may have left a part with no link to it."""
        self.series: str | None = None
        """None unless the volume's note has this run's id."""
        self.last: Link | None = None
        """The last part that this run has stored."""
        self._adopted = note.adopted if note else None
        self._note = note or Note()
        self._has_looked = self._has_begun = False

    def begin(self, run: str) -> None:
        """Call before each part is written."""
        if not self._has_begun:
            self._has_begun = True
            series = self._note.series
            if not series or self._note.place != self.volume_place or len(self.interrupted) >= MAX_BEGUN:
                series, self.interrupted = secrets.token_hex(8), []
            changes = {"place": self.volume_place, "series": series, "begun": [*self.interrupted, run]}
            if self._write_note(self._note.model_copy(update=changes), sync=True):
                self.series = series

    @property
    def has_loose_ends(self) -> bool:
        """Whether a Job knows of receipts that the controller's heads do not lead to."""
        heads = self._orders.task.heads
        known = {(head.digest, head.place) for head in heads or ()}
        links = (*self.previous, *self.moved)
        return heads is not None and any((link.digest, link.place) not in known for link in links)

    def look_in(self, bucket: "Bucket") -> None:
        """Link to the last run that reported to no controller."""
        if not self._has_looked:
            note, self._has_looked = note_in_bucket(bucket), True
            if note and note.last and note.last.digest != self._adopted:
                self._adopted = note.last.digest
                self.previous += [note.last] * (note.last not in self.previous)

    def extend(self, link: Link) -> None:
        """Call once the part is stored."""
        self.previous, self.moved, self.last = [link], [], link
        # If this is lost in a power cut, the note from `begin` still accounts for the run.
        self._write_note(Note(last=link, place=self.volume_place, adopted=self._adopted, series=self.series))

    def _write_note(self, note: Note, *, sync: bool = False) -> bool:
        if self._home and self._home.is_dir():
            # On a full volume, shipping and purging are what free space, so they go on without the note.
            with contextlib.suppress(OSError, Failure):
                file = volume.own_directory(self._home, DIRECTORY) / _file_name(self._orders)
                write_atomic(file, note.model_dump_json(exclude_none=True).encode(), mode=0o644, sync=sync)
                return True
        return False

    def leave_note_in(self, bucket: "Bucket") -> None:
        if self.last and (self._orders.task.heads is None or not self._home):
            bucket.put(keys.RECENT, Note(last=self.last).model_dump_json(exclude_none=True).encode(), once=False)
