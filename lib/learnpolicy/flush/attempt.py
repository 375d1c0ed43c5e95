"""One flush under way: what its caller and its worker thread share."""

from __future__ import annotations

import asyncio
import contextlib
import inspect
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from concurrent.futures import Future

from learnpolicy import report
from learnpolicy.flush.config import FlushConfig
from learnpolicy.flush.guard import Guard
from learnpolicy.flush.pending import Waiting
from learnpolicy.flush.portion import Portion
from learnpolicy.flush.result import FlushResult, Reason

MAX_TIMEOUT = 86_400.0

# The end of the time allowed is kept for a write to finish in, so that one seldom has to be taken back.
_RESERVE_SHARE, _MAX_RESERVE = 0.1, 0.5


class Attempt:
    """The worker sets the outcome when it finishes, and the caller at the deadline. The first to do so wins."""

    def __init__(
        self, messages: list[Waiting], config: FlushConfig, started: float, loop: asyncio.AbstractEventLoop | None
    ) -> None:
        seconds = min(config.timeout_seconds, MAX_TIMEOUT)
        self.messages = messages
        self.config = config
        self.deadline = started + seconds
        self.guard = Guard(self.deadline - time.monotonic() - min(seconds * _RESERVE_SHARE, _MAX_RESERVE))
        self.outcome: Future[FlushResult] = Future()
        self.asking: tuple[Portion, float] | None = None
        """The portion for which no usable reply has come yet, and the time at which it was sent."""
        self._stored = 0
        self._refused: Counter[str] = Counter()
        self._tokens = [0, 0]
        self._loop = loop
        self._deciding = threading.Lock()

    def resolve(self, reply: object) -> object:
        """Wait for an asynchronous model: on the caller's loop if there is one, to which its client may be bound."""
        if not inspect.isawaitable(reply):
            return reply

        async def answer() -> object:
            return await asyncio.wait_for(reply, self.guard.remaining())

        if self._loop is None:
            return asyncio.run(answer())
        return asyncio.run_coroutine_threadsafe(answer(), self._loop).result(self.deadline - time.monotonic())

    def counted(self, reply: object) -> object:
        usage = reply.get("usage") if isinstance(reply, Mapping) else None
        for at, name in enumerate(("prompt_tokens", "completion_tokens")):
            if isinstance(usage, Mapping) and type(count := usage.get(name)) is int and count > 0:
                self._tokens[at] += count
                report.count_flush_tokens("output" if at else "input", count)
        return reply

    @contextlib.contextmanager
    def keeping(self, stored: int, refused: Counter[str]) -> Iterator[None]:
        """Make the writes so far final. Raises TimeoutError if the caller has already gone on without them."""
        with self._deciding:
            if self.outcome.done():
                raise TimeoutError
            self.guard.keep()
            self._stored, self._refused = self._stored + stored, self._refused + refused
            yield

    def time_out(self) -> None:
        self.end("timeout", f"not finished within {self.config.timeout_seconds:g} s")

    def end(self, reason: Reason, detail: str = "") -> None:
        self.guard.cancel()
        with self._deciding:
            if not self.outcome.done():
                counts = (len(self.messages), self._stored, self._refused.total())
                ending = (reason != "empty", reason == "completed", reason)
                self.outcome.set_result(FlushResult(*ending, *counts, detail, dict(self._refused), *self._tokens))
