"""Starts a task on one volume, once nothing stands in its way."""

from collections.abc import Sequence

from learnpolicy_operator.api.kinds import SETTINGS_ANNOTATION
from learnpolicy_operator.api.status import MAX_LISTED, Setting, Verdict
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.catalog import Namespace, StoredPolicy
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.coverage.volume_users import holder_of, is_on_several_nodes
from learnpolicy_operator.cluster.kube.client import CLUSTER_POLICIES, NAMESPACES, POLICIES, Json
from learnpolicy_operator.cluster.mirrors.jobs import ACTIVE
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.cluster.objects.job_settings import SettingsNote
from learnpolicy_operator.cluster.objects.kinds import parse_workload
from learnpolicy_operator.cluster.objects.pod import FileOwner, Pod
from learnpolicy_operator.cluster.objects.workload import Key, claim_family
from learnpolicy_operator.controller.jobs import checks, lifecycle, slots
from learnpolicy_operator.controller.loop.context import RELIST, Context
from learnpolicy_operator.controller.recording import results, standing, tracking

_LOOK_AGAIN_SECONDS = 30
OUTDATED = Verdict("Unknown", "Queued", "The policies have just changed")


def launch(
    context: Context,
    subject: Subject,
    volume: Volume,
    pods: Sequence[Pod],
    purpose: Purpose,
    task: Task,
    owners: Sequence[Json],
) -> Verdict:
    """Start the Job if it may start. The verdict says that it is running, or why it is not."""
    claim = volume.claim
    if rival := _working_on(context, subject.key, volume):
        context.again_in(_LOOK_AGAIN_SECONDS)
        return Verdict("Unknown", "Queued", f"Job {rival.name} is working on the same data")
    sharing = [*pods, *_other_pods(context, subject.key, claim.name)] if claim else []
    holder = claim and (holder_of(claim.name, pods) or holder_of(claim.name, sharing))
    if claim and holder and "ReadWriteOncePod" in claim.access_modes:
        context.again_in(_LOOK_AGAIN_SECONDS)
        advice = "no Job can mount it until the workload is scaled to zero; use a ReadWriteOnce claim"
        return Verdict("False", "VolumeInUse", f"Claim {claim.name} is ReadWriteOncePod and in use, so {advice}")
    # SQLite's write-ahead log is safe only among the processes of one node, so the Job joins them if they are on one.
    if claim and "ReadWriteMany" in claim.access_modes and is_on_several_nodes(claim.name, sharing):
        holder, task = None, task.model_copy(update={"on_several_nodes": True})
    identity = volume.owner or (checks.identity(context, subject, volume.container, pods) if claim else None)
    if isinstance(identity, Verdict):
        return identity
    if not slots.ask(context, urgent=task.action == "erase" or _places_a_hold(context, subject, purpose)):
        return slots.QUEUED
    destroys = not task.dry_run and (task.action == "erase" or task.purge_after_days or task.releases)
    if task.action == "prune" and not task.dry_run:
        task = task.model_copy(update={"standing": (orders := standing.for_a_prune(context.world, subject, volume))})
        destroys = destroys or bool(orders.orders)
    elif task.action == "prune":
        task = task.model_copy(update={"standing": standing.for_an_audit(context.world, subject, volume)})
    if destroys and not policies_are_current(context, subject.key):
        return OUTDATED
    purpose, task = with_locations(context, subject, volume, identity, pods, purpose, task)
    node = holder.node if holder else None
    pod = manifests.volume_pod(context.installation, subject, volume, identity, task)
    purpose = purpose.model_copy(update={"claim": claim.name if claim else None, "node": node, "at": context.now})
    deadline = context.installation.jobs.deadline_seconds
    job = manifests.job(purpose, owners, pod | manifests.placement(subject, pods, node), deadline)
    if task.action == "prune":
        job["metadata"]["annotations"][SETTINGS_ANNOTATION] = _settings_note(subject).model_dump_json()
    return lifecycle.start(context, subject.key.namespace, job)


def with_locations(
    context: Context,
    subject: Subject,
    volume: Volume,
    owner: FileOwner | None,
    pods: Sequence[Pod],
    purpose: Purpose,
    task: Task,
) -> tuple[Purpose, Task]:
    """Saves the locations that a Job will write to, and gives it the heads that its receipts must link to."""
    world, key = context.world, subject.key
    if not task.dry_run:
        keepers = tracking.before_a_job(world, subject, volume, owner, pods, context.now).keepers
        visited = [each.name for each in world.locations.visited(subject, volume)]
        heads = results.heads_for_job(world.locations, key, purpose.volume, visited)
        purpose = purpose.model_copy(update={"locations": visited, "keepers": sorted(keepers)})
        purpose.prefix = location.name_of(location.prefix(key, subject.destination)) if subject.destination else None
        purpose.heads = None if heads is None else [head.proof for head in heads]
        task = task.model_copy(update={"heads": heads})
    context.save(key.namespace)
    return purpose, task


def _settings_note(subject: Subject) -> SettingsNote:
    values, sources = subject.effective.values, subject.effective.sources
    settings = {path: Setting(value=value, source=sources.get(path, "default")) for path, value in values.items()}
    return SettingsNote(settings=settings, out_of_reach=subject.storage.left_behind[:MAX_LISTED])


