"""What one reconcile works with."""

import logging
from dataclasses import dataclass
from datetime import datetime, timedelta

from learnpolicy_operator.api.status import MAX_MESSAGE
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import EVENTS, ApiError, Json, Kube
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.loop.agenda import Agenda
from learnpolicy_operator.controller.loop.tally import Tally

RELIST = Key("", "Relist", "")
FORGERIES = "Forgeries"
"""The kind of the key under which a namespace's forged Jobs are deleted."""
SAVING = "Saving"
"""The kind of the key under which the changes to a namespace's locations and records are saved."""
CERTIFICATE = Key("", "Certificate", "")

log = logging.getLogger("learnpolicy_operator.controller")


@dataclass(frozen=True)
class Context:
    """The worker makes one for each reconcile. What only some reconciles read is passed to them beside it."""

    key: Key
    now: datetime
    kube: Kube
    world: World
    agenda: Agenda
    tally: Tally

    @property
    def installation(self) -> Installation:
        return self.world.installation

    def again_in(self, seconds: float) -> None:
        self.again_at(self.now + timedelta(seconds=seconds))

    def again_at(self, time: datetime) -> None:
        self.agenda.add(self.key, time)

    def seconds_since(self, time: datetime) -> float:
        return (self.now - time).total_seconds()

    def save(self, namespace: str) -> None:
        """Call before an act that must be remembered. No other tenant's changes can fail it."""
        for owned in self.world.owned:
            for each in dict.fromkeys(("", namespace)):
                owned.save(self.kube, each)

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
