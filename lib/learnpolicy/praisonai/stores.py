"""Put our store under PraisonAI's learn stores. On its other backends, only the policy's limits are put on."""

from __future__ import annotations

import contextlib
import functools
import inspect
import logging
import os
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

from learnpolicy import durable, layout, lock, policy, report
from learnpolicy.praisonai.fit import require
from learnpolicy.retention import Limits, parse_time, tighter
from learnpolicy.store.public import Metadata, Store, is_held
from learnpolicy.store.records import Record

_SIGNATURES = {
    "add": ["content", "metadata"],
    "get": ["entry_id"],
    "search": ["query", "limit"],
    "list_all": ["limit"],
    "update": ["entry_id", "content", "metadata"],
    "delete": ["entry_id"],
    "clear": [],
    "prune": ["save", "protect_id"],
    "_save": [],
    "_default_path": [],
    "_is_stale": ["entry", "now"],
    "_archive": ["entries"],
}
_FIELDS = ("id", "content", "metadata", "created_at", "updated_at", "use_count", "last_used")

log = logging.getLogger("learnpolicy")


def attach(module: ModuleType) -> None:
    """Patch `BaseStore`, and so all seven stores and any subclass, however they are built."""
    base = module.BaseStore
    require(base, _SIGNATURES, also=["_load"])
    if not {"backend", "max_entries", "retention_days"} <= set(inspect.signature(base.__init__).parameters):
        raise TypeError("BaseStore takes no backend, max_entries or retention_days")
    if tuple(inspect.signature(module.LearnEntry).parameters)[: len(_FIELDS)] != _FIELDS:
        raise TypeError("LearnEntry has other fields")
    stock_json_store = module.BaseJSONStore

    def json_store(*, backend: Any = None, **arguments: Any) -> Any:
        build = functools.partial(stock_json_store, backend=backend, **arguments)
        return _Unopened(build) if backend is None else build()

    module.BaseJSONStore = json_store  # type: ignore[attr-defined]
    for name in ("add", "get", "search", "list_all", "update", "delete", "clear", "prune", "_load", "_save"):
        setattr(base, name, _by_backend(name, getattr(base, name), module.LearnEntry))
    base.add_many = _by_backend("add_many", _no_batches, module.LearnEntry)
    base.__init__ = _reporting(base.__init__)
    base._default_path = _default_path
    base._is_stale = _or_too_old(base._is_stale)
    base.max_entries = _limit("max_entries", lambda in_force: in_force.max_entries)
    # What has been idle for maxAgeDays is also too old, and stock PraisonAI checks no times unless this is set.
    base.retention_days = _limit("retention_days", lambda p: tighter(p.retention_days, p.max_age_days))
    base._entries = property(
        lambda store: _files(store, module.LearnEntry).entries() if _on_files(store) else vars(store)["_entries"],
        lambda store, entries: _set_entries(store, entries, module.LearnEntry),
    )


class _Unopened:
    """Stands in for PraisonAI's JSON store, which would parse the file and wait on its lock just by being built."""

    def __init__(self, build: Callable[[], Any]) -> None:
        self._build = build

    def __getattr__(self, name: str) -> Any:
        if name == "_build":
            raise AttributeError(name)
        return getattr(self._build(), name)


def _on_files(store: Any) -> bool:
    return getattr(store, "_backend", None) is None


def _files(store: Any, entry_class: type) -> _OnFiles:
    adapter: _OnFiles | None = vars(store).get("_learnpolicy")
    if adapter is None or adapter.store_path != store.store_path:
        adapter = vars(store)["_learnpolicy"] = _OnFiles(store, entry_class)
    return adapter


def _by_backend(name: str, stock: Callable[..., Any], entry_class: type) -> Callable[..., Any]:
    on_files = getattr(_OnFiles, name.lstrip("_"))
    prepare = _BEFORE_STOCK.get(name)

    @functools.wraps(stock)
    def method(store: Any, *arguments: Any, **keywords: Any) -> Any:
        if _on_files(store):
            return on_files(_files(store, entry_class), *arguments, **keywords)
        if prepare:
            prepare(store, *arguments, **keywords)
        return stock(store, *arguments, **keywords)

    return method


def _set_entries(store: Any, entries: dict[str, Any], entry_class: type) -> None:
    if _on_files(store) and "_store" in vars(store):
        adapter = _files(store, entry_class)
        adapter.entries()
        adapter.lent = entries
    else:
        vars(store)["_entries"] = entries


def _limit(name: str, of_policy: Callable[[policy.Policy], Any]) -> property:
    """An attribute that keeps what the agent's code sets, and reads as the tighter of that and the policy."""
    return property(
        lambda store: tighter(_own_limit(vars(store), name), of_policy(policy.current())),
        lambda store, value: vars(store).__setitem__(name, value),
    )


def _own_limit(attributes: dict[str, Any], name: str) -> Any:
    return max(attributes.get(name) or 0, 0)  # To stock PraisonAI a negative limit is none.


def _data_directory() -> Path:
    from praisonaiagents.paths import get_learn_dir

    return Path(get_learn_dir()).parent


def _default_path(store: Any) -> str:
    scope = getattr(store.scope, "value", store.scope)
    directory = layout.store_directory(_data_directory(), str(scope), str(store.user_id))
    with contextlib.suppress(OSError):  # A volume that cannot be written can still be read.
        durable.make_directories(directory)
    return str(directory / f"{store.store_name}.json")


def _reporting(stock: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(stock)
    def initialise(store: Any, *arguments: Any, **keywords: Any) -> None:
        stock(store, *arguments, **keywords)
        path, data = Path(os.path.abspath(store.store_path)), Path(os.path.abspath(_data_directory()))
        if not _on_files(store):
            kind = type(store._backend).__name__.lower()
            report.note_place("learn", next((n for n in ("sqlite", "redis", "mongodb") if n in kind), "custom"))
        elif path.stem not in layout.STORE_NAMES:
            report.note_place("learn", "custom")  # Jobs touch only the names that they know.
        elif path.parent.parent.parent == data / "learn":
            report.note_place("learn", "file", data)
        else:
            report.note_place("storePath", "file", path.parent)

    return initialise


class _OnFiles(Store):
    """Our store behind one of PraisonAI's, taking and returning PraisonAI's types."""

    def __init__(self, store: Any, entry_class: type) -> None:
        super().__init__(store.store_path)
        self.store_path = store.store_path
        self._attributes = vars(store)
        self._entry_class = entry_class
        self.lent: dict[str, Any] | None = None
        """What `_entries` last gave out. Subclasses change it, and then call `_save`."""
        self._lent_as: dict[str, Record] = {}
