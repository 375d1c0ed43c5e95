"""Load the library just before a package that it patches runs. sitecustomize runs this file when one is imported.

Only a loader may import anything: a finder is called under the interpreter's import lock.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def find_spec(tripwire: "Any", name: str, library: str) -> "Any":
    """The spec that the other finders give, with a loader that first loads the package at `library` and attaches."""
    # Other post-import hooks, such as OpenTelemetry's, also ask every finder again, the tripwire included.
    if getattr(tripwire, "finding", False):
        return None
    tripwire.finding = True
    try:
        finders = [finder for finder in sys.meta_path if finder is not tripwire and hasattr(finder, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, None) for finder in finders)), None)
    finally:
        tripwire.finding = False
    if spec is not None and hasattr(spec.loader, "exec_module"):
        spec.loader = _Loader(spec, library)  # type: ignore[assignment]
    return spec


class _Loader:
    def __init__(self, spec: "Any", library: str) -> None:
        self._spec, self._loader, self._library = spec, spec.loader, library

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        self._spec.loader = module.__loader__ = self._loader
        watcher = None
        try:
            watcher = _attach(self._library)
        except Exception as error:
            print(f"learnpolicy could not load ({error!r}); PraisonAI runs as stock", file=sys.stderr)
        self._loader.exec_module(module)
        if watcher:
            watcher.catch_up(self._spec.name)


def _attach(library: str) -> "Any":
    import importlib.util

    if "learnpolicy" not in sys.modules:
        # Loaded by its path, so that the packages installed beside the library do not get on the program's sys.path.
        spec: Any = importlib.util.spec_from_file_location("learnpolicy", os.path.join(library, "__init__.py"))
        package = sys.modules["learnpolicy"] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(package)
        except BaseException:
            del sys.modules["learnpolicy"]
            raise
    adapter = importlib.import_module("learnpolicy.praisonai")
    adapter.attach()
    return adapter.watcher
