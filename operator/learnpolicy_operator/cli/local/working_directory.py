"""PraisonAI keeps memory in `.praisonai` in the working directory, whatever PRAISONAI_HOME says.

`run` makes that and `--data` one directory, by a relative link in place of whichever is absent or empty.
Nothing is moved, so both paths go on leading to the data that they had.
"""

import contextlib
import os
from pathlib import Path

from learnpolicy.durable import make_directories
from learnpolicy_operator.cli.terminal.output import note, warn

PROJECT = Path(".praisonai")
_APART = f"PraisonAI keeps memory in {PROJECT}; give `--data {PROJECT}` too, here and to the other commands"


def join(paths: list[str]) -> None:
    """`paths` are those of --data. The first is the program's PRAISONAI_HOME."""
    home = Path(paths[0])
    with contextlib.suppress(OSError):
        if _is_joined(paths):
            if PROJECT.is_symlink() or home.is_symlink():  # What an earlier run linked to may have been removed.
                make_directories(PROJECT.resolve())
        elif _is_vacant(PROJECT) and not home.resolve().is_relative_to(Path.cwd() / PROJECT):
            make_directories(home)
            _link(PROJECT, to=home)
        elif _is_vacant(home) and not (home.is_symlink() or PROJECT.is_symlink()):
            make_directories(home.parent)
            _link(home, to=PROJECT)
    if not _is_joined(paths):
        warn(_APART)


def _is_joined(paths: list[str]) -> bool:
    return os.path.realpath(PROJECT) in map(os.path.realpath, paths)


def _is_vacant(path: Path) -> bool:
    """Absent, a link to nothing, or an empty directory."""
    return not path.exists() or (path.is_dir() and not path.is_symlink() and not os.listdir(path))


def _link(path: Path, *, to: Path) -> None:
    if path.is_symlink():
        path.unlink()
    elif path.exists():
        path.rmdir()
    path.symlink_to(target := os.path.relpath(to.resolve(), path.absolute().parent.resolve()))
    note(f"{os.path.relpath(path)} is now a link to {target}, so that --data holds the agent's memory too")
