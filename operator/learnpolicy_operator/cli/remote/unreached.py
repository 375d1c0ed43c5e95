"""What a reading of the whole cluster must name, since it may hold data and no reader can get to it."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from learnpolicy_operator.archive.prefixes import url_of
from learnpolicy_operator.cli.remote.view import View, workload_named
from learnpolicy_operator.cluster import departed, retained
from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.cluster.past import NamespacePast


class Unreached(NamedTuple):
    name: str
    what: str
    has_receipts: bool = True


def find(view: View, workloads: Collection[str], buckets: Collection[tuple[str, ...]]) -> Iterator[Unreached]:
    """Besides these workloads, and these destinations, which are read from the operator's namespace."""
    world = view.world
    noted = departed.load(view.kube, world.installation.namespace)
    gone = [
        (name, past) for name, past in world.catalog.ledger.past.root.items() if name and not view.has_namespace(name)
    ]
    for namespace, past in (*gone, *noted.items()):
        yield from _left_by(namespace, past, buckets)
    try:
        for namespace, name in retained.once_covered(view.kube, world, noted):
            yield Unreached(f"{namespace}/PersistentVolume/{name}", retained.ADVICE)
    except ApiError as error:
        yield Unreached("PersistentVolumes", f"any that have outlived their claims: {error}")
    for key in world.workloads.targets():
        if str(key) not in workloads and (world.catalog.policies.group(key) or world.resolver.is_left_alone(key)):
            cause = "its policy is in conflict with another, or its namespace is excluded"
            yield Unreached(str(key), f"its data, since {cause}; use `learnpolicy export --data`", False)
    for policy in world.catalog.cluster_policies:
        for pod in policy.status.get("uncoveredPods", ()):
            advice = "use `learnpolicy export --data` where its volume is mounted"
            yield Unreached(policy.key, f"pod {pod}, which belongs to no covered workload; {advice}", False)
    for name in world.unreadable():
        yield Unreached(name, "whatever it names, since its spec cannot be read; correct it")


def _left_by(namespace: str, past: NamespacePast, buckets: Collection[tuple[str, ...]]) -> Iterator[Unreached]:
    if past.overflowed or any(used.overflowed for used in past.workloads.values()):
        yield Unreached(namespace, "earlier buckets of this deleted namespace, which were too many to remember")
    for slug, used in past.workloads.items():
        name = workload_named(namespace, slug)
        for each in (past.destinations[digest] for digest, reached in used.buckets.items() if reached is not False):
            if each.identity not in buckets:
                bucket = url_of(each.s3, each.s3.prefix or "")
                yield Unreached(
                    name, f"{bucket}, whose keys went with its namespace; use --policy with keys of your own"
                )
        if used.databases:
            yield Unreached(name, "its databases, whose URLs went with its namespace", False)
