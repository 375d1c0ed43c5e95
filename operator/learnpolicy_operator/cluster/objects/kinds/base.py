"""What a kind of workload has to say about itself."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import ClassVar, NamedTuple

from learnpolicy_operator.api.kinds import PRUNE_ANNOTATION
from learnpolicy_operator.cluster.kube.client import Json, Resource
from learnpolicy_operator.cluster.objects.workload import Key, Workload, claim_family, claim_names, digest


class PodCounts(NamedTuple):
    """Of a workload's pods."""

    desired: int
    current: int
    updated: int
    available: int


class WorkloadKind(ABC):
    resource: ClassVar[Resource]
    short_name: ClassVar[str | None] = None
    """As kubectl has it."""
    restarts: ClassVar[bool] = True
    """Whether a change to the template replaces its pods. If not, they run to their end."""
    has_parts: ClassVar[bool] = False
    """Its pods are made by objects of another kind, which it owns."""
    may_be_part: ClassVar[bool] = False

    @abstractmethod
    def counts(self, spec: Json, status: Json) -> PodCounts: ...

    def hindrance(self, spec: Json) -> str | None:
        """Why a change to the template would not replace its pods."""
        return "has the OnDelete strategy" if spec.get("updateStrategy", {}).get("type") == "OnDelete" else None

    def claim_templates(self, spec: Json) -> tuple[str, ...]:
        return ()

    def name_behind(self, owner: Json, labels: Mapping[str, str]) -> str | None:
        """The name of the workload of this kind that a pod with this controller and these labels belongs to."""
        return owner["name"] if self._is_owned_by(owner, self.resource.kind) else None

    def new_pod(self, workload: Workload) -> Json:
        """The owner and labels that its controller would give a pod."""
        return {"labels": workload.labels, "ownerReferences": [workload.reference | {"controller": True}]}

    def parse(self, body: Json) -> Workload | None:
        metadata, spec, status = body["metadata"], body["spec"], body.get("status", {})
        template = {"metadata": {}} | spec["template"]
        counts, templates = self.counts(spec, status), self.claim_templates(spec)
        unseen = self.restarts and status.get("observedGeneration", 0) < metadata["generation"]
        named = frozenset(claim_names(template["spec"]).values())
        asked = (metadata.get("annotations") or {}).get(PRUNE_ANNOTATION)
        return Workload(
            key=Key.of(metadata["namespace"], self.resource.kind, metadata["name"]),
            api_version=self.resource.api_version,
            name=metadata["name"],
            uid=metadata["uid"],
            labels=template["metadata"].get("labels") or {},
            selector=query(spec.get("selector", {})),
            desired=counts.desired,
            current=counts.current,
            available=counts.available,
            rolling=unseen or counts.updated < counts.current,
            hindrance=self.hindrance(spec),
            claim_templates=templates,
            claim_families=frozenset(
                [*map(claim_family, named), *(f"{name}-{metadata['name']}" for name in templates)]
            ),
            named_claims=named,
            template_text=json.dumps(template, separators=(",", ":")),
            request_token=digest(metadata["uid"], asked) if asked else None,
        )

    def _is_owned_by(self, owner: Json, kind: str) -> bool:
        """Other API groups have kinds of the same names."""
        group = self.resource.api_version.partition("/")[0]
        return bool(owner["apiVersion"].startswith(f"{group}/") and owner["kind"] == kind)


def replica_counts(spec: Json, status: Json) -> PodCounts:
    return PodCounts(
        spec["replicas"], *(status.get(name, 0) for name in ("replicas", "updatedReplicas", "availableReplicas"))
    )


def query(selector: Json) -> str:
    """A label selector, as a list request spells it."""
    forms = {"In": "{} in ({})", "NotIn": "{} notin ({})", "Exists": "{}", "DoesNotExist": "!{}"}
    tests = [f"{key}={value}" for key, value in selector.get("matchLabels", {}).items()]
    for test in selector.get("matchExpressions", ()):
        tests.append(forms[test["operator"]].format(test["key"], ",".join(test.get("values", ()))))
    return ",".join(tests)
