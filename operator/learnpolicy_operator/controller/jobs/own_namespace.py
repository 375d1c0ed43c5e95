"""Starts an erasure's Jobs in the operator's namespace. Give them only buckets that a cluster policy has named."""

from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.job import Purpose
from learnpolicy_operator.controller.jobs import evidence, lifecycle, slots
from learnpolicy_operator.controller.jobs.launch import OUTDATED, policies_are_current
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.loop.observation import Verdict
from learnpolicy_operator.resolve import Effective

NO_ACCESS = ("NoCredentials", "BucketDenied")
"""An administrator may choose to keep no keys to the whole bucket here, so it is named and not waited for."""


def launch(context: Context, effective: Effective, purpose: Purpose, task: Task, owner: Json) -> Verdict:
    if not slots.ask(context, urgent=True):
        return slots.QUEUED
    if task.action == "erase" and not policies_are_current(context, purpose.workload):
        return OUTDATED
    installation = context.installation
    purpose, task = evidence.with_heads(context, purpose, task)
    pod = manifests.bucket_pod(installation, effective, task)
    pod["imagePullSecrets"] = [{"name": name} for name in installation.pull_secrets]
    for variable in pod["containers"][0]["env"]:
        if "valueFrom" in variable:
            variable["valueFrom"]["secretKeyRef"]["optional"] = True
    purpose = purpose.model_copy(update={"at": context.now})
    job = manifests.job(purpose, [owner], pod, installation.jobs.deadline_seconds)
    return lifecycle.start(context, installation.namespace, job)
