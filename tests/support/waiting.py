"""Waiting for a state, and not for a time."""

import time
from collections.abc import Callable

from hack.waiting import until

__all__ = ["stays", "until"]


def stays(probe: Callable[[], object], what: str, seconds: float = 5) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert probe(), f"No longer true: {what}"
        time.sleep(0.25)
