"""Works out what the policies add up to for one workload, and where its data is."""

from learnpolicy_operator.api.task import Destination, Origin
from learnpolicy_operator.cluster.coverage.catalog import Catalog, Coverage, Lane, StoredPolicy
from learnpolicy_operator.cluster.coverage.storage import (
    Paths,
    Volume,
    WorkloadData,
    directories_on,
    find_storage,
    overlap,
)
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.mirrors.workloads import Workloads
from learnpolicy_operator.cluster.objects.workload import Key, Workload, agent_containers, claim_family, digest
from learnpolicy_operator.cluster.past import UsedVolume
from learnpolicy_operator.cluster.ties import Directories, directory_marks
from learnpolicy_operator.resolve import resolve_audit


class Resolver:
    def __init__(self, catalog: Catalog, workloads: Workloads) -> None:
        self._catalog, self._workloads = catalog, workloads

    def covering(self, key: Key) -> Coverage:
        workload = self._workloads.get(key)
        barred = {policy.uid for policy in self._catalog.policies.group(key) if self.directory_rival(policy)}
        return self._catalog.coverage(key, workload.labels if workload else None, barred, self.ties(key))

    def is_left_alone(self, key: Key) -> bool:
        """Whether a cluster policy would cover it, but for `excludedNamespaces`."""
        workload = self._workloads.get(key)
        is_ours = key.namespace in (self._catalog.installation.namespace, "kube-system")
        is_excluded = self._catalog.installation.excludes(key.namespace) and not is_ours
        return bool(workload and is_excluded and self._catalog.selecting(key, workload.labels))

    def ties(self, key: Key) -> set[str]:
        """The policies that are tied to a workload or to its data directories."""
        workload = self._workloads.get(key)
        # A hold that names this workload is remembered under its name already.
        named = self._catalog.named_holds(key)
        ties = self._catalog.own_ties(key, workload.labels if workload else None)
        if workload and self._catalog.ledger.ties.in_namespace(key.namespace) - ties:
            ties |= self._catalog.ledger.ties.on(key.namespace, self._all_directories(workload))
        # The ledger has a neighbour's ties only once that neighbour has been reconciled.
        for other in self._workloads.neighbours(key):
            theirs = self._catalog.own_ties(other.key, other.labels) - ties
            if theirs and workload and overlap(self._all_directories(workload), self._all_directories(other)):
                ties |= theirs
        return ties - named

    def remember_ties(self, key: Key) -> tuple[bool, list[Workload]]:
        """Whether the ledger has changed, and the workloads that may have gained a tie through a directory."""
        ties, workload = self.ties(key), self._workloads.get(key)
        changed = self._catalog.tie(key.namespace, {digest(key)}, ties)
        if not (ties := ties | self._catalog.named_holds(key)):
            return changed, []
        directories = self._all_directories(workload) if workload else set()
        directories.update(*(used.directories() for used in self._catalog.ledger.past.volumes(key).values()))
        if not self._catalog.tie(key.namespace, directory_marks(directories), ties):
            return changed, []
        families = {claim_family(claim) for claim, _ in directories}
        return True, [
            user for family in families for user in self._workloads.users_of(key.namespace, family) if user.key != key
        ]

    def _all_directories(self, workload: Workload) -> Directories:
        """Where any of its policies, in force or not, would have a Job look for its data."""
        cluster, own = (
            self._catalog.selecting(workload.key, workload.labels),
            self._catalog.policies.group(workload.key),
        )
        views = [[policy] for policy in cluster + own] + [[*cluster, policy] for policy in own if cluster]
        volumes = (volume for view in views or [[]] for volume in self._storage(workload.key, view).volumes)
        return {directory for volume in volumes for directory in volume.directories()}

    def directory_rival(self, policy: StoredPolicy) -> StoredPolicy | None:
        """An older LearnPolicy, of another workload, on one of this policy's data directories."""
        assert policy.target
        others = [
            other for w in self._workloads.neighbours(policy.target) for other in self._catalog.policies.group(w.key)
        ]
        older = sorted((o for o in others if o.enforces and o.seniority < policy.seniority), key=lambda o: o.seniority)
        ours = self._storage(policy.target, [policy]).directories() if older else set()
        return next((o for o in older if o.target and ours & self._storage(o.target, [o]).directories()), None)

    def _storage(self, key: Key, policies: list[StoredPolicy]) -> WorkloadData:
        return self.subject(key, Lane("", resolve_audit(policies), policies)).storage

    def subject(self, key: Key, lane: Lane) -> Subject:
        origin = Origin(
            cluster=self._catalog.installation.cluster_name, namespace=key.namespace, workload=key.slug, volume=""
        )
        workload = self._workloads.get(key)
        present = Destination(s3=s3, cluster=origin.cluster) if (s3 := lane.effective.s3) else None
        earlier = self._catalog.ledger.past.destinations(key, besides=present)
        if workload is None:
            storage = self._with_past(key, WorkloadData())
            return Subject(key, lane, origin, None, {"metadata": {}, "spec": {}}, [], [], storage, earlier)
        template = workload.template
        containers, missing = agent_containers(template, lane.effective)
        storage = find_storage(
            workload,
            template,
            containers,
            lane.effective,
            lambda family: self._workloads.claims.group((key.namespace, family)),
        )
        return Subject(
            key, lane, origin, workload, template, containers, missing, self._with_past(key, storage), earlier
        )

    def _with_past(self, key: Key, storage: WorkloadData) -> WorkloadData:
        """Adds the claims that the workload no longer mounts: to visit where that is safe, and otherwise to name."""
        past, present = self._catalog.ledger.past, list(storage.volumes)
        for name, used in past.volumes(key).items():
            claim = self._workloads.claims.get(key.namespace, used.claim)
            now = next((volume for volume in present if volume.name == name), None)
            if claim and (former := used.besides(now or used)):
                storage.former[name] = self._not_taken_over(key, used, former, storage)
            if claim is None or now:
                continue
            users = self._workloads.users_of(key.namespace, claim_family(claim.name))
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
        theirs = {
            each for other in self._catalog.ledger.past.used_by_others(key, used.claim) for each in other.directories()
        }
        every = (*former.paths, *former.store_paths)
        taken = [path for path in every if overlap(directories_on(used.claim, used.sub_path, [path]), theirs)]
        advice = "which it has used before and another workload uses now; ask that one's policy"
        storage.left_behind += [f"directory {path} of claim {used.claim}, {advice}" for path in taken]
        return Paths(**{name: [path for path in paths if path not in taken] for name, paths in former})

    def forget_what_is_gone(self) -> bool:
        """True if the ledger has changed. Call only when the mirrors are complete."""
        return self._catalog.forget_spent_ties() | self._catalog.ledger.past.keep(
            lambda namespace: self._catalog.namespaces.get(None, namespace) is not None,
            lambda namespace, claim: self._workloads.claims.get(namespace, claim) is not None,
        )
