"""A StatefulSet makes a claim for each pod from each of its templates."""

from learnpolicy_operator.cluster.kube.client import Json, Resource
from learnpolicy_operator.cluster.objects.kinds.base import PodCounts, WorkloadKind, replica_counts


class StatefulSet(WorkloadKind):
    resource = Resource("apps/v1", "StatefulSet", "statefulsets")
    short_name = "sts"

    def counts(self, spec: Json, status: Json) -> PodCounts:
        return replica_counts(spec, status)

    def hindrance(self, spec: Json) -> str | None:
        partitioned = spec.get("updateStrategy", {}).get("rollingUpdate", {}).get("partition")
        return super().hindrance(spec) or ("has a partition" if partitioned else None)

    def claim_templates(self, spec: Json) -> tuple[str, ...]:
        return tuple(claim["metadata"]["name"] for claim in spec.get("volumeClaimTemplates") or ())
