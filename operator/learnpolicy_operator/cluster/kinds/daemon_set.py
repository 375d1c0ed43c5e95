"""A DaemonSet wants as many pods as it has nodes."""

from learnpolicy_operator.cluster.client import Json, Resource
from learnpolicy_operator.cluster.kinds.base import Counts, Kind

_COUNTS = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable")


class DaemonSet(Kind):
    resource = Resource("apps/v1", "DaemonSet", "daemonsets")
    short_name = "ds"

    def counts(self, spec: Json, status: Json) -> Counts:
        return Counts(*(status.get(name, 0) for name in _COUNTS))
