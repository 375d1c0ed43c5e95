"""All that is known of the cluster, and what it adds up to for one workload."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from learnpolicy_operator.api.task import Destination, Origin
from learnpolicy_operator.cluster.coverage.catalog import Catalog, Coverage, Lane, StoredPolicy
from learnpolicy_operator.cluster.coverage.storage import (
    Claim,
    Paths,
    Volume,
    WorkloadData,
    data_paths,
    directories_on,
    find_storage,
    overlap,
)
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube import client
from learnpolicy_operator.cluster.kube.client import Json, Kube
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS, parse_workload
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure, StoredRequest
from learnpolicy_operator.cluster.objects.seal import Seal
from learnpolicy_operator.cluster.objects.workload import Key, Workload, agent_containers, claim_family, digest
from learnpolicy_operator.cluster.past import UsedVolume
from learnpolicy_operator.cluster.ties import Directories, directory_marks
from learnpolicy_operator.resolve import Effective, resolve_audit

ACTIVE, FORGED = "active", "forged"
# Keys for groups of workloads. They are not strings, because namespaces' names are keys in the same index.
_WHOLE, _PART, _PARTS, _BUSY_PARTS = (object() for _ in range(4))


@dataclass(frozen=True)
class Subject:
    """A workload, which may be gone, under one lane's settings."""

    key: Key
    lane: Lane
    origin: Origin
    workload: Workload | None
    template: Json
    containers: list[Json]
    missing_containers: list[str]
    storage: WorkloadData
    earlier: list[Destination]
    """Where its archives went before."""

    @property
    def destination(self) -> Destination | None:
        return Destination(s3=s3, cluster=self.origin.cluster) if (s3 := self.effective.s3) else None

    @property
    def effective(self) -> Effective:
        return self.lane.effective

    @property
    def container_names(self) -> frozenset[str]:
        return frozenset(container["name"] for container in self.containers)

    @property
    def policy_file(self) -> str:
        return policy_file(self.effective, self.containers)

    def has_library(self, pod: Pod) -> bool:
        return bool(pod.injected) and self.container_names <= pod.injected

    def has_mounts(self, pod: Pod) -> bool:
        """Whether the pod mounts storage.claimName at each directory that needs it."""
        return all((self.effective.settings.storage.claim_name, *place) in pod.lent for place in self.storage.lent)

    def out_of_reach(self, runs: Sequence[LaunchedJob]) -> list[str]:
        """Data that no Job visits, going by the spec and by what the pods have reported."""
        found = self.storage.unreachable + self.storage.left_behind + self.storage.unvisited
        found += self.storage.databases.unlisted
        if self.workload is None and self.effective.settings.storage.databases:
            found.append("its databases, whose URLs went with it; create it again, even with no replicas")
        for result in filter(None, (run.result for run in runs)):
            reported = result.reports.every_directory
            found += [f"{path}, where a pod keeps data" for path in reported if path not in self.storage.reached]
            found += [f"the {backend} backend" for backend in result.reports.unreachable_backends]
            found += result.out_of_reach
        return list(dict.fromkeys(found))


def policy_file(effective: Effective, containers: Iterable[Json]) -> str:
    return effective.policy_file(dict.fromkeys(path for c in containers for path in data_paths(c, effective)))


def _workload_groups(workload: Workload) -> list[Any]:
    if workload.part_of:
        busy = workload.desired or workload.current
        return [(_PART, workload.key), (_PARTS, workload.part_of), *([(_BUSY_PARTS, workload.part_of)] if busy else [])]
    namespace = workload.key.namespace
    return [_WHOLE, workload.key, namespace, *((namespace, family) for family in workload.claim_families)]


def _run_groups(run: LaunchedJob) -> list[Any]:
    if run.forged:
        return [FORGED]
    return [run.purpose.workload, *run.owners, *([ACTIVE] if run.active else [])]


