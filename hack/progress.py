"""Showing that slow work is under way, in plain lines that suit a terminal and a log alike."""

import functools
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

say = functools.partial(print, flush=True)


@contextmanager
def step(title: str, every: float = 15) -> Iterator[None]:
    started, over = time.monotonic(), threading.Event()

    def tick() -> None:
        while not over.wait(every):
            say(f"  still working, {time.monotonic() - started:.0f} s")

    say(title)
    ticker = threading.Thread(target=tick, daemon=True)
    ticker.start()
    try:
        yield
    finally:
        over.set()
        ticker.join()
    say(f"  done in {time.monotonic() - started:.0f} s")
