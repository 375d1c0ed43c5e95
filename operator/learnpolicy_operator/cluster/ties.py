"""Which policies have a say over a workload's data, whether or not they cover the workload now.

A policy is *tied* to a workload once its hold, or its rule for the archive, has applied to that workload or to another
with the same data directory. Labels can be dropped and workloads deleted, and the data stays, so the tie stays too. It
ends when the policy has nothing left to say, or the namespace is gone.
"""

from collections.abc import Callable, Iterable

from pydantic import RootModel

from learnpolicy_operator.cluster.workload import Key, digest

MAX_IN_NAMESPACE = 2000
"""Past this many ties, a namespace's policies are tied to all its workloads, which takes no room and destroys less."""
_EVERY_WORKLOAD = "*"


class Ties(RootModel[dict[str, dict[str, list[str]]]]):
    """By namespace and then by policy, a digest of each workload's key."""

    root: dict[str, dict[str, list[str]]] = {}

    def in_namespace(self, namespace: str) -> set[str]:
        return set(self.root.get(namespace, ()))

    def of(self, key: Key) -> set[str]:
        policies = self.root.get(key.namespace, {}).items()
        return {policy for policy, tied in policies if _EVERY_WORKLOAD in tied or digest(key) in tied}

    def add(self, key: Key, policies: Iterable[str]) -> bool:
        """True if any is new."""
        if not (new := set(policies) - self.of(key)):
            return False
        namespace = self.root.setdefault(key.namespace, {})
        for policy in sorted(new):
            namespace.setdefault(policy, []).append(digest(key))
        if sum(map(len, namespace.values())) > MAX_IN_NAMESPACE:
            self.root[key.namespace] = {policy: [_EVERY_WORKLOAD] for policy in namespace}
        return True

    def keep(self, lasts: Callable[[str, str], bool]) -> bool:
        """Drops the ties for whose namespace and policy `lasts` is false. True if there were any."""
        before = self.root
        kept = {ns: {name: tied for name, tied in ties.items() if lasts(ns, name)} for ns, ties in before.items()}
        self.root = {namespace: ties for namespace, ties in kept.items() if ties}
        return self.root != before
