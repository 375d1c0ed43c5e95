"""The prefixes in object storage that a workload has used before, under other buckets, paths or cluster names.

The controller lists those that it knows in the task. Each run also leaves a note of its own prefix in the data
directory, for the command line and for a controller that has lost its memory. The agent can write to that directory,
and a volume can be copied to another cluster, so a note is trusted less than the task: see `Trust`.
"""

import enum
import os
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from learnpolicy.durable import remove_file, write_atomic
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import Destination, Origin, Task
from learnpolicy_operator.archive import keys
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.orders import Orders

DIRECTORY = "buckets"
MAX_NOTES = 20_000
"""Each workload that has shipped from a directory leaves one, and short-lived Jobs may share a directory."""
NOTES_TIDIED = 20
"""By one prune."""
MAX_NOTE_BYTES = 16 << 10


class Trust(enum.IntEnum):
    NAME = 0
    """The prefix is only reported. Its server is not in the task, and a request there would carry our credentials."""
    LOOK = 1
    """The prefix may be another workload's. It is only checked for objects of the person in question."""
    REQUESTS = 2
    """Erasures, restores and audits visit the prefix, and purges do not.

    It is under another cluster's name, whose holds and purge time may still apply.
    """
    FULL = 3


class _Note(Destination):
    format: Literal[1] = 1
    namespace: str
    workload: str

    @property
    def origin(self) -> Origin:
        return Origin(cluster=self.cluster, namespace=self.namespace, workload=self.workload, volume="")

    def is_of_a_neighbour(self, of: Origin) -> bool:
        """Whether another workload of the same cluster and namespace has left it."""
        return (self.cluster, self.namespace) == (of.cluster, of.namespace) and self.workload != of.workload

    def is_beside(self, task: Task) -> bool:
        """Whether it is a neighbour's, in the task's present bucket."""
        present = task.destination
        return self.is_of_a_neighbour(task.origin) and present is not None and self.identity == present.identity


@dataclass(frozen=True)
class Prefix:
    destination: Destination
    origin: Origin
    trust: Trust
    number: int | None = None
    """Its position in the task's list, under which a Job is given its credentials."""

    @property
    def prefix(self) -> str:
        return keys.workload_prefix(self.destination.s3, self.origin)

    @property
    def url(self) -> str:
        return url_of(self.destination.s3, self.prefix)

    @property
    def identity(self) -> tuple[str, ...]:
        return *self.destination.identity, self.origin.namespace, self.origin.workload


def url_of(s3: S3, prefix: str) -> str:
    return f"s3://{s3.bucket}/{prefix}" + (f" at {s3.endpoint}" if s3.endpoint else "")


def present(task: Task) -> Prefix | None:
    return Prefix(task.destination, task.origin, Trust.FULL) if task.destination else None


def under(task: Task, destination: Destination, trust: Trust, number: int | None = None) -> Prefix:
    return Prefix(destination, task.origin.model_copy(update={"cluster": destination.cluster}), trust, number)


def given(task: Task) -> list[Prefix]:
    """The prefixes that the task itself names, the present one first."""
    before = [under(task, destination, Trust.FULL, number) for number, destination in enumerate(task.earlier)]
    return [*filter(None, [present(task)]), *before]


def earlier(orders: Orders) -> tuple[list[Prefix], list[str]]:
    """The earlier prefixes, and a message for each note that cannot be read."""
    task, known = orders.task, given(orders.task)
    servers = {prefix.destination.server for prefix in known} | {os.getenv("AWS_ENDPOINT_URL", "").rstrip("/") or None}
    found: dict[tuple[str, ...], Prefix] = {}
    for prefix in known:
        found.setdefault(prefix.identity, prefix)
    doubts = []
    for file, note in _notes(orders):
        if note is None:
            doubts.append(f"{file.parent} has notes of earlier buckets that cannot be read; mend or remove them")
            continue
        if _is_left_to_another_run(task, note):
            continue
        if note.server not in servers:
            trust = Trust.NAME
        elif (note.namespace, note.workload) != (task.origin.namespace, task.origin.workload):
            trust = Trust.LOOK
        else:
            trust = Trust.FULL if note.cluster == task.origin.cluster else Trust.REQUESTS
        prefix = Prefix(note, note.origin, trust)
        found.setdefault(prefix.identity, prefix)
    return list(found.values())[bool(task.s3) :], doubts


def _is_left_to_another_run(task: Task, note: _Note) -> bool:
    if task.action == "prune":
        # Only the controller gives a claim's uid. It has a location for a neighbour's prefix, and Jobs that purge it.
        return bool(task.claim_uid) and note.is_of_a_neighbour(task.origin)
    is_searched = f"{note.namespace}/*" in task.spared and note.is_beside(task)
    return task.action == "erase" and (is_searched or f"{note.namespace}/{note.workload}" in task.spared)


def tidy(orders: Orders, has_data: Callable[[str], bool]) -> None:
    """Removes neighbours' notes whose prefix in the present bucket has no archived data. It asks about a random few.

    A neighbour writes its note again before it ships, and no other run is in the directory meanwhile.
    """
    beside = [(file, note) for file, note in _notes(orders) if note and note.is_beside(orders.task)]
    for file, note in random.sample(beside, min(len(beside), NOTES_TIDIED)):
        if not has_data(keys.workload_prefix(note.s3, note.origin)):
            remove_file(file)


def _notes(orders: Orders) -> Iterator[tuple[Path, _Note | None]]:
    for home in orders.homes:
        files = [file for file in volume.files(home, OWN_DIRECTORY, DIRECTORY) if file.suffix == ".json"]
        yield from ((file, None) for file in files[MAX_NOTES : MAX_NOTES + 1])
        for file in files[:MAX_NOTES]:
            try:
                with file.open("rb") as stream:
                    yield file, _Note.model_validate_json(stream.read(MAX_NOTE_BYTES))
            except (OSError, ValueError):
                yield file, None


def _note_files(orders: Orders) -> list[Path]:
    prefix = present(orders.task)
    assert prefix
    name = f"{keys.digest(repr(prefix.identity).encode())[:32]}.json"
    return [home / OWN_DIRECTORY / DIRECTORY / name for home in orders.homes if home.is_dir()]


def is_remembered(orders: Orders) -> bool:
    return all(file.exists() for file in _note_files(orders))


def remember(orders: Orders) -> None:
    """Call before the first object is shipped to the present prefix."""
    s3, origin = orders.task.s3, orders.task.origin
    assert s3
    note = _Note(s3=s3, cluster=origin.cluster, namespace=origin.namespace, workload=origin.workload)
    for file in _note_files(orders):
        if not file.exists():
            volume.own_directory(file.parents[2], DIRECTORY)
            write_atomic(file, note.model_dump_json(exclude_none=True).encode(), mode=0o644)
