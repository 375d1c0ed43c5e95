"""Writes statuses, and only when they have changed."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from learnpolicy_operator.api.status import MAX_MESSAGE, Condition, Status, Verdict
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure, StoredRequest
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.verdicts import is_failing


def write(
    context: Context,
    mirror: Mirror[Any],
    stored: StoredPolicy | StoredRequest | StoredClusterErasure,
    status: Status,
    verdicts: Mapping[str, Verdict],
) -> None:
    before = {condition["type"]: condition for condition in stored.status.get("conditions", ())}
    status.observed_generation = stored.generation
    status.conditions = [
        Condition(
            type=name,
            status=verdict.status,
            reason=verdict.reason,
            message=verdict.message[:MAX_MESSAGE],
            observed_generation=stored.generation,
            last_transition_time=datetime.fromisoformat(before[name]["lastTransitionTime"])
            if before.get(name, {}).get("status") == verdict.status
            else context.now.replace(microsecond=0),
        )
        for name, verdict in verdicts.items()
    ]
    document = status.wire()
    if document == stored.status:
        return
    mirror.put(context.kube.set_status(mirror.resource, stored.namespace, stored.name, stored.uid, document))
    # A first status is no news, and Events for a thousand new policies would double the writes.
    for name in ("Ready", "Flushing"):
        old, new = before.get(name), verdicts.get(name)
        if old and new and new.status != "Unknown" and (old["status"], old["reason"]) != (new.status, new.reason):
            warning = is_failing(new.status, new.reason)
            context.event(stored.reference, stored.namespace, new.reason, new.message, warning=warning)
