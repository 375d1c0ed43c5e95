"""Runs at the start of every Python process, so it imports nothing until the program imports PraisonAI.

Or a web framework, since a server may import PraisonAI only inside its first request.
"""

import os
import sys

_SITE = os.path.dirname(os.path.abspath(__file__))


class _Tripwire:
    def find_spec(self, name: str, path: object = None, target: object = None) -> object:
        if name not in ("praisonaiagents", "starlette", "flask", "aiohttp", "django"):
            return None
        if any(type(finder).__module__ == "learnpolicy.patching" for finder in sys.meta_path):
            return None
        # Run by path: an import here, under the interpreter's import lock, could deadlock with another thread's.
        scope: dict = {"__name__": "learnpolicy.bootstrap.loading"}  # type: ignore[type-arg]
        try:
            with open(os.path.join(_SITE, "..", "loading.py"), "rb") as file:
                exec(compile(file.read(), file.name, "exec"), scope)
        except Exception as error:
            print(f"learnpolicy could not load ({error!r}); PraisonAI runs as stock", file=sys.stderr)
            return None
        return scope["find_spec"](self, name, os.path.dirname(os.path.dirname(_SITE)))


def _restore_path() -> None:
    """Take our directory off sys.path, and put in its place the PYTHONPATH that injection hid."""
    original = []
    # Once for each process tree: a child inherits the result, with whatever its parent has since taken out.
    if "LEARNPOLICY_ORIGINAL_ENV" in os.environ and "_LEARNPOLICY_PATH_RESTORED" not in os.environ:
        try:
            with open(os.path.join(os.environ["LEARNPOLICY_ORIGINAL_ENV"], "PYTHONPATH"), "rb") as file:
                recorded = os.fsdecode(file.read())
        except OSError:
            recorded = ""
        given = os.environ.get("PYTHONPATH", "").split(os.pathsep)
        original = [entry for entry in recorded.split(os.pathsep) if recorded and entry not in given]
        after = next((index + 1 for index, entry in enumerate(given) if os.path.abspath(entry) == _SITE), len(given))
        os.environ["PYTHONPATH"] = os.pathsep.join(given[:after] + original + given[after:])
        os.environ["_LEARNPOLICY_PATH_RESTORED"] = "1"
    if _SITE in sys.path:
        index = sys.path.index(_SITE)
        sys.path[index : index + 1] = map(os.path.abspath, original)


def _run_shadowed() -> None:
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if not any(type(finder).__name__ == "_Tripwire" for finder in sys.meta_path):
    sys.meta_path.insert(0, _Tripwire())  # type: ignore[arg-type]
_restore_path()
if __name__ == "sitecustomize" and _SITE not in sys.path:
    _run_shadowed()
