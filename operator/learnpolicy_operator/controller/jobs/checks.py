"""The check Job: it proves that our image runs in a namespace, and learns which user the agent's image has."""

import json
from collections.abc import Sequence
from datetime import datetime

from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.coverage.volume_users import evident_identity
from learnpolicy_operator.cluster.injection import probe_name
from learnpolicy_operator.cluster.kube.client import CLUSTER_ERASURES, ERASURES
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.cluster.objects.pod import FileOwner, Pod
from learnpolicy_operator.cluster.objects.workload import digest
from learnpolicy_operator.controller.jobs import lifecycle, slots
from learnpolicy_operator.controller.loop.context import Context

RETRY_SECONDS = 300


def fingerprint(context: Context, subject: Subject) -> str:
    """Of all that decides whether our init containers can run."""
    spec = subject.template["spec"]
    containers = [(c["name"], c["image"], c.get("securityContext")) for c in subject.containers]
    pod = [spec.get(name) for name in ("securityContext", "imagePullSecrets", "serviceAccountName", "nodeSelector")]
    return digest(context.installation.image, containers, pod)


def passed(
    context: Context, subject: Subject, pods: Sequence[Pod], since: datetime | None = None
) -> LaunchedJob | Verdict:
    """A check that has succeeded, begun after `since`; or why there is none yet."""
    history = context.world.jobs.history(subject, "check")
    revision, last = fingerprint(context, subject), history[-1] if history else None
    lifecycle.remove(context, history[:-1])
    if last and last.purpose.revision == revision and not (since and last.started < since) and not last.deleting:
        if last.output is None:
            verdict = lifecycle.progress(context, last)
            return verdict._replace(reason="Checking") if verdict.status == "Unknown" else verdict
        if not last.failure:
            return last
        if (waited := context.seconds_since(last.finished or last.created)) < RETRY_SECONDS:
            context.again_in(RETRY_SECONDS - waited)
            return Verdict(
                "False", "InitContainerFailed", f"Job {last.name} failed: {json.loads(last.output)['fault']}"
            )
    erasing = context.key.kind in (ERASURES.kind, CLUSTER_ERASURES.kind)
    if not slots.ask(context, urgent=bool(subject.effective.holds) or erasing):
        return slots.QUEUED
    sequence = last.purpose.sequence + 1 if last else 0
    purpose = Purpose(
        action="check",
        workload=subject.key,
        lane=subject.lane.name,
        sequence=sequence,
        revision=revision,
        at=context.now,
    )
    pod = manifests.check_pod(context.installation, subject, pods)
    job = manifests.job(purpose, subject.lane.owners, pod, manifests.CHECK_SECONDS, retries=0)
    verdict = lifecycle.start(context, subject.key.namespace, job)
    return verdict._replace(reason="Checking") if verdict.status == "Unknown" else verdict


def identity(context: Context, subject: Subject, container: str, pods: Sequence[Pod]) -> FileOwner | Verdict:
    """The user and groups that own the agent's files."""
    if found := evident_identity(subject, container, pods):
        return found
    check = passed(context, subject, pods)
    if isinstance(check, Verdict):
        return check
    if found := FileOwner.parse(json.loads(check.output or "{}").get("messages", {}).get(probe_name(container), "")):
        return found
    lifecycle.remove(context, [check])  # Its pod was collected before it could be read.
    return Verdict("Unknown", "Checking", f"Job {check.name} left no result, and is run again")
