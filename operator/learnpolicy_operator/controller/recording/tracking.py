"""Notes the locations that a workload uses, and what protects them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime

from learnpolicy_operator.api.location import (
    Access,
    FileAccess,
    LearnLocationSpec,
    LearnLocationStatus,
    LocationHold,
    LocationUser,
)
from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage import databases
from learnpolicy_operator.cluster.coverage.catalog import Lane, Protection
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.coverage.volume_users import evident_identity
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.objects import location
from learnpolicy_operator.cluster.objects.location import Location, name_of
from learnpolicy_operator.cluster.objects.pod import FileOwner, Pod
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World

MAX_USERS = 10
MAX_SOURCES = 100
MAX_LOCATIONS = 10_000
"""For one namespace. Past it, one Unrecorded location stands for the rest."""

Wanted = dict[str, tuple[LearnLocationSpec, Access | None]]
"""By name. There is no access for a location that is recorded only so that it can be protected."""


def track(world: World, key: Key, lane: Lane | None, pods: Sequence[Pod], now: datetime, also: Protection) -> None:
    """`lane` is what is enforced on the workload. `also` is protection that no object has any longer."""
    workload, locations = world.workloads.get(key), world.locations
    protection = world.resolver.protection(key)
    protection.add(world.catalog.as_it_stands(also))
    is_valid = workload and lane and not any(policy.invalid for policy in lane.policies)
    subject = world.resolver.present(key, lane) if lane and is_valid else None
    wanted = _in_use(locations, subject, pods) if subject else {}
    if workload and (protection.holds or protection.keepers):
        possible = world.resolver.possible_locations(workload)
        if not (possible or wanted):
            possible = [location.pods(key)]
        wanted = {name_of(spec): (spec, None) for spec in possible} | wanted
    for each in locations.group(key):
        if each.name not in wanted:
            _leave_or_stay(world, key, each, subject)
    for spec, access in wanted.values():
        with _using(world, key, spec, now, enforced=access is not None) as status:
            # Only one user's, or two that mount a directory differently would each undo the other's write.
            if access and Location(spec=spec, status=status).keeper == key:
                status.access = access
    protect_all(world, key, protection, now, [spec for spec, _ in wanted.values()])


def before_a_job(
    world: World, subject: Subject, volume: Volume, owner: FileOwner | None, pods: Sequence[Pod], now: datetime
) -> Protection:
    """Notes the prefix that a Job may ship to, and the owner that a check Job has found. Returns the protection."""
    key, locations = subject.key, world.locations
    protection, specs = world.resolver.protection(key), []
    for spec in volume.locations(key.namespace) if owner else ():
        if (known := locations.at(spec)) and known.keeper == key and owner and known.status.access.files:
            with locations.editing(spec) as status:
                status.access.files = _owned_by(known.status.access.files, owner)
    if destination := subject.destination:
        specs = [location.prefix(key, destination)]
        with _using(world, key, specs[0], now, enforced=True) as status:
            status.access = _access(locations.at(specs[0]), subject, pods)
            status.access.bucket = destination
            visited = locations.visited(subject, volume)
            databases_reached = (each for each in visited if each.spec.type == "Database" and each.status.reached)
            add_sources(status, [*volume.locations(key.namespace), *(each.spec for each in databases_reached)])
            # This Job may be the first to reach it, or to ship there.
            status.reached, status.empty = status.reached or None, False if status.empty is False else None
    protect_all(world, key, protection, now, specs)
    return protection


def add_sources(prefix: LearnLocationStatus, sources: Iterable[LearnLocationSpec]) -> None:
    prefix.shipped_from = list(dict.fromkeys([*prefix.shipped_from, *map(name_of, sources)]))[:MAX_SOURCES]


def track_bucket(locations: Locations, key: Key, present: Destination | None, now: datetime, *, enforced: bool) -> None:
    """For a cluster policy. Only what the policy itself has named: a sweep runs with the operator's credentials."""
    spec = location.prefix(key, present) if present else None
    for each in locations.group(key):
        with locations.editing(each.spec) as status:
            set_user(status, key, current=each.spec == spec)
            status.state = "InUse" if each.spec == spec else "Left" if enforced else "NotCovered"
            status.message = None if enforced else f"{key.described} is gone or only audits, so no sweep purges it"
    if spec:
        with locations.editing(spec) as status:
            set_user(status, key, current=True, enforced=True)
            status.access.bucket, status.state, status.since = present, "InUse", status.since or now


def set_user(
    status: LearnLocationStatus,
    key: Key,
    *,
    current: bool,
    enforced: bool = False,
    labels: Mapping[str, str] | None = None,
) -> None:
    """One that comes or goes is placed after the current users, and before those that had left already."""
    known = next((user for user in status.users if user.workload == key.local), None)
    user = known or LocationUser(workload=key.local)
    users = status.users
    if known is None or known.current != current:
        others = [each for each in users if each is not known]
        users = [*(each for each in others if each.current), user, *(each for each in others if not each.current)]
    user.current, user.enforced = current, user.enforced or enforced
    user.labels = user.labels if labels is None else dict(labels)
    keeper = next((each for each in users if each.enforced), None)
    status.users = users[:MAX_USERS]
    if keeper and keeper not in status.users:
        status.users[-1] = keeper


