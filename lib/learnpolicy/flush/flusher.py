"""Run a flush in a thread of its own, and wait for it no longer than the deadline."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import logging
import threading
import time
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, wait
from typing import Any

from learnpolicy import report
from learnpolicy.fact import Fact
from learnpolicy.flush.attempt import Attempt
from learnpolicy.flush.backlog import Backlog
from learnpolicy.flush.config import FlushConfig, resolve
from learnpolicy.flush.exchange import CutOff, Habits, MalformedReply, ModelRequest, gather_facts
from learnpolicy.flush.facts import Staging
from learnpolicy.flush.offers import Offers
from learnpolicy.flush.portion import Portion, Portions
from learnpolicy.flush.result import FlushResult, describe, http_status, publish
from learnpolicy.flush.saving import Memory, bookmark, save

MAX_REJECTIONS = 3

# Facts are ordered by their times, so each is dated at least this much later than the one before.
_TICK = 1e-6

log = logging.getLogger("learnpolicy.flush")

Message = Mapping[str, Any]
Model = Callable[[ModelRequest], Message | Awaitable[Message]]


class Flusher:
    """Flushes one conversation into one memory, and remembers which of its messages have been flushed."""

    def __init__(self, model: Model, memory: Memory | None) -> None:
        self._model = model
        self._memory = memory
        self._habits = Habits()
        self._offers = Offers()
        self._backlog = Backlog()
        self._portions = Portions()
        self._owed = False
        """An earlier flush left messages behind, so the next runs even with fewer than `min_turns_to_flush`."""
        self._rejections = 0
        self._last_said = 0.0
        self._erasures: frozenset[bytes] | None = None
        self._latest: Future[FlushResult] | None = None
        self._lock = threading.RLock()
        # Held until a late write is undone. Otherwise the next flush could skip that fact as a duplicate just before
        # the undo deletes it.
        self._committing = threading.Lock()

    def flush(self, messages: Iterable[Message], config: FlushConfig | None = None) -> FlushResult:
        """Flush those of `messages` that are new, and any left from before. A failure is a result, and never raised."""
        return self._finish(self._offer(messages, config, None))

    async def aflush(self, messages: Iterable[Message], config: FlushConfig | None = None) -> FlushResult:
        """The same, without holding up the event loop. Cancelling it counts as a timeout."""
        attempt = self._offer(messages, config, asyncio.get_running_loop())
        if isinstance(attempt, FlushResult):
            return publish(attempt)
        try:
            await asyncio.wait([asyncio.wrap_future(attempt.outcome)], timeout=attempt.deadline - time.monotonic())
        finally:
            result = self._end(attempt)
        return result

    def _finish(self, attempt: Attempt | FlushResult) -> FlushResult:
        if isinstance(attempt, FlushResult):
            return publish(attempt)
        try:
            wait([attempt.outcome], attempt.deadline - time.monotonic())
        finally:
            result = self._end(attempt)
        return result

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Backlog]:
        """Lock the backlog for a change, and then update the report's count of overdue messages."""
        with self._lock:
            before = self._backlog.overdue
            try:
                yield self._backlog
            finally:
                if change := self._backlog.overdue - before:
                    report.count_overdue(change)

    def _give_up(self, count: int, why: str) -> None:
        if count:
            report.count_given_up(count)
            log.warning("%d messages will not be flushed: %s", count, why)

    def _abandon(self, why: str) -> None:
        with self._changing() as backlog:
            self._give_up(len(backlog.messages) if backlog.has_user_messages else 0, why)
            backlog.clear()

    def _heed_erasures(self) -> frozenset[bytes]:
        """Clear the backlog if its person has been erased since the last check. Returns the erasure tokens seen."""
        with self._changing() as backlog:
            before = self._erasures
            tokens: frozenset[bytes] = getattr(self._memory, "erasure_tokens", frozenset)()
            if before is not None and tokens - before:
                backlog.clear()
            self._erasures = erasures = tokens.union(before or ())
        return erasures

    def _offer(
        self, messages: Iterable[Message], config: FlushConfig | None, loop: asyncio.AbstractEventLoop | None
    ) -> Attempt | FlushResult:
        started, now = time.monotonic(), time.time()
        config = resolve(config or FlushConfig())
        if not config.enabled:
            return FlushResult(False, False, "disabled")
        if self._memory is None:
            return FlushResult(False, False, "no_memory")
        with contextlib.suppress(OSError):  # The flush looks again before it writes, and reports the fault.
            self._heed_erasures()
        with self._changing() as backlog:
            try:
                new = [turn._replace(at=now) for turn in self._offers.new_among(list(messages))]
            except (AttributeError, TypeError):
                return FlushResult(True, False, "error", detail="messages must be mappings, with a role and content")
            self._give_up(backlog.add(new, overdue=True), "too much is waiting")
        return self._begin(config, started, loop)

    def _begin(
        self, config: FlushConfig, started: float, loop: asyncio.AbstractEventLoop | None = None
    ) -> Attempt | FlushResult:
        with self._lock:
            waiting = list(self._backlog.messages)
            if not waiting or (len(waiting) < config.min_turns_to_flush and not self._owed):
                return FlushResult(False, False, "below_minimum" if waiting else "empty", len(waiting))
            attempt = Attempt(waiting, config, started, loop)
            earlier, self._latest = self._latest, attempt.outcome
        # A daemon, unlike an executor's thread, does not hold up the process's exit when a server never answers.
        arguments = (self._work, attempt, earlier)
        worker = threading.Thread(target=contextvars.copy_context().run, args=arguments, name="flush", daemon=True)
        try:
            worker.start()
        except RuntimeError:  # Python starts no thread once it is exiting.
            if loop:
                attempt.end("error", "no thread could be started")
            else:
                self._work(attempt, earlier)
        return attempt

    def _work(self, attempt: Attempt, earlier: Future[FlushResult] | None) -> None:
        try:
            if earlier:
                wait([earlier], attempt.guard.remaining())
            attempt.end("completed" if self._send_portions(attempt) else "empty")
        except BaseException as error:  # Also a native library's panic: the caller must not wait out the deadline.
            if attempt.guard.expired:
                attempt.time_out()
            else:
                attempt.rejected = isinstance(error, MalformedReply) or http_status(error) in (400, 413, 422)
                attempt.end("error", describe(error))

    def _send_portions(self, attempt: Attempt) -> bool:
        """Flush until the messages, the tokens or the time are used up. Says whether the model was asked."""
        tokens, asked, was_cut_off = float(attempt.config.max_flush_tokens), False, False
        while True:
            erasures = self._heed_erasures()
            waiting = [message for message in attempt.messages if not message.removed]
            portion = self._portions.next(waiting, int(tokens)) if waiting else None
            if not (portion and portion.messages):
                return asked
            if all(turn.role != "user" for turn in portion.transcript.included):
                self._remove(portion)
                continue
            started, asked = time.monotonic(), True
            try:
                self._send(attempt, portion, erasures)
            except CutOff:
                was_cut_off = True
                if not self._portions.shrink(portion, cut_off=True):
                    raise
                continue
            took, tokens = time.monotonic() - started, tokens - portion.tokens
            if not was_cut_off and took < attempt.config.timeout_seconds / 4:
                self._portions.grow()
            # Another portion like this one would not fit in what is left.
            if tokens < portion.tokens or attempt.deadline - time.monotonic() < took * 1.5:
                return True

    def _send(self, attempt: Attempt, portion: Portion, erasures: frozenset[bytes]) -> None:
        """Ask the model, and save what it gives. The facts that it gave before a fault are saved too."""
        assert self._memory is not None
        staging, attempt.asking = Staging(), (portion, time.monotonic())
        try:
            gather_facts(
                portion.transcript.text,
                staging,
                model=lambda request: attempt.resolve(self._model(request)),
                search=self._memory.search,
                llm=attempt.config.llm,
                guard=attempt.guard,
                habits=getattr(self._model, "habits", self._habits),
            )
            attempt.asking = None
        finally:
            if staging.facts or not attempt.asking:
                self._commit(attempt, portion, staging, erasures)

    def _commit(self, attempt: Attempt, portion: Portion, staging: Staging, erasures: frozenset[bytes]) -> None:
        assert self._memory is not None
        if not self._committing.acquire(timeout=attempt.guard.remaining()):
            raise TimeoutError
        try:
            if self._heed_erasures() != erasures:
                return
            stored = save(self._dated(staging, portion, whole=not attempt.asking), self._memory, attempt.guard)
            if self._heed_erasures() != erasures:
                return
            with attempt.keeping(stored, staging.refused):
                if not attempt.asking:
                    self._remove(portion)
                    self._rejections = 0
        finally:
            attempt.guard.settle()
            self._committing.release()

    def _dated(self, staging: Staging, portion: Portion, *, whole: bool) -> list[Fact]:
        said = [turn for turn in portion.transcript.included if turn.role == "user"]
        through = next(filter(None, (bookmark(turn.text) for turn in reversed(said))), "") if whole else ""
        facts = []
        for text in staging.facts.values():
            self._last_said = max(said[-1].at, self._last_said + _TICK)
            facts.append(Fact(text, self._last_said, through=through))
        return facts

    def _remove(self, portion: Portion) -> int:
        with self._changing() as backlog:
            if portion.rest is None:
                return backlog.remove(portion.messages)
            backlog.shorten(portion.messages[0], portion.rest)
            return 1

    def _end(self, attempt: Attempt) -> FlushResult:
        attempt.time_out()
        result = attempt.outcome.result()
        if attempt.asking:
            portion, since = attempt.asking
            if attempt.rejected:
                self._rejections += not self._portions.shrink(portion)
            elif result.reason == "timeout" and time.monotonic() - since > attempt.config.timeout_seconds / 2:
                self._portions.shrink(portion)
            if self._rejections >= MAX_REJECTIONS:
                # A content filter may do this. If these messages were kept, every later flush would fail too.
                self._rejections = 0
                self._give_up(self._remove(portion), f"the model rejected them {MAX_REJECTIONS} times")
        self._owed = not all(message.removed for message in attempt.messages)
        return publish(result)
