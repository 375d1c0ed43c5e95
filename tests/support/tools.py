"""The programs that `make tools` installs."""

from pathlib import Path

import pytest

from hack.paths import BIN


def tool(name: str) -> Path:
    """The path of a program, or a skip (a failure under CI=true) that says how to get it."""
    path = BIN / name
    if not path.exists():
        pytest.skip(f"{name} is not in .tools/bin; run `make tools`")
    return path
