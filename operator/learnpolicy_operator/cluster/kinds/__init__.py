"""The kinds of workload, one file each."""

from learnpolicy_operator.cluster.client import Json
from learnpolicy_operator.cluster.kinds.base import Kind
from learnpolicy_operator.cluster.kinds.deployment import Deployment
from learnpolicy_operator.cluster.kinds.stateful_set import StatefulSet
from learnpolicy_operator.cluster.workload import Key

WORKLOAD_KINDS: dict[str, Kind] = {kind.resource.kind: kind for kind in (Deployment(), StatefulSet())}


def workload_of(pod: Json, namespace: str) -> Key | None:
    metadata = pod["metadata"]
    for owner in metadata.get("ownerReferences") or ():
        for kind in WORKLOAD_KINDS.values() if owner.get("controller") else ():
            if name := kind.name_behind(owner, metadata.get("labels") or {}):
                return Key.of(namespace, kind.resource.kind, name)
    return None
