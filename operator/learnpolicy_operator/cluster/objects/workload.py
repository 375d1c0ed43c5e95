"""A workload of any kind, as far as it matters here. What differs between kinds is in `kinds`."""

import hashlib
import json
from dataclasses import dataclass
from typing import NamedTuple

from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.resolve import DEFAULT_ITEM, Effective

# A ReplicaSet's name keeps only this much of its Deployment's, and a pod names only its ReplicaSet.
_NAME_IN_REPLICA_SET = 242
# A mesh may put its proxy first, in the pod and not in the template.
_PROXIES = ("linkerd-proxy", "istio-proxy", "kuma-sidecar", "consul-dataplane", "envoy-sidecar")
_DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"


class Key(NamedTuple):
    """Names a workload, whether or not it exists."""

    namespace: str
    kind: str
    name: str

    @classmethod
    def of(cls, namespace: str, kind: str, name: str) -> "Key":
        return cls(namespace, kind, name[:_NAME_IN_REPLICA_SET])

    def __str__(self) -> str:
        return "/".join(self)

    @property
    def may_be_cut(self) -> bool:
        """Whether the workload's own name may be longer than `name`."""
        return len(self.name) == _NAME_IN_REPLICA_SET

    @property
    def described(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def local(self) -> str:
        return f"{self.kind}/{self.name}"

    @property
    def slug(self) -> str:
        return f"{self.kind.lower()}.{self.name}"


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:10]


def claim_names(spec: Json) -> dict[str, str]:
    """A pod's claims, by volume name."""
    volumes = [volume for volume in spec.get("volumes") or () if "persistentVolumeClaim" in volume]
    return {volume["name"]: volume["persistentVolumeClaim"]["claimName"] for volume in volumes}


def claim_family(name: str) -> str:
    """What the claims of one StatefulSet template have in common: all but the ordinal."""
    stem, _, ordinal = name.rpartition("-")
    return stem if stem and ordinal.isdigit() else name


def agent_containers(pod: Json, effective: Effective) -> tuple[list[Json], list[str]]:
    """The containers of a pod or template that run an agent, and the names that match none."""
    by_name = {container["name"]: container for container in pod["spec"]["containers"]}
    annotated = (pod["metadata"].get("annotations") or {}).get(_DEFAULT_CONTAINER, "")
    default: str = annotated if annotated in by_name else min(by_name, key=lambda name: name in _PROXIES)
    wanted = effective.settings.containers or [DEFAULT_ITEM]
    names = dict.fromkeys(default if name == DEFAULT_ITEM else name for name in wanted)
    return [by_name[name] for name in names if name in by_name], [name for name in names if name not in by_name]


@dataclass(frozen=True)
class Workload:
    key: Key
    api_version: str
    name: str
    uid: str
    labels: dict[str, str]
    """Its pods'."""
    selector: str
    desired: int
    current: int
    available: int
    rolling: bool
    hindrance: str | None
    """Why a change to the template would not replace its pods."""
    claim_templates: tuple[str, ...]
    claim_families: frozenset[str]
    named_claims: frozenset[str]
    # Every workload in the cluster is kept, and text takes a tenth of the memory of dicts.
    template_text: str
    part_of: Key | None = None
    request_token: str | None = None
    """Stands for the prune request on the workload itself, in a Job's purpose."""

    @property
    def template(self) -> Json:
        template: Json = json.loads(self.template_text)
        return template

    @property
    def reference(self) -> Json:
        return {"apiVersion": self.api_version, "kind": self.key.kind, "name": self.name, "uid": self.uid}
