"""The Jobs that the controller has made."""

from typing import Any

from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import JOBS
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.seal import Seal

ACTIVE, FORGED = "active", "forged"


def _run_groups(run: LaunchedJob) -> list[Any]:
    if run.forged:
        return [FORGED]
    return [run.purpose.workload, *run.owners, *([ACTIVE] if run.active else [])]


class Jobs(Mirror[LaunchedJob]):
    def __init__(self) -> None:
        super().__init__(JOBS, lambda body: LaunchedJob.parse(body, self.seal), _run_groups)
        self.seal: Seal | None = None
        """Only the controller has the key.

        It deletes forged Jobs, so the command line can trust the Jobs that it finds.
        """

    def history(self, subject: Subject, action: str) -> list[LaunchedJob]:
        """The lane's Jobs, oldest first. A Job that none of the lane's policies owns is ignored."""
        owners = {policy.uid for policy in subject.lane.policies}
        runs = [
            run
            for run in self.group(subject.key)
            if run.namespace == subject.key.namespace
            and run.owners & owners
            and (run.purpose.action, run.purpose.lane) == (action, subject.lane.name)
        ]
        return sorted(runs, key=lambda run: (run.purpose.sequence, run.created))

    def last_prunes(self, subject: Subject) -> list[LaunchedJob]:
        """The latest finished run on each of the volumes that the workload has now."""
        done = {run.purpose.volume: run for run in self.history(subject, "prune") if run.output is not None}
        return [done[name] for name in [volume.name for volume in subject.storage.volumes] or [""] if name in done]
