"""How far a ClusterLearnErasure has come.

What is done is saved in a ConfigMap in the operator's namespace, so that the Jobs, which hold the user id, can be
deleted while other workloads still wait. The ConfigMap has no owner, so reports still show an erasure that was deleted
before it finished. The summary receipt replaces it.
"""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Literal

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.api.summary import name_digest
from learnpolicy_operator.cluster.erasure_receipts import Begun
from learnpolicy_operator.cluster.kube.client import CLUSTER_ERASURES, CONFIG_MAPS, Kube
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.loop.agenda import Agenda

OWN_JOBS = ""
"""The part of the work that Jobs in the workload's own namespace do. Every other part is a bucket, known by its id."""
MAX_BYTES = 900 << 10


class Progress(Model):
    """Of a workload, or of one part of the work on it."""

    state: Literal["Completed", "Partial", "Waiting", "Held"]
    reason: str = ""
    message: str = ""
    entries: int = 0
    searched: bool = False
    matched: bool = False
    """Something of the person's was there, though perhaps no entry."""
    unmatched: list[str] = []
    """As in a request's status."""

    @property
    def settled(self) -> bool:
        return self.state in ("Completed", "Partial")


class WorkloadRecord(Model):
    selected: bool = False
    """Its namespace has been seen to match, so a change of labels does not take it out again."""
    buckets: list[str] = []
    """Those in which it may have objects."""
    visited: list[str] = []
    """Those that its own Jobs have dealt with."""
    done: dict[str, Progress] = {}
    """By part."""


class Record(Begun):
    workloads: dict[str, WorkloadRecord] = {}
    surveys: dict[str, Progress] = {}
    """Those that are done, by bucket."""


@dataclass
class Erasing:
    """An unfinished erasure, in the controller's memory."""

    erasure: StoredClusterErasure
    record: Record
    saved: str = ""
    progress: dict[Key, Progress] = field(default_factory=dict)
    unsettled: set[Key] = field(default_factory=set)
    pending: set[Key] = field(default_factory=set)
    """Workloads that have changed since they were last reconciled."""
    rescan: bool = True
    """Every workload is to be reconciled again."""
    refreshed: bool = False
    """The cluster has been listed since the last workload settled."""

    @property
    def key(self) -> Key:
        return Key("", CLUSTER_ERASURES.kind, self.erasure.name)

    @property
    def settled(self) -> bool:
        return not (self.unsettled or self.pending or self.rescan)

    @property
    def summing_delay(self) -> timedelta:
        """A sum takes time for each workload. Summing less often where there are more keeps the whole work linear."""
        return timedelta(seconds=0 if self.settled else 1 + len(self.progress) / 100)

    def look_at(self, workload: Key, agenda: Agenda, now: datetime) -> None:
        self.pending.add(workload)
        name = f"{self.erasure.name}/{workload.kind}/{workload.name}"
        agenda.add(Key(workload.namespace, CLUSTER_ERASURES.kind, name), now)


def parse_key(key: Key) -> tuple[str, Key]:
    """The erasure and the workload in a key that `look_at` made."""
    erasure, kind, name = key.name.split("/")
    return erasure, Key(key.namespace, kind, name)


def _name(erasure: str) -> str:
    return Begun.PREFIX + name_digest(erasure)


def load(kube: Kube, home: str, erasure: str) -> Record | None:
    found = kube.get(CONFIG_MAPS, home, _name(erasure))
    return Record.from_config_map(found) if found else None


def save(kube: Kube, home: str, erasing: Erasing) -> bool:
    """False if it is too large. The Jobs must then stay, as the only record."""
    text = erasing.record.model_dump_json(exclude_defaults=True)
    if len(text.encode()) > MAX_BYTES:
        return False
    if text != erasing.saved:
        name = _name(erasing.erasure.name)
        body = {"metadata": {"name": name, "labels": {ROLE_LABEL: Begun.ROLE}}, "data": {Begun.FILE: text}}
        if kube.merge(CONFIG_MAPS, home, name, body) is None:
            kube.create(CONFIG_MAPS, home, body)
        erasing.saved = text
    return True


def discard(kube: Kube, home: str, erasure: str) -> None:
    if found := kube.get(CONFIG_MAPS, home, _name(erasure)):
        kube.delete(CONFIG_MAPS, home, _name(erasure), found["metadata"]["uid"])
