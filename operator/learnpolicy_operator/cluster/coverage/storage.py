"""Finds an agent's data: which directories it is in, and which claims hold those."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePosixPath
from posixpath import normpath

from learnpolicy_operator.api.location import LearnLocationSpec
from learnpolicy_operator.cluster.coverage.databases import DatabaseAccess, find_access, lasting_mounts
from learnpolicy_operator.cluster.injection import LENT_VOLUME
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.pod import FileOwner
from learnpolicy_operator.cluster.objects.workload import Workload, claim_family, claim_names, digest
from learnpolicy_operator.resolve import DEFAULT_ITEM, Effective

_DIRECTORY = ".praisonai"
OWN_DISKS = "the pods' own disks, which no Job can mount; what is there goes when the pods are replaced"


@dataclass(frozen=True)
class Claim:
    namespace: str
    name: str
    bound: bool
    access_modes: frozenset[str]
    deleting: bool
    uid: str
    volume_name: str | None = None

    @classmethod
    def parse(cls, body: Json) -> "Claim":
        metadata = body["metadata"]
        return cls(
            metadata["namespace"],
            metadata["name"],
            body.get("status", {}).get("phase") == "Bound",
            frozenset(body["spec"].get("accessModes", ())),
            "deletionTimestamp" in metadata,
            metadata["uid"],
            body["spec"].get("volumeName"),
        )


def being_deleted(claim: Claim) -> str:
    return f"claim {claim.name}, which is being deleted and stays while a pod has it"


@dataclass
class Volume:
    """What one Job mounts: a claim or a subPath of one. With no claim, the Job has only the bucket and databases."""

    claim: Claim | None = None
    sub_path: str = ""
    container: str = ""
    """The agent whose user and groups the Job takes."""
    paths: list[str] = field(default_factory=list)
    """Relative to the mount, as are store_paths."""
    store_paths: list[str] = field(default_factory=list)
    retired: bool = False
    """The workload has used it, and no longer mounts it."""
    mounts: set[tuple[str, str, str]] = field(default_factory=set)
    """The containers that mount it, each with the path there, and the path in the Job's mount."""
    owner: FileOwner | None = None
    """For a retired volume, as its location has it. So is `security`."""
    security: Json | None = None

    @property
    def name(self) -> str:
        if self.claim is None:
            return ""
        return f"{self.claim.name[:240]}.{digest(self.sub_path)}" if self.sub_path else self.claim.name

    def locations(self, namespace: str) -> list[LearnLocationSpec]:
        return [
            location.directory(namespace, self.claim.name, f"{self.sub_path}/{path}", is_store_path=is_store_path)
            for is_store_path, paths in ((False, self.paths), (True, self.store_paths))
            for path in paths
            if self.claim
        ]

    def directories(self) -> set[tuple[str, str]]:
        """Where data is, in a form that is the same for every workload that mounts it."""
        return {(spec.claim or "", spec.path or "") for spec in self.locations("")}


@dataclass
class WorkloadData:
    volumes: list[Volume] = field(default_factory=list)
    reached: set[str] = field(default_factory=set)
    """Directories on a claim, as the agent sees them."""
    unclaimed: list[str] = field(default_factory=list)
    """Directories on none."""
    unreachable: list[str] = field(default_factory=list)
    """Why directories that surely hold data cannot be mounted by a Job."""
    awaited: list[str] = field(default_factory=list)
    """Claims that do not exist or are not bound, and so hold nothing."""
    unreached: dict[str, str] = field(default_factory=dict)
    """Why no Job visits a location of the workload's, by the location's name."""
    counted_apart: list[str] = field(default_factory=list)
    """Its locations that a request for the whole cluster sees to without it, and that its own requests name.

    They are those that another workload has taken over, and volumes that have outlived their claims.
    """
    lent: set[tuple[str, str]] = field(default_factory=set)
    """Each container and directory at which the webhook mounts storage.claimName."""
    databases: DatabaseAccess = field(default_factory=DatabaseAccess)
    unvisited: list[str] = field(default_factory=list)
    """What a workload that has only databases leaves to no Job."""

    @property
    def present(self) -> list[Volume]:
        return [volume for volume in self.volumes if not volume.retired]

    @property
    def left_behind(self) -> list[str]:
        return list(dict.fromkeys([*self.unreached.values(), *self.counted_apart]))

    @property
    def has_only_databases(self) -> bool:
        return bool(self.present) and self.present[0].claim is None

    @property
    def at_risk(self) -> str | None:
        """Why data may go when a pod does."""
        if self.lent:
            return f"{min(self.lent)[1]} is not on storage.claimName in a pod that started without it"
        if self.unclaimed:
            return f"{self.unclaimed[0]} is on no claim"
        return None if self.reached or self.unreachable else "no data directory is known to be on a claim"

    def directories(self) -> set[tuple[str, str]]:
        return {directory for volume in self.present for directory in volume.directories()}


def overlap(ours: Iterable[tuple[str, str]], theirs: Iterable[tuple[str, str]]) -> bool:
    """Whether two of these `directories` are the same, or one lies inside the other."""
    return any(
        claim == other_claim
        and (PurePosixPath(path).is_relative_to(other) or PurePosixPath(other).is_relative_to(path))
        for (claim, path), (other_claim, other) in product(ours, theirs)
    )


def data_paths(container: Json, effective: Effective) -> list[str]:
    """The data directories, as this container sees them."""
    listed = effective.settings.storage.paths or [DEFAULT_ITEM]
    paths = [path for item in listed for path in (_default_paths(container) if item == DEFAULT_ITEM else [item])]
    return list(dict.fromkeys(map(normpath, paths)))


