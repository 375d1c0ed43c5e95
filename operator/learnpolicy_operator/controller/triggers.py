"""Which reconciles each change in the cluster calls for."""

from collections.abc import Callable
from datetime import UTC, datetime

from learnpolicy_operator.cluster.coverage.catalog import Namespace, StoredPolicy
from learnpolicy_operator.cluster.coverage.storage import Claim
from learnpolicy_operator.cluster.mirrors.records import HoldRecord
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.location import Location
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure, StoredRequest
from learnpolicy_operator.cluster.objects.workload import Key, Workload
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_erasure.record import Erasing
from learnpolicy_operator.controller.cluster_policy.exemptions import Exemptions
from learnpolicy_operator.controller.loop.context import FORGERIES, SAVING, Context, log
from learnpolicy_operator.controller.recording import holds


class Triggers:
    def __init__(
        self,
        world: World,
        context: Callable[[], Context],
        erasures: dict[str, Erasing],
        exempt: Exemptions,
    ) -> None:
        self._world, self._context, self._erasures, self._exempt = world, context, erasures, exempt
        world.catalog.policies.on_change = world.catalog.cluster_policies.on_change = self._policy
        for mirror in world.workloads.kinds.values():
            mirror.on_change = self._changed
        world.requests.erasures.on_change = world.requests.restores.on_change = (
            world.requests.cluster_erasures.on_change
        ) = self._request
        world.catalog.namespaces.on_change = self._namespace
        world.workloads.claims.on_change = self._claim
        world.workloads.pods.on_change = self._pod
        world.jobs.on_change = self._run
        world.catalog.holds.on_change = self._hold
        world.catalog.holds.on_lost = self._lost_hold
        world.locations.on_reassigned = self._location
        world.locations.on_lost = self._lost_location
        for owned in world.owned:
            owned.on_unsaved = self._unsaved

    def everything(self) -> None:
        """For the start: also what only a location or a record still stands for."""
        world = self._world
        for rollout in world.catalog.rollouts:
            self._add(rollout.workload)
        for location in world.locations:
            for key in (*location.users, location.key):
                self._add(key)

    def remember_hold(self, policy: StoredPolicy) -> None:
        holds.remember(self._world.catalog.holds, self._world.locations, policy, self._context().now)

    def _add(self, key: Key | None) -> None:
        if key:
            context = self._context()
            context.agenda.add(key, context.now)

    def _unsaved(self, namespace: str) -> None:
        """It goes before all else, and is tried again until it succeeds."""
        self._context().agenda.add(Key(namespace, SAVING, ""), datetime.min.replace(tzinfo=UTC))

    def _hold(self, hold: HoldRecord) -> None:
        self._exempt.changed(hold.namespace or None)
        self._cluster_policies()

    def _lost_hold(self, hold: HoldRecord) -> None:
        log.warning("The record of the hold of %s was deleted, and is written again", hold.policy)
        self._world.catalog.holds.write(hold)

    def _lost_location(self, location: Location) -> None:
        if location.is_in_use:
            log.warning("LearnLocation %s was deleted while it is in use, and is made again", location.name)
            self._world.locations.write(location)
        else:
            log.warning("LearnLocation %s was deleted, so its data is no longer tracked", location.name)
            self._location(location)

    def _location(self, location: Location) -> None:
        """Whoever has data beside it may have gained or lost a protection, or a location to keep."""
        spec = location.spec
        self._exempt.changed(spec.namespace)
        self._add(location.key)
        if spec.type == "Bucket":
            self._cluster_policies()
        elif spec.type == "Unrecorded":
            self._workloads(spec.namespace)
        else:
            self._on_claim(spec.namespace, spec.claim or "")
            for user in location.users:
                self._workload(user)

    def _on_claim(self, namespace: str, claim: str) -> None:
        keepers = (each.keeper for each in self._world.locations.on_claim(namespace, claim))
        for key in filter(None, (*(each.key for each in self._world.workloads.mounting(namespace, claim)), *keepers)):
            self._workload(key)

    def _workload(self, key: Key) -> None:
        self._add(key)
        for request in self._world.requests.erasures.group(key) + self._world.requests.restores.group(key):
            if not request.finished:
                self._request(request)
        for erasing in self._erasures.values():
            erasing.look_at(key, self._context().agenda, self._context().now)

    def _cluster_erasures(self) -> None:
        """Have each ClusterLearnErasure look for workloads again, including those that only its record has."""
        for erasing in self._erasures.values():
            erasing.rescan = True
            self._add(erasing.key)

    def _workloads(self, namespace: str | None = None) -> None:
        for key in (*self._world.workloads.targets(namespace), *self._world.locations.keepers(namespace)):
            self._workload(key)

    def _changed(self, workload: Workload) -> None:
        self._exempt.changed(workload.key.namespace)
        self._around(workload.part_of or workload.key)
        for claim in () if workload.part_of else workload.named_claims:
            for location in self._world.locations.on_claim(workload.key.namespace, claim):
                self._add(location.keeper)

    def _around(self, key: Key) -> None:
        self._workload(key)
        for neighbour in self._world.workloads.neighbours(key):
            self._workload(neighbour.key)

    def _cluster_policies(self) -> None:
        for policy in self._world.catalog.cluster_policies:
            self._add(Key("", policy.kind, policy.name))

    def _policy(self, policy: StoredPolicy) -> None:
        self.remember_hold(policy)
        locations = self._world.locations
        # A hold on a workload also holds a directory that another has taken over from it.
        for location in (*locations.naming(policy.key), *locations.group(policy.spec.legal_hold and policy.target)):
            self._location(location)
        if policy.target:
            self._exempt.changed(policy.target.namespace)
            self._around(policy.target)
            return
        self._exempt.changed(None)
        self._workloads()
        self._cluster_erasures()
        self._add(Key("", policy.kind, policy.name))
        self._cluster_policies()  # Last, as each sums up its workloads.

    def _request(self, request: StoredRequest | StoredClusterErasure) -> None:
        self._add(Key(request.namespace or "", request.kind, request.name))

    def _namespace(self, namespace: Namespace) -> None:
        self._exempt.changed(namespace.name)
        self._workloads(namespace.name)
        self._cluster_erasures()

    def _claim(self, claim: Claim) -> None:
        self._exempt.changed(claim.namespace)
        self._on_claim(claim.namespace, claim.name)
        for location in self._world.locations.on_claim(claim.namespace, claim.name):
            self._add(location.key)

    def _pod(self, pod: Pod) -> None:
        run = self._world.jobs.get(pod.namespace, pod.workload.name) if pod.workload and pod.job_uid else None
        if run is None and pod.workload:
            self._workload(self._world.workloads.whole(pod.workload))
        elif run and run.active:
            self._run(run)

    def _run(self, run: LaunchedJob) -> None:
        if run.forged:
            self._add(Key(run.namespace, FORGERIES, ""))
        elif run.purpose.workload:
            self._workload(run.purpose.workload)
            # Hundreds of workloads may wait for its claim, and only its end frees that.
            present = self._world.jobs.get(run.namespace, run.name)
            if run.active and not (present and present.active):
                self._on_claim(run.namespace, run.purpose.claim or "")
        elif run.purpose.erasure:
            for erasing in self._erasures.values():
                self._add(erasing.key)
        else:
            self._cluster_policies()
