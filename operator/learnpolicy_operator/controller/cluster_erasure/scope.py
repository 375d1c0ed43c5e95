"""Which namespaces, workloads and buckets a ClusterLearnErasure concerns."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.kube.client import CLUSTER_POLICIES
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.workload import Key, digest
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_erasure.record import Erasing
from learnpolicy_operator.resolve import resolve_alone

NAME_LABEL = "kubernetes.io/metadata.name"
_KINDS = {kind.lower(): kind for kind in WORKLOAD_KINDS}
_NAME = re.compile(r"[a-z0-9][-a-z0-9.]{0,252}")


@dataclass(frozen=True)
class NamedBucket:
    """One that a cluster policy has named. Jobs in the operator's namespace visit no other."""

    destination: Destination
    policy: StoredPolicy | None
    """None once it has been deleted."""
    current: bool
    """The policy names it now, so it is expected to answer."""


def bucket_id(destination: Destination) -> str:
    return digest(destination.identity)


def url(destination: Destination) -> str:
    s3 = destination.s3
    return f"s3://{s3.bucket}/{s3.prefix or ''}".rstrip("/") + (f" at {s3.endpoint}" if s3.endpoint else "")


def named_buckets(world: World) -> dict[str, NamedBucket]:
    named = []
    own = world.catalog.ledger.past.root.get("")
    for slug in own.workloads if own else ():
        name = slug.partition(".")[2]
        destinations = world.catalog.ledger.past.destinations(Key("", CLUSTER_POLICIES.kind, name), besides=None)
        named += [NamedBucket(each, world.catalog.cluster_policies.get(None, name), False) for each in destinations]
    for policy in world.catalog.cluster_policies:
        if policy.enforces and (s3 := resolve_alone(policy).s3):
            named.append(NamedBucket(Destination(s3=s3, cluster=world.installation.cluster_name), policy, True))
    named.sort(key=lambda bucket: (bucket.current, bucket.policy is not None))
    return {bucket_id(bucket.destination): bucket for bucket in named}


def key_of(namespace: str, slug: str) -> Key | None:
    """None if it names no workload. Whoever has keys to a bucket can choose the names in it."""
    kind, _, name = slug.partition(".")
    fits = kind in _KINDS and _NAME.fullmatch(namespace) and _NAME.fullmatch(name)
    return Key(namespace, _KINDS[kind], name) if fits else None


def labels_of(world: World, erasing: Erasing, namespace: str) -> Mapping[str, str] | None:
    """A namespace's, or its last. None if they went with it."""
    if present := world.catalog.namespaces.get(None, namespace):
        return {NAME_LABEL: namespace} | present.labels
    departed = erasing.departed.get(namespace)
    return {NAME_LABEL: namespace} | departed.labels if departed and departed.labels is not None else None


def _goes_by_name(erasing: Erasing) -> bool:
    selector = erasing.erasure.wanted.namespace_selector
    tested = (
        [*(selector.match_labels or ()), *(each.key for each in selector.match_expressions or ())] if selector else []
    )
    return set(tested) <= {NAME_LABEL}


def selects(world: World, erasing: Erasing, namespace: str) -> bool | None:
    """None if only labels that are lost could tell."""
    selector, labels = erasing.erasure.wanted.namespace_selector, labels_of(world, erasing, namespace)
    if labels is None and not _goes_by_name(erasing):
        return None
    return selector is None or selector.matches(labels or {NAME_LABEL: namespace})


def may_select_any(world: World, erasing: Erasing) -> bool:
    known = [*(namespace.name for namespace in world.catalog.namespaces), *erasing.departed]
    return _goes_by_name(erasing) or any(selects(world, erasing, namespace) for namespace in known)


def candidates(world: World, erasing: Erasing) -> list[Key]:
    """Every workload that exists or is remembered. `one_workload.reconcile` tells which of them count."""
    pasts = [*world.catalog.ledger.past.root.items(), *erasing.departed.items()]
    remembered = (key_of(namespace, slug) for namespace, past in pasts for slug in past.workloads)
    keys = [*world.workloads.targets(), *_unreadable(world), *filter(None, remembered)]
    selected = {namespace: selects(world, erasing, namespace) for namespace in {key.namespace for key in keys}}
    recorded = (Key(*name.split("/")) for name in erasing.record.workloads)
    return list(dict.fromkeys([*(k for k in keys if selected[k.namespace] is not False), *recorded, *erasing.progress]))


def _unreadable(world: World) -> Iterator[Key]:
    for kind, mirror in world.workloads.kinds.items():
        yield from (Key.of(namespace or "", kind, name) for namespace, name in mirror.unreadable)
