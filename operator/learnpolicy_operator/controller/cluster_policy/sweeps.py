"""Purges a cluster policy's buckets for the workloads that are gone, with a Job in the operator's namespace."""

from datetime import datetime
from itertools import accumulate

from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.api.task import Origin
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.buckets import earlier_buckets, key_of_policy
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.cluster.objects.workload import digest
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_policy.exemptions import Exemptions
from learnpolicy_operator.controller.jobs import launch, lifecycle, prunes, slots
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.resolve import Effective, resolve_alone

_VACATED_BYTES = 24 << 10


def history_of(context: Context, policy: StoredPolicy) -> list[LaunchedJob]:
    def own() -> list[LaunchedJob]:
        found = context.world.jobs.group(policy.uid)
        return [r for r in found if r.purpose.action == "sweep" and r.namespace == context.installation.namespace]

    lifecycle.collect(context, own())
    return sorted(own(), key=lambda run: run.purpose.sequence)


def tend(
    context: Context, exempt: Exemptions, policy: StoredPolicy, history: list[LaunchedJob]
) -> tuple[Verdict | None, datetime | None]:
    """Starts or stops the Job. Returns Swept, if there is a bucket to purge, and since when a sweep is owed."""
    holds, last = context.world.catalog.holds.of_cluster_policies, history[-1] if history else None
    lifecycle.tidy(context, history, context.installation.jobs.history)
    effective = resolve_alone(policy)
    schedule = prunes.schedule_of(effective)
    has_bucket = context.world.locations.size(key_of_policy(policy.name))
    purges = policy.enforces and not policy.invalid and has_bucket and effective.settings.archive.purge_after_days
    # A hold may be newer than its marker, or have come after its workload went, so the markers alone will not do.
    paused = bool(holds) or effective.settings.prune.suspend
    outdated = not purges or paused or isinstance(schedule, Verdict)
    lifecycle.remove(
        context, [run for run in history if run.active and (outdated or _is_stale(context, exempt, policy, run))]
    )
    if not purges or isinstance(schedule, Verdict):
        return None, None
    if paused:
        cause = f"{min(hold.policy for hold in holds)} has a legal hold" if holds else "prune.suspend is true"
        message = f"Archives of workloads that are gone are not purged while {cause}"
        return Verdict("Unknown", "Suspended", message), None

    requests = [policy.request_token] if policy.request_token else []
    sequence = last.purpose.sequence + 1 if last else 0
    wanted = Purpose(action="sweep", sequence=sequence, revision=effective.revision, requests=requests, at=context.now)
    pending, owed_since = None, last.started if last and not last.succeeded else None
    if last and last.output is None:
        pending = lifecycle.progress(context, last)
    elif (due := prunes.due_time(wanted, last, schedule, policy.key, context.now)) and due > context.now:
        context.again_at(due)
    else:
        pending, owed_since = _start(context, exempt, policy, effective, wanted), owed_since or due
    return _swept(context, history, pending), owed_since


def _is_stale(context: Context, exempt: Exemptions, policy: StoredPolicy, run: LaunchedJob) -> bool:
    orders = resolve_alone(policy).revision, digest(exempt.to_spare(policy))
    return (run.purpose.revision, run.purpose.spared) != orders


def _swept(context: Context, history: list[LaunchedJob], pending: Verdict | None) -> Verdict:
    result = next((run.result for run in reversed(history) if run.result), None)
    if pending and (pending.status == "False" or not result):
        return pending._replace(message=f"In namespace {context.installation.namespace}: {pending.message}")
    if result and result.problems:
        return Verdict("False", result.problems[0].reason, result.problems[0].message)
    said = [f"The last sweep of the bucket purged {result.purged if result else 0} entries"]
    return Verdict("True", "Swept", ". ".join(said + (result.out_of_reach if result else [])))


def _vacated(world: World, buckets: set[str], sequence: int) -> list[str]:
    """The prefixes of deleted namespaces, so that the sweep says which are empty. Too many take turns."""
    prefixes = (
        each for each in world.locations.of_type("Prefix") if each.destination and each.destination.id in buckets
    )
    gone = (each.keeper for each in prefixes if world.catalog.namespaces.get(None, each.spec.namespace) is None)
    names = sorted({f"{key.namespace}/{key.slug}" for key in gone if key}, key=lambda name: digest(sequence, name))
    sizes = accumulate(len(name) + 3 for name in names)
    return sorted(names[: sum(size <= _VACATED_BYTES for size in sizes)])


def _start(
    context: Context, exempt: Exemptions, policy: StoredPolicy, effective: Effective, purpose: Purpose
) -> Verdict:
    if not slots.ask(context):
        return slots.QUEUED
    if not launch.policies_are_current(context, None):
        return launch.OUTDATED
    world, installation = context.world, context.installation
    spared = exempt.to_spare(policy, afresh=True)
    buckets = world.locations.kept_by(key_of_policy(policy.name))
    purpose = purpose.model_copy(update={"spared": digest(spared), "locations": [each.name for each in buckets]})
    origin = Origin(cluster=installation.cluster_name, namespace="", workload="", volume="")
    task = effective.task("sweep", origin).model_copy(update={"releases": [], "spared": spared})
    task.earlier = earlier_buckets(world.locations, policy.name, task.destination)
    task.vacated = _vacated(world, {each.destination.id for each in buckets if each.destination}, purpose.sequence)
    context.save("")
    pod = manifests.bucket_pod(installation, effective, task)
    pod["imagePullSecrets"] = [{"name": name} for name in installation.pull_secrets]
    job = manifests.job(purpose, [policy.reference], pod, installation.jobs.deadline_seconds)
    return lifecycle.start(context, installation.namespace, job)
