"""Works out where a workload's data is, and which pod can read each part of it. Nothing here changes the cluster."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.reading import READER_LABEL
from learnpolicy_operator.api.task import Origin, Task
from learnpolicy_operator.archive.prefixes import given
from learnpolicy_operator.cli.remote import unreached
from learnpolicy_operator.cli.remote.view import View
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.buckets import earlier_buckets, found_by_a_search
from learnpolicy_operator.cluster.coverage.left import owner_of
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.coverage.volume_users import evident_identity, holder_of, is_on_several_nodes
from learnpolicy_operator.cluster.injection import probe_name
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import CLUSTER_POLICIES, Json
from learnpolicy_operator.cluster.objects.pod import FileOwner, Pod
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.resolve import Effective, resolve_alone, resolve_audit


@dataclass
class Reader:
    """What one reader is given: a volume with the workload's buckets and databases, or those alone."""

    namespace: str
    task: Task
    pod: Json
    obstacle: str | None = None
    """Why no reader can start there."""
    is_spare: bool = False
    """It has no volume, and is used only if no reader with a volume has answered."""

    @property
    def is_in_a_bucket(self) -> bool:
        return bool(self.task.s3 or self.task.earlier)

    @property
    def described(self) -> str:
        return f"claim {self.task.origin.volume}" if self.task.origin.volume else "its bucket or databases"


@dataclass
class ReaderGroup:
    """One workload, which may be gone, or the buckets of one cluster policy."""

    name: str
    readers: list[Reader]
    is_workload: bool = True
    unvisited: list[str] = field(default_factory=list)
    """Locations that may have data or receipts, and that get no reader."""
    unread: list[str] = field(default_factory=list)
    """Likewise, but with no receipts, so that they do not matter to an audit."""
    reached: Collection[str] | None = None
    """The data directories that its readers mount, as the agent sees them. None if the workload is gone."""
    holds: list[str] = field(default_factory=list)
    heads: dict[str, list[Head]] | None = None
    """For a cluster policy's buckets: those of the workloads that are no source themselves."""
    effective: Effective = field(default_factory=lambda: resolve_audit([]))

    @property
    def locations(self) -> list[str]:
        tasks = [at.task for at in self.readers]
        claims = [f"claim {task.origin.volume}" for task in tasks if task.origin.volume]
        databases = [f"database {each.name}" for task in tasks for each in task.databases]
        buckets = [f"bucket {place.destination.s3.bucket}" for task in tasks for place in given(task)]
        return list(dict.fromkeys([*claims, *databases, *buckets]))


@dataclass
class Plan:
    workloads: list[ReaderGroup]
    buckets: list[ReaderGroup] = field(default_factory=list)
    """Those that cluster policies have named. They hold what is left of namespaces that are gone."""
    out_of_reach: list[unreached.Unreached] = field(default_factory=list)

    @property
    def is_empty(self) -> bool:
        return not (self.workloads or self.buckets or self.out_of_reach)

    def has_bucket(self, workload: str) -> bool:
        """One that is not among `workloads` was found in a bucket."""
        own = (source.readers for source in self.workloads if source.name == workload)
        return all(any(at.is_in_a_bucket for at in readers) for readers in own)


def of(view: View, key: Key, *, writable: bool = False) -> Plan:
    """Raises CommandError if no policy covers the workload, or has."""
    if (source := _workload(view, key, alone=True, writable=writable)) is None:
        raise view.not_covered(key)
    return Plan([source])


def everything(view: View, namespace: str | None = None) -> Plan:
    """Each workload that a policy covers or has covered. With no namespace, the cluster policies' buckets too."""
    world = view.world
    kept = (key for key in world.locations.keepers(namespace) if view.has_namespace(key.namespace))
    keys = sorted({*world.workloads.targets(namespace), *kept})
    workloads = {key: source for key in keys if (source := _workload(view, key, with_buckets=not namespace))}
    if namespace:
        return Plan(list(workloads.values()))
    once = (each.keeper.name for each in world.locations.of_type("Bucket") if each.keeper)
    names = sorted({*(policy.name for policy in world.catalog.cluster_policies), *once})
    buckets = list(filter(None, (_buckets(view, name) for name in names)))
    others = (key for key in world.locations.keepers() if key not in workloads)
    heads = {f"{key.namespace}/{key.slug}": own for key in others if (own := world.locations.heads(key))}
    for source in buckets:
        source.heads = heads
    left = unreached.find(view, workloads)
    return Plan(list(workloads.values()), buckets, list(dict.fromkeys(left)))


