"""A Deployment's pods name only their ReplicaSet, whose name is the Deployment's and a hash."""

from collections.abc import Mapping

from learnpolicy_operator.cluster.kube.client import DEPLOYMENTS, Json
from learnpolicy_operator.cluster.objects.kinds.base import PodCounts, WorkloadKind, replica_counts
from learnpolicy_operator.cluster.objects.workload import Workload

_HASH = "pod-template-hash"


class Deployment(WorkloadKind):
    resource = DEPLOYMENTS
    short_name = "deploy"

    def counts(self, spec: Json, status: Json) -> PodCounts:
        return replica_counts(spec, status)

    def hindrance(self, spec: Json) -> str | None:
        return "is paused" if spec.get("paused") else None

    def name_behind(self, owner: Json, labels: Mapping[str, str]) -> str | None:
        name, _, suffix = owner["name"].rpartition("-")
        return name if self._is_owned_by(owner, "ReplicaSet") and suffix == labels.get(_HASH) else None

    def new_pod(self, workload: Workload) -> Json:
        owner = {"kind": "ReplicaSet", "name": f"{workload.key.name}-rehearsal", "controller": True}
        return {"labels": workload.labels | {_HASH: "rehearsal"}, "ownerReferences": [workload.reference | owner]}
