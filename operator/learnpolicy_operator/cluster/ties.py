"""Which policies still protect a workload's data, even if they no longer cover the workload.

A policy becomes *tied* to a workload and to its data directories when its hold or its purge time first applies there.
Any workload that uses such a directory, then or later, is tied too. So dropping a label or deleting the workload does
not end the protection. A tie ends when the policy neither holds nor sets a purge time or bucket, or when the namespace
is gone.
"""

from collections.abc import Callable, Iterable
from pathlib import PurePosixPath
from typing import Annotated

from pydantic import PlainSerializer, RootModel

from learnpolicy_operator.cluster.objects.workload import Key, digest

MAX_NAMESPACE_BYTES = 256 << 10
"""More than the names of all the holds that a namespace may have. Past it, a policy with many ties is tied to the whole
namespace instead, which takes no room and destroys less."""
_EVERYTHING = "*"
_Marks = Annotated[set[str], PlainSerializer(sorted)]
Directories = set[tuple[str, str]]
"""Each as a claim and a path on it."""


def directory_marks(directories: Directories) -> set[str]:
    """The marks for these directories.

    Their parents get a mark of another kind, so that a workload which mounts a parent is tied too.
    """
    return _marks("directory", directories) | _marks("parent", _parents(directories))


def _marks(role: str, directories: Directories) -> set[str]:
    return {digest(role, *directory) for directory in directories}


def _parents(directories: Directories) -> Directories:
    return {(claim, str(parent)) for claim, path in directories for parent in PurePosixPath(path).parents}


class Ties(RootModel[dict[str, dict[str, _Marks]]]):
    """By namespace and then by policy, *marks*: digests of workloads' keys and of directories."""

    root: dict[str, dict[str, _Marks]] = {}

    def in_namespace(self, namespace: str) -> set[str]:
        return set(self.root.get(namespace, ()))

    def of(self, key: Key) -> set[str]:
        return self._with_any(key.namespace, {digest(key)})

    def on(self, namespace: str, directories: Directories) -> set[str]:
        """The policies that are tied to one of these, to a directory inside one, or to one that holds one."""
        marks = _marks("directory", directories | _parents(directories)) | _marks("parent", directories)
        return self._with_any(namespace, marks)

    def _with_any(self, namespace: str, marks: set[str]) -> set[str]:
        marks = marks | {_EVERYTHING}
        return {policy for policy, tied in self.root.get(namespace, {}).items() if not tied.isdisjoint(marks)}

    def add(self, namespace: str, marks: set[str], policies: Iterable[str], is_vital: Callable[[str], bool]) -> bool:
        """True if any is new. Policies that are not vital are tied only while there is room."""
        ties, added = self.root.get(namespace, {}), False
        for policy in sorted(policies):
            tied = ties.get(policy, set())
            if marks <= tied or _EVERYTHING in tied:
                continue
            if is_vital(policy) or _size(ties) + _size({policy: marks}) <= MAX_NAMESPACE_BYTES:
                ties[policy], added = tied | marks, True
        if added:
            self.root[namespace] = _within_limit(ties, is_vital)
        return added

    def keep(self, lasts: Callable[[str, str], bool]) -> bool:
        """Drops the ties for whose namespace and policy `lasts` is false. True if there were any."""
        before = self.root
        kept = {ns: {name: tied for name, tied in ties.items() if lasts(ns, name)} for ns, ties in before.items()}
        self.root = {namespace: ties for namespace, ties in kept.items() if ties}
        return self.root != before


def _size(ties: dict[str, set[str]]) -> int:
    """As JSON, at most."""
    return sum(len(policy) + 6 + (3 if _EVERYTHING in marks else 13 * len(marks)) for policy, marks in ties.items())


def _within_limit(ties: dict[str, set[str]], is_vital: Callable[[str], bool]) -> dict[str, set[str]]:
    if _size(ties) <= MAX_NAMESPACE_BYTES:
        return ties
    ties = {policy: marks for policy, marks in ties.items() if is_vital(policy)}
    excess = _size(ties) - MAX_NAMESPACE_BYTES
    for policy in sorted(ties, key=lambda policy: -len(ties[policy])):
        if excess > 0:
            excess -= _size({policy: ties[policy]}) - _size({policy: {_EVERYTHING}})
            ties[policy] = {_EVERYTHING}
    return ties
