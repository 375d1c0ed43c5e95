"""Back PraisonAI's file learn stores with our Store. Its other backends only get the policy's limits."""

from __future__ import annotations

import contextlib
import functools
import os
import sys
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from learnpolicy import durable, layout, policy, report
from learnpolicy.patching import Stock
from learnpolicy.praisonai.stores.on_files import OnFiles, own_limit
from learnpolicy.retention import Limits, tighter
from learnpolicy.store.errors import StoreError
from learnpolicy.store.public import is_held
from learnpolicy.store.records import created


def json_store(stock: Any) -> Callable[..., Any]:
    def build(*, backend: Any = None, **arguments: Any) -> Any:
        real = functools.partial(stock, backend=backend, **arguments)
        return _Unopened(real) if backend is None else real()

    return build


def entries(stock: None) -> property:
    def assign(store: Any, given: dict[str, Any]) -> None:
        if _on_files(store) and "_store" in vars(store):
            _files(store).take(given)
        else:
            vars(store)["_entries"] = given

    return property(lambda store: _files(store).lend() if _on_files(store) else vars(store)["_entries"], assign)


def max_entries(stock: None) -> property:
    return _limit("max_entries", lambda in_force: in_force.max_entries)


def retention_days(stock: None) -> property:
    """What has been idle for maxAgeDays is also too old, and stock PraisonAI checks no times unless this is set."""
    return _limit("retention_days", lambda in_force: tighter(in_force.retention_days, in_force.max_age_days))


def callable_manager(stock: Any) -> Callable[[Any], Any]:
    """PraisonAI's documentation writes `memory.learn()`, though `learn` is a property."""
    return lambda manager: manager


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


def _files(store: Any) -> OnFiles:
    adapter: OnFiles | None = vars(store).get("_learnpolicy")
    if adapter is None or adapter.store_path != store.store_path:
        adapter = vars(store)["_learnpolicy"] = OnFiles(
            store, sys.modules["praisonaiagents.memory.learn.stores"].LearnEntry
        )
    return adapter


def by_backend(stock: Stock) -> Stock:
    on_files = getattr(OnFiles, stock.__name__.lstrip("_"))
    prepare = _BEFORE_STOCK.get(stock.__name__)

    @functools.wraps(stock)
    def method(store: Any, *arguments: Any, **keywords: Any) -> Any:
        if _on_files(store):
            return on_files(_files(store), *arguments, **keywords)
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


def or_too_old(stock: Stock, store: Any, /, entry: Any, now: datetime, *arguments: Any, **keywords: Any) -> Any:
    cutoff = Limits(max_age_days=policy.current().max_age_days).created_before(now.timestamp())
    return created(vars(entry)) < cutoff or stock(store, entry, now, *arguments, **keywords)


def _limit(name: str, of_policy: Callable[[policy.Policy], Any]) -> property:
    """An attribute that keeps what the agent's code sets, and reads as the tighter of that and the policy."""
    return property(
        lambda store: tighter(own_limit(vars(store), name), of_policy(policy.current())),
        lambda store, value: vars(store).__setitem__(name, value),
    )


def _data_directory() -> Path:
    from praisonaiagents.paths import get_learn_dir

    return Path(get_learn_dir()).parent


def default_path(stock: Stock, store: Any) -> str:
    scope = getattr(store.scope, "value", store.scope)
    directory = layout.store_directory(_data_directory(), str(scope), str(store.user_id))
    with contextlib.suppress(OSError):  # A volume that cannot be written can still be read.
        durable.make_directories(directory)
    return str(directory / f"{store.store_name}.json")


def initialise(stock: Stock, store: Any, /, *arguments: Any, **keywords: Any) -> None:
    stock(store, *arguments, **keywords)
    path, data = Path(os.path.abspath(store.store_path)), Path(os.path.abspath(_data_directory()))
    if not _on_files(store):
        kind = type(store._backend).__name__.lower()
        report.note_place("learn", next((name for name in ("sqlite", "redis", "mongodb") if name in kind), "custom"))
    elif path.stem not in layout.STORE_NAMES:
        report.note_place("learn", "custom")  # Jobs touch only the names that they know.
    elif path.parent.parent.parent == data / "learn":
        report.note_place("learn", "file", data)
    else:
        report.note_place("storePath", "file", path.parent)