def _places_a_hold(context: Context, subject: Subject, purpose: Purpose) -> bool:
    last = [run for run in context.world.last_prunes(subject) if run.purpose.volume == purpose.volume]
    return bool(set(purpose.holds).difference(*(run.purpose.holds for run in last)))


def is_misplaced(context: Context, run: LaunchedJob, pods: Sequence[Pod]) -> bool:
    """The volume has gone to another node before the Job could start."""
    holder = holder_of(run.purpose.claim or "", pods)
    claim = context.world.workloads.claims.get(run.namespace, run.purpose.claim or "")
    if not (holder and claim) or "ReadWriteMany" in claim.access_modes or holder.node == run.purpose.node:
        return False
    own = context.world.workloads.pods.group(run.uid)
    return bool(own) and all(pod.phase == "Pending" and pod.node != holder.node for pod in own)


def _working_on(context: Context, key: Key, volume: Volume) -> LaunchedJob | None:
    claim = volume.claim.name if volume.claim else None
    for run in context.world.jobs.group(ACTIVE):
        same = run.namespace == key.namespace and run.purpose.claim == claim and run.purpose.action != "check"
        if same and (claim or run.purpose.workload == key):
            return run
    return None


def _other_pods(context: Context, key: Key, claim: str) -> list[Pod]:
    workloads = context.world.workloads
    others = (other for other in workloads.mounting(key.namespace, claim) if other.key != key)
    return [pod for other in others for pod in workloads.current_pods(context.kube, other)]


def _labels_are_current(context: Context, key: Key) -> bool:
    """The labels of a workload and its namespace decide which cluster policies, and so which holds, cover it."""
    world, mirror = context.world, context.world.workloads.kinds[key.kind]
    if not (world.catalog.holds.of_cluster_policies or any(world.catalog.cluster_policies)):
        return True
    namespace, workload = world.catalog.namespaces.get(None, key.namespace), world.workloads.get(key)
    for body in context.kube.each(NAMESPACES, None, fields=f"metadata.name={key.namespace}"):
        if Namespace.parse(body) != namespace:
            return False
    if workload is None:
        return True  # There are no labels to check: every cluster policy that may have covered it counts already.
    live = map(
        parse_workload, context.kube.each(mirror.resource, key.namespace, fields=f"metadata.name={workload.name}")
    )
    return all(each is None or each.labels == workload.labels for each in live)


def _neighbours_are_current(context: Context, key: Key) -> bool:
    """Whether the mirror knows every workload that shares this one's claims, since one of them may be held.

    This takes a list request for each kind, so it is done only in a namespace where some hold may apply.
    """
    world = context.world
    families = world.workloads.claim_families(key)
    families.update(claim_family(each.spec.claim) for each in world.locations.kept_by(key) if each.spec.claim)
    if not (families and (world.catalog.may_hold_in(key.namespace) or world.locations.has_holds_in(key.namespace))):
        return True
    lent_to = {policy.target for family in families for policy in world.catalog.policies.group((key.namespace, family))}
    for mirror in world.workloads.kinds.values():
        for name, (_, live) in mirror.fetch(context.kube, key.namespace).items.items():
            if live and not live.part_of and (live.claim_families & families or live.key in lent_to):
                known = mirror.get(*name)
                if known is None or known.template_text != live.template_text:
                    return False
    return True


def _policies_that_matter(context: Context, key: Key | None) -> tuple[list[Json], list[StoredPolicy]]:
    """The relevant policies as the API server has them, and as the mirror does.

    Every hold in the namespace is relevant, because its workload may have used the same directory.
    """
    world, kube, namespace = context.world, context.kube, key.namespace if key else None
    live, known = list(kube.each(CLUSTER_POLICIES, None)), list(world.catalog.cluster_policies)
    around = world.catalog.policies.group(namespace) if namespace else list(world.catalog.policies)
    if key and world.workloads.neighbours(key):
        return [*live, *kube.each(POLICIES, namespace)], known + around
    live += kube.each(POLICIES, namespace, fields="spec.legalHold=true")
    known += [policy for policy in around if policy.spec.legal_hold]
    if key:
        bodies = kube.each(POLICIES, namespace, fields="" if key.may_be_cut else f"spec.targetRef.name={key.name}")
        live += [body for body in bodies if Key.of(key.namespace, **body["spec"]["targetRef"]) == key]
        known += world.catalog.policies.group(key)
    return live, known


def policies_are_current(context: Context, key: Key | None) -> bool:
    """Whether the mirror agrees with the API server.

    Call it before destroying data, because the watch may have missed a new hold or a deleted policy.
    """
    world = context.world
    if world.catalog.holds.unreadable:
        context.again_in(_LOOK_AGAIN_SECONDS)
        return False
    live, known = _policies_that_matter(context, key)
    versions = {(body["metadata"]["uid"], body["metadata"]["generation"]) for body in live}
    if versions == {(policy.uid, policy.generation) for policy in known} and (
        not key or (_labels_are_current(context, key) and _neighbours_are_current(context, key))
    ):
        return True
    unreadable = world.catalog.policies.unreadable | world.catalog.cluster_policies.unreadable
    if any((body["metadata"].get("namespace"), body["metadata"]["name"]) in unreadable for body in live):
        # An unreadable policy may have a hold. Listing again would not help, so wait.
        context.again_in(_LOOK_AGAIN_SECONDS)
        return False
    context.agenda.add(RELIST, context.now)
    context.again_in(1)
    return False
