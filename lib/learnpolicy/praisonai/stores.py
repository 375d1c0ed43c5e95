"""Back PraisonAI's file learn stores with our Store. Its other backends only get the policy's limits."""

from __future__ import annotations

import contextlib
import functools
import inspect
import os
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from types import ModuleType
from typing import Any

from learnpolicy import durable, layout, policy, report
from learnpolicy.praisonai.fit import require
from learnpolicy.praisonai.on_files import FIELDS, OnFiles, own_limit
from learnpolicy.retention import Limits, tighter
from learnpolicy.store.errors import StoreError
from learnpolicy.store.public import is_held
from learnpolicy.store.records import created

_REPLACED: dict[str, list[str] | None] = {
    "add": ["content", "metadata"],
    "get": ["entry_id"],
    "search": ["query", "limit"],
    "list_all": ["limit"],
    "update": ["entry_id", "content", "metadata"],
    "delete": ["entry_id"],
    "clear": [],
    "prune": ["save", "protect_id"],
    "_load": None,
    "_save": [],
}


def attach(module: ModuleType) -> None:
    """Patch `BaseStore`, and so all seven stores and any subclass, however they are built."""
    base, entry_class, stock_json_store = module.BaseStore, module.LearnEntry, module.BaseJSONStore
    require(base, {**_REPLACED, "_default_path": [], "_is_stale": ["entry", "now"], "_archive": ["entries"]})
    if not {"backend", "max_entries", "retention_days"} <= set(inspect.signature(base.__init__).parameters):
        raise TypeError("BaseStore takes no backend, max_entries or retention_days")
    if tuple(inspect.signature(entry_class).parameters)[: len(FIELDS)] != FIELDS:
        raise TypeError("LearnEntry has other fields")

    def json_store(*, backend: Any = None, **arguments: Any) -> Any:
        build = functools.partial(stock_json_store, backend=backend, **arguments)
        return _Unopened(build) if backend is None else build()

    def set_entries(store: Any, entries: dict[str, Any]) -> None:
        if _on_files(store) and "_store" in vars(store):
            _files(store, entry_class).take(entries)
        else:
            vars(store)["_entries"] = entries

    vars(module)["BaseJSONStore"] = json_store
    for name in _REPLACED:
        setattr(base, name, _by_backend(name, getattr(base, name), entry_class))
    base.__init__ = _reporting(base.__init__)
    base._default_path = _default_path
    base._is_stale = _or_too_old(base._is_stale)
    base.max_entries = _limit("max_entries", lambda in_force: in_force.max_entries)
    # What has been idle for maxAgeDays is also too old, and stock PraisonAI checks no times unless this is set.
    base.retention_days = _limit("retention_days", lambda p: tighter(p.retention_days, p.max_age_days))
    base._entries = property(
        lambda store: _files(store, entry_class).lend() if _on_files(store) else vars(store)["_entries"], set_entries
    )


def attach_manager(module: ModuleType) -> None:
    """PraisonAI's documentation writes `memory.learn()`, though `learn` is a property."""
    module.LearnManager.__call__ = lambda manager: manager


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


def _files(store: Any, entry_class: type) -> OnFiles:
    adapter: OnFiles | None = vars(store).get("_learnpolicy")
    if adapter is None or adapter.store_path != store.store_path:
        adapter = vars(store)["_learnpolicy"] = OnFiles(store, entry_class)
    return adapter


def _by_backend(name: str, stock: Callable[..., Any], entry_class: type) -> Callable[..., Any]:
    on_files = getattr(OnFiles, name.lstrip("_"))
    prepare = _BEFORE_STOCK.get(name)

    @functools.wraps(stock)
    def method(store: Any, *arguments: Any, **keywords: Any) -> Any:
        if _on_files(store):
            return on_files(_files(store, entry_class), *arguments, **keywords)
        if prepare:
            prepare(store, *arguments, **keywords)
        return stock(store, *arguments, **keywords)

    return method


def _evict_expired(store: Any, *arguments: Any, **keywords: Any) -> None:
    """Evict expired entries before a read. Stock PraisonAI would return one, and count that as a use."""
    now = datetime.now(timezone.utc)
    if store.retention_days and any(store._is_stale(entry, now) for entry in store._entries.values()):
        store._load()
        store.prune()


def _archive_if_held(store: Any, entry_id: str | None = None) -> None:
    if is_held(None):
        store._load()
        if not store._archive([entry for key, entry in store._entries.items() if entry_id in (None, key)]):
            raise StoreError("a legal hold is in force and the archive cannot be written, so nothing was deleted")


_BEFORE_STOCK: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("get", "search", "list_all", "update"), _evict_expired),
    **dict.fromkeys(("delete", "clear"), _archive_if_held),
}


def _or_too_old(stock: Callable[..., bool]) -> Callable[..., bool]:
    @functools.wraps(stock)
    def is_stale(store: Any, entry: Any, now: datetime) -> bool:
        cutoff = Limits(max_age_days=policy.current().max_age_days).created_before(now.timestamp())
        return created(vars(entry)) < cutoff or stock(store, entry, now)

    return is_stale


def _limit(name: str, of_policy: Callable[[policy.Policy], Any]) -> property:
    """An attribute that keeps what the agent's code sets, and reads as the tighter of that and the policy."""
    return property(
        lambda store: tighter(own_limit(vars(store), name), of_policy(policy.current())),
        lambda store, value: vars(store).__setitem__(name, value),
    )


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
