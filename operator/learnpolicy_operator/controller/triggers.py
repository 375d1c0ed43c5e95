"""Which reconciles each change in the cluster calls for."""

from collections.abc import Callable

from learnpolicy_operator.cluster.coverage.catalog import Namespace, StoredPolicy
from learnpolicy_operator.cluster.coverage.storage import Claim
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure, StoredRequest
from learnpolicy_operator.cluster.objects.workload import Key, Workload, claim_family
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_erasure.record import Erasing
from learnpolicy_operator.controller.cluster_policy.exemptions import Exemptions
from learnpolicy_operator.controller.loop.context import DEPARTURES, FORGERIES, Context
from learnpolicy_operator.controller.loop.observation import Board


class Triggers:
    def __init__(
        self,
        world: World,
        context: Callable[[], Context],
        board: Board,
        erasures: dict[str, Erasing],
        exempt: Exemptions,
    ) -> None:
        self._world, self._context, self._board, self._erasures, self._exempt = world, context, board, erasures, exempt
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

    def remember_hold(self, policy: StoredPolicy) -> None:
        if self._world.catalog.remember_hold(policy):
            self._context().ledger_changed(policy.namespace or "")
            self._cluster_policies()

    def _add(self, key: Key) -> None:
        self._context().agenda.add(key, self._context().now)

    def _workload(self, key: Key) -> None:
        self._add(key)
        for request in self._world.requests.erasures.group(key) + self._world.requests.restores.group(key):
            if not request.finished:
                self._request(request)
        for erasing in self._erasures.values():
            erasing.look_at(key, self._context().agenda, self._context().now)

    def _cluster_erasures(self) -> None:
        """Have each ClusterLearnErasure look for workloads again, including deleted ones, which `_workloads` omits."""
        for erasing in self._erasures.values():
            erasing.rescan = True
            self._add(erasing.key)

    def _workloads(self, namespace: str | None = None) -> None:
        for key in self._world.workloads.targets(namespace):
            self._workload(key)

    def _changed(self, workload: Workload) -> None:
        self._exempt.changed(workload.key.namespace)
        self._around(workload.part_of or workload.key)

    def _around(self, key: Key) -> None:
        self._workload(key)
        for neighbour in self._world.workloads.neighbours(key):
            self._workload(neighbour.key)

    def _cluster_policies(self) -> None:
        for policy in self._world.catalog.cluster_policies:
            self._add(Key("", policy.kind, policy.name))

    def _policy(self, policy: StoredPolicy) -> None:
        self.remember_hold(policy)
        if policy.target:
            self._exempt.changed(policy.target.namespace)
            self._around(policy.target)
            if policy.key in self._world.catalog.ledger.ties.in_namespace(policy.target.namespace):
                self._workloads(policy.target.namespace)
                self._cluster_erasures()
            return
        self._exempt.changed(None)
        self._workloads()
        self._cluster_erasures()
        self._cluster_policies()  # Last, as each sums up its workloads.

    def _request(self, request: StoredRequest | StoredClusterErasure) -> None:
        self._add(Key(request.namespace or "", request.kind, request.name))

    def _namespace(self, namespace: Namespace) -> None:
        self._exempt.changed(namespace.name)
        self._workloads(namespace.name)
        if self._world.catalog.namespaces.get(None, namespace.name) is None:
            self._board.last_labels[namespace.name] = namespace.labels
            self._add(DEPARTURES)
        self._cluster_erasures()

    def _claim(self, claim: Claim) -> None:
        self._exempt.changed(claim.namespace)
        for workload in self._world.workloads.users_of(claim.namespace, claim_family(claim.name)):
            self._workload(workload.key)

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
            self._around(run.purpose.workload)
        elif run.purpose.erasure:
            for erasing in self._erasures.values():
                self._add(erasing.key)
        else:
            self._cluster_policies()
