"""Looks through the cluster policies' buckets for the person's objects under workloads that nothing remembers."""

from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.api.summary import request_name
from learnpolicy_operator.api.task import Origin, RequestOrders
from learnpolicy_operator.cluster.coverage.buckets import NamedBucket, named_buckets
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.cluster.objects.kinds import key_of
from learnpolicy_operator.controller.cluster_erasure import scope
from learnpolicy_operator.controller.cluster_erasure.record import Erasing, Progress, WorkloadRecord
from learnpolicy_operator.controller.jobs import lifecycle, own_namespace
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.request.work import RETRY_AFTER
from learnpolicy_operator.resolve import for_a_search

MAX_PAGES = 200
"""Of up to 32 workloads each. Whoever has keys to the bucket could otherwise keep an erasure from ever ending."""


def advance(context: Context, erasing: Erasing) -> list[tuple[NamedBucket, Progress]]:
    if not scope.may_select_any(context.world, erasing):
        return []
    done, found = erasing.record.surveys, []
    for name, bucket in named_buckets(context.world.catalog, context.world.locations).items():
        if bucket.policy:
            progress = done.get(name) or _survey(context, erasing, name, bucket)
            done |= {name: progress} if progress.settled else {}
            found.append((bucket, progress))
    return found


def _history(context: Context, erasing: Erasing, name: str) -> list[LaunchedJob]:
    uid = erasing.erasure.uid
    own = [run for run in context.world.jobs.group(uid) if run.purpose.action == "survey" and run.purpose.lane == name]
    return sorted((run for run in own if run.works_for(uid)), key=lambda run: run.purpose.sequence)


def _survey(context: Context, erasing: Erasing, name: str, bucket: NamedBucket) -> Progress:
    lifecycle.collect(context, _history(context, erasing, name))
    history, url = _history(context, erasing, name), scope.url(bucket.destination)
    pages = [run.result for run in history if run.result and not run.result.problems]
    found = [each for page in pages for each in page.found]
    strangers = [each for each in found if not _take_in(context, erasing, name, each)]
    last = history[-1] if history else None
    effective = for_a_search(filter(None, [bucket.policy]), bucket.destination)
    if last and last.output is None:
        return _waiting(context, lifecycle.progress(context, last))
    if last and last.result and last.finished and (problems := last.result.problems):
        reason, message = (
            problems[0].reason,
            f"{url} cannot be searched for workloads that are gone: {problems[0].message}",
        )
        is_given_up = bucket.destination.bucket_name in (effective.settings.storage.ignore or ())
        if (reason == "BucketMissing" or is_given_up) and not bucket.current:
            return Progress(state="Completed")
        if reason in own_namespace.NO_ACCESS:
            advice = f"The Job needs the policy's Secret in namespace {context.installation.namespace}"
            return Progress(state="Partial", reason=reason, message=f"{message}. {advice}")
        if not bucket.current:
            return Progress(state="Partial", reason=reason, message=f"{message}. {bucket.destination.how_to_give_up}")
        lifecycle.remove(context, [run for run in history[:-1] if not run.succeeded])
        if context.now < last.finished + RETRY_AFTER:
            context.again_at(last.finished + RETRY_AFTER)
            return Progress(state="Waiting", reason=reason, message=message)
    elif len(pages) >= MAX_PAGES and pages[-1].more:
        message = f"{url} has the person's objects under more than {len(found)} workloads; erase again"
        return Progress(state="Partial", reason="TooManyWorkloads", message=message)
    elif pages and not pages[-1].more:
        message = f"{url} has objects under {', '.join(strangers)[:200]}, which is no workload; use `learnpolicy erase`"
        return (
            Progress(state="Partial", reason="UnknownPrefix", message=message)
            if strangers
            else Progress(state="Completed")
        )
    erasure = erasing.erasure
    origin = Origin(cluster=bucket.destination.cluster, namespace="", workload="", volume="")
    request = RequestOrders.model_validate(erasure.orders | {"name": request_name(erasure.name)})
    task = effective.task("erase", origin, request=request)
    task.action, task.after = "survey", max(found, default="")
    sequence = last.purpose.sequence + 1 if last else 0
    purpose = Purpose(action="survey", lane=name, sequence=sequence, erasure=erasure.uid)
    return _waiting(context, own_namespace.launch(context, effective, purpose, task, erasure.reference))


def _take_in(context: Context, erasing: Erasing, bucket: str, found: str) -> bool:
    """False if it concerns the erasure, and names no workload."""
    namespace, _, slug = found.partition("/")
    key = key_of(namespace, slug)
    if str(key) not in erasing.record.workloads and scope.selects(context.world.catalog, erasing, namespace) is False:
        return True
    if key is None:
        return False
    record = erasing.record.workloads.setdefault(str(key), WorkloadRecord())
    if bucket not in record.buckets:
        record.buckets.append(bucket)
        erasing.look_at(key, context.agenda, context.now)
    return True


def _waiting(context: Context, verdict: Verdict) -> Progress:
    message = f"In namespace {context.installation.namespace}: {verdict.message}"
    return Progress(state="Waiting", reason=verdict.reason, message=message)