class World(Catalog):
    def __init__(self, installation: Installation) -> None:
        super().__init__(installation)
        self.kinds = {
            name: Mirror(kind.resource, parse_workload, _workload_groups) for name, kind in WORKLOAD_KINDS.items()
        }
        self.claims = Mirror(client.CLAIMS, Claim.parse, lambda claim: [(claim.namespace, claim_family(claim.name))])
        self.pods = Mirror(client.PODS, Pod.parse, lambda pod: filter(None, (pod.workload, pod.job_uid)))
        self.seal: Seal | None = None
        """Only the controller has the key.

        It deletes forged Jobs, so the command line can trust the Jobs that it finds.
        """
        self.runs = Mirror(client.JOBS, lambda body: LaunchedJob.parse(body, self.seal), _run_groups)
        self.erasures = Mirror(client.ERASURES, StoredRequest.parse, lambda request: [request.target])
        self.restores = Mirror(client.RESTORES, StoredRequest.parse, lambda request: [request.target])
        self.cluster_erasures = Mirror(client.CLUSTER_ERASURES, StoredClusterErasure.parse)

    @property
    def mirrors(self) -> list[Mirror[Any]]:
        workloads = self.kinds.values()
        return [*super().mirrors, *workloads, self.claims, self.pods, self.runs, self.erasures, self.restores]

    @property
    def watched(self) -> list[Mirror[Any]]:
        """The mirrors that the controller watches.

        The command line fills only `mirrors`, since few users may list ClusterLearnErasures.
        """
        return [*self.mirrors, self.cluster_erasures]

    def unreadable(self) -> list[str]:
        """The policies and workloads that exist and could not be parsed, each as namespace/Kind/name."""
        mirrors: list[Mirror[Any]] = [self.policies, self.cluster_policies, *self.kinds.values()]
        names = ((home, mirror.resource.kind, name) for mirror in mirrors for home, name in mirror.unreadable)
        return sorted("/".join(filter(None, name)) for name in names)

    def workloads(self, group: Any = _WHOLE) -> list[Workload]:
        """All of them, or those of a key, a namespace, or a namespace and claim family."""
        return [each for mirror in self.kinds.values() for each in mirror.group(group)]

    def targets(self, namespace: str | None = None) -> list[Key]:
        """The keys of all workloads, and of LearnPolicies' targets that are gone, in one namespace or in all."""
        policies = self.policies.group(namespace) if namespace else self.policies
        targets = [policy.target for policy in policies if policy.target]
        return list(dict.fromkeys([*(workload.key for workload in self.workloads(namespace or _WHOLE)), *targets]))

    def requests_of(self, kind: str) -> Mirror[StoredRequest]:
        return self.erasures if kind == client.ERASURES.kind else self.restores

    def workload(self, key: Key) -> Workload | None:
        found = next(iter(self.workloads(key)), None)
        if found and (parts := self.workloads((_BUSY_PARTS, key))):
            return replace(found, desired=sum(p.desired for p in parts), current=sum(p.current for p in parts))
        return found

    def whole(self, key: Key) -> Key:
        """The workload that a pod's controller is a part of, or else that controller."""
        return next((part.part_of for part in self.workloads((_PART, key)) if part.part_of), key)

    def _pod_owners(self, key: Key) -> list[Workload]:
        return self.workloads((_BUSY_PARTS, key) if WORKLOAD_KINDS[key.kind].has_parts else key)

    def watched_pods(self, key: Key) -> list[Pod]:
        """A workload's pods that have our label, also those that have ended."""
        keys = [key, *(part.key for part in self.workloads((_PARTS, key)))]
        return [pod for each in keys for pod in self.pods.group(each)]

    def users_of(self, namespace: str, family: str) -> list[Workload]:
        """The workloads that may mount a claim of this family, by their own spec or by a policy's claimName."""
        lenders = self.policies.group((namespace, family))
        return self.workloads((namespace, family)) + [each for p in lenders for each in self.workloads(p.target)]

    def claim_families(self, key: Key) -> set[str]:
        """The families of the claims that a workload may mount, by its own spec or by a policy's claimName."""
        families = set(workload.claim_families) if (workload := self.workload(key)) else set()
        return families.union(claim_family(each.claim_name) for each in self.policies.group(key) if each.claim_name)

    def neighbours(self, key: Key) -> list[Workload]:
        """Other workloads that may mount one of this one's claims."""
        families, workload = self.claim_families(key), self.workload(key)
        found = {other.key: other for family in families for other in self.users_of(key.namespace, family)}
        found.pop(key, None)
        if workload and workload.claim_templates:
            return list(found.values())
        # Claims such as customer-1 and customer-2 are of one family, but only a template mounts a whole family.
        ours = self._named_claims(key, workload)
        return [each for each in found.values() if each.claim_templates or ours & self._named_claims(each.key, each)]

    def _named_claims(self, key: Key, workload: Workload | None) -> set[str]:
        lent = {policy.claim_name for policy in self.policies.group(key) if policy.claim_name}
        return lent.union(workload.named_claims if workload else ())

    def covering(self, key: Key) -> Coverage:
        workload = self.workload(key)
        barred = {policy.uid for policy in self.policies.group(key) if self.directory_rival(policy)}
        return self.coverage(key, workload.labels if workload else None, barred, self.ties(key))

    def is_left_alone(self, key: Key) -> bool:
        """Whether a cluster policy would cover it, but for `excludedNamespaces`."""
        workload = self.workload(key)
        is_ours = key.namespace in (self.installation.namespace, "kube-system")
        is_excluded = self.installation.excludes(key.namespace) and not is_ours
        return bool(workload and is_excluded and self.selecting(key, workload.labels))

    def ties(self, key: Key) -> set[str]:
        """The policies that are tied to a workload or to its data directories."""
        workload = self.workload(key)
        # A hold that names this workload is remembered under its name already.
        named = self.named_holds(key)
        ties = self.own_ties(key, workload.labels if workload else None)
        if workload and self.ledger.ties.in_namespace(key.namespace) - ties:
            ties |= self.ledger.ties.on(key.namespace, self._all_directories(workload))
        # The ledger has a neighbour's ties only once that neighbour has been reconciled.
        for other in self.neighbours(key):
            theirs = self.own_ties(other.key, other.labels) - ties
            if theirs and workload and overlap(self._all_directories(workload), self._all_directories(other)):
                ties |= theirs
        return ties - named

    def remember_ties(self, key: Key) -> tuple[bool, list[Workload]]:
        """Whether the ledger has changed, and the workloads that may have gained a tie through a directory."""
        ties, workload = self.ties(key), self.workload(key)
        changed = self.tie(key.namespace, {digest(key)}, ties)
        if not (ties := ties | self.named_holds(key)):
            return changed, []
        directories = self._all_directories(workload) if workload else set()
        directories.update(*(used.directories() for used in self.ledger.past.volumes(key).values()))
        if not self.tie(key.namespace, directory_marks(directories), ties):
            return changed, []
        families = {claim_family(claim) for claim, _ in directories}
        return True, [user for family in families for user in self.users_of(key.namespace, family) if user.key != key]

    def _all_directories(self, workload: Workload) -> Directories:
        """Where any of its policies, in force or not, would have a Job look for its data."""
        cluster, own = self.selecting(workload.key, workload.labels), self.policies.group(workload.key)
        views = [[policy] for policy in cluster + own] + [[*cluster, policy] for policy in own if cluster]
        volumes = (volume for view in views or [[]] for volume in self._storage(workload.key, view).volumes)
        return {directory for volume in volumes for directory in volume.directories()}

    def directory_rival(self, policy: StoredPolicy) -> StoredPolicy | None:
        """An older LearnPolicy, of another workload, on one of this policy's data directories."""
        assert policy.target
        others = [other for w in self.neighbours(policy.target) for other in self.policies.group(w.key)]
        older = sorted((o for o in others if o.enforces and o.seniority < policy.seniority), key=lambda o: o.seniority)
        ours = self._storage(policy.target, [policy]).directories() if older else set()
        return next((o for o in older if o.target and ours & self._storage(o.target, [o]).directories()), None)

    def _storage(self, key: Key, policies: list[StoredPolicy]) -> WorkloadData:
        return self.subject(key, Lane("", resolve_audit(policies), policies)).storage

    def subject(self, key: Key, lane: Lane) -> Subject:
        origin = Origin(cluster=self.installation.cluster_name, namespace=key.namespace, workload=key.slug, volume="")
        workload = self.workload(key)
        present = Destination(s3=s3, cluster=origin.cluster) if (s3 := lane.effective.s3) else None
        earlier = self.ledger.past.destinations(key, besides=present)
        if workload is None:
            storage = self._with_past(key, WorkloadData())
            return Subject(key, lane, origin, None, {"metadata": {}, "spec": {}}, [], [], storage, earlier)
        template = workload.template
        containers, missing = agent_containers(template, lane.effective)
        storage = find_storage(
            workload, template, containers, lane.effective, lambda family: self.claims.group((key.namespace, family))
        )
        return Subject(
            key, lane, origin, workload, template, containers, missing, self._with_past(key, storage), earlier
        )

    def _with_past(self, key: Key, storage: WorkloadData) -> WorkloadData:
        """Adds the claims that the workload no longer mounts: to visit where that is safe, and otherwise to name."""
        past, present = self.ledger.past, list(storage.volumes)
        for name, used in past.volumes(key).items():
            claim = self.claims.get(key.namespace, used.claim)
            now = next((volume for volume in present if volume.name == name), None)
            if claim and (former := used.besides(now or used)):
                storage.former[name] = self._not_taken_over(key, used, former, storage)
            if claim is None or now:
                continue
            users = self.users_of(key.namespace, claim_family(claim.name))
            described = f"claim {claim.name}, which it has used before"
            if claim.deleting:
                storage.left_behind.append(f"claim {claim.name}, which is being deleted and stays while a pod has it")
            elif past.used_by_others(key, claim.name) or any(other.key != key for other in users):
                storage.left_behind.append(f"{described} and another workload has used too; ask that one's policy")
            elif not (present and claim.bound):
                storage.left_behind.append(f"{described}; mount it again, or delete it")
            else:
                container = present[0].container
                storage.volumes.append(Volume(claim, used.sub_path, container, used.paths, used.store_paths, True))
        if past.has_overflowed(key):
            storage.left_behind.append("earlier buckets or claims, of which there were too many to remember")
        return storage

    def _not_taken_over(self, key: Key, used: UsedVolume, former: Paths, storage: WorkloadData) -> Paths:
        """The others are named in `storage`. Another workload has its data there, and may be under a hold."""
        theirs = {each for other in self.ledger.past.used_by_others(key, used.claim) for each in other.directories()}
        every = (*former.paths, *former.store_paths)
        taken = [path for path in every if overlap(directories_on(used.claim, used.sub_path, [path]), theirs)]
        advice = "which it has used before and another workload uses now; ask that one's policy"
        storage.left_behind += [f"directory {path} of claim {used.claim}, {advice}" for path in taken]
        return Paths(**{name: [path for path in paths if path not in taken] for name, paths in former})

    def forget_what_is_gone(self) -> bool:
        """True if the ledger has changed. Call only when the mirrors are complete."""
        return self.forget_spent_ties() | self.ledger.past.keep(
            lambda namespace: self.namespaces.get(None, namespace) is not None,
            lambda namespace, claim: self.claims.get(namespace, claim) is not None,
        )

    def history(self, subject: Subject, action: str) -> list[LaunchedJob]:
        """The lane's Jobs, oldest first. A Job that none of the lane's policies owns is ignored."""
        owners = {policy.uid for policy in subject.lane.policies}
        runs = [
            run
            for run in self.runs.group(subject.key)
            if run.namespace == subject.key.namespace
            and run.owners & owners
            and (run.purpose.action, run.purpose.lane) == (action, subject.lane.name)
        ]
        return sorted(runs, key=lambda run: (run.purpose.sequence, run.created))

    def last_prunes(self, subject: Subject) -> list[LaunchedJob]:
        """The latest finished run on each of the volumes that the workload has now."""
        done = {run.purpose.volume: run for run in self.history(subject, "prune") if run.output is not None}
        return [done[name] for name in [volume.name for volume in subject.storage.volumes] or [""] if name in done]

    def current_pods(self, kube: Kube, workload: Workload) -> list[Pod]:
        """A workload's pods.

        Only those with our label are watched, so the API is asked when the workload counts more pods than that.
        """
        watched = [pod for pod in self.watched_pods(workload.key) if not pod.finished]
        if max(workload.current, workload.desired) > sum(not pod.terminating for pod in watched):
            return self.live_pods(kube, workload)
        return watched

    def live_pods(self, kube: Kube, workload: Workload) -> list[Pod]:
        """Its pods, also those that lack our label and so are not watched."""
        return [
            pod
            for owner in self._pod_owners(workload.key)
            for pod in map(Pod.parse, kube.each(client.PODS, owner.key.namespace, owner.selector))
            if pod.workload == owner.key and not pod.finished
        ]
