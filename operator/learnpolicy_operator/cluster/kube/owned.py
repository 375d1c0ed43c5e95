"""A mirror of objects that only the controller writes, in its own namespace.

A change takes effect in memory at once, and is saved afterwards with the others of the tenant namespace that it
concerns. So a write that is refused delays only that namespace, and cannot keep an outdated Job from being stopped.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import Protocol, TypeVar

from learnpolicy_operator.cluster.kube.client import ApiError, Json, Kube, Resource
from learnpolicy_operator.cluster.kube.mirror import Listing, Mirror, Name


class Written(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def body(self) -> Json: ...


T = TypeVar("T", bound=Written)


class Owned(Mirror[T]):
    def __init__(
        self,
        resource: Resource,
        home: str,
        parse: Callable[[Json], T],
        namespace_of: Callable[[T], str],
        groups_of: Callable[[T], Iterable[Hashable]] = lambda _: (),
    ) -> None:
        def parse_ours(body: Json) -> T | None:
            metadata = body["metadata"]
            item = parse(body) if metadata["namespace"] == home else None
            return item if item and item.name == metadata["name"] else None

        super().__init__(resource, parse_ours, groups_of)
        self.home = home
        self.on_unsaved: Callable[[str], None] = lambda _: None
        """Called with the tenant namespace of each change."""
        self.on_lost: Callable[[T], None] = lambda _: None
        """Called with each object that somebody else has deleted."""
        self._namespace_of = namespace_of
        self._unsaved: dict[str, dict[str, None]] = {}
        self._ahead: set[Name] = set()
        """Those whose state in memory is newer than anything that the API server can say."""

    def named(self, name: str) -> T | None:
        return self.get(self.home, name)

    def write(self, item: T) -> bool:
        """Whether it differs from what was there."""
        if item == self.named(item.name):
            return False
        self._change(item, item)
        return True

    def discard(self, item: T) -> None:
        self._change(item, None)

    @property
    def unsaved_namespaces(self) -> list[str]:
        return list(self._unsaved)

    def save(self, kube: Kube, namespace: str, beat: Callable[[], None] = lambda: None) -> None:
        for name in list(self._unsaved.get(namespace, ())):
            beat()
            if item := self.named(name):
                self._items[self.home, name] = int(self._send(kube, item)["metadata"]["resourceVersion"]), item
            else:
                kube.delete(self.resource, self.home, name, None)
            del self._unsaved[namespace][name]
            self._ahead.remove((self.home, name))
        self._unsaved.pop(namespace, None)

    def fetch(self, kube: Kube, namespace: str | None = None) -> Listing[T]:
        return super().fetch(kube, self.home)

    def _send(self, kube: Kube, item: T) -> Json:
        body = item.body
        steps = [{"op": "add", "path": f"/{field}", "value": body[field]} for field in body if field != "metadata"]
        is_stored = self._items[self.home, item.name][0]
        if is_stored and (saved := kube.edit(self.resource, self.home, item.name, steps)):
            return saved
        try:
            return kube.create(self.resource, self.home, body)
        except ApiError as error:
            if error.status == 409 and (saved := kube.edit(self.resource, self.home, item.name, steps)):
                return saved
            raise

    def _change(self, item: T, state: T | None) -> None:
        name, namespace = (self.home, item.name), self._namespace_of(item)
        super()._set(name, self._items.get(name, (0, None))[0], state)
        self._ahead.add(name)
        self._unsaved.setdefault(namespace, {})[item.name] = None
        self.on_unsaved(namespace)

    def _set(self, name: Name, version: int, item: T | None) -> None:
        old = self.get(*name)
        if name in self._ahead:
            self._items[name] = version, old
            return
        super()._set(name, version, item)
        if old and item is None:
            self.on_lost(old)

    def _drop(self, name: Name) -> None:
        if name not in self._ahead:
            super()._drop(name)
