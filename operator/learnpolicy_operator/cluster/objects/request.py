"""LearnErasures, ClusterLearnErasures and LearnRestores in the cluster."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import ValidationError

from learnpolicy_operator.api.base import API_VERSION
from learnpolicy_operator.api.request import DEFAULT_DEADLINE, ClusterLearnErasureSpec, ids_in
from learnpolicy_operator.cluster.kube.client import CLUSTER_ERASURES, Json
from learnpolicy_operator.cluster.objects.workload import Key


@dataclass(frozen=True)
class _Stored:
    kind: str
    name: str
    uid: str
    generation: int
    spec: Json = field(repr=False)
    status: Json = field(compare=False)
    created: datetime

    @property
    def reference(self) -> Json:
        return {"apiVersion": API_VERSION, "kind": self.kind, "name": self.name, "uid": self.uid}

    @property
    def user_ids(self) -> list[str]:
        return ids_in(self.spec)

    @property
    def finished(self) -> datetime | None:
        time = self.status.get("completionTime")
        return datetime.fromisoformat(time) if time else None


@dataclass(frozen=True)
class StoredRequest(_Stored):
    """A request to one workload. A ClusterLearnErasure makes one, in memory, for each of its workloads."""

    namespace: str
    """Where its Jobs run."""
    target: Key

    @property
    def action(self) -> Literal["erase", "restore"]:
        return "restore" if self.kind == "LearnRestore" else "erase"

    @property
    def is_cluster_wide(self) -> bool:
        return self.kind == CLUSTER_ERASURES.kind

    @classmethod
    def parse(cls, body: Json) -> "StoredRequest":
        metadata, target = body["metadata"], body["spec"]["targetRef"]
        return cls(
            kind=body["kind"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            generation=metadata["generation"],
            target=Key.of(metadata["namespace"], target["kind"], target["name"]),
            spec=body["spec"],
            status=body.get("status", {}),
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
        )


@dataclass(frozen=True)
class StoredClusterErasure(_Stored):
    wanted: ClusterLearnErasureSpec = field(repr=False)
    invalid: str | None = None
    """Why the spec cannot be read, though the API server took it. `wanted` is then empty."""
    namespace: None = None

    @property
    def deadline(self) -> datetime:
        return self.wanted.deadline or self.created + DEFAULT_DEADLINE

    def left_partial(self, key: Key) -> bool:
        listed = ((each["namespace"], each["workload"]) for each in self.status.get("incomplete", ()))
        return (key.namespace, f"{key.kind.lower()}/{key.name}") in listed

    @property
    def orders(self) -> Json:
        """The fields of the spec that Jobs are given."""
        return self.wanted.model_dump(include={"user_id", "aliases", "reference"}, exclude_none=True)

    def request_to(self, target: Key, namespace: str) -> StoredRequest:
        spec = self.orders
        return StoredRequest(self.kind, self.name, self.uid, self.generation, spec, {}, self.created, namespace, target)

    @classmethod
    def parse(cls, body: Json) -> "StoredClusterErasure":
        metadata, invalid = body["metadata"], None
        try:
            # During an upgrade the CRD may be newer than this process.
            wanted = ClusterLearnErasureSpec.model_validate(body["spec"], extra="ignore")
        except ValidationError as error:
            first = error.errors()[0]
            invalid = f"spec.{'.'.join(map(str, first['loc']))}: {first['msg']}"
            wanted = ClusterLearnErasureSpec.model_construct(user_id="")
        return cls(
            kind=CLUSTER_ERASURES.kind,
            name=metadata["name"],
            uid=metadata["uid"],
            generation=metadata["generation"],
            spec=body["spec"],
            status=body.get("status", {}),
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            wanted=wanted,
            invalid=invalid,
        )
