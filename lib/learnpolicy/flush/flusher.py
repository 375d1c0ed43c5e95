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
from itertools import takewhile
from typing import Any

from learnpolicy import report
from learnpolicy.flush import known
from learnpolicy.flush.attempt import Attempt
from learnpolicy.flush.config import FlushConfig, resolve
from learnpolicy.flush.exchange import CutOff, Habits, MalformedReply, ModelRequest, gather_facts
from learnpolicy.flush.facts import Staging
from learnpolicy.flush.offers import Offers
from learnpolicy.flush.pending import Pending
from learnpolicy.flush.portion import Portion, Portions
from learnpolicy.flush.result import FlushResult, describe, http_status, publish
from learnpolicy.flush.saving import FactChange, Memory, change_of, save
from learnpolicy.flush.transcript import Transcript, Utterance, render

MAX_REJECTIONS = 3

_HARMLESS = [Utterance("user", "My favourite colour is green.")]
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
        self._pending = Pending()
        self._portions = Portions()
        self._owed = False
        """An earlier flush left messages behind, so the next runs even with fewer than `min_turns_to_flush`."""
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
    def _changing(self) -> Iterator[Pending]:
        """Lock the messages for a change, and then update the report's count of those that wait in RAM."""
        with self._lock:
            before = len(self._pending.messages)
            try:
                yield self._pending
            finally:
                if change := len(self._pending.messages) - before:
                    report.count_overdue(change)

    def _count_given_up(self, count: int, why: str) -> None:
        if count:
            report.count_given_up(count)
            log.warning("%d messages will not be flushed: %s", count, why)

    def _abandon(self, why: str) -> None:
        with self._changing() as pending:
            self._count_given_up(len(pending.messages) if pending.has_user_messages else 0, why)
            pending.clear()

    def _drop_erased(self) -> None:
        """Drop the messages if their person has been erased since the last check."""
        with self._changing() as pending:
            before = self._erasures
            tokens: frozenset[bytes] = getattr(self._memory, "erasure_tokens", frozenset)()
            if before is not None and tokens - before:
                pending.clear()
            self._erasures = tokens.union(before or ())

    def _is_withdrawn(self, portion: Portion) -> bool:
        self._drop_erased()
        return any(message.removed for message in portion.messages)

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
            self._drop_erased()
        with self._changing() as pending:
            try:
                new = [turn._replace(at=min(turn.at or now, now)) for turn in self._offers.new_among(list(messages))]
            except (AttributeError, TypeError):
                return FlushResult(True, False, "error", detail="messages must be mappings, with a role and content")
            pending.add(new)
            self._count_given_up(pending.trim(), "too much is waiting")
        return self._begin(config, started, loop)

    def _begin(
        self, config: FlushConfig, started: float, loop: asyncio.AbstractEventLoop | None = None
    ) -> Attempt | FlushResult:
        with self._lock:
            waiting = list(self._pending.messages)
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
                if attempt.asking and (isinstance(error, MalformedReply) or http_status(error) in (400, 413, 422)):
                    with contextlib.suppress(Exception):
                        self._after_rejection(attempt, attempt.asking[0])
                attempt.end("error", describe(error))

    def _after_rejection(self, attempt: Attempt, portion: Portion) -> None:
        """Send less the next time. In the end, give up an exchange that is rejected while a harmless one is not.

        A content filter may do that. If the exchange were kept, every later flush would fail too.
        """
        if not self._portions.shrink(portion):
            self._ask(attempt, render(_HARMLESS, 100).text, Staging(), lambda query, limit: ())
            self._portions.rejections += 1
            if self._portions.rejections >= MAX_REJECTIONS:
                self._give_up(portion, f"the model rejected them {MAX_REJECTIONS} times")
                self._portions.rejections = 0

    def _send_portions(self, attempt: Attempt) -> bool:
        """Flush until the messages, the tokens or the time are used up. Says whether the model was asked."""
        tokens, asked, was_cut_off = float(attempt.config.max_flush_tokens), False, False
        while True:
            self._drop_erased()
            waiting = [message for message in attempt.messages if not message.removed]
            if not waiting:
                return asked
            # Replies alone hold no facts. The question that one ends with stays with the message after it.
            if replies := list(takewhile(lambda message: message.turn.role != "user", waiting)):
                self._remove(Portion(replies, None, Transcript("", [], [])))
                continue
            portion = self._portions.next(waiting, int(tokens))
            if not portion.messages:
                return asked
            started, asked = time.monotonic(), True
            try:
                self._send(attempt, portion)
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

    def _send(self, attempt: Attempt, portion: Portion) -> None:
        """Ask the model, and save what it gives. The facts that it gave before a fault are saved too."""
        assert self._memory is not None
        staging, habits = Staging(), getattr(self._model, "habits", self._habits)
        if hasattr(self._memory, "revise"):
            most = attempt.config.max_flush_tokens
            tokens = min(habits.known_tokens, max(most / 2, most - portion.tokens))
            staging.known = known.bearing_on(portion.transcript.included, self._memory.search, tokens)
        attempt.asking = (portion, time.monotonic())
        try:
            self._ask(attempt, portion.transcript.text, staging, self._memory.search)
            attempt.asking = None
        finally:
            if staging.facts or not attempt.asking:
                self._commit(attempt, portion, staging)

    def _ask(
        self, attempt: Attempt, transcript: str, staging: Staging, search: Callable[[str, int], Iterable[str]]
    ) -> None:
        gather_facts(
            transcript,
            staging,
            model=lambda request: attempt.counted(attempt.resolve(self._model(request))),
            search=search,
            llm=attempt.config.llm,
            guard=attempt.guard,
            habits=getattr(self._model, "habits", self._habits),
        )

    def _commit(self, attempt: Attempt, portion: Portion, staging: Staging) -> None:
        assert self._memory is not None
        if not self._committing.acquire(timeout=attempt.guard.remaining()):
            raise TimeoutError
        try:
            if self._is_withdrawn(portion):
                return
            stored = save(self._change(staging, portion, whole=not attempt.asking), self._memory, attempt.guard)
            if self._is_withdrawn(portion):
                return
            with attempt.keeping(stored, staging.refused):
                if not attempt.asking:
                    self._remove(portion)
                    self._portions.rejections = 0
        finally:
            attempt.guard.settle()
            self._committing.release()

    def _change(self, staging: Staging, portion: Portion, *, whole: bool) -> FactChange:
        said = [turn for turn in portion.transcript.included if turn.role == "user"]
        through = portion.messages[-1].turn.id if whole and portion.rest is None else ""
        change = change_of(staging, said, through, self._last_said)
        self._last_said = max([self._last_said, *(fact.said_at for fact in change.facts)])
        return change

    def _remove(self, portion: Portion) -> None:
        with self._changing() as pending:
            if portion.rest is None:
                pending.remove(portion.messages)
            else:
                pending.shorten(portion.messages[0], portion.rest)

    def _give_up(self, portion: Portion, why: str) -> None:
        self._remove(portion)
        self._count_given_up(len(portion.messages), why)

    def _end(self, attempt: Attempt) -> FlushResult:
        attempt.time_out()
        result = attempt.outcome.result()
        if (asking := attempt.asking) and result.reason == "timeout":
            portion, since = asking
            if time.monotonic() - since > attempt.config.timeout_seconds / 2:
                self._portions.shrink(portion)
        self._owed = not all(message.removed for message in attempt.messages)
        return publish(result)
