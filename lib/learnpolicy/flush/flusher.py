"""Run a flush in a thread of its own, and wait for it no longer than the deadline."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import inspect
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from concurrent.futures import Future, InvalidStateError, wait
from typing import Any, Protocol

from learnpolicy.flush.config import FlushConfig, resolve
from learnpolicy.flush.exchange import SEARCH_RESULTS, Habits, MalformedReply, ModelRequest, gather_facts
from learnpolicy.flush.facts import Staging, identity
from learnpolicy.flush.guard import CommitGuard, Guard
from learnpolicy.flush.ledger import Ledger
from learnpolicy.flush.result import FlushResult, Reason, describe, http_status, publish
from learnpolicy.flush.transcript import Transcript, render, turns_of

MAX_TIMEOUT = 86_400.0
MAX_REJECTIONS = 3

# The end of the time allowed is kept for a write to finish in, so that one seldom has to be taken back.
_RESERVE_SHARE, _MAX_RESERVE = 0.1, 0.5

log = logging.getLogger("learnpolicy.flush")

Message = Mapping[str, Any]
Model = Callable[[ModelRequest], Message | Awaitable[Message]]


class Memory(Protocol):
    """Where facts go. Its methods are called from the flush's thread.

    It may also have `known(facts) -> Iterable[str]`, giving stored texts that may equal these facts. Without it, each
    fact is searched for.
    """

    def search(self, query: str, limit: int, /) -> Iterable[str]:
        """Stored texts that match."""

    def commit(self, facts: Sequence[str], guard: CommitGuard, /) -> None:
        """Store new facts durably, or raise. Call `guard.check()` just before each write."""


class Flusher:
    """Flushes one conversation into one memory, and remembers which of its messages have been flushed."""

    def __init__(self, model: Model, memory: Memory | None) -> None:
        self._model = model
        self._memory = memory
        self._ledger = Ledger()
        self._habits = Habits()
        self._rejections = 0
        # Held until a late write is taken back. The next flush would drop that fact as a duplicate, and so lose it.
        self._committing = threading.Lock()

    def flush(self, messages: Iterable[Message], config: FlushConfig | None = None) -> FlushResult:
        """Flush those of `messages` that are new, and any left from before. A failure is a result, and never raised."""
        attempt = self._begin(messages, config, None)
        if isinstance(attempt, FlushResult):
            return publish(attempt)
        try:
            wait([attempt.outcome], attempt.deadline - time.monotonic())
        finally:
            result = self._end(attempt)
        return result

    async def aflush(self, messages: Iterable[Message], config: FlushConfig | None = None) -> FlushResult:
        """The same, without holding up the event loop. Cancelling it counts as a timeout."""
        attempt = self._begin(messages, config, asyncio.get_running_loop())
        if isinstance(attempt, FlushResult):
            return publish(attempt)
        try:
            await asyncio.wait([asyncio.wrap_future(attempt.outcome)], timeout=attempt.deadline - time.monotonic())
        finally:
            result = self._end(attempt)
        return result

    def _begin(
        self, messages: Iterable[Message], config: FlushConfig | None, loop: asyncio.AbstractEventLoop | None
    ) -> _Attempt | FlushResult:
        started = time.monotonic()
        config = resolve(config or FlushConfig())
        if not config.enabled:
            return FlushResult(False, False, "disabled")
        if self._memory is None:
            return FlushResult(False, False, "no_memory")
        try:
            offered = turns_of(messages)
        except (AttributeError, TypeError):
            return FlushResult(True, False, "error", detail="messages must be mappings, with a role and content")
        turns, count = self._ledger.take(offered, config.min_turns_to_flush)
        if not turns:
            return FlushResult(False, False, "below_minimum" if count else "empty", count)
        transcript = render(turns, config.max_flush_tokens)
        self._ledger.put_back(transcript.left_out)
        if not transcript.text:
            return FlushResult(False, False, "empty", count)

        attempt = _Attempt(transcript, count, config, started, loop)
        # A daemon, unlike an executor's thread, does not hold up the process's exit when a server never answers.
        arguments = (self._work, attempt, self._memory)
        worker = threading.Thread(target=contextvars.copy_context().run, args=arguments, name="flush", daemon=True)
        try:
            worker.start()
        except RuntimeError:
            attempt.fail("error", "no thread could be started")
        return attempt

    def _work(self, attempt: _Attempt, memory: Memory) -> None:
        try:
            staging = Staging()
            gather_facts(
                attempt.transcript.text,
                staging,
                model=lambda request: attempt.resolve(self._model(request)),
                search=memory.search,
                llm=attempt.config.llm,
                guard=attempt.guard,
                habits=self._habits,
            )
            if not self._committing.acquire(timeout=attempt.guard.remaining()):
                raise TimeoutError
            try:
                facts = _new_facts(staging.facts, memory, attempt.guard)
                if facts:
                    attempt.guard.check()
                    memory.commit(facts, attempt.guard)
                attempt.complete(len(facts), staging.refused)
            except BaseException:
                attempt.guard.roll_back()
                raise
            finally:
                self._committing.release()
        except BaseException as error:  # Also a native library's panic: the caller must not wait out the deadline.
            if attempt.guard.expired:
                attempt.time_out()
            else:
                attempt.rejected = isinstance(error, MalformedReply) or http_status(error) in (400, 413, 422)
                attempt.fail("error", describe(error))

    def _end(self, attempt: _Attempt) -> FlushResult:
        attempt.time_out()
        result = attempt.outcome.result()
        self._rejections = self._rejections + 1 if attempt.rejected else 0
        if self._rejections >= MAX_REJECTIONS:
            # Such as by a content filter. Kept, these messages would fail every later flush too.
            self._rejections = 0
            log.warning("The model rejected the same messages %d times; they will not be flushed", MAX_REJECTIONS)
        elif not result.completed:
            self._ledger.put_back(attempt.transcript.included)
        return publish(result)


def _new_facts(staged: dict[str, str], memory: Memory, guard: CommitGuard) -> list[str]:
    facts = list(staged.values())
    stored: set[str] = set()
    if facts and (known := getattr(memory, "known", None)):
        stored.update(map(identity, known(facts)))
    else:
        for fact in facts:
            guard.check()
            stored.update(map(identity, memory.search(fact, SEARCH_RESULTS)))
    return [fact for key, fact in staged.items() if key not in stored]


class _Attempt:
    """What the caller and the worker share. Whichever of them gives the outcome first has decided it."""

    def __init__(
        self,
        transcript: Transcript,
        count: int,
        config: FlushConfig,
        started: float,
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        seconds = min(config.timeout_seconds, MAX_TIMEOUT)
        self.transcript = transcript
        self.config = config
        self.deadline = started + seconds
        self.guard = Guard(self.deadline - time.monotonic() - min(seconds * _RESERVE_SHARE, _MAX_RESERVE))
        self.outcome: Future[FlushResult] = Future()
        self.rejected = False
        self._count = count
        self._loop = loop

    def resolve(self, reply: object) -> object:
        """Wait for an asynchronous model: on the caller's loop if there is one, to which its client may be bound."""
        if not inspect.isawaitable(reply):
            return reply

        async def answer() -> object:
            return await asyncio.wait_for(reply, self.guard.remaining())

        if self._loop is None:
            return asyncio.run(answer())
        return asyncio.run_coroutine_threadsafe(answer(), self._loop).result(self.deadline - time.monotonic())

    def complete(self, stored: int, refused: int) -> None:
        """Raises InvalidStateError if the caller has already gone on with a timeout."""
        self.outcome.set_result(FlushResult(True, True, "completed", self._count, stored, refused))

    def time_out(self) -> None:
        self.fail("timeout", f"not finished within {self.config.timeout_seconds:g} s")

    def fail(self, reason: Reason, detail: str) -> None:
        self.guard.cancel()
        with contextlib.suppress(InvalidStateError):
            self.outcome.set_result(FlushResult(True, False, reason, self._count, detail=detail))
