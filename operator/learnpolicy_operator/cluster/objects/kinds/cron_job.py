"""A CronJob's pods are those of its Jobs."""

from learnpolicy_operator.cluster.kube.client import Json, Resource
from learnpolicy_operator.cluster.objects.kinds.base import PodCounts, WorkloadKind
from learnpolicy_operator.cluster.objects.workload import Workload


class CronJob(WorkloadKind):
    resource = Resource("batch/v1", "CronJob", "cronjobs")
    short_name = "cj"
    restarts = False
    has_parts = True

    def counts(self, spec: Json, status: Json) -> PodCounts:
        return PodCounts(0, 0, 0, 0)

    def parse(self, body: Json) -> Workload | None:
        return super().parse(body | {"spec": body["spec"]["jobTemplate"]["spec"]})
