"""What a reading of the whole cluster must name, since it may hold data and no reader can get to it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from learnpolicy_operator.cli.remote.view import View
from learnpolicy_operator.cluster import retained
from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.cluster.objects.workload import Key


class Unreached(NamedTuple):
    name: str
    what: str
    has_receipts: bool = True


def find(view: View, workloads: Collection[Key]) -> Iterator[Unreached]:
    """Besides these workloads, and the cluster policies' buckets, which are read from the operator's namespace."""
    world = view.world
    for key in (key for key in world.locations.keepers() if key not in workloads):
        for name, why in world.resolver.subject(key, None).storage.unreached.items():
            location = world.locations.named(name)
            yield Unreached(str(key), why, has_receipts=not (location and location.spec.type == "Database"))
    for each in world.locations.of_type("Unrecorded"):
        yield Unreached(each.spec.namespace, f"{each.spec.address}; see LearnLocation {each.name}")
    try:
        for namespace, name in retained.everywhere(view.kube, world.locations, world.workloads.claims):
            yield Unreached(f"{namespace}/PersistentVolume/{name}", retained.ADVICE)
    except ApiError as error:
        yield Unreached("PersistentVolumes", f"any that have outlived their claims: {error}")
    for key in world.workloads.targets():
        if key not in workloads and (world.catalog.policies.group(key) or world.resolver.is_left_alone(key)):
            cause = "its policy is in conflict with another, or its namespace is excluded"
            yield Unreached(str(key), f"its data, since {cause}; use `learnpolicy export --data`", False)
    for policy in world.catalog.cluster_policies:
        for pod in policy.status.get("uncoveredPods", ()):
            advice = "use `learnpolicy export --data` where its volume is mounted"
            yield Unreached(policy.key, f"pod {pod}, which belongs to no covered workload; {advice}", False)
    for name in world.unreadable():
        yield Unreached(name, "whatever it names, since its spec cannot be read; correct it")
