"""Puts the earlier release's ties on locations. It kept only digests, so they are matched against what is known."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import PurePosixPath

from learnpolicy_operator.cluster.coverage.catalog import Protection
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.workload import Key, digest
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.recording import tracking

_EVERYTHING = "*"


def _marks_of(claim: str, path: str) -> set[str]:
    parents = (digest("parent", claim, str(parent)) for parent in PurePosixPath(path).parents)
    return {digest("directory", claim, path), *parents}


def _protection(world: World, policy: str) -> Protection:
    """A tie did not say whether it was a hold's or a purge time's. It counted as whichever the policy had."""
    present = world.catalog.policy(policy)
    holds = world.catalog.holds.size(policy) or (present and present.spec.legal_hold is not None)
    return Protection({policy} if holds else set(), {policy} if policy.startswith("Cluster") else set())


def of_workload(world: World, key: Key, ties: dict[str, set[str]]) -> Protection:
    found = Protection()
    for policy in (policy for policy, marks in ties.items() if marks & {digest(key), _EVERYTHING}):
        found.add(_protection(world, policy))
    return found


def protect_directories(
    world: World, namespace: str, keys: Iterable[Key], ties: dict[str, set[str]], now: datetime
) -> None:
    """Call once the workloads' locations have been made. A directory that none of them has protects its whole claim."""
    specs = [each.spec for each in world.locations.group(namespace) if each.spec.claim]
    specs += [spec for each in world.workloads.group(namespace) for spec in world.resolver.possible_locations(each)]
    claims = [claim.name for claim in world.workloads.claims if claim.namespace == namespace]
    workloads = {digest(key) for key in keys}
    for policy, marks in ties.items():
        protection, is_everything = _protection(world, policy), _EVERYTHING in marks
        tied = [spec for spec in specs if is_everything or digest("directory", spec.claim, spec.path) in marks]
        unexplained = marks.difference(workloads, *(_marks_of(spec.claim or "", spec.path or "") for spec in tied))
        # Jobs have archived only in directories that are known. A hold counts in Audit too, where none was noted.
        explained = set() if protection.holds and unexplained else {spec.claim for spec in tied}
        for claim in set(claims) - explained:
            if marks & {digest("parent", claim, "."), digest("directory", claim, "."), _EVERYTHING}:
                tied.append(location.directory(namespace, claim, "."))
        for spec in tied:
            with world.locations.editing(spec) as status:
                tracking.protect(status, protection, now)
