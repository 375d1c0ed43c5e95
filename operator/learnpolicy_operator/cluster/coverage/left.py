"""Adds to a workload's data the locations that it has left: to visit where that is safe, and otherwise to name."""

from collections.abc import Callable, Collection
from pathlib import PurePosixPath

from learnpolicy_operator.api.databases import DatabaseSource
from learnpolicy_operator.api.location import FileAccess, UrlAccess
from learnpolicy_operator.api.task import Destination
from learnpolicy_operator.cluster.coverage.databases import DatabaseAccess
from learnpolicy_operator.cluster.coverage.storage import Claim, Volume, WorkloadData, being_deleted
from learnpolicy_operator.cluster.objects.location import Location, how_to_give_up, name_of
from learnpolicy_operator.cluster.objects.pod import FileOwner
from learnpolicy_operator.cluster.objects.workload import Key

# A Job's orders are one variable, of at most 128 KiB. What is past these limits is named.
MAX_EARLIER_BUCKETS = 10
MAX_PATHS = 64
MAX_DATABASES = 16


def owner_of(files: FileAccess | None) -> FileOwner | None:
    if files is None or files.user is None or files.group is None:
        return None
    return FileOwner(files.user, files.group, tuple(files.groups))


class Left:
    """Fills in one workload's `WorkloadData`."""

    def __init__(self, key: Key, data: WorkloadData, home: str) -> None:
        self._key, self._data, self._home = key, data, home
        self._present = {name_of(spec) for volume in data.volumes for spec in volume.locations(key.namespace)}

    def name(self, location: Location, why: str) -> None:
        advice = f"to give it up, run {how_to_give_up(self._home, [location])}"
        self._data.unreached[location.name] = f"{location.spec.address}, {why}; {advice}"

    def _is_taken_over(self, location: Location) -> bool:
        """If so, it is named."""
        if (keeper := location.keeper) is None or keeper == self._key:
            return False
        said = f"{location.spec.address}, which {keeper.described} has taken over; ask that one's policy"
        self._data.counted_apart.append(said)
        return True

    def add_volume(self, location: Location) -> None:
        advice = f"bind it to a covered workload, or wipe and delete it; see LearnLocation {location.name}"
        self._data.counted_apart.append(f"{location.spec.address}, which has outlived its claim; {advice}")

    def add_directory(self, location: Location, claim: Claim | None, rival: Callable[[], Key | None]) -> None:
        """`rival` gives a workload that may write there, and whose own Jobs do not visit this very location."""
        if claim is None or location.name in self._present:
            return
        files = location.status.access.files or FileAccess()
        if claim.deleting:
            self._data.unreached[location.name] = being_deleted(claim)
        elif self._is_taken_over(location):
            return
        elif other := rival():
            self.name(location, f"which {other.described} mounts now, and no policy of its own visits")
        elif not claim.bound:
            self.name(location, "which is not bound")
        elif (volume := self._volume_for(location, claim, files)) is None:
            self.name(location, "whose files' owner is not known; mount it in a covered workload")
        elif len(paths := volume.store_paths if location.spec.is_store_path else volume.paths) >= MAX_PATHS:
            self.name(location, "which is one too many for a Job")
        else:
            paths.append(str(PurePosixPath(location.spec.path or "").relative_to(volume.sub_path)))
            self._data.volumes += [volume] * (volume not in self._data.volumes)

    def _volume_for(self, location: Location, claim: Claim, files: FileAccess) -> Volume | None:
        for volume in self._data.volumes:
            if volume.claim == claim and PurePosixPath(location.spec.path or "").is_relative_to(volume.sub_path):
                return volume
        volume = Volume(claim, files.sub_path, retired=True)
        if owner := owner_of(files):
            volume.owner, volume.security = owner, files.security
        elif present := self._data.present:
            volume.container = present[0].container
        else:
            return None
        return volume

    def add_database(self, location: Location, *, has_namespace: bool, is_unlisted: bool) -> None:
        """`is_unlisted` says that the workload is still there, and its policies no longer list the database."""
        url, access = location.status.access.url, self._data.databases
        if location.status.reached is False:  # A cluster policy lists it, and this workload never had it.
            return
        if self._is_taken_over(location):
            return
        if is_unlisted:
            self.name(location, "which no policy lists any longer; add it to storage.databases")
        elif not has_namespace:
            self.name(location, "whose URL went with its namespace")
        elif url is None:
            self.name(location, "whose URL went with the workload; create that again, even with no replicas")
        elif len(access.sources) >= MAX_DATABASES:
            self.name(location, "which is one too many for a Job")
        else:
            _give_url(access, url, required=bool(location.status.reached or not url.optional))
            self._data.volumes = self._data.volumes or [Volume(retired=True)]

    def earlier(self, prefixes: list[Location], reachable: Collection[str] | None) -> list[Destination]:
        """`reachable` has the ids of the only buckets that can be visited, once the namespace is gone."""
        visited: list[Location] = []
        for location in sorted(prefixes, key=lambda each: not each.status.empty)[::-1]:
            assert location.destination
            if reachable is not None and location.destination.id not in reachable:
                self.name(location, "whose keys went with its namespace; use `learnpolicy erase` with keys of your own")
            elif len(visited) < MAX_EARLIER_BUCKETS:
                visited.append(location)
            elif not location.status.empty:
                self.name(location, "which is one too many for a Job")
        return [each.destination for each in prefixes if each in visited and each.destination]


def _give_url(access: DatabaseAccess, url: UrlAccess, *, required: bool) -> None:
    """The references are optional, so that the run starts without a Secret that has gone, and names it."""
    prefix = f"LEARNPOLICY_LEFT_{len(access.sources)}_"
    for kind, reference in (url.value_from or {}).items():
        access.env.append({"name": prefix + url.variable, "valueFrom": {kind: reference | {"optional": True}}})
    for source in url.env_from:
        references = {kind: source[kind] | {"optional": True} for kind in source if kind != "prefix"}
        access.env_from.append(references | {"prefix": prefix + source.get("prefix", "")})
    found = DatabaseSource(name=url.name, variable=url.variable, prefix=prefix, required=required, mounts={})
    access.sources.append(("", found))
