"""Works out where a workload's data is, and which pod can read each part of it. Nothing here changes the cluster."""

import json
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.reading import READER_LABEL
from learnpolicy_operator.api.task import Origin, Task
from learnpolicy_operator.archive.prefixes import given
from learnpolicy_operator.cli.remote import unreached
from learnpolicy_operator.cli.remote.view import View, key_of
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.catalog import Lane
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.coverage.volume_users import evident_identity, holder_of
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
    locations: list[Reader]
    is_workload: bool = True
    unvisited: list[str] = field(default_factory=list)
    """Places that may have data or receipts, and that get no reader."""
    unread: list[str] = field(default_factory=list)
    """Likewise, but with no receipts, so that they do not matter to an audit."""
    reached: Collection[str] | None = None
    """The data directories that its readers mount, as the agent sees them. None if the workload is gone."""
    holds: list[str] = field(default_factory=list)
    heads: dict[str, list[Head]] | None = None
    """For a cluster policy's buckets: those of the workloads that are no source themselves."""
    effective: Effective = field(default_factory=lambda: resolve_audit([]))

    @property
    def places(self) -> list[str]:
        tasks = [at.task for at in self.locations]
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
        own = (source.locations for source in self.workloads if source.name == workload)
        return all(any(at.is_in_a_bucket for at in locations) for locations in own)


def of(view: View, key: Key, *, writable: bool = False) -> Plan:
    """Raises CommandError if no policy covers the workload, or has."""
    if (source := _workload(view, key, writable=writable)) is None:
        raise view.not_covered(key)
    return Plan([source])


def everything(view: View, namespace: str | None = None) -> Plan:
    """Each workload that a policy covers or has covered. With no namespace, the cluster policies' buckets too."""
    world = view.world
    pasts = {name: past for name, past in world.catalog.ledger.past.root.items() if namespace in (None, name)}
    used = (key_of(name, slug) for name, past in pasts.items() if view.has_namespace(name) for slug in past.workloads)
    keys = sorted({*world.workloads.targets(namespace), *filter(None, used)})
    workloads = {f"{key.namespace}/{key.slug}": source for key in keys if (source := _workload(view, key))}
    if namespace:
        return Plan(list(workloads.values()))
    deleted = (slug.partition(".")[2] for slug in (pasts[""].workloads if "" in pasts else ()))
    names = sorted({*(policy.name for policy in world.catalog.cluster_policies), *deleted})
    buckets = list(filter(None, (_buckets(view, name) for name in names)))
    for source in buckets:
        source.heads = {name: heads for name, heads in (view.heads or {}).items() if name not in workloads}
    read = {place.destination.identity for source in buckets for at in source.locations for place in given(at.task)}
    left = unreached.find(view, {source.name for source in workloads.values()}, read)
    return Plan(list(workloads.values()), buckets, list(dict.fromkeys(left)))


def _workload(view: View, key: Key, *, writable: bool = False) -> ReaderGroup | None:
    world, past = view.world, view.world.catalog.ledger.past
    lane = view.lane(key)
    if lane is None and not (past.volumes(key) or past.destinations(key, besides=None) or past.used(key).databases):
        return None
    subject = world.resolver.subject(key, lane or Lane("", resolve_audit([]), []))
    if subject.workload is None or lane is None:
        subject = _with_its_past_claims(view, subject)
    storage, effective = subject.storage, subject.effective
    source = ReaderGroup(
        str(key), [], reached=storage.reached if subject.workload and lane else None, effective=effective
    )
    source.holds = (
        effective.holds
        if lane
        else world.catalog.past_holds(key, subject.workload.labels if subject.workload else None)
    )
    source.unvisited = [*storage.left_behind, *filter(None, [view.doubt(key)])]
    source.unvisited += [
        f"whatever {each.key} names, which is not valid" for each in subject.lane.policies if each.invalid
    ]
    source.unread = [*storage.unreachable, *storage.unvisited, *storage.databases.unlisted]
    if lane is None or subject.workload is None:
        advice = "create the workload again, even with no replicas, under a policy that lists them"
        had_databases = past.used(key).databases or effective.settings.storage.databases
        source.unread += [f"its databases, whose URLs are no longer known; {advice}"] * bool(had_databases)
    elif not storage.volumes and not storage.awaited:
        source.unread.append("its files, which are on no claim; mount a claim, or set storage.paths")
    pods = world.workloads.current_pods(view.kube, subject.workload) if subject.workload else []
    source.unread += [
        f"the files of pod {pod.name}, which lacks the mount of storage.claimName; export them with --data in the pod"
        for pod in pods
        if not subject.has_mounts(pod)
    ]
    source.locations = [_location(view, subject, volume, pods, writable=writable) for volume in storage.volumes]
    if (effective.s3 or subject.earlier or storage.databases.sources) and not storage.has_only_databases:
        source.locations.append(replace(_location(view, subject, Volume(), pods), is_spare=True))
    return source


def _with_its_past_claims(view: View, subject: Subject) -> Subject:
    """The ledger says where the data is, as no spec or policy does any longer."""
    world, key = view.world, subject.key
    storage = replace(subject.storage, volumes=[], left_behind=[], unreachable=[], unvisited=[])
    for used in world.catalog.ledger.past.volumes(key).values():
        if (claim := world.workloads.claims.get(key.namespace, used.claim)) and claim.bound and not claim.deleting:
            storage.volumes.append(Volume(claim, used.sub_path, "", used.paths, used.store_paths, retired=True))
        elif claim:
            storage.left_behind.append(f"claim {claim.name}, which is not bound or is being deleted")
    if world.catalog.ledger.past.has_overflowed(key):
        storage.left_behind.append("earlier buckets or claims, of which there were too many to remember")
    return replace(subject, storage=storage, containers=[*subject.containers, {"name": ""}])


def _location(view: View, subject: Subject, volume: Volume, pods: Sequence[Pod], *, writable: bool = False) -> Reader:
    world, claim = view.world, volume.claim
    # An export reaches what an erasure does, and so needs the same variables.
    task = manifests.task_on(subject, volume, "erase").model_copy(update={"dry_run": not writable})
    identity = _identity(view, subject, volume, pods) if claim else None
    holder, obstacle = None, None
    if claim and "ReadWriteMany" not in claim.access_modes:
        holder = holder_of(claim.name, pods) or holder_of(claim.name, view.pods_in(subject.key.namespace))
    if claim and holder and "ReadWriteOncePod" in claim.access_modes:
        obstacle = f"it is ReadWriteOncePod and pod {holder.name} has it; scale the workload to zero"
    elif claim and identity is None:
        obstacle = "it is not known yet which user owns its files; wait for the workload's first prune"
    spec = manifests.volume_pod(world.installation, subject, volume, identity, task)
    spec |= manifests.placement(subject, pods, holder.node if holder else None)
    task.heads = None if view.heads is None else view.heads.get(f"{subject.key.namespace}/{subject.key.slug}", [])
    return Reader(subject.key.namespace, task, _reader(world.installation, spec), obstacle)


def _identity(view: View, subject: Subject, volume: Volume, pods: Sequence[Pod]) -> FileOwner | None:
    if found := evident_identity(subject, volume.container, pods):
        return found
    if (used := view.world.catalog.ledger.past.volumes(subject.key).get(volume.name)) and used.identity:
        return used.identity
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
    task.earlier = view.world.catalog.ledger.past.destinations(Key("", kind, name), besides=task.destination)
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
