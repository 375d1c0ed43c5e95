"""A copy in memory of one resource, fed by a watch, by lists and by our own writes, in any order."""

import logging
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from learnpolicy_operator.cluster.kube.client import Json, Kube, Resource

log = logging.getLogger(__name__)
T = TypeVar("T")
Name = tuple[str | None, str]


@dataclass(frozen=True)
class Listing(Generic[T]):
    version: int
    items: dict[Name, tuple[int, T | None]]


class Mirror(Generic[T]):
    """Only one thread may use it, but for `fetch` and iterating."""

    def __init__(
        self,
        resource: Resource,
        parse: Callable[[Json], T | None],
        groups_of: Callable[[T], Iterable[Hashable]] = lambda _: (),
    ) -> None:
        self.resource = resource
        self.on_change: Callable[[T], None] = lambda _: None
        """Called with the old and with the new state of each object that changes."""
        self._parse = parse
        self._groups_of = groups_of
        # A deleted object stays as None until the next list, so that an older list cannot bring it back.
        self._items: dict[Name, tuple[int, T | None]] = {}
        self._groups: dict[Hashable, dict[Name, T]] = {}
        self._listed_at = 0
        self.unreadable: set[Name] = set()
        """Objects that exist and could not be parsed. They count as absent."""

    def __iter__(self) -> Iterator[T]:
        return iter([item for _, item in self._items.copy().values() if item is not None])

    def get(self, namespace: str | None, name: str) -> T | None:
        return self._items.get((namespace, name), (0, None))[1]

    def group(self, group: Hashable) -> list[T]:
        return list(self._groups.get(group, {}).values())

    def first(self, group: Hashable) -> T | None:
        return next(iter(self._groups.get(group, {}).values()), None)

    def size(self, group: Hashable) -> int:
        return len(self._groups.get(group, ()))

    def put(self, body: Json | None, *, deleted: bool = False) -> None:
        if body is None:
            return
        name, version = _identify(body)
        if version > self._items.get(name, (self._listed_at, None))[0]:
            self.unreadable.discard(name)
            self._set(name, version, None if deleted else self._read(body))

    def _read(self, body: Json) -> T | None:
        name = _identify(body)[0]
        try:
            item = self._parse(body)
        except Exception as error:
            # Not the error's own words, which may quote a user id.
            log.error("Skipping %s %s/%s, which cannot be read (%s)", self.resource.kind, *name, type(error).__name__)
            self.unreadable.add(name)
            return None
        self.unreadable.discard(name)
        return item

    def fetch(self, kube: Kube, namespace: str | None = None) -> Listing[T]:
        items, version = {}, 0
        for page in kube.pages(self.resource, namespace, self.resource.watched):
            version = int(page["metadata"]["resourceVersion"])
            for body in page["items"]:
                name, item_version = _identify(body)
                known = self._items.get(name)
                items[name] = known if known and known[0] == item_version else (item_version, self._read(body))
        return Listing(version, items)

    def replace(self, listing: Listing[T]) -> None:
        """Catch up with what a gap in the watch hid."""
        for name, (version, item) in listing.items.items():
            known = self._items.get(name, (0, None))[0]
            # A list older than the last one comes from a restored etcd, whose versions start again.
            if version > known or (listing.version < self._listed_at and version != known):
                self._set(name, version, item)
        newest = max(listing.version, self._listed_at)
        for name in [name for name, (version, _) in self._items.items() if version <= newest]:
            if name not in listing.items:
                self._set(name, listing.version, None)
                self._drop(name)
        self._listed_at = listing.version

    def _drop(self, name: Name) -> None:
        del self._items[name]
        self.unreadable.discard(name)

    def _set(self, name: Name, version: int, item: T | None) -> None:
        old = self.get(*name)
        self._items[name] = version, item
        for group in set(self._groups_of(old)) if old is not None else ():
            del self._groups[group][name]
            if not self._groups[group]:
                del self._groups[group]
        if item is not None:
            for group in self._groups_of(item):
                self._groups.setdefault(group, {})[name] = item
        if old != item:
            for state in (old, item):
                if state is not None:
                    self.on_change(state)


def _identify(body: Json) -> tuple[Name, int]:
    metadata = body["metadata"]
    return (metadata.get("namespace"), metadata["name"]), int(metadata["resourceVersion"])
