"""What the controller keeps for audits and reports: the heads of the chains, and a receipt for each LearnErasure.

Each namespace has one ConfigMap, `learnpolicy-evidence.<namespace>`, in the operator's namespace. Tenants cannot write
there, and nothing deletes it, so it outlives workloads and the namespace. Each of its two files has its own limit.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import ClassVar, Literal, Self, TypeVar

from learnpolicy.layout import user_key
from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Head, Link
from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.archive.receipts import without
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Json, Kube
from learnpolicy_operator.cluster.objects.request import StoredRequest

MAX_HEADS_BYTES = 512 << 10
MAX_HEADS_OF_A_VOLUME = 16
MAX_ERASURES_BYTES = 384 << 10
_STEM, _ROLE = "learnpolicy-evidence.", "evidence"


class _Heads(Model):
    format: Literal[1] = 1
    workloads: dict[str, dict[str, list[Head]]] = {}
    """By workload, such as deployment.support, and by volume."""
    full: bool = False
    """A head has been refused. Old heads are not dropped instead, or a tenant could push them out."""


class ErasureReceipt(Model):
    uid: str
    name: str
    """With `*` in place of the user id."""
    workload: str
    """As namespace/kind/name."""
    user_key: str
    phase: str
    entries: int | None = None
    created: datetime
    finished: datetime | None = None
    message: str

    @classmethod
    def of(cls, request: StoredRequest) -> Self:
        status, user = request.status, request.spec["userId"]
        return cls(
            uid=request.uid,
            name=without(user, request.name),
            workload=str(request.target),
            user_key=user_key(user),
            phase=status.get("phase", "Waiting"),
            entries=status.get("entries"),
            created=request.created,
            finished=request.finished,
            message=next((condition["message"] for condition in status.get("conditions", ())), ""),
        )


class ErasureReceipts(Model):
    format: Literal[1] = 1
    erasures: list[ErasureReceipt] = []
    dropped: int = 0
    """The oldest go when there is no more room."""


class Begun(Model):
    """What a report needs from the record of an unfinished ClusterLearnErasure, which has a ConfigMap of its own."""

    PREFIX: ClassVar = "learnpolicy-erasing."
    ROLE: ClassVar = "erasure-record"
    FILE: ClassVar = "record.json"

    format: Literal[1] = 1
    uid: str
    name: str
    """With `*` in place of the user id."""
    user_key: str
    namespace_selector: Json | None = None
    created: datetime
    deadline: datetime
    entries: int = 0

    @classmethod
    def from_config_map(cls, body: Json) -> Self:
        return cls.model_validate_json(body["data"][cls.FILE])


_FILES = {_Heads: "heads.json", ErasureReceipts: "erasures.json"}
File = TypeVar("File", _Heads, ErasureReceipts)


class EvidenceStore:
    def __init__(self, kube: Kube, operator_namespace: str) -> None:
        self._kube, self._namespace = kube, operator_namespace

    def heads(self, namespace: str, workload: str) -> list[Head]:
        """Of all the volumes that the workload has had."""
        return [head for heads in self._read(namespace, _Heads).workloads.get(workload, {}).values() for head in heads]

    def every_head(self) -> dict[str, list[Head]]:
        """By namespace/workload, also of those that are gone. It needs the right to list ConfigMaps."""
        return {
            f"{namespace}/{workload}": [head for heads in volumes.values() for head in heads]
            for namespace, kept in self._each(_Heads)
            for workload, volumes in kept.workloads.items()
        }

    def heads_for_job(self, namespace: str, workload: str, volume: str) -> list[Head] | None:
        """None if there is no room to keep the head that the Job would report."""
        kept = self._read(namespace, _Heads)
        return kept.workloads.get(workload, {}).get(volume, None if kept.full else [])

    def advance(self, namespace: str, workload: str, volume: str, given: Sequence[str], link: Link) -> None:
        """Takes in the last receipt of a Job that was `given` the heads with these proofs.

        A head is replaced only by one in the same place. A place may be lost, and the chain in the others must not be.
        """
        kept, new = self._read(namespace, _Heads), Head.after(given, link)
        old = kept.workloads.get(workload, {}).get(volume, [])
        if new in old:
            return
        heads = [head for head in old if head.place != new.place or head.proof not in given]
        if len(heads) >= MAX_HEADS_OF_A_VOLUME and (lost := next((h for h in heads if h.is_on_a_volume), None)):
            heads.remove(lost)
        grown = kept.model_copy(update={"workloads": dict(kept.workloads)})
        grown.workloads[workload] = kept.workloads.get(workload, {}) | {volume: [*heads, new]}
        fits = len(heads) < MAX_HEADS_OF_A_VOLUME and len(grown.model_dump_json()) <= MAX_HEADS_BYTES
        if fits or len(heads) < len(old):
            self._write(namespace, grown)
        elif not kept.full and len(heads) < MAX_HEADS_OF_A_VOLUME:
            self._write(namespace, kept.model_copy(update={"full": True}))

    def keep_erasure(self, namespace: str, erasure: ErasureReceipt) -> None:
        kept = self._read(namespace, ErasureReceipts)
        if erasure in kept.erasures:
            return
        if kept.dropped and kept.erasures and _age(erasure) < _age(kept.erasures[0]):
            return  # It was dropped for lack of room, and would be counted again.
        others = (each for each in kept.erasures if each.uid != erasure.uid)
        kept.erasures = sorted([*others, erasure], key=_age)
        while len(kept.model_dump_json().encode()) > MAX_ERASURES_BYTES:
            del kept.erasures[0]
            kept.dropped += 1
        self._write(namespace, kept)

    def erasures(self) -> Iterator[tuple[str, ErasureReceipts]]:
        """By namespace. It needs the right to list ConfigMaps."""
        return self._each(ErasureReceipts)

    def _each(self, model: type[File]) -> Iterator[tuple[str, File]]:
        for body in self._kube.each(CONFIG_MAPS, self._namespace, f"{ROLE_LABEL}={_ROLE}"):
            if (name := body["metadata"]["name"]).startswith(_STEM):
                yield name.removeprefix(_STEM), _parse(body, model)

    def _read(self, namespace: str, model: type[File]) -> File:
        return _parse(self._kube.get(CONFIG_MAPS, self._namespace, _STEM + namespace) or {}, model)

    def _write(self, namespace: str, content: _Heads | ErasureReceipts) -> None:
        metadata = {"name": _STEM + namespace, "labels": {ROLE_LABEL: _ROLE}}
        body = {"metadata": metadata, "data": {_FILES[type(content)]: content.model_dump_json()}}
        if self._kube.merge(CONFIG_MAPS, self._namespace, _STEM + namespace, body) is None:
            self._kube.create(CONFIG_MAPS, self._namespace, body)


def _age(erasure: ErasureReceipt) -> tuple[datetime, str]:
    return erasure.created, erasure.uid


def _parse(body: Json, model: type[File]) -> File:
    return model.model_validate_json(body.get("data", {}).get(_FILES[model], "{}"))
