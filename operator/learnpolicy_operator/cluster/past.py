"""The buckets and claims that each workload has used. Its data stays in them when a policy or a manifest changes."""

from collections.abc import Callable, Iterable

from pydantic import RootModel

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cluster.coverage.storage import Paths, Volume, directories_on
from learnpolicy_operator.cluster.objects.pod import FileOwner
from learnpolicy_operator.cluster.objects.workload import Key, digest

MAX_BUCKETS = 10
"""For one workload. Each is part of every Job's orders."""
MAX_NAMESPACE_BYTES = 192 << 10
"""Past either limit nothing more is remembered, and erasures say so."""


class UsedVolume(Model):
    claim: str
    sub_path: str = ""
    paths: list[str] = []
    store_paths: list[str] = []
    former: Paths | None = None
    identity: FileOwner | None = None
    """The user and groups of the last Job on it. A Job needs them after the workload is gone."""

    def directories(self) -> set[tuple[str, str]]:
        return directories_on(self.claim, self.sub_path, self.paths + self.store_paths)

    def besides(self, now: "Volume | UsedVolume") -> Paths | None:
        """The directories that it has had, and that are not among those of `now`."""
        former = self.former or Paths()
        left = Paths(
            paths=sorted({*self.paths, *former.paths}.difference(now.paths)),
            store_paths=sorted({*self.store_paths, *former.store_paths}.difference(now.store_paths)),
        )
        return None if left == Paths() else left


class Used(Model):
    buckets: dict[str, bool | None] = {}
    """By the digest of the destination: True once a Job has reached it, and False while Jobs have only failed to."""
    volumes: dict[str, UsedVolume] = {}
    databases: bool = False
    """Whether its policies listed databases when it was last seen."""
    overflowed: bool = False


class NamespacePast(Model):
    destinations: dict[str, Destination] = {}
    """By digest, since many workloads have the same."""
    workloads: dict[str, Used] = {}
    overflowed: bool = False


class Past(RootModel[dict[str, NamespacePast]]):
    """By namespace. A cluster policy's own buckets, which its sweep visits, are under its key, with no namespace."""

    root: dict[str, NamespacePast] = {}

    def _of(self, key: Key) -> tuple[NamespacePast, Used]:
        namespace = self.root.get(key.namespace) or NamespacePast()
        return namespace, namespace.workloads.get(key.slug) or Used()

    def destinations(self, key: Key, besides: Destination | None) -> list[Destination]:
        namespace, used = self._of(key)
        present = digest(besides.identity) if besides else None
        return [
            namespace.destinations[name] for name, ok in used.buckets.items() if name != present and ok is not False
        ]

    def volumes(self, key: Key) -> dict[str, UsedVolume]:
        return self._of(key)[1].volumes

    def used_by_others(self, key: Key, claim: str) -> list[UsedVolume]:
        others = (used for slug, used in self._of(key)[0].workloads.items() if slug != key.slug)
        return [volume for used in others for volume in used.volumes.values() if volume.claim == claim]

    def has_overflowed(self, key: Key) -> bool:
        namespace, used = self._of(key)
        return namespace.overflowed or used.overflowed

    def used(self, key: Key) -> Used:
        return self._of(key)[1]

    def add(
        self,
        key: Key,
        destination: Destination | None,
        volumes: Iterable[Volume] = (),
        *,
        identity: FileOwner | None = None,
        databases: bool | None = None,
    ) -> bool:
        """Record a bucket and volumes before a Job uses them. Returns whether anything has changed."""
        namespace, before = self._of(key)
        used, destinations = before.model_copy(deep=True), dict(namespace.destinations)
        if destination:
            name = digest(destination.identity)
            # A mistyped endpoint that no Job ever reached holds nothing.
            used.buckets = {other: ok for other, ok in used.buckets.items() if ok is not False or other == name}
            if name in used.buckets or len(used.buckets) < MAX_BUCKETS:
                # This Job may be the first to reach it.
                used.buckets[name], destinations[name] = used.buckets.get(name) or None, destination
            else:
                used.overflowed = True
        for each in volumes:
            if each.claim:
                known = used.volumes.get(each.name)
                used.volumes[each.name] = UsedVolume(
                    claim=each.claim.name,
                    sub_path=each.sub_path,
                    paths=each.paths,
                    store_paths=each.store_paths,
                    former=known.besides(each) if known else None,
                    identity=identity or (known.identity if known else None),
                )
        if databases is not None:
            used.databases = databases
        if used == before and destinations == namespace.destinations:
            return False
        workloads = namespace.workloads | {key.slug: used}
        needed = {name: destinations[name] for each in workloads.values() for name in each.buckets}
        self.root[key.namespace] = grown = namespace.model_copy(update={"destinations": needed, "workloads": workloads})
        if _size(grown) <= MAX_NAMESPACE_BYTES:
            return True
        self.root[key.namespace] = namespace.model_copy(update={"overflowed": True})
        return not namespace.overflowed

    def settle(self, key: Key, destination: Destination, *, reached: bool) -> bool:
        """Record whether Jobs could reach a bucket. Returns whether that changed anything."""
        name = digest(destination.identity)
        added = name not in self._of(key)[1].buckets and self.add(key, destination)
        buckets = self._of(key)[1].buckets
        if buckets.get(name, True) in (True, reached):
            return added
        buckets[name] = reached
        return True

    def keep(self, has_namespace: Callable[[str], bool], has_claim: Callable[[str, str], bool]) -> bool:
        """Forgets the namespaces and the claims that are gone. True if there were any."""
        before = _size(self)
        self.root = {name: past for name, past in self.root.items() if not name or has_namespace(name)}
        for name, past in self.root.items():
            for used in past.workloads.values():
                used.volumes = {key: each for key, each in used.volumes.items() if has_claim(name, each.claim)}
            past.workloads = {slug: used for slug, used in past.workloads.items() if used != Used()}
        return _size(self) != before


def _size(state: NamespacePast | Past) -> int:
    return len(state.model_dump_json(exclude_none=True))
