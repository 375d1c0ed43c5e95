"""An agent's own Job. One that a CronJob made is a part of that CronJob, and no workload of its own."""

from learnpolicy_operator.cluster.kube.client import Json, Resource
from learnpolicy_operator.cluster.objects.job import claims_to_be_ours
from learnpolicy_operator.cluster.objects.kinds.base import PodCounts, WorkloadKind
from learnpolicy_operator.cluster.objects.workload import Workload

_ENDS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


class Job(WorkloadKind):
    resource = Resource("batch/v1", "Job", "jobs")
    restarts = False
    may_be_part = True

    def counts(self, spec: Json, status: Json) -> PodCounts:
        ended = any(each["type"] in _ENDS and each["status"] == "True" for each in status.get("conditions", ()))
        wanted = not (ended or spec.get("suspend") or spec.get("parallelism") == 0)
        active = status.get("active", 0)
        return PodCounts(int(wanted), active, active, status.get("ready", 0))

    def parse(self, body: Json) -> Workload | None:
        return None if claims_to_be_ours(body) else super().parse(body)
