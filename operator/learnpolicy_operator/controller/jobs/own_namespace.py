"""Starts an erasure's Jobs in the operator's namespace. Give them only buckets that a cluster policy has named."""

from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.job import Purpose
from learnpolicy_operator.controller.jobs import lifecycle, slots
from learnpolicy_operator.controller.jobs.launch import OUTDATED, policies_are_current, with_locations
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.resolve import Effective

NO_ACCESS = ("NoCredentials", "BucketDenied", "BucketSecretMissing", "BucketCaMissing")
"""An administrator may choose to keep no keys to the whole bucket here, so it is named and not waited for."""


def launch(
    context: Context, effective: Effective, purpose: Purpose, task: Task, owner: Json, subject: Subject | None = None
) -> Verdict:
    """A survey has no `subject`."""
    if not slots.ask(context, urgent=True):
        return slots.QUEUED
    if task.action == "erase" and not policies_are_current(context, purpose.workload):
        return OUTDATED
    installation = context.installation
    if subject:
        purpose, task = with_locations(context, subject, Volume(), None, [], purpose, task)
    pod = manifests.bucket_pod(installation, effective, task)
    pod["imagePullSecrets"] = [{"name": name} for name in installation.pull_secrets]
    purpose = purpose.model_copy(update={"at": context.now})
    job = manifests.job(purpose, [owner], pod, installation.jobs.deadline_seconds)
    return lifecycle.start(context, installation.namespace, job)
