"""The one thread that reconciles. kopf's watches only hand it events, so no two reconciles ever race."""

import contextlib
import queue
import time
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import (
    CLUSTER_ERASURES,
    CLUSTER_POLICIES,
    ERASURES,
    LOCATIONS,
    POLICIES,
    RESTORES,
    ApiError,
    Json,
    Kube,
)
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.certificates import Certificates
from learnpolicy_operator.controller.cluster_erasure import one_workload
from learnpolicy_operator.controller.cluster_erasure.reconcile import reconcile as reconcile_cluster_erasure
from learnpolicy_operator.controller.cluster_erasure.record import Erasing
from learnpolicy_operator.controller.cluster_policy.exemptions import Exemptions
from learnpolicy_operator.controller.cluster_policy.reconcile import reconcile as reconcile_cluster_policy
from learnpolicy_operator.controller.jobs import lifecycle, readers, sealing, slots
from learnpolicy_operator.controller.location.reconcile import reconcile as reconcile_location
from learnpolicy_operator.controller.loop.agenda import Agenda
from learnpolicy_operator.controller.loop.context import (
    CERTIFICATE,
    FORGERIES,
    RELIST,
    SAVING,
    Context,
    log,
)
from learnpolicy_operator.controller.loop.observation import Board
from learnpolicy_operator.controller.loop.tally import Tally
from learnpolicy_operator.controller.metrics import RECONCILE_ERRORS
from learnpolicy_operator.controller.migration.migrate import migrate
from learnpolicy_operator.controller.request.reconcile import reconcile as reconcile_request
from learnpolicy_operator.controller.triggers import Triggers
from learnpolicy_operator.controller.workload.reconcile import reconcile as reconcile_workload
from learnpolicy_operator.controller.workload.reconcile import report_failure
from learnpolicy_operator.serve import RELIST_SECONDS

STUCK_SECONDS = 180
MAX_RETRY_SECONDS = 30
FAILURES_UNTIL_REPORTED = 8


class Worker:
    def __init__(
        self, kube: Kube, installation: Installation, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self.kube, self.world = kube, World(installation)
        self.agenda, self.board, self.tally = Agenda(), Board(), Tally()
        self._erasures: dict[str, Erasing] = {}
        """The unfinished ClusterLearnErasures, by name."""
        self._exemptions = Exemptions(self.world)
        self._now = clock()
        self._clock = clock
        self.ready = False
        self._triggers = Triggers(self.world, self.context, self._erasures, self._exemptions)
        self._certificates = Certificates()
        self._events: queue.SimpleQueue[tuple[Mirror[Any], Json, bool]] = queue.SimpleQueue()
        self._failures: Counter[Key] = Counter()
        self._heartbeat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._heartbeat < STUCK_SECONDS

    def context(self, key: Key = RELIST) -> Context:
        return Context(key, self._now, self.kube, self.world, self.agenda, self.tally)

    def deliver(self, mirror: Mirror[Any], body: Json, deleted: bool) -> None:
        self._events.put((mirror, body, deleted))

    def run(self) -> NoReturn:
        while not self.ready:
            self._heartbeat = time.monotonic()
            try:
                self._start()
            except ApiError as error:
                log.warning("Waiting for the API server: %s", error)
                time.sleep(2)
        while True:
            self.step()

    def _start(self) -> None:
        """Load all state before the first reconcile.

        With a partial view, a Job would be run twice or a hold ignored.
        """
        context = self.context()
        if context.installation.certificate_seconds:
            self._certificates.reconcile(self.context(CERTIFICATE))
        sealing.load(context)
        self._relist(context)
        migrate(self.kube, self.world, self._now, self._beat)
        for policy in (*self.world.catalog.policies, *self.world.catalog.cluster_policies):
            self._triggers.remember_hold(policy)
        self._triggers.everything()
        # A cluster policy that was summed before its workloads were seen would report on a part of them.
        for policy in context.world.catalog.cluster_policies:
            context.agenda.postpone(Key("", policy.kind, policy.name), context.now + timedelta(microseconds=1))
        self.ready = True

    def step(self) -> None:
        """Takes in the events that have come, waiting up to a second for one, and then does one thing that is due."""
        context = self.context()
        self._heartbeat = time.monotonic()
        due = context.now if slots.next_in_turn(context) else context.agenda.next_due
        self._take_events(min(1, (due - self._clock()).total_seconds()) if due else 1)
        self._now = self._clock()
        context = self.context()
        if key := slots.next_in_turn(context):
            self.agenda.stop_waiting(key)
        elif (key := context.agenda.take(context.now)) is None:
            return
        context = self.context(key)
        try:
            self._reconcile(context)
        except Exception as error:
            self._failures[key] += 1
            context.again_in(min(2 ** min(self._failures[key], 10) / 4, MAX_RETRY_SECONDS))
            RECONCILE_ERRORS.inc()
            log.warning("Could not reconcile %s: %s", key, _safe(error), exc_info=not isinstance(error, ApiError))
            if self._failures[key] >= FAILURES_UNTIL_REPORTED and key.kind in context.world.workloads.kinds:
                with contextlib.suppress(Exception):  # The cause has been logged, and may stop this write too.
                    report_failure(context, self.board, key)
        else:
            self._failures.pop(key, None)

    def _take_events(self, wait: float) -> None:
        try:
            event = self._events.get(timeout=wait) if wait > 0 else self._events.get_nowait()
        except queue.Empty:
            return
        self._now = self._clock()
        for mirror, body, deleted in [event, *(self._events.get() for _ in range(self._events.qsize()))]:
            try:
                if deleted and mirror.resource in (POLICIES, CLUSTER_POLICIES):
                    self._triggers.remember_hold(StoredPolicy.parse(body))
                mirror.put(body, deleted=deleted)
            except Exception:
                RECONCILE_ERRORS.inc()
                log.exception("Could not read a %s", mirror.resource.kind)

    def _reconcile(self, context: Context) -> None:
        key = context.key
        if key == RELIST:
            self._relist(context)
        elif key == CERTIFICATE:
            self._certificates.reconcile(context)
        elif key.kind == SAVING:
            for owned in self.world.owned:
                owned.save(self.kube, key.namespace, self._beat)
        elif key.kind == LOCATIONS.kind:
            reconcile_location(context, key)
        elif key.kind == FORGERIES:
            lifecycle.remove_forged(context, key.namespace)
        elif key.kind == CLUSTER_POLICIES.kind:
            reconcile_cluster_policy(context, self.board, self._exemptions, key)
        elif key.kind in (ERASURES.kind, RESTORES.kind):
            reconcile_request(context, key)
        elif key.kind == CLUSTER_ERASURES.kind and key.namespace:
            one_workload.reconcile(context, self._erasures, key)
        elif key.kind == CLUSTER_ERASURES.kind:
            reconcile_cluster_erasure(context, self.board, self._erasures, key)
        else:
            reconcile_workload(context, self.board, key)

    def _relist(self, context: Context) -> None:
        # What the controller has written comes first: a policy's hold is recorded as soon as it is listed.
        for mirror in dict.fromkeys([*self.world.owned, *self.world.watched]):
            self._beat()
            mirror.replace(mirror.fetch(self.kube))
        context.again_in(RELIST_SECONDS)
        readers.remove_ended(context)

    def _beat(self) -> None:
        self._heartbeat = time.monotonic()


def _safe(error: Exception) -> str:
    """The API server quotes the values that it refuses, and a Job's orders may hold a user id."""
    return (
        f"the API server answered {error.status}" if isinstance(error, ApiError) and error.status == 422 else str(error)
    )
