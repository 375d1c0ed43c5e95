"""Works out what the policies add up to for one workload, which may be gone, and where its data is."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache, partial

from learnpolicy_operator.api.location import LearnLocationSpec
from learnpolicy_operator.api.task import Origin
from learnpolicy_operator.cluster.coverage.buckets import NamedBucket, named_buckets
from learnpolicy_operator.cluster.coverage.catalog import Catalog, Coverage, Lane, Protection, StoredPolicy
from learnpolicy_operator.cluster.coverage.left import Left
from learnpolicy_operator.cluster.coverage.storage import WorkloadData, find_storage, overlap
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.mirrors.workloads import Workloads
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.location import Location, name_of
from learnpolicy_operator.cluster.objects.workload import Key, Workload, agent_containers
from learnpolicy_operator.resolve import Effective, for_a_search, keep_in_doubt, resolve_audit

_ACCOUNT = "prune.serviceAccountName"


class Resolver:
    def __init__(self, catalog: Catalog, workloads: Workloads, locations: Locations) -> None:
        self._catalog, self._workloads, self._locations = catalog, workloads, locations

    def labels(self, key: Key) -> Mapping[str, str] | None:
        """Those of a workload's pods, or the last that they had. None if they are not known."""
        workload = self._workloads.get(key)
        return workload.labels if workload else self._locations.pod_labels(key)

    def covering(self, key: Key) -> Coverage:
        catalog, labels, protection = self._catalog, self.labels(key), self.protection(key)
        barred = {policy.uid for policy in catalog.policies.group(key) if self.directory_rival(policy)}
        cluster = catalog.selecting(key, labels)
        if labels is None and self._locations.kept_by(key):
            cluster = [policy for policy in catalog.cluster_policies if policy.key in protection.keepers]
        coverage = catalog.coverage(key, cluster, barred, protection)
        if coverage.enforced and self._workloads.get(key) is None:
            around = catalog.around(key.namespace) if labels is None else []
            unsure = [policy for policy in around if policy.rules_archive and policy.key not in protection.keepers]
            keep_in_doubt(coverage.enforced.effective, unsure, catalog.holds_around(key.namespace))
            self._borrow_account(key, coverage.enforced.effective)
        return coverage

    def _bare_lane(self, key: Key, bucket: NamedBucket | None = None) -> Lane:
        """For an erasure of a workload that no policy covers. It has no limits, and all that may hold the workload."""
        catalog, policies = self._catalog, [bucket.policy] if bucket and bucket.policy else []
        effective = for_a_search(policies, bucket.destination if bucket and bucket.current else None)
        protection = self.protection(key)
        effective.holds, effective.possible_holds = sorted(protection.holds), catalog.holds_around(key.namespace)
        present = (*catalog.cluster_policies, *catalog.policies.group(key))
        effective.releases = sorted(protection.lifted.union(p.key for p in present if p.spec.legal_hold is False))
        if bucket is None:
            self._borrow_account(key, effective)
        return Lane(bucket.destination.id if bucket else "", effective, policies)

    def _borrow_account(self, key: Key, effective: Effective) -> None:
        """The LearnPolicy that named the ServiceAccount for a bucket often goes with its workload."""
        accounts = [each.status.access.service_account_name for each in self._locations.kept_by(key)]
        if account := next(filter(None, reversed(accounts)), None):
            effective.values.setdefault(_ACCOUNT, account)

    def is_left_alone(self, key: Key) -> bool:
        """Whether a cluster policy would cover it, but for `excludedNamespaces`."""
        workload, installation = self._workloads.get(key), self._catalog.installation
        is_ours = key.namespace in (installation.namespace, "kube-system")
        is_excluded = installation.excludes(key.namespace) and not is_ours
        return bool(workload and is_excluded and self._catalog.selecting(key, workload.labels))

    def protection(self, key: Key) -> Protection:
        """A workload's own, that of its locations, and that of whoever has data in one of its directories."""
        catalog, locations, workload = self._catalog, self._locations, self._workloads.get(key)
        found = catalog.protection(key, self.labels(key))
        own = locations.belonging_to(key)
        related = list(own)
        kept = {each.directory for each in related if each.spec.claim and each.keeper == key}
        # It takes resolving each of its policies, so it is worked out only if something else is on its claims.
        ours = cache(lambda: kept | self._directories(workload) if workload else kept)
        claims, names = self._workloads.claims_of(key).union(claim for claim, _ in kept), {e.name for e in related}
        if any(each.name not in names for claim in claims for each in locations.on_claim(key.namespace, claim)):
            related += locations.overlapping(key.namespace, ours())
        # A prune ships all that a shared directory or database has archived, whichever workload wrote it.
        related += filter(None, (locations.named(name) for each in own for name in each.status.shipped_from))
        for claim in filter(None, (self._workloads.claims.get(key.namespace, name) for name in claims)):
            related += locations.of_earlier_claims(claim)
        related += filter(None, [locations.unrecorded(key.namespace)])
        for each in {each.name: each for each in related}.values():
            lifted = {hold.policy for hold in each.status.holds} - each.holds
            found.add(Protection(each.holds, set(each.status.protected_by), lifted))
            # A hold on another user is on the location only once that user has been reconciled, and has not left it.
            for user, last in zip(each.users, each.status.users, strict=True):
                found.holds |= catalog.holds_on(user, last.labels) if user != key else set()
        for other in self._workloads.neighbours(key) if workload else ():
            theirs = catalog.protection(other.key, other.labels)
            if not found.includes(theirs) and overlap(ours(), self._directories(other)):
                found.add(theirs)
        return catalog.as_it_stands(found)

    def possible_locations(self, workload: Workload) -> list[LearnLocationSpec]:
        """The directories in which any of its policies, in force or not, would have a Job look for its data."""
        key = workload.key
        if not self._workloads.claim_families(key):
            return []
        cluster, own = self._catalog.selecting(key, workload.labels), self._catalog.policies.group(key)
        views = [[policy] for policy in cluster + own] + [[*cluster, policy] for policy in own if cluster]
        volumes = (each for view in views or [[]] for each in self.present(key, _view(view)).storage.volumes)
        return list({name_of(spec): spec for volume in volumes for spec in volume.locations(key.namespace)}.values())

    def _directories(self, workload: Workload) -> set[tuple[str, str]]:
        return {(spec.claim or "", spec.path or "") for spec in self.possible_locations(workload)}

    def directory_rival(self, policy: StoredPolicy) -> StoredPolicy | None:
        """An older LearnPolicy, of another workload, on one of this policy's data directories."""

        def directories(of: StoredPolicy) -> set[tuple[str, str]]:
            assert of.target
            return self.present(of.target, _view([of])).storage.directories()

        assert policy.target
        neighbours = self._workloads.neighbours(policy.target)
        others = [other for each in neighbours for other in self._catalog.policies.group(each.key)]
        older = sorted((o for o in others if o.enforces and o.seniority < policy.seniority), key=lambda o: o.seniority)
        ours = directories(policy) if older else set()
        return next((other for other in older if ours & directories(other)), None)

    def present(self, key: Key, lane: Lane) -> Subject:
        """What the workload's spec says, without what it has left."""
        cluster, claims = self._catalog.installation.cluster_name, self._workloads.claims
        origin = Origin(cluster=cluster, namespace=key.namespace, workload=key.slug, volume="")
        if (workload := self._workloads.get(key)) is None:
            template = _recorded_template(self._locations.kept_by(key))
            return Subject(key, lane, origin, None, template, [], [], WorkloadData(), [])
        template = workload.template
        containers, missing = agent_containers(template, lane.effective)
        data = find_storage(
            workload, template, containers, lane.effective, lambda name: claims.group((key.namespace, name))
        )
        return Subject(key, lane, origin, workload, template, containers, missing, data, [])

    def subject(self, key: Key, lane: Lane | None) -> Subject:
        """With no lane, no policy says where the data is, and only the locations do."""
        is_described, lane = bool(lane and self._workloads.get(key)), lane or self._bare_lane(key)
        subject, locations = self.present(key, lane), self._locations
        data, kept = subject.storage if is_described else WorkloadData(), locations.kept_by(key)
        left = Left(key, data, locations.home)
        has_namespace = bool(subject.workload or self._catalog.namespaces.get(None, key.namespace))
        used = [each for each in locations.group(key) if (user := each.user(key)) and user.enforced]
        used.sort(key=lambda each: each.spec.address)
        for each in (each for each in used if each.spec.claim):
            claim = self._workloads.claims.get(key.namespace, each.spec.claim or "")
            left.add_directory(each, claim, partial(self._rival, key, each))
        for each in used:
            if each.spec.type == "Volume":
                left.add_volume(each)
            elif each.spec.type == "Database" and not (is_described and each.is_used_by(key)):
                left.add_database(each, has_namespace=has_namespace, is_unlisted=is_described)
        if not kept and self.labels(key) is None and lane.effective.settings.storage.databases:
            data.unvisited.append("its databases, whose URLs went with it; create it again, even with no replicas")
        if unrecorded := locations.unrecorded(key.namespace):
            left.name(unrecorded, "in its namespace")
        present = location.prefix(key, subject.destination) if has_namespace and subject.destination else None
        prefixes = [each for each in kept if each.destination and each.spec != present]
        earlier = left.earlier(prefixes, None if has_namespace else named_buckets(self._catalog, locations))
        return replace(subject, storage=data, earlier=earlier)

    def in_bucket(self, key: Key, bucket: NamedBucket) -> Subject:
        """A workload as a Job in the operator's namespace sees it: one prefix in one bucket."""
        origin = Origin(cluster=bucket.destination.cluster, namespace=key.namespace, workload=key.slug, volume="")
        lane, earlier = self._bare_lane(key, bucket), [] if bucket.current else [bucket.destination]
        return Subject(key, lane, origin, None, _recorded_template([]), [], [], WorkloadData(), earlier)

    def _rival(self, key: Key, location: Location) -> Key | None:
        """A workload that no policy covers may keep data anywhere on a claim that it mounts."""
        mounting = self._workloads.mounting(key.namespace, location.spec.claim or "")
        is_ours_too = any(each.key == key for each in mounting)
        for other in (each for each in mounting if each.key != key):
            if overlap([location.directory], self._directories(other)):
                return other.key
            if not is_ours_too and not self.covering(other.key).enforced:
                return other.key
        return None


def _view(policies: list[StoredPolicy]) -> Lane:
    return Lane("", resolve_audit(policies), policies)


def _recorded_template(kept: Iterable[Location]) -> Json:
    """All that is left of a workload's template: where its Jobs may run."""
    placements = [each.status.access.placement for each in kept]
    return {"metadata": {}, "spec": next(filter(None, reversed(placements)), {})}