def _workload(
    view: View, key: Key, *, alone: bool = False, with_buckets: bool = False, writable: bool = False
) -> ReaderGroup | None:
    """Unless it is read `alone`, the rest of the plan sees to its neighbours' prefixes and what is `counted_apart`.

    A plan `with_buckets` reads the cluster policies' buckets whole, so a prefix there needs no reader of its own.
    """
    world, lane = view.world, view.lane(key)
    subject = world.resolver.subject(key, lane)
    storage, effective = subject.storage, subject.effective
    has_left_any = storage.volumes or subject.earlier or (storage.unreached and world.locations.kept_by(key))
    has_prefix = not with_buckets and world.locations.visited(subject, Volume())
    if not (has_left_any or has_prefix or (lane and (view.refusal or not world.is_left(key)))):
        return None
    source = ReaderGroup(
        str(key), [], reached=storage.reached if subject.workload and lane else None, effective=effective
    )
    source.holds = effective.holds
    # A database has no receipts, so it does not matter to an audit.
    databases = {each.name for each in world.locations.kept_by(key) if each.spec.type == "Database"}
    source.unvisited = [why for name, why in storage.unreached.items() if name not in databases] + view.unseen(key)
    source.unvisited += storage.counted_apart if alone else []
    source.unvisited += [
        f"whatever {each.key} names, which is not valid" for each in subject.lane.policies if each.invalid
    ]
    source.unread = [*storage.unreachable, *storage.unvisited, *storage.databases.unlisted]
    source.unread += [why for name, why in storage.unreached.items() if name in databases]
    if lane and subject.workload and not storage.present and not storage.awaited:
        source.unread.append("its files, which are on no claim; mount a claim, or set storage.paths")
    pods = world.workloads.current_pods(view.kube, subject.workload) if subject.workload else []
    source.unread += [
        f"the files of pod {pod.name}, which lacks the mount of storage.claimName; export them with --data in the pod"
        for pod in pods
        if lane and not subject.has_mounts(pod)
    ]
    source.readers = [_reader_of(view, subject, volume, pods, writable=writable) for volume in storage.volumes]
    if (effective.s3 or subject.earlier or storage.databases.sources) and all(each.claim for each in storage.volumes):
        source.readers.append(replace(_reader_of(view, subject, Volume(), pods), is_spare=True))
    for reader in () if alone else source.readers:
        reader.task.spared = found_by_a_search(world.catalog, world.locations, subject)
    return source


def _reader_of(view: View, subject: Subject, volume: Volume, pods: Sequence[Pod], *, writable: bool = False) -> Reader:
    world, claim = view.world, volume.claim
    # An export reaches what an erasure does, and so needs the same variables.
    task = manifests.task_on(subject, volume, "erase").model_copy(update={"dry_run": not writable})
    identity = _identity(view, subject, volume, pods) if claim else None
    holder, obstacle = None, None
    if claim:
        sharing = [*pods, *view.pods_in(subject.key.namespace)]
        task.on_several_nodes = "ReadWriteMany" in claim.access_modes and is_on_several_nodes(claim.name, sharing)
        holder = None if task.on_several_nodes else holder_of(claim.name, pods) or holder_of(claim.name, sharing)
    if claim and holder and "ReadWriteOncePod" in claim.access_modes:
        obstacle = f"it is ReadWriteOncePod and pod {holder.name} has it; scale the workload to zero"
    elif claim and identity is None:
        obstacle = "it is not known yet which user owns its files; wait for the workload's first prune"
    spec = manifests.volume_pod(world.installation, subject, volume, identity, task)
    spec |= manifests.placement(subject, pods, holder.node if holder else None)
    task.heads = None if view.refusal else world.locations.heads(subject.key)
    return Reader(subject.key.namespace, task, _reader(world.installation, spec), obstacle)


def _identity(view: View, subject: Subject, volume: Volume, pods: Sequence[Pod]) -> FileOwner | None:
    if found := volume.owner or evident_identity(subject, volume.container, pods):
        return found
    known = filter(None, map(view.world.locations.at, volume.locations(subject.key.namespace)))
    if found := next(filter(None, (owner_of(each.status.access.files) for each in known)), None):
        return found
    checks = [run for run in view.world.jobs.group(subject.key) if run.purpose.action == "check" and run.output]
    messages = (json.loads(run.output or "").get("messages", {}) for run in checks)
    return next(filter(None, (FileOwner.parse(each.get(probe_name(volume.container), "")) for each in messages)), None)


def _buckets(view: View, name: str) -> ReaderGroup | None:
    """Of a cluster policy, which may be gone. As in a sweep, only what the policy itself has named is read."""
    ours, policy, kind = (
        view.world.installation,
        view.world.catalog.cluster_policies.get(None, name),
        CLUSTER_POLICIES.kind,
    )
    effective = resolve_alone(policy) if policy else resolve_audit([])
    task = effective.task("erase", Origin(cluster=ours.cluster_name, namespace="", workload="", volume=""))
    s3 = task.s3 if policy and policy.enforces else None
    task = task.model_copy(update={"dry_run": True, "databases": [], "s3": s3})
    task.earlier = earlier_buckets(view.world.locations, name, task.destination)
    if not (task.s3 or task.earlier):
        return None
    spec = manifests.bucket_pod(ours, effective, task)
    spec["imagePullSecrets"] = [{"name": name} for name in ours.pull_secrets]
    return ReaderGroup(f"{kind}/{name}", [Reader(ours.namespace, task, _reader(ours, spec))], is_workload=False)


def _reader(installation: Installation, spec: Json) -> Json:
    spec["containers"][0]["command"] = ["python", "-m", "learnpolicy_operator.job.standby"]
    lifetime = {"activeDeadlineSeconds": installation.jobs.deadline_seconds, "terminationGracePeriodSeconds": 1}
    pod = manifests.pod_template(spec | lifetime)
    labels = pod["metadata"]["labels"] | {READER_LABEL: "true"}
    return pod | {"metadata": pod["metadata"] | {"generateName": "learnpolicy-reader-", "labels": labels}}
