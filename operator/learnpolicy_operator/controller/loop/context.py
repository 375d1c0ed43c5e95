"""What every reconcile works with."""

import logging
from datetime import UTC, datetime, timedelta

from learnpolicy_operator.api.status import MAX_MESSAGE
from learnpolicy_operator.cluster.coverage.gaps import Gap
from learnpolicy_operator.cluster.kube.client import EVENTS, ApiError, Json, Kube
from learnpolicy_operator.cluster.ledger_store import LedgerStore
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_erasure.record import Erasing
from learnpolicy_operator.controller.loop.agenda import Agenda
from learnpolicy_operator.controller.loop.observation import Census, Observation
from learnpolicy_operator.controller.loop.tally import Work

RELIST = Key("", "Relist", "")
FORGERIES = "Forgeries"
"""The kind of the key under which a namespace's forged Jobs are deleted."""
LEDGER_PART = "LedgerPart"
"""The kind of the key under which a namespace's part of the ledger is saved."""
DEPARTURES = Key("", "Departures", "")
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
        self.work: dict[Key, Work] = {}
        """By workload, and for sweeps by cluster policy."""
        self.gaps: dict[Key, Gap] = {}
        self.waiting: dict[Key, bool] = {}
        """For a Job to end, so that theirs may start, and whether it is urgent. The first has waited longest."""
        self.behind: dict[Key, datetime] = {}
        """Since when a workload's prune has been due."""
        self.erasures: dict[str, Erasing] = {}
        """The unfinished ClusterLearnErasures, by name."""
        self.last_labels: dict[str, dict[str, str]] = {}
        """Of the namespaces that have just been deleted."""
        self.spared: dict[str, dict[str, list[str]]] = {}
        """By namespace and cluster policy, what a sweep leaves alone. A change in a namespace drops its entry."""
        self.ledger_store = LedgerStore(kube, self.installation.namespace)
        self._unsaved: set[str] = set()

    def again_in(self, seconds: float) -> None:
        self.again_at(self.now + timedelta(seconds=seconds))

    def again_at(self, time: datetime) -> None:
        self.agenda.add(self.key, time)

    def seconds_since(self, time: datetime) -> float:
        return (self.now - time).total_seconds()

    def ledger_changed(self, namespace: str) -> None:
        """Has that namespace's part saved next, and again until it succeeds. The empty name stands for the root."""
        self.spared.pop(namespace, None)
        if namespace not in self._unsaved:
            self._unsaved.add(namespace)
            self.agenda.add(Key(namespace, LEDGER_PART, ""), datetime.min.replace(tzinfo=UTC))

    def save_changes(self, namespace: str) -> None:
        """Call before an act that the ledger must remember. Only this namespace's part, or the root, can fail it."""
        if self._unsaved & {namespace, ""}:
            self.ledger_store.save(self.world.ledger, namespace)
            self._unsaved -= {namespace, ""}

    def save_ledger(self) -> None:
        """Saves a change to the part of the namespace that is being reconciled, at once."""
        self.ledger_changed(self.key.namespace)
        self.save_changes(self.key.namespace)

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
