"""Waiting for a state, and not for a time."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def until(probe: Callable[[], T | None], what: str, timeout: float = 90) -> T:
    """The probe's first true value. An AssertionError from it means "not yet", and the last one is reported."""
    deadline = time.monotonic() + timeout
    pause = 0.05
    while True:
        try:
            if seen := probe():
                return seen
        except AssertionError as error:
            seen = error
        if time.monotonic() > deadline:
            raise AssertionError(f"Waited {timeout:g} s for {what}. Last seen: {seen}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.4)


def stays(probe: Callable[[], object], what: str, seconds: float = 5) -> None:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert probe(), f"No longer true: {what}"
        time.sleep(0.25)
