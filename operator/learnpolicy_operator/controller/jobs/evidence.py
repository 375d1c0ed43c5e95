"""Keeps what audits and reports need after the Jobs and the requests are gone."""

from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cluster.evidence import ErasureReceipt, EvidenceStore
from learnpolicy_operator.cluster.kube.client import ERASURES
from learnpolicy_operator.cluster.objects.job import Purpose, parse_result
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.loop.context import Context


def _store(context: Context) -> EvidenceStore:
    return EvidenceStore(context.kube, context.installation.namespace)


def with_heads(context: Context, purpose: Purpose, task: Task) -> tuple[Purpose, Task]:
    """Gives a Job the heads that its receipts must link to."""
    if task.dry_run or not (key := purpose.workload):
        return purpose, task
    heads = _store(context).heads_for_job(key.namespace, key.slug, purpose.volume)
    proofs = None if heads is None else [head.proof for head in heads]
    return purpose.model_copy(update={"heads": proofs}), task.model_copy(update={"heads": heads})


def keep_erasure(context: Context, key: Key) -> None:
    """Call after each write of a request's status. One that has not finished is kept too, in case it is deleted."""
    if key.kind == ERASURES.kind and (request := context.world.requests.erasures.get(key.namespace, key.name)):
        receipt = ErasureReceipt.of(request)
        if not receipt.finished:  # Its message changes often, and the request has it.
            receipt.phase, receipt.message = "Waiting", ""
        _store(context).keep_erasure(key.namespace, receipt)


def keep_head(context: Context, purpose: Purpose, output: str) -> None:
    """Call before the Job is marked as read, so that a controller that stops in between does it again."""
    if (key := purpose.workload) and purpose.heads is not None and (result := parse_result(output)) and result.head:
        _store(context).advance(key.namespace, key.slug, purpose.volume, purpose.heads, result.head)
