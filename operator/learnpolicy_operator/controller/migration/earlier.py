"""Reads the ConfigMaps of release 0.1.0. Nothing writes them any longer.

- `learnpolicy-ledger` is format 1, with the holds and rollouts of all namespaces.
- `learnpolicy-ledger-root` is format 2. It lists the parts, `learnpolicy-ledger.<namespace>`, which add each
  namespace's ties and past. It has a digest of the format 1 ledger once it has taken that in.
- `learnpolicy-departed.<namespace>` has the past of a deleted namespace.
- `learnpolicy-evidence.<namespace>` has the heads of the receipts, and the LearnErasures.
"""

import json
from dataclasses import dataclass, field
from datetime import datetime

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cluster.erasure_receipts import ErasureReceipt
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Json, Kube
from learnpolicy_operator.cluster.objects.pod import FileOwner
from learnpolicy_operator.cluster.objects.workload import digest

_LEDGER = "learnpolicy-ledger"
_FAMILIES = (_LEDGER, "learnpolicy-departed.", "learnpolicy-evidence.")


class Paths(Model):
    paths: list[str] = []
    store_paths: list[str] = []


class UsedVolume(Paths):
    claim: str
    sub_path: str = ""
    former: Paths = Paths()
    identity: FileOwner | None = None


class Used(Model):
    buckets: dict[str, bool | None] = {}
    """By `Destination.id`, whether a Job has reached it."""
    volumes: dict[str, UsedVolume] = {}
    databases: bool = False
    overflowed: bool = False


class Past(Model):
    destinations: dict[str, Destination] = {}
    workloads: dict[str, Used] = {}
    """By slug, such as deployment.support."""
    overflowed: bool = False
    labels: dict[str, str] | None = None
    """A deleted namespace's."""
    retained: list[str] = []
    """The uids of PersistentVolumes that have outlived their claims."""


class Ledger(Model):
    rollouts: dict[str, Json] = {}
    holds: dict[str, list[str]] = {}
    """By workload, the LearnPolicies that hold it."""
    cluster_holds: dict[str, Json] = {}
    behind: dict[str, datetime] = {}
    ties: dict[str, dict[str, set[str]]] = {}
    """By namespace and policy, digests of the workloads and directories that it protects, or `*` for all."""
    past: dict[str, Past] = {}
    """By namespace. Cluster policies' own buckets are under the empty one."""


class Evidence(Model):
    workloads: dict[str, dict[str, list[Head]]] = {}
    """By slug and volume."""
    erasures: list[ErasureReceipt] = []
    dropped: int = 0


@dataclass
class Memory:
    ledgers: list[Ledger] = field(default_factory=list)
    pasts: list[tuple[str, Past]] = field(default_factory=list)
    """Each with its namespace. Those of deleted namespaces come first, since a later one may have the same name."""
    evidence: dict[str, Evidence] = field(default_factory=dict)


def read(kube: Kube, home: str) -> Memory:
    """Going on without one that is damaged could lose a hold."""
    try:
        return _read(kube, home)
    except (ValueError, AttributeError) as error:
        advice = "restore it from a backup, or delete it and place its holds again"
        raise ValueError(f"A ConfigMap of release 0.1.0 in namespace {home} cannot be read; {advice}") from error


def _read(kube: Kube, home: str) -> Memory:
    files: dict[str, Json] = {}
    for body in kube.each(CONFIG_MAPS, home):
        if (name := body["metadata"]["name"]).startswith(_FAMILIES):
            files[name] = {
                key: value for text in body.get("data", {}).values() for key, value in json.loads(text).items()
            }
    first, root = files.get(_LEDGER, {}), files.get(f"{_LEDGER}-root", {})
    is_taken_in = root.get("imported") == digest(first.get("holds"), first.get("clusterHolds"))
    # Also a part that the root does not list yet, as after a kill between the two writes.
    parts = [content for name, content in files.items() if name.startswith(f"{_LEDGER}.")]
    memory = Memory([Ledger.model_validate(each) for each in ({} if is_taken_in else first, root, *parts)])
    for name, content in files.items():
        family, _, namespace = name.partition(".")
        if family == "learnpolicy-departed":
            memory.pasts.append((namespace, Past.model_validate(content)))
        elif family == "learnpolicy-evidence":
            memory.evidence[namespace] = Evidence.model_validate(content)
    memory.pasts += [item for ledger in memory.ledgers for item in ledger.past.items()]
    return memory
