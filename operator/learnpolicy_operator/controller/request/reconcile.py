"""Reconciles LearnErasures and LearnRestores."""

from datetime import timedelta
from typing import Any

from learnpolicy_operator.api.status import RequestStatus, Verdict
from learnpolicy_operator.cluster.erasure_receipts import ErasureReceipt
from learnpolicy_operator.cluster.kube.client import ERASURES
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure, StoredRequest
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.jobs import lifecycle
from learnpolicy_operator.controller.loop import status
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.request import own_disks, work


def reconcile(context: Context, key: Key) -> None:
    mirror = context.world.requests.of_kind(key.kind)
    request = mirror.get(key.namespace, key.name)
    if request is None:
        return
    if not request.finished:
        document, verdict = _advance(context, request)
        if document.phase in ("Completed", "Partial", "Failed"):
            document.completion_time = context.now.replace(microsecond=0)
            context.again_in(0)
        status.write(context, mirror, request, document, {"Ready": verdict})
        _keep_receipt(context, key)
        return
    own_disks.complete_once_replaced(context, request)
    _keep_receipt(context, key)
    clear_away(context, mirror, request)


def _keep_receipt(context: Context, key: Key) -> None:
    """Call after each write of the status. An erasure that has not finished is kept too, in case it is deleted."""
    if key.kind == ERASURES.kind and (request := context.world.requests.erasures.get(key.namespace, key.name)):
        receipt = ErasureReceipt.of(request)
        if not receipt.finished:  # Its message changes often, and the request has it.
            receipt.phase, receipt.message = "Waiting", ""
        receipt.save(context.kube, context.installation.namespace)


def clear_away(context: Context, mirror: Mirror[Any], request: StoredRequest | StoredClusterErasure) -> None:
    """Deletes a finished request's Jobs, whose orders hold the user id, and the request too once its time is up."""
    assert request.finished
    own = context.world.jobs.group(request.uid)
    lifecycle.remove(context, [run for run in own if request.namespace in (None, run.namespace)])
    if (ttl := request.spec.get("ttlSecondsAfterFinished")) is not None:
        if context.seconds_since(request.finished) >= ttl:
            context.kube.delete(mirror.resource, request.namespace, request.name, request.uid)
        else:
            context.again_at(request.finished + timedelta(seconds=ttl))


def _advance(context: Context, request: StoredRequest) -> tuple[RequestStatus, Verdict]:
    lane = context.world.resolver.covering(request.target).enforced
    if lane is None or any(policy.invalid for policy in lane.policies):
        work.stop(context, request)
        message = f"No valid policy in Enforce mode covers {request.target.described}, so its data cannot be found"
        return work.unfinished(Verdict("False", "NoPolicy", f"{message}; apply a LearnPolicy"))
    return work.advance(context, request, context.world.resolver.subject(request.target, lane))
