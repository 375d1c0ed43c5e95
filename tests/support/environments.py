"""Python environments other than the project's own, built on first use from the pinned files in requirements/."""

import fcntl
import shutil
import subprocess
from pathlib import Path

from hack.paths import ROOT, TOOLS
from tests.support.tools import tool


def environment(name: str, python: str = "3.11") -> Path:
    """The interpreter of an environment that holds requirements/<name>.txt, and not learnpolicy."""
    requirements = ROOT / "requirements" / f"{name}.txt"
    directory = TOOLS / "environments" / f"{name}-py{python}"
    interpreter, stamp = directory / "bin/python", directory / ".installed"
    base = tool(f"python{python}").resolve()
    wanted = f"{base}\n{requirements.read_text()}"
    directory.parent.mkdir(parents=True, exist_ok=True)
    with open(f"{directory}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(directory, ignore_errors=True)
            uv = tool("uv")
            subprocess.run([uv, "venv", "--quiet", "--no-project", "--python", base, directory], check=True)
            subprocess.run([uv, "pip", "sync", "--quiet", "--python", interpreter, requirements], check=True)
            stamp.write_text(wanted)
    return interpreter
