"""A DaemonSet wants as many pods as it has nodes."""

from learnpolicy_operator.cluster.kube.client import Json, Resource
from learnpolicy_operator.cluster.objects.kinds.base import PodCounts, WorkloadKind

_COUNTS = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")


class DaemonSet(WorkloadKind):
    resource = Resource("apps/v1", "DaemonSet", "daemonsets")
    short_name = "ds"

    def counts(self, spec: Json, status: Json) -> PodCounts:
        return PodCounts(*(status.get(name, 0) for name in _COUNTS))