def _default_paths(container: Json) -> list[str]:
    working = PurePosixPath(container.get("workingDir", ""))
    variables = {variable["name"]: variable.get("value", "") for variable in container.get("env") or ()}
    home = variables.get("PRAISONAI_HOME", "")
    # The kubelet or PraisonAI expands these, to a directory that only the pod's report can tell.
    known = home and "$(" not in home and not home.startswith("~")
    mounts = [PurePosixPath(mount["mountPath"]) for mount in container.get("volumeMounts") or ()]
    paths = [working / home] * bool(known) + [working / _DIRECTORY] + [m for m in mounts if m.name == _DIRECTORY]
    return [str(path) for path in paths if path.is_absolute()]


def lent_mounts(container: Json, claimed: Collection[str], effective: Effective) -> list[Json]:
    """Where storage.claimName goes. `claimed` names the pod's volumes that are claims."""
    lends = effective.settings.storage.claim_name
    return mounts_at(container, claimed, data_paths(container, effective)) if lends else []


def mounts_at(container: Json, claimed: Collection[str], paths: Iterable[str]) -> list[Json]:
    """Each directory has its own path on the claim too, so that adding or removing another moves no data."""
    covering = {path: _mount_covering(container, path) for path in paths if path.strip("/")}
    bare = [path for path, m in covering.items() if m is None or m["name"] not in claimed or m["name"] == LENT_VOLUME]
    return [{"name": LENT_VOLUME, "mountPath": path, "subPath": path.lstrip("/")} for path in sorted(bare)]


def with_mounts(container: Json, mounts: list[Json]) -> list[Json]:
    """The container's mounts and these. Two cannot have one path, so its own gives way."""
    new = {mount["mountPath"]: mount for mount in mounts}
    kept = [new.pop(normpath(mount["mountPath"]), mount) for mount in container.get("volumeMounts") or ()]
    return [*kept, *new.values()]


def find_storage(
    workload: Workload,
    template: Json,
    containers: Sequence[Json],
    effective: Effective,
    family: Callable[[str], list[Claim]],
) -> WorkloadData:
    """`family` gives the namespace's claims of one `claim_family`."""
    storage = WorkloadData()
    volumes: dict[tuple[str, str], Volume] = {}
    store_paths = [normpath(path) for path in effective.settings.storage.store_paths or ()]
    # A container keeps data of its own at these, whatever another container has at the same path.
    apart: set[str] = set()
    claims = claim_names(template["spec"])
    if name := effective.settings.storage.claim_name:
        claims[LENT_VOLUME] = name
    for container in containers:
        lent = lent_mounts(container, [*claims, *workload.claim_templates], effective)
        storage.lent.update((container["name"], mount["mountPath"]) for mount in lent)
        mounted = {"volumeMounts": with_mounts(container, lent)}
        for path, shared in [(p, False) for p in data_paths(container, effective)] + [(p, True) for p in store_paths]:
            mount = _mount_covering(mounted, path)
            named = _claims_behind(mount["name"], workload, claims, family) if mount else None
            if mount is None or named is None:
                storage.unclaimed.append(path)
                if mount or path in _default_paths(container):
                    apart.add(path)
                continue
            if mount.get("subPathExpr"):
                storage.unreachable.append(f"{path} is mounted with subPathExpr, which differs from pod to pod")
                continue
            storage.reached.add(path)
            storage.awaited += [name for name, claim in named.items() if not (claim and claim.bound)]
            inside = str(PurePosixPath(path).relative_to(mount["mountPath"]))
            sub_path = mount.get("subPath", "")
            if mount in lent:  # A Job that mounted the subPath first would have the kubelet make it, as root.
                sub_path, inside = "", normpath(f"{sub_path}/{inside}")
            for claim in named.values():
                if claim and claim.deleting:
                    storage.unreached[claim.name] = being_deleted(claim)
                elif claim and claim.bound:
                    volume = volumes.setdefault((claim.name, sub_path), Volume(claim, sub_path, container["name"]))
                    listed = volume.store_paths if shared else volume.paths
                    listed += [inside] * (inside not in listed)
                    volume.mounts.add(
                        (container["name"], mount["mountPath"], mount["subPath"] if mount in lent else "")
                    )
    storage.volumes = [volumes[key] for key in sorted(volumes)]
    storage.databases = find_access(containers, effective)
    if storage.databases.sources and not (storage.volumes or storage.awaited):
        storage.volumes = [Volume(container=containers[0]["name"])]
        lasting = [
            f"{path}, which outlives the pods; set storage.paths" for path in lasting_mounts(template, containers)
        ]
        storage.unvisited = [OWN_DISKS, *lasting]
    storage.unclaimed = [
        path for path in dict.fromkeys(storage.unclaimed) if path in apart or path not in storage.reached
    ]
    named_paths = {normpath(path) for path in effective.settings.storage.paths or ()}.union(store_paths)
    storage.unreachable += [f"{path} is on no claim" for path in storage.unclaimed if path in named_paths]
    return storage


def _mount_covering(container: Json, path: str) -> Json | None:
    covering = [m for m in container.get("volumeMounts") or () if PurePosixPath(path).is_relative_to(m["mountPath"])]
    return max(covering, key=lambda mount: len(PurePosixPath(mount["mountPath"]).parts), default=None)


def _claims_behind(
    volume: str, workload: Workload, claims: dict[str, str], family: Callable[[str], list[Claim]]
) -> dict[str, Claim | None] | None:
    if volume in workload.claim_templates:
        stem = f"{volume}-{workload.name}"
        # Every ordinal, so that claims left by a scale-down are still pruned and erased.
        made = {claim.name: claim for claim in family(stem) if claim.name != stem}
        return {**made} or {f"{stem}-0": None}
    if name := claims.get(volume):
        return {name: next((claim for claim in family(claim_family(name)) if claim.name == name), None)}
    return None
