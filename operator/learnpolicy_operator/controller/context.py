"""What every reconcile works with."""

import logging
from collections import Counter
from datetime import datetime, timedelta

from learnpolicy_operator.api.status import MAX_MESSAGE
from learnpolicy_operator.cluster.client import EVENTS, ApiError, Json, Kube
from learnpolicy_operator.cluster.ledger_store import LedgerStore
from learnpolicy_operator.cluster.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.agenda import Agenda
from learnpolicy_operator.controller.observation import Census, Observation

RELIST = Key("", "Relist", "")
FORGERIES = "Forgeries"
"""The kind of the key under which a namespace's forged Jobs are deleted."""
CERTIFICATE = Key("", "Certificate", "")

log = logging.getLogger("learnpolicy_operator.controller")


class Context:
    """Only the worker thread changes it."""

    def __init__(self, kube: Kube, world: World, now: datetime) -> None:
        self.kube = kube
        self.world = world
        self.installation = world.installation
        self.agenda = Agenda()
        self.now = now
        self.key = RELIST
        """What is being reconciled."""
        self.observations: dict[Key, list[Observation]] = {}
        self.censuses: dict[str, Census] = {}
        self.evicted_by_jobs: dict[Key, Counter[str]] = {}
        self.waiting: dict[Key, bool] = {}
        """For a Job to end, so that theirs may start, and whether it is urgent. The first has waited longest."""
        self.behind: dict[Key, datetime] = {}
        """Since when a workload's prune has been due."""
        self.ledger_store = LedgerStore(kube, self.installation.namespace)
        self.ledger_changed = False

    def again_in(self, seconds: float) -> None:
        self.again_at(self.now + timedelta(seconds=seconds))

    def again_at(self, time: datetime) -> None:
        self.agenda.add(self.key, time)

    def seconds_since(self, time: datetime) -> float:
        return (self.now - time).total_seconds()

    def save_ledger(self) -> None:
        self.ledger_changed = True  # So that a save that fails is made again.
        self.ledger_store.save(self.world.ledger)
        self.ledger_changed = False

    def event(self, about: Json, namespace: str | None, reason: str, message: str, *, warning: bool = False) -> None:
        """Logs it too. An Event that cannot be written is no reason to fail a reconcile."""
        fields = {"kind": about["kind"], "namespace": namespace, "resource": about["name"], "reason": reason}
        log.log(logging.WARNING if warning else logging.INFO, message, extra=fields)
        time = self.now.strftime("%Y-%m-%dT%H:%M:%SZ")
        body = {
            "metadata": {"generateName": f"{about['name'][:50].rstrip('.-')}-"},
            "involvedObject": about | ({"namespace": namespace} if namespace else {}),
            "type": "Warning" if warning else "Normal",
            "reason": reason,
            "message": message[:MAX_MESSAGE],
            "source": {"component": "learnpolicy"},
            "firstTimestamp": time,
            "lastTimestamp": time,
            "count": 1,
        }
        try:
            self.kube.create(EVENTS, namespace or "default", body)
        except ApiError as error:
            log.warning("Could not write an Event: %s", error)