def protect(status: LearnLocationStatus, protection: Protection, now: datetime) -> None:
    standing = {hold.policy for hold in status.holds if not hold.lifted}
    if new := sorted(protection.holds - standing):
        status.holds = [hold for hold in status.holds if hold.policy not in new]
        status.holds += [LocationHold(policy=policy, since=now.replace(microsecond=0)) for policy in new]
    status.protected_by = sorted(protection.keepers.union(status.protected_by))


def protect_all(
    world: World, key: Key, protection: Protection, now: datetime, wanted: Sequence[LearnLocationSpec] = ()
) -> None:
    """One that is `wanted` may have no room to list the workload. If it was not made, the namespace is protected."""
    locations = world.locations
    own = (*locations.belonging_to(key), *filter(None, map(locations.at, wanted)))
    specs = [*{each.name: each.spec for each in own}.values()] if protection.holds or protection.keepers else []
    if not all(map(locations.at, wanted)):
        specs.append(location.unrecorded(key.namespace))
    for spec in specs:
        with locations.editing(spec) as status:
            protect(status, protection, now)


@contextmanager
def _using(
    world: World, key: Key, spec: LearnLocationSpec, now: datetime, *, enforced: bool
) -> Iterator[LearnLocationStatus]:
    locations, workload = world.locations, world.workloads.get(key)
    if locations.at(spec) is None and locations.size(key.namespace) >= MAX_LOCATIONS:
        yield LearnLocationStatus()
        return
    labels = world.resolver.labels(key)
    with locations.editing(spec) as status:
        status.since = status.since or now
        set_user(status, key, current=workload is not None, enforced=enforced, labels=labels)
        _note_namespace(world, key.namespace, status)
        if status.claim_uid is None and (claim := world.workloads.claims.get(key.namespace, spec.claim or "")):
            status.claim_uid, status.volume_name = claim.uid, claim.volume_name
        yield status


def _note_namespace(world: World, namespace: str, status: LearnLocationStatus) -> None:
    labels = world.catalog.namespace_labels(namespace)
    status.namespace_labels = None if labels is None else dict(labels)


def _leave_or_stay(world: World, key: Key, known: Location, subject: Subject | None) -> None:
    """With no `subject`, no valid policy says where the data is, and a workload stays on the claims that it mounts."""
    workload, spec = world.workloads.get(key), known.spec
    if subject:
        current = bool(subject.destination and spec == location.prefix(key, subject.destination))
    else:
        current = bool(workload) and known.is_used_by(key) and spec.claim in (None, *world.workloads.claims_of(key))
    with world.locations.editing(spec) as status:
        set_user(status, key, current=current, labels=workload.labels if workload else None)
        _note_namespace(world, key.namespace, status)
        if subject and spec.type == "Database":
            # One that a Job has reached outlasts the policy that listed it, unless its URL has only changed Secrets.
            has_moved = databases.is_listed(key, subject.storage.databases, known)
            if has_moved or not status.reached:
                status.users = [user for user in status.users if user.workload != key.local]


def _in_use(locations: Locations, subject: Subject, pods: Sequence[Pod]) -> Wanted:
    key, wanted = subject.key, Wanted()
    for volume in subject.storage.volumes:
        owner = evident_identity(subject, volume.container, pods)
        for spec in volume.locations(key.namespace):
            known = locations.at(spec)
            access, files = _access(known, subject, pods), known and known.status.access.files
            access.files = (files or FileAccess()).model_copy(
                update={"sub_path": volume.sub_path, "security": subject.security_of(volume)}
            )
            access.files = _owned_by(access.files, owner) if owner else access.files
            wanted[name_of(spec)] = spec, access
    for container, source in subject.storage.databases.sources:
        spec, url = databases.location_of(key, subject.containers, subject.storage.databases, container, source)
        wanted[name_of(spec)] = spec, _access(locations.at(spec), subject, pods).model_copy(update={"url": url})
    return wanted


def _access(known: Location | None, subject: Subject, pods: Sequence[Pod]) -> Access:
    """Only a pod shows its ServiceAccount's pull secrets, so they are kept while there is none."""
    placement = manifests.placement(subject, pods)
    if known and not pods and (secrets := known.status.access.placement.get("imagePullSecrets")):
        placement["imagePullSecrets"] = secrets
    return Access(placement=placement, service_account_name=subject.effective.settings.prune.service_account_name)


def _owned_by(files: FileAccess, owner: FileOwner) -> FileAccess:
    return files.model_copy(update={"user": owner.user, "group": owner.group, "groups": list(owner.groups)})
