"""LearnErasures and LearnRestores in the cluster."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from learnpolicy_operator.api.base import API_VERSION
from learnpolicy_operator.cluster.client import Json
from learnpolicy_operator.cluster.workload import Key


@dataclass(frozen=True)
class StoredRequest:
    kind: str
    namespace: str
    name: str
    uid: str
    generation: int
    target: Key
    spec: Json = field(repr=False)
    status: Json = field(compare=False)

    @property
    def reference(self) -> Json:
        return {"apiVersion": API_VERSION, "kind": self.kind, "name": self.name, "uid": self.uid}

    @property
    def action(self) -> Literal["erase", "restore"]:
        return "erase" if self.kind == "LearnErasure" else "restore"

    @property
    def finished(self) -> datetime | None:
        time = self.status.get("completionTime")
        return datetime.fromisoformat(time) if time else None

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
        )
