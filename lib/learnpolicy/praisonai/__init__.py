"""Attach the library to PraisonAI, as each of PraisonAI's modules is imported. Nothing else knows of PraisonAI."""

from __future__ import annotations

import importlib
import sys
import threading
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, NamedTuple

from learnpolicy import policy, report

__all__ = ["attach"]

_PACKAGE = "praisonaiagents"


class _Hook(NamedTuple):
    name: str
    """What the report calls it. Rows may share a name; it has failed if any of them has."""
    target: str
    """The module under the package whose import sets it off."""
    patch: str
    """`module:function` in this package, called with the target. It checks that it fits before it changes anything."""
    optional: bool = False
    """A version that lacks the module writes nothing of this kind, so nothing has failed."""
    package: str = _PACKAGE

    @property
    def module(self) -> str:
        return f"{self.package}.{self.target}"


_HOOKS: tuple[_Hook, ...] = (
    _Hook("stores", "memory.learn.stores", "stores:attach"),
    _Hook("stores", "memory.learn.manager", "stores:attach_manager"),
    _Hook("memory", "memory.file_memory", "file_memory:attach"),
    _Hook("memory", "memory.adapters.sqlite_adapter", "sqlite_memory:attach"),
    _Hook("flush", "compaction.memory_flush", "flush:attach"),
    # These come before privacy's hooks, whose wrappers must be outermost. Those compare the agent by identity, and
    # these may pass a stand-in for it.
    _Hook("owners", "agent.agent", "sessions:attach_agent"),
    _Hook("owners", "agent.agent", "serving:attach"),
    _Hook("flush", "agent.agent", "chat:attach"),
    _Hook("flush", "agent.agent", "privacy:attach"),
    _Hook("flush", "memory.file_memory", "privacy:attach_file_memory"),
    _Hook("flush", "memory.memory", "privacy:attach_memory"),
    _Hook("flush", "compaction.compactor", "trimming:attach_compactor"),
    _Hook("flush", "context.manager", "trimming:attach_manager"),
    _Hook("flush", "llm.llm", "trimming:attach_llm"),
    _Hook("agents", "agent.agent", "agents:attach"),
    _Hook("owners", "agent.agent", "conversations:attach"),
    _Hook("owners", "memory.learn.stores", "owning:attach_learn_stores"),
    _Hook("owners", "memory.file_memory", "owning:attach_file_memory"),
    _Hook("owners", "memory.memory", "owning:attach_memory"),
    _Hook("owners", "memory.adapters.sqlite_adapter", "owning:attach_sqlite_memory"),
    _Hook("owners", "runtime.journal", "owning:attach_journal", optional=True),
    _Hook("owners", "runtime.tool_output_store", "owning:attach_tool_outputs", optional=True),
    _Hook("owners", "context.artifact_store", "owning:attach_artifacts", optional=True),
    _Hook("sessions", "session.store", "sessions:attach"),
    _Hook("sessions", "session.hierarchy", "sessions:attach_subclasses", optional=True),
    _Hook("sessions", "session.sqlite_store", "sessions:attach_subclasses", optional=True),
    _Hook("sessions", "session.sqlite_transcript_store", "sessions:attach_subclasses", optional=True),
    _Hook("sessions", "bots._session", "sessions:attach_bots", optional=True, package="praisonai_bot"),
)


def attach() -> None:
    """Attach to PraisonAI, now or when it is imported. Call it before making an Agent; a second call does nothing."""
    if _watcher in sys.meta_path:
        return
    sys.meta_path.insert(0, _watcher)
    for name in _watched():
        if name in sys.modules:
            _imported(name, sys.modules[name])


def _watched() -> list[str]:
    return list(dict.fromkeys([_PACKAGE, *(hook.module for hook in _HOOKS)]))


def _imported(name: str, module: ModuleType) -> None:
    if name == _PACKAGE:
        _survey(module)
    for hook in _HOOKS:
        if name == hook.module:
            _apply(hook, module)


def _survey(package: ModuleType) -> None:
    """Start the report, and fail the hooks whose module this version lacks: they would otherwise wait for ever."""
    report.note_version(_PACKAGE, _installed_version(package))
    report.note_version("learnpolicy", str(getattr(sys.modules["learnpolicy"], "__version__", "")))
    for hook in _HOOKS:
        found = hook.optional or _exists(hook.target, getattr(package, "__path__", []))
        report.note_hook(hook.name, report.WAITING if found else f"this version has no module {hook.target}")
    report.start()
    # Now, because a program may import Agent only later and in another thread, which cannot watch for a signal.
    if policy.current().flush_on_exit:
        importlib.import_module("learnpolicy.flush.stopping").arm()


def _installed_version(package: ModuleType) -> str:
    from importlib import metadata

    try:
        return str(vars(package).get("__version__") or metadata.version(_PACKAGE))
    except Exception:  # A source checkout, or damaged metadata.
        return "unknown"


def _exists(target: str, path: Sequence[str]) -> bool:
    """Look for a module without importing it or its parents."""
    for part in target.split("."):
        spec = PathFinder.find_spec(part, list(path))
        if spec is None:
            return False
        path = spec.submodule_search_locations or []
    return True


def _apply(hook: _Hook, module: ModuleType) -> None:
    adapter, function = hook.patch.split(":")
    try:
        getattr(importlib.import_module(f"{__name__}.{adapter}"), function)(module)
    except Exception as error:
        report.note_hook(hook.name, f"{type(error).__name__}: {error}")
    else:
        report.note_hook(hook.name, report.ATTACHED)


class _Loader:
    """Stands in for a module's loader until the module has run."""

    def __init__(self, spec: ModuleSpec) -> None:
        self._spec = spec
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        _imported(self._spec.name, module)


class _Watcher:
    """A finder that lets the others find a watched module, and learns when it has been run."""

    def __init__(self) -> None:
        self._names = frozenset(_watched())
        # Other post-import hooks, such as OpenTelemetry's, also ask every finder again, this one included.
        self._finding: set[tuple[int, str]] = set()

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        key = (threading.get_ident(), name)
        if name not in self._names or key in self._finding:
            return None
        self._finding.add(key)
        try:
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        finally:
            self._finding.discard(key)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec)  # type: ignore[assignment]
        return spec


_watcher = _Watcher()
