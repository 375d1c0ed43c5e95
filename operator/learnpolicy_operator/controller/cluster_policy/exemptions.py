"""Which workloads a cluster policy's sweep must leave alone.

The bucket may still name the policy, and lack a hold's marker, if a workload's own Job has yet to run.
"""

import math

from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.resolve import longest_keeper

_SPARED_BYTES = 64 << 10


class Exemptions:
    """Goes through a namespace again only after a change in it, or when asked to do so `afresh`."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._known: dict[str, dict[str, list[str]]] = {}
        """By namespace and cluster policy."""

    def changed(self, namespace: str | None) -> None:
        """None stands for every namespace."""
        if namespace is None:
            self._known.clear()
        else:
            self._known.pop(namespace, None)

    def to_spare(self, policy: StoredPolicy, *, afresh: bool = False) -> list[str]:
        """As a sweep's orders list them."""
        world, names = self._world, {}
        namespaces = {namespace.name for namespace in world.catalog.namespaces}.union(
            each.spec.namespace for each in world.locations
        )
        for namespace in namespaces - {""}:
            known = self._known.setdefault(namespace, {})
            if afresh or policy.name not in known:
                known[policy.name] = _in_namespace(world, policy, namespace)
            names[namespace] = set(known[policy.name])
        held = [hold.workload for hold in world.catalog.holds if hold.workload]
        # A hold that there was no room to record counts while its policy exists.
        for key in held + [each.target for each in world.catalog.policies if each.target and each.spec.legal_hold]:
            names.setdefault(key.namespace, set()).add(_name(key))
        return _within_limit({namespace: own for namespace, own in names.items() if own})


def _name(key: Key) -> str:
    return f"{key.namespace}/{key.slug}"


def _in_namespace(world: World, policy: StoredPolicy, namespace: str) -> list[str]:
    known = {*world.workloads.targets(namespace), *world.locations.keepers(namespace)}
    spared = {key for key in known if _is_spared(world, key, policy)} | _with_databases(world, known)
    return list(map(_name, spared))


def _with_databases(world: World, keys: set[Key]) -> set[Key]:
    """A hold on any workload that lists a database is marked there, where a sweep cannot see it.

    A workload's own Jobs do see it, so they alone purge. Once it has none, we cannot tell which database it had, and a
    hold on any workload of the namespace that lists one counts.
    """
    listing = {key for key in keys if any(each.spec.type == "Database" for each in world.locations.group(key))}
    if any(world.resolver.protection(key).holds for key in listing):
        return listing
    return {key for key in listing if world.workloads.get(key) and world.resolver.covering(key).enforced}


def _is_spared(world: World, key: Key, policy: StoredPolicy) -> bool:
    protection = world.resolver.protection(key)
    keepers = protection.keepers
    keeper = longest_keeper(filter(None, map(world.catalog.policy, keepers))) if policy.key in keepers else None
    kept_longer = keeper is not None and keeper.keeps_days > policy.keeps_days
    lane = world.resolver.covering(key).enforced
    if lane and policy.key in keepers:
        kept_longer |= (lane.effective.settings.archive.purge_after_days or math.inf) > policy.keeps_days
    return kept_longer or bool(protection.holds) or bool(lane and lane.effective.purge_conflict)


def _within_limit(names: dict[str, set[str]]) -> list[str]:
    """A Job's orders are one variable, of at most 128 KiB. Where they would not fit, the longest lists become a `*`."""
    spared: list[str] = []
    room = _SPARED_BYTES
    for size, namespace in sorted((sum(len(name) + 3 for name in own), ns) for ns, own in names.items()):
        room -= size
        spared += names[namespace] if room >= 0 else [f"{namespace}/*"]
    return sorted(spared)
