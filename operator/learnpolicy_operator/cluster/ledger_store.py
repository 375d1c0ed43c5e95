"""Keeps the ledger in ConfigMaps in the operator's namespace, so that no namespace can fill another's.

`learnpolicy-ledger.<namespace>` has what concerns one namespace. `learnpolicy-ledger` has the rest, and lists the
parts, each with a digest of what the webhook needs from it. A part is written before the list names it.
Format 1 had everything in the one ConfigMap. It is read, and split by the next save.
"""

import json
from collections import defaultdict

from learnpolicy_operator.cluster.client import CONFIG_MAPS, Json, Kube
from learnpolicy_operator.cluster.ledger import ControllerLedger
from learnpolicy_operator.cluster.workload import digest

LEDGER = "learnpolicy-ledger"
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

    def load(self) -> ControllerLedger:
        """Called again, it reads only the parts whose digests have changed."""
        root = self._read(LEDGER)
        if root == self._root:
            return self._ledger
        if root.get("format", 1) > FORMAT:
            raise ValueError(f"ConfigMap {LEDGER} was written by a later release; install that one again")
        known = self._root.get("parts", {})
        parts = {
            name: self._parts[name] if known.get(name) == mark else self._read(f"{LEDGER}.{name}")
            for name, mark in root.get("parts", {}).items()
        }
        whole = {
            field: {key: value for part in (root, *parts.values()) for key, value in part.get(field, {}).items()}
            for field in _BY_NAMESPACE
        }
        self._ledger, self._root, self._parts = ControllerLedger.model_validate(root | whole), root, parts
        return self._ledger

    def save(self, ledger: ControllerLedger) -> None:
        root = ledger.wire()
        parts: dict[str, Json] = defaultdict(dict)
        for field in _BY_NAMESPACE:
            for key, value in root.pop(field).items():
                parts[key.partition("/")[0]].setdefault(field, {})[key] = value
        root |= parts.pop("", {}) | {"format": FORMAT, "parts": {}}
        for name, part in parts.items():
            if part != self._parts.get(name):
                self._write(f"{LEDGER}.{name}", _within_limit(part))
            mark = digest([part.get(field) for field in _FOR_WEBHOOK])
            self._parts[name], root["parts"][name] = part, mark
        if root != self._root:
            self._write(LEDGER, root)
            self._root = root
        for name in self._parts.keys() - parts.keys():
            if found := self._kube.get(CONFIG_MAPS, self._namespace, f"{LEDGER}.{name}"):
                self._kube.delete(CONFIG_MAPS, self._namespace, f"{LEDGER}.{name}", found["metadata"]["uid"])
            del self._parts[name]

    def _read(self, name: str) -> Json:
        found = self._kube.get(CONFIG_MAPS, self._namespace, name)
        content: Json = json.loads(found["data"][_FILE]) if found else {}
        return content

    def _write(self, name: str, content: Json) -> None:
        body = {"metadata": {"name": name}, "data": {_FILE: _text(content)}}
        if self._kube.merge(CONFIG_MAPS, self._namespace, name, body) is None:
            self._kube.create(CONFIG_MAPS, self._namespace, body)


def _text(content: Json) -> str:
    return json.dumps(content, separators=(",", ":"))


def _within_limit(part: Json) -> Json:
    for dispensable in _DISPENSABLE:
        if len(_text(part)) > MAX_PART_BYTES:
            part = {field: value for field, value in part.items() if field != dispensable}
    return part
