"""A CronJob's pods are those of its Jobs."""

from learnpolicy_operator.cluster.client import Json, Resource
from learnpolicy_operator.cluster.kinds.base import Counts, Kind
from learnpolicy_operator.cluster.workload import Workload


class CronJob(Kind):
    resource = Resource("batch/v1", "CronJob", "cronjobs")
    short_name = "cj"
    restarts = False
    has_parts = True

    def counts(self, spec: Json, status: Json) -> Counts:
        return Counts(0, 0, 0, 0)

    def parse(self, body: Json) -> Workload | None:
        return super().parse(body | {"spec": body["spec"]["jobTemplate"]["spec"]})
