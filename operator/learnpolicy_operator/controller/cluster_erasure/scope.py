"""Which namespaces and workloads a ClusterLearnErasure concerns."""

from collections.abc import Iterator

from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cluster.coverage.catalog import NAME_LABEL, Catalog
from learnpolicy_operator.cluster.mirrors.workloads import Workloads
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_erasure.record import Erasing


def url(destination: Destination) -> str:
    s3 = destination.s3
    return f"s3://{s3.bucket}/{s3.prefix or ''}".rstrip("/") + (f" at {s3.endpoint}" if s3.endpoint else "")


def selects(catalog: Catalog, erasing: Erasing, namespace: str) -> bool | None:
    """None if only labels that are lost could tell."""
    return catalog.matches_namespace(erasing.erasure.wanted.namespace_selector, namespace)


def may_select_any(world: World, erasing: Erasing) -> bool:
    selector = erasing.erasure.wanted.namespace_selector
    if selector is None or selector.keys <= {NAME_LABEL}:
        return True
    known = {*(each.name for each in world.catalog.namespaces), *(each.spec.namespace for each in world.locations)}
    return any(selects(world.catalog, erasing, namespace) for namespace in known)


def candidates(world: World, erasing: Erasing) -> list[Key]:
    """Every workload that exists or keeps a location. `one_workload.reconcile` tells which of them count."""
    keys = [*world.workloads.targets(), *_unreadable(world.workloads), *world.locations.keepers()]
    selected = {name: selects(world.catalog, erasing, name) for name in {key.namespace for key in keys}}
    recorded = (Key(*name.split("/")) for name in erasing.record.workloads)
    return list(dict.fromkeys([*(k for k in keys if selected[k.namespace] is not False), *recorded, *erasing.progress]))


def _unreadable(workloads: Workloads) -> Iterator[Key]:
    for kind, mirror in workloads.kinds.items():
        yield from (Key.of(namespace or "", kind, name) for namespace, name in mirror.unreadable)
