"""Keeps the ledger in ConfigMaps in the operator's namespace, so that no namespace can fill another's.

`learnpolicy-ledger.<namespace>` has what concerns one namespace. `learnpolicy-ledger-root` has the rest, and lists the
parts, each with a digest of what the webhook needs from it. A part is written before the list names it.

Format 1 had everything in `learnpolicy-ledger`. That is never written, because webhook replicas of the earlier release
read it during an upgrade and stop at any other format. It is added to the ledger until the root has its digest, which
is once every part that it concerns has been saved. So holds that are placed during a rollback are taken in too.
"""

import json

from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Json, Kube
from learnpolicy_operator.cluster.ledger import ControllerLedger
from learnpolicy_operator.cluster.objects.workload import digest

LEDGER = "learnpolicy-ledger"
ROOT = f"{LEDGER}-root"
FORMAT = 2
MAX_PART_BYTES = 900 << 10
_FILE = "ledger.json"
# The keys of these fields are namespaces, or start with one and a slash.
_BY_NAMESPACE = ("rollouts", "holds", "behind", "ties", "past")
_FOR_WEBHOOK = ("rollouts", "holds", "ties")
# These have no limit of their own, and protect no data. A part that is too large is saved without them.
_DISPENSABLE = ("behind", "rollouts")


class LedgerStore:
    def __init__(self, kube: Kube, namespace: str) -> None:
        self._kube, self._namespace = kube, namespace
        self._root: Json = {}
        self._parts: dict[str, Json] = {}
        self._ledger = ControllerLedger()
        self._format_1_digest = ""
        self._to_import: set[str] = set()

    @property
    def namespaces(self) -> list[str]:
        """Those that have a part or are owed one. The empty name stands for the root."""
        return sorted({"", *self._parts, *self._to_import})

    def load(self) -> ControllerLedger:
        """Called again, it reads only the parts whose digests have changed."""
        root = self._read(ROOT)
        if root and root == self._root:
            return self._ledger
        if root.get("format", FORMAT) > FORMAT:
            raise ValueError(f"ConfigMap {ROOT} was written by a later release; install that one again")
        known = self._root.get("parts", {})
        parts = {
            name: self._parts[name] if known.get(name) == mark else self._read(f"{LEDGER}.{name}")
            for name, mark in root.get("parts", {}).items()
        }
        whole = {
            field: {key: value for part in (root, *parts.values()) for key, value in part.get(field, {}).items()}
            for field in _BY_NAMESPACE
        }
        ledger, format_1 = ControllerLedger.model_validate(root | whole), self._read(LEDGER)
        self._format_1_digest = digest(format_1.get("holds"), format_1.get("clusterHolds"))
        if root.get("imported") != self._format_1_digest:
            self._import(ControllerLedger.model_validate(format_1), ledger)
        self._ledger, self._root, self._parts = ledger, root, parts
        return ledger

    def _import(self, old: ControllerLedger, ledger: ControllerLedger) -> None:
        ledger.rollouts |= old.rollouts
        ledger.cluster_holds |= old.cluster_holds
        for workload, policies in old.holds.items():
            ledger.holds[workload] = sorted({*policies, *ledger.holds.get(workload, ())})
        self._to_import = {workload.partition("/")[0] for workload in (*old.rollouts, *old.holds)}

    def save(self, ledger: ControllerLedger, namespace: str) -> None:
        """Saves the root and one namespace's part, so that a part that is refused stops the saving of no other."""
        marks = dict(self._root.get("parts", {}))
        if part := _part_of(ledger, namespace) if namespace else {}:
            if part != self._parts.get(namespace):
                self._write(f"{LEDGER}.{namespace}", _within_limit(part))
            self._parts[namespace], marks[namespace] = part, digest([part.get(field) for field in _FOR_WEBHOOK])
        else:
            marks.pop(namespace, None)
        root = ledger.model_dump(mode="json", exclude_none=True, exclude=set(_BY_NAMESPACE)) | _part_of(ledger, "")
        imported = self._root.get("imported") if self._to_import - {namespace} else self._format_1_digest
        root |= {"format": FORMAT, "parts": marks, "imported": imported}
        if root != self._root:
            self._write(ROOT, root)
            self._root = root
        self._to_import.discard(namespace)
        if not part and namespace in self._parts:
            if found := self._kube.get(CONFIG_MAPS, self._namespace, f"{LEDGER}.{namespace}"):
                self._kube.delete(CONFIG_MAPS, self._namespace, f"{LEDGER}.{namespace}", found["metadata"]["uid"])
            del self._parts[namespace]

    def _read(self, name: str) -> Json:
        found = self._kube.get(CONFIG_MAPS, self._namespace, name)
        content: Json = json.loads(found["data"][_FILE]) if found else {}
        return content

    def _write(self, name: str, content: Json) -> None:
        body = {"metadata": {"name": name}, "data": {_FILE: _text(content)}}
        if self._kube.merge(CONFIG_MAPS, self._namespace, name, body) is None:
            self._kube.create(CONFIG_MAPS, self._namespace, body)


def _part_of(ledger: ControllerLedger, namespace: str) -> Json:
    keys, prefix = {}, f"{namespace}/"
    for field in _BY_NAMESPACE:
        values = getattr(ledger, field)
        if own := {key for key in getattr(values, "root", values) if key == namespace or key.startswith(prefix)}:
            keys[field] = own
    return ledger.model_dump(mode="json", exclude_none=True, include=keys)


def _text(content: Json) -> str:
    return json.dumps(content, separators=(",", ":"))


def _within_limit(part: Json) -> Json:
    for dispensable in _DISPENSABLE:
        if len(_text(part)) > MAX_PART_BYTES:
            part = {field: value for field, value in part.items() if field != dispensable}
    return part
