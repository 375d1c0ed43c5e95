"""Applies a table of patches to another package, as each of its modules is imported.

A row declares the shape that we expect of one attribute:

    Owner.name(a, b)        a function whose parameters begin with these; `self` is left out
    Owner.name(a, b, =)     one with just these, because we stand in for it and could not honour others
    async Owner.name(a)     a coroutine function
    Owner.name              any attribute, or a field that the class's code uses on its instances

The rows of one patch are applied together or not at all. One that does not fit fails the patch's guarantees.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import re
import sys
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any, Literal, NamedTuple

from learnpolicy import report

Guarantee = Literal["limits", "holds", "privacy", "flush", "ties"]
Stock = Callable[..., Any]

_SHAPE = re.compile(r"(async )?(?:(\w+)\.)?(\w+)(?:\((.*)\))?")


class Row(NamedTuple):
    shape: str
    around: str = ""
    """The adapter's function that is called in its place, with the stock function before the arguments."""
    replace: str = ""
    """The adapter's function that makes its replacement, from the stock attribute or None."""
    since: str = ""
    """The first version that has it, if an older one that we support does not, and does nothing of the kind."""

    @property
    def parts(self) -> tuple[bool, str, str, list[str] | None]:
        """Whether it is async, its class or "", its name, and its parameters."""
        match = _SHAPE.fullmatch(self.shape)
        assert match, self.shape
        parameters = None if match[4] is None else [each for each in match[4].split(", ") if each]
        return bool(match[1]), match[2] or "", match[3], parameters


class Patch(NamedTuple):
    module: str
    guarantees: tuple[Guarantee, ...]
    adapter: str
    """Our module that has the rows' functions. It is imported only when the patch is applied."""
    rows: tuple[Row, ...]


_failed: set[Guarantee] = set()


def has_failed(guarantee: Guarantee) -> bool:
    return guarantee in _failed


@functools.cache
def version_of(package: str) -> str:
    from importlib import metadata

    try:
        return str(vars(sys.modules[package]).get("__version__") or metadata.version(package))
    except Exception:  # A source checkout, or damaged metadata.
        return "unknown"


def _is_expected(row: Row, module: str) -> bool:
    """A version that cannot be told counts as the newest."""
    installed = _numbers(version_of(module.partition(".")[0])) if row.since else ()
    return not installed or installed >= _numbers(row.since)


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall(r"\d+", version)[:3]))


def _misfit(row: Row, module: ModuleType) -> str:
    is_async, owner_name, name, expected = row.parts
    owner = getattr(module, owner_name, None) if owner_name else module
    if not (hasattr(owner, name) or (expected is None and _has_field(owner, name))):
        return "is missing"
    if expected is None:
        return ""
    function = getattr(owner, name)
    if not callable(function) or inspect.iscoroutinefunction(function) != is_async:
        return "is another kind of thing"
    found = [each for each in inspect.signature(function).parameters if each != "self"] + ["="]
    return "" if found[: len(expected)] == expected else "has other parameters"


def _has_field(owner: Any, name: str) -> bool:
    members = (member for kind in getattr(owner, "__mro__", ()) for member in vars(kind).values())
    return any(name in inspect.unwrap(member).__code__.co_names for member in members if inspect.isfunction(member))


def around(stock: Stock, wrapper: Stock) -> Stock:
    def function(*arguments: Any, **keywords: Any) -> Any:
        return wrapper(stock, *arguments, **keywords)

    async def coroutine(*arguments: Any, **keywords: Any) -> Any:
        return await wrapper(stock, *arguments, **keywords)

    return functools.wraps(stock)(coroutine if inspect.iscoroutinefunction(stock) else function)


def _apply(patch: Patch, module: ModuleType) -> None:
    changes = []
    for row in patch.rows:
        _, owner_name, name, _ = row.parts
        try:
            if misfit := _misfit(row, module):
                if _is_expected(row, patch.module):
                    _fail(patch, f"{row.shape} in {patch.module} {misfit}")
                    return
            elif row.around or row.replace:
                owner = getattr(module, owner_name) if owner_name else module
                ours = getattr(importlib.import_module(patch.adapter), row.around or row.replace)
                stock = getattr(owner, name, None)
                changes.append((owner, name, around(stock, ours) if stock and row.around else ours(stock)))
        except Exception as error:
            _fail(patch, f"{row.shape} in {patch.module}: {type(error).__name__}: {error}")
            return
    try:
        for change in changes:
            setattr(*change)
    except TypeError as error:  # A class that is written in C.
        _fail(patch, f"{patch.module}: {error}")
        return
    for guarantee in patch.guarantees:
        report.note_hook(guarantee, report.ATTACHED)


def _fail(patch: Patch, why: str) -> None:
    _failed.update(patch.guarantees)
    for guarantee in patch.guarantees:
        report.note_hook(guarantee, why)


def _exists(module: str, path: Sequence[str]) -> bool:
    """Look for a module below its package without importing it or its parents."""
    for part in module.split(".")[1:]:
        spec = PathFinder.find_spec(part, list(path))
        if spec is None:
            return False
        path = spec.submodule_search_locations or []
    return True


class Watcher:
    """A finder that lets the others find a module of the table, and patches it once it has run."""

    def __init__(self, patches: Iterable[Patch], on_import: Mapping[str, Callable[[], object]]) -> None:
        self._patches, self._on_import = tuple(patches), on_import
        modules = [patch.module for patch in self._patches]
        self._names = dict.fromkeys([*(name.partition(".")[0] for name in modules), *modules])
        self._done: dict[ModuleType, object] = {}
        # Other post-import hooks, such as OpenTelemetry's, also ask every finder again, this one included.
        self._finding: set[tuple[int, str]] = set()

    def start(self) -> None:
        if self not in sys.meta_path:
            sys.meta_path.insert(0, self)
        self.catch_up()

    def catch_up(self, finished: str = "") -> None:
        """Patch the modules that have run. One that was half way when we started is reached by a later call."""
        for name in self._names:
            module = sys.modules.get(name)
            is_running = name != finished and getattr(getattr(module, "__spec__", None), "_initializing", False)
            if module and not is_running and self._done.setdefault(module, ours := object()) is ours:
                self._imported(name, module)

    def _imported(self, name: str, module: ModuleType) -> None:
        self._on_import.get(name, object)()
        for patch in self._patches:
            if patch.module == name:
                _apply(patch, module)
            elif patch.module.partition(".")[0] == name:
                # A patch whose module is gone would otherwise wait for ever.
                is_expected = any(_is_expected(row, name) for row in patch.rows)
                if is_expected and not _exists(patch.module, getattr(module, "__path__", [])):
                    _fail(patch, f"this version has no module {patch.module}")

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
            spec.loader = _Loader(spec, self)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module has run."""

    def __init__(self, spec: ModuleSpec, watcher: Watcher) -> None:
        self._spec, self._watcher = spec, watcher
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._spec.loader = module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._watcher.catch_up(self._spec.name)
