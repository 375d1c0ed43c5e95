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
    POLICIES,
    RESTORES,
    ApiError,
    Json,
    Kube,
)
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller import departures
from learnpolicy_operator.controller.certificates import Certificates
from learnpolicy_operator.controller.cluster_erasure import one_workload
from learnpolicy_operator.controller.cluster_erasure import reconcile as summing
from learnpolicy_operator.controller.cluster_policy import reconcile
from learnpolicy_operator.controller.jobs import lifecycle, readers, sealing, slots
from learnpolicy_operator.controller.loop.context import (
    CERTIFICATE,
    DEPARTURES,
    FORGERIES,
    LEDGER_PART,
    RELIST,
    Context,
    log,
)
from learnpolicy_operator.controller.metrics import RECONCILE_ERRORS
from learnpolicy_operator.controller.request import reconcile as requests
from learnpolicy_operator.controller.triggers import Triggers
from learnpolicy_operator.controller.workload import reconcile as workloads
from learnpolicy_operator.serve import RELIST_SECONDS

STUCK_SECONDS = 180
MAX_RETRY_SECONDS = 30
FAILURES_UNTIL_REPORTED = 8


class Worker:
    def __init__(
        self, kube: Kube, installation: Installation, clock: Callable[[], datetime] = lambda: datetime.now(UTC)
    ) -> None:
        self.context = Context(kube, World(installation), clock())
        self._clock = clock
        self.ready = False
        self._triggers = Triggers(self.context)
        self._certificates = Certificates()
        self._events: queue.SimpleQueue[tuple[Mirror[Any], Json, bool]] = queue.SimpleQueue()
        self._failures: Counter[Key] = Counter()
        self._heartbeat = time.monotonic()

    @property
    def alive(self) -> bool:
        return time.monotonic() - self._heartbeat < STUCK_SECONDS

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
        context = self.context
        if context.installation.certificate_seconds:
            context.key = CERTIFICATE
            self._certificates.reconcile(context)
        context.world.ledger = context.ledger_store.load()
        sealing.load(context)
        context.key = RELIST
        self._relist()
        for policy in (*context.world.policies, *context.world.cluster_policies):
            self._triggers.remember_hold(policy)
        self._save_every_part()
        for name in (*context.world.ledger.rollouts, *context.world.ledger.behind):
            context.agenda.add(Key(*name.split("/")), context.now)
        # A cluster policy that was summed before its workloads were seen would report on a part of them.
        for policy in context.world.cluster_policies:
            context.agenda.postpone(Key("", policy.kind, policy.name), context.now + timedelta(microseconds=1))
        self.ready = True

    def step(self) -> None:
        """Takes in the events that have come, waiting up to a second for one, and then does one thing that is due."""
        context = self.context
        self._heartbeat = time.monotonic()
        due = context.now if slots.next_in_turn(context) else context.agenda.next_due
        self._take_events(min(1, (due - self._clock()).total_seconds()) if due else 1)
        context.now = self._clock()
        if key := slots.next_in_turn(context):
            del context.waiting[key]
        elif (key := context.agenda.take(context.now)) is None:
            return
        context.key = key
        try:
            self._reconcile(key)
        except Exception as error:
            self._failures[key] += 1
            context.again_in(min(2 ** min(self._failures[key], 10) / 4, MAX_RETRY_SECONDS))
            RECONCILE_ERRORS.inc()
            log.warning("Could not reconcile %s: %s", key, _safe(error), exc_info=not isinstance(error, ApiError))
            if self._failures[key] >= FAILURES_UNTIL_REPORTED and key.kind in context.world.kinds:
                with contextlib.suppress(Exception):  # The cause has been logged, and may stop this write too.
                    workloads.report_failure(context, key)
        else:
            self._failures.pop(key, None)

    def _take_events(self, wait: float) -> None:
        try:
            event = self._events.get(timeout=wait) if wait > 0 else self._events.get_nowait()
        except queue.Empty:
            return
        self.context.now = self._clock()
        for mirror, body, deleted in [event, *(self._events.get() for _ in range(self._events.qsize()))]:
            try:
                if deleted and mirror.resource in (POLICIES, CLUSTER_POLICIES):
                    self._triggers.remember_hold(StoredPolicy.parse(body))
                mirror.put(body, deleted=deleted)
            except Exception:
                RECONCILE_ERRORS.inc()
                log.exception("Could not read a %s", mirror.resource.kind)

    def _reconcile(self, key: Key) -> None:
        if key == RELIST:
            self._relist()
        elif key == CERTIFICATE:
            self._certificates.reconcile(self.context)
        elif key.kind == LEDGER_PART:
            self.context.save_changes(key.namespace)
        elif key == DEPARTURES:
            departures.note(self.context)
        elif key.kind == FORGERIES:
            lifecycle.remove_forged(self.context, key.namespace)
        elif key.kind == CLUSTER_POLICIES.kind:
            reconcile.reconcile(self.context, key)
        elif key.kind in (ERASURES.kind, RESTORES.kind):
            requests.reconcile(self.context, key)
        elif key.kind == CLUSTER_ERASURES.kind:
            (one_workload if key.namespace else summing).reconcile(self.context, key)
        else:
            workloads.reconcile(self.context, key)

    def _relist(self) -> None:
        for mirror in self.context.world.watched:
            self._heartbeat = time.monotonic()
            mirror.replace(mirror.fetch(self.context.kube))
        try:
            departures.note(self.context)
        except ApiError as error:  # A full quota of ConfigMaps must not keep the controller from starting.
            log.warning("Deleted namespaces stay in the ledger, since they cannot be noted: %s", error)
        else:
            if self.context.world.forget_what_is_gone():
                self._save_every_part()
        self.context.again_in(RELIST_SECONDS)
        readers.remove_ended(self.context)

    def _save_every_part(self) -> None:
        for namespace in self.context.ledger_store.namespaces:
            self.context.ledger_changed(namespace)


def _safe(error: Exception) -> str:
    """The API server quotes the values that it refuses, and a Job's orders may hold a user id."""
    return (
        f"the API server answered {error.status}" if isinstance(error, ApiError) and error.status == 422 else str(error)
    )
