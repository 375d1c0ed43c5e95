"""Asks the API server, with a dry run, what would become of a workload's next pod."""

from typing import NamedTuple

from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.injection import INSTALLER
from learnpolicy_operator.cluster.kube.client import PODS, ApiError, Json
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.pod import Fault
from learnpolicy_operator.cluster.objects.workload import Workload
from learnpolicy_operator.controller.loop.context import Context


class Rehearsal(NamedTuple):
    refusal: Fault | None = None
    """The pod would be refused for what we add to it."""
    obstacle: Fault | None = None
    """For another reason, a restart would not bring the library."""


def rehearse(context: Context, subject: Subject, workload: Workload) -> Rehearsal:
    try:
        admitted = context.kube.create(PODS, workload.key.namespace, _pod(subject, workload, owned=True), dry_run=True)
    except ApiError as error:
        return _refused(context, subject, workload, error)
    if any(container["name"] == INSTALLER for container in admitted["spec"].get("initContainers", ())):
        return Rehearsal()
    return Rehearsal(obstacle=Fault("WebhookUnavailable", "the webhook is not injecting its pods; check that it runs"))


def _refused(context: Context, subject: Subject, workload: Workload, error: ApiError) -> Rehearsal:
    if "failed calling webhook" in str(error):
        return Rehearsal(obstacle=Fault("WebhookUnavailable", "a webhook that fails closed does not answer"))
    if not error.is_refusal:
        raise error
    if "exceeded quota" in str(error):
        return Rehearsal()  # Quota comes last, and a rollout frees the old pod's share.
    try:
        context.kube.create(PODS, workload.key.namespace, _pod(subject, workload, owned=False), dry_run=True)
    except ApiError as plain:
        if not plain.is_refusal:
            raise
        if "exceeded quota" not in str(plain):
            return Rehearsal(obstacle=Fault("PodRefused", f"its pods are refused even without the library: {plain}"))
    return Rehearsal(refusal=Fault("PodRefused", f"A pod with the library is refused: {error}"))


def _pod(subject: Subject, workload: Workload, *, owned: bool) -> Json:
    """The webhook leaves alone a pod that no workload owns."""
    template = subject.template
    metadata = WORKLOAD_KINDS[workload.key.kind].new_pod(workload)
    metadata |= {"name": "learnpolicy-rehearsal", "annotations": template["metadata"].get("annotations")}
    if not owned:
        del metadata["ownerReferences"]
    volumes = [
        volume for volume in template["spec"].get("volumes") or () if volume["name"] not in workload.claim_templates
    ]
    volumes += [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in workload.claim_templates]
    return {"metadata": metadata, "spec": template["spec"] | {"volumes": volumes}}
