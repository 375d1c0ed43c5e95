"""What the ledger forgets: the labels, buckets and databases of deleted namespaces, and the volumes of deleted claims.

Each namespace has a ConfigMap, `learnpolicy-departed.<namespace>`, in the operator's namespace. A ClusterLearnErasure
visits or names what they list. An administrator deletes one when that namespace's data is gone too.
"""

from collections.abc import Iterable, Mapping

from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Kube
from learnpolicy_operator.cluster.past import NamespacePast, Used

PREFIX = "learnpolicy-departed."
MAX_BYTES = 900 << 10
_ROLE = "departed-namespace"
_FILE = "namespace.json"


class Departed(NamespacePast):
    labels: dict[str, str] | None = None
    """None if it was deleted while no controller ran."""
    retained: list[str] = []
    """The uids of PersistentVolumes that have outlived a covered workload's claim."""


def load(kube: Kube, home: str) -> dict[str, Departed]:
    """By namespace."""
    return {
        body["metadata"]["name"].removeprefix(PREFIX): Departed.model_validate_json(body["data"][_FILE])
        for body in kube.each(CONFIG_MAPS, home, f"{ROLE_LABEL}={_ROLE}")
        if body["metadata"]["name"].startswith(PREFIX)
    }


def note(kube: Kube, home: str, namespace: str, past: NamespacePast, labels: Mapping[str, str] | None) -> None:
    """Adds to what is known of earlier namespaces of the same name."""
    # Claims go with their namespace, and a bucket that no Job ever reached holds nothing.
    left = {
        slug: ([name for name, ok in used.buckets.items() if ok is not False], used)
        for slug, used in past.workloads.items()
    }
    left = {slug: (buckets, used) for slug, (buckets, used) in left.items() if buckets or used.databases}
    before = _read(kube, home, namespace)
    if not left and before == Departed():
        return
    after = before.model_copy(deep=True)
    after.labels = before.labels if labels is None else dict(labels)
    after.destinations |= past.destinations
    after.overflowed |= past.overflowed
    for slug, (buckets, used) in left.items():
        known = after.workloads.setdefault(slug, Used())
        known.buckets |= dict.fromkeys(buckets)
        known.databases |= used.databases
        known.overflowed |= used.overflowed
    _write(kube, home, namespace, before, after)


def note_retained(kube: Kube, home: str, namespace: str, uids: Iterable[str], existing: set[str]) -> None:
    before = _read(kube, home, namespace)
    retained = sorted({*before.retained, *uids} & existing)
    _write(kube, home, namespace, before, before.model_copy(update={"retained": retained}))


def _read(kube: Kube, home: str, namespace: str) -> Departed:
    found = kube.get(CONFIG_MAPS, home, PREFIX + namespace)
    return Departed.model_validate_json(found["data"][_FILE]) if found else Departed()


def _write(kube: Kube, home: str, namespace: str, before: Departed, after: Departed) -> None:
    if len(after.model_dump_json(exclude_defaults=True)) > MAX_BYTES:
        after = before.model_copy(update={"overflowed": True})
    if after != before:
        metadata = {"name": PREFIX + namespace, "labels": {ROLE_LABEL: _ROLE}}
        body = {"metadata": metadata, "data": {_FILE: after.model_dump_json(exclude_defaults=True)}}
        if kube.merge(CONFIG_MAPS, home, PREFIX + namespace, body) is None:
            kube.create(CONFIG_MAPS, home, body)
