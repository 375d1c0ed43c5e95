"""The LearnLocations, by who uses them and by what protects them."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.location import LearnLocationSpec, LearnLocationStatus, LocationType
from learnpolicy_operator.cluster.coverage.storage import Claim, Volume, overlap
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import LOCATIONS
from learnpolicy_operator.cluster.kube.owned import Owned
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.location import Location
from learnpolicy_operator.cluster.objects.workload import Key

_CLAIM, _HELD, _HOLDER, _LABELLED, _POLICY, _SOURCE, _TYPE, _VOLUME = (object() for _ in range(8))


def _groups(each: Location) -> list[Any]:
    namespace, status = each.spec.namespace, each.status
    policies = [*status.protected_by, *(hold.policy for hold in status.holds)]
    return [
        namespace,
        (_TYPE, each.spec.type),
        *each.users,
        *((_POLICY, policy) for policy in policies),
        *((_SOURCE, name) for name in status.shipped_from),
        *((_HOLDER, policy) for policy in each.holds),
        *[(_CLAIM, namespace, each.spec.claim)] * bool(each.spec.claim),
        *[(_VOLUME, status.volume_name)] * bool(status.volume_name),
        *[(_HELD, namespace)] * bool(each.holds),
        *[(_LABELLED, namespace)] * (status.namespace_labels is not None),
    ]


class Locations(Owned[Location]):
    """`group` takes a namespace, or a workload's key for the locations that list it as a user."""

    def __init__(self, home: str) -> None:
        super().__init__(LOCATIONS, home, Location.parse, lambda each: each.spec.namespace, _groups)
        self.on_reassigned: Callable[[Location], None] = lambda _: None
        """Called with each location that is new, gone or empty, or has another keeper or protection."""

    def at(self, spec: LearnLocationSpec) -> Location | None:
        return self.named(location.name_of(spec))

    @contextmanager
    def editing(self, spec: LearnLocationSpec) -> Iterator[LearnLocationStatus]:
        """A copy of the status, which is written if it has changed. The location is made if it does not exist."""
        known = self.at(spec)
        yield (status := known.status.model_copy(deep=True) if known else LearnLocationStatus())
        status.legal_hold = any(not hold.lifted for hold in status.holds)
        if known is None or status != known.status:
            self.write(changed := Location(spec=spec, status=status))
            if known is None or _assignment(known) != _assignment(changed):
                self.on_reassigned(changed)
            if known is None or _protection(known) != _protection(changed):
                for prefix in self.group((_SOURCE, changed.name)):
                    self.on_reassigned(prefix)

    def discard(self, item: Location) -> None:
        super().discard(item)
        self.on_reassigned(item)

    def of_type(self, wanted: LocationType) -> list[Location]:
        return self.group((_TYPE, wanted))

    def kept_by(self, key: Key) -> list[Location]:
        """Oldest first."""
        kept = (each for each in self.group(key) if each.keeper == key)
        return sorted(kept, key=lambda each: (_age(each), each.name))

    def belonging_to(self, key: Key) -> list[Location]:
        """Those that a workload uses, and those that it has left and no other has taken over."""
        return [each for each in self.group(key) if each.is_used_by(key) or each.keeper in (key, None)]

    def on_claim(self, namespace: str, claim: str) -> list[Location]:
        return self.group((_CLAIM, namespace, claim))

    def of_earlier_claims(self, claim: Claim) -> list[Location]:
        """Those that stand for the data on this claim's PersistentVolume from before it was bound to this claim."""
        same = self.group((_VOLUME, claim.volume_name)) if claim.bound else []
        return [each for each in same if (each.spec.namespace, each.spec.claim) != (claim.namespace, claim.name)]

    def overlapping(self, namespace: str, directories: Iterable[tuple[str, str]]) -> list[Location]:
        """Those that are one of these directories, lie inside one, or hold one."""
        return [
            each
            for directory in directories
            for each in self.on_claim(namespace, directory[0])
            if overlap([directory], [each.directory])
        ]

    def naming(self, policy: str) -> list[Location]:
        """Those that this policy protects or holds, or has held and is lifting."""
        return self.group((_POLICY, policy))

    def is_held_by(self, policy: str) -> bool:
        return bool(self.size((_HOLDER, policy)))

    def has_holds_in(self, namespace: str) -> bool:
        return bool(self.size((_HELD, namespace)))

    def unrecorded(self, namespace: str) -> Location | None:
        return self.at(location.unrecorded(namespace))

    def keepers(self, namespace: str | None = None) -> list[Key]:
        """The workloads, which may be gone, that keep a location in one namespace or in any."""
        keepers = (each.keeper for each in (self.group(namespace) if namespace else self) if each.spec.namespace)
        return list(dict.fromkeys(filter(None, keepers)))

    def pod_labels(self, key: Key) -> Mapping[str, str] | None:
        users = filter(None, (each.user(key) for each in self.belonging_to(key)))
        return next((user.labels for user in users if user.labels is not None), None)

    def namespace_labels(self, namespace: str) -> Mapping[str, str] | None:
        found = self.first((_LABELLED, namespace))
        return found.status.namespace_labels if found else None

    def heads(self, key: Key, volume: str | None = None) -> list[Head]:
        """Of one of a workload's volumes, or of all."""
        receipts = (receipt for each in self.group(key) for receipt in each.status.receipts)
        return [each.head for each in receipts if each.workload == key.local and volume in (None, each.volume)]

    def owed_since(self, key: Key) -> datetime | None:
        users = filter(None, (each.user(key) for each in self.group(key)))
        return min((user.owed_since for user in users if user.owed_since), default=None)

    def set_owed_since(self, key: Key, since: datetime | None) -> None:
        """It is noted on one of the workload's locations."""
        if since == self.owed_since(key):
            return
        for number, each in enumerate(sorted(self.group(key), key=lambda each: not each.is_used_by(key))):
            with self.editing(each.spec) as status:
                next(user for user in status.users if user.workload == key.local).owed_since = None if number else since

    def visited(self, subject: Subject, volume: Volume) -> list[Location]:
        """By a Job on this volume. The volume's own come first."""
        key, buckets = subject.key, filter(None, (subject.destination, *subject.earlier))
        own = [*map(self.at, volume.locations(key.namespace))]
        if volume in subject.storage.volumes[:1] and subject.storage.databases.sources:
            databases = (each for each in self.group(key) if each.spec.type == "Database")
            ours = (each for each in databases if (each.is_used_by(key) if subject.workload else each.keeper == key))
            own += [each for each in ours if each.name not in subject.storage.unreached]
        return [*filter(None, [*own, *(self.at(location.prefix(key, each)) for each in buckets)])]

    def volumes_to_prune(self, subject: Subject) -> list[Volume]:
        """For a workload that is gone. With no volume left, its prefixes get a Job of their own."""
        return subject.storage.volumes or [Volume()] * bool(self.visited(subject, Volume()))

    def last_prune(self, subject: Subject, volume: Volume) -> LaunchedJob | None:
        """For a workload that is gone. None if one of the locations that the Job would visit has had none."""
        own = [each.status.last_prune for each in self.visited(subject, volume)]
        if not (own and all(own)):
            return None
        own = own[: len(volume.locations(""))] or own
        last = min(filter(None, own), key=lambda each: each.started)
        return LaunchedJob.recorded(subject.key.namespace, volume.name, last)


def _assignment(of: Location) -> object:
    return of.keeper, _protection(of), bool(of.status.empty and not of.is_in_use)


def _protection(of: Location) -> object:
    return of.status.holds, of.status.protected_by


def _age(each: Location) -> float:
    return since.timestamp() if (since := each.status.since) else 0
