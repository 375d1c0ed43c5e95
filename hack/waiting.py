"""Waiting for something to become true."""

import time
from collections.abc import Callable
from typing import TypeVar

import requests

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


def answers(url: str) -> bool:
    try:
        return requests.get(url, timeout=2).ok
    except requests.RequestException:
        return False
