"""Watches one person's turns arrive, and flushes them in the background when they leave the prompt or are about to."""

from __future__ import annotations

import contextlib
import contextvars
import dataclasses
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

from learnpolicy import report
from learnpolicy.flush.backlog import ENDED, Waiting
from learnpolicy.flush.config import FlushConfig, resolve
from learnpolicy.flush.flusher import Flusher, Model
from learnpolicy.flush.saving import Memory, bookmark
from learnpolicy.flush.transcript import Turn

ENDED_AFTER = 60.0
"""How long the messages of a conversation that has ended wait, so that those of several short ones share a flush."""
FIRST_RETRY, LAST_RETRY = 30.0, 900.0
MAX_RECOGNISED = 5000


class Conversation(NamedTuple):
    """One agent's talk with the person."""

    number: int
    began: float


class Watch(Flusher):
    def __init__(self, model: Model, memory: Memory) -> None:
        super().__init__(model, memory)
        self.config = FlushConfig()
        self.due_at: float | None = None
        """When to flush even if the person says nothing more, by the monotonic clock."""
        self.failures = 0
        """Flushes that have failed since the last that completed."""
        self.running: Future[None] | None = None
        self._recognised: dict[int, None] = {}
        self._last_window = (ENDED, 0.0, 0)
        """Its conversation, its time, and the number of user messages in it."""

    @property
    def size(self) -> int:
        """Roughly the bytes that it takes."""
        return self._backlog.characters + 250 * len(self._backlog.messages) + 100 * len(self._recognised)

    @property
    def has_user_messages(self) -> bool:
        return self._backlog.has_user_messages

    @property
    def is_overdue(self) -> bool:
        return bool(self._backlog.overdue)

    def use(self, model: Model, memory: Memory, config: FlushConfig) -> None:
        """Flush through the newest agent's client and memory: an older one's may have been closed."""
        self._model, self._memory, self.config = model, memory, config
        self.heed_erasures()

    def heed_erasures(self) -> None:
        with contextlib.suppress(OSError):  # A flush looks again before it writes, and reports the fault.
            self._heed_erasures()

    def add(self, role: str, text: str, conversation: Conversation) -> Waiting | None:
        with self._lock:
            self._add([Turn(role, text, at=time.time())], conversation)
            return self._backlog.messages[-1] if self._backlog.messages else None

    def take_back(self, message: Waiting) -> None:
        with self._changing() as backlog:
            backlog.remove([message])

    def _add(self, turns: Sequence[Turn], conversation: Conversation) -> None:
        with self._changing() as backlog:
            self._give_up(backlog.add(turns, conversation.number), "too much is waiting")
            self.recognise([turn.text for turn in turns if turn.role == "user"])

    def recognise(self, texts: Sequence[str]) -> None:
        """Remember user messages as a history will show them, so that `adopt` does not take them for new."""
        with self._lock:
            self._recognised.update(dict.fromkeys(map(hash, texts)))
            if len(self._recognised) > MAX_RECOGNISED:
                self._recognised = dict.fromkeys(list(self._recognised)[-MAX_RECOGNISED // 2 :])

    def adopt(self, history: Sequence[Turn], conversation: Conversation) -> None:
        """Add the end of a history that this process did not see arrive, such as a session saved by an earlier pod.

        Nothing is adopted for a person who was ever erased: the history may be older than the erasure.
        """
        asked = [at for at, turn in enumerate(history) if turn.role == "user"]
        known = max((at for at in asked if hash(history[at].text) in self._recognised), default=-1)
        if not asked or known == asked[-1] or self._erasures:
            return
        saved_through = ""
        with contextlib.suppress(Exception):  # Without a bookmark the whole history is flushed, which loses nothing.
            saved_through = getattr(self._memory, "saved_through", str)()
        saved = next((at for at in asked if saved_through and bookmark(history[at].text) == saved_through), -1)
        start = next((at for at in asked if at > max(known, saved)), len(history))
        self._add([turn._replace(at=time.time()) for turn in history[start:]], conversation)
        self.recognise([history[asked[-1]].text])

    def begin_turn(self, window: Sequence[str], conversation: Conversation) -> tuple[bool, int | None]:
        """Compare what waits with the user messages that a turn starts with.

        Returns whether any has left, and, if the window has stopped growing, how many messages it has room for.
        """
        with self._changing() as backlog:
            # Messages from before this agent was made belong to an earlier agent. If this one has a history, it
            # continues that conversation. If not, that conversation has ended.
            successor = conversation.number if window else ENDED
            if backlog.hand_over(conversation.began, conversation.number, successor) and not window:
                self.due_at = self.due_at or time.monotonic() + ENDED_AFTER
            number, at, count = self._last_window
            is_full = (number == conversation.number or at < conversation.began) and 0 < len(window) <= count
            self._last_window = (conversation.number, time.time(), len(window))
            return backlog.compare(window, conversation.number), len(window) if is_full else None

    def has_left(self, window: Sequence[str], conversation: Conversation) -> bool:
        with self._changing() as backlog:
            return backlog.compare(window, conversation.number)

    def will_leave(self, room: int, conversation: Conversation) -> bool:
        """Whether a next prompt with room for so many user messages would lack one that waits."""
        with self._lock:
            return len(self._backlog.in_prompt(conversation.number)) > room

    def start(self, *, until: float | None = None) -> Future[None]:
        """Flush in the background, unless that is under way.

        With `until`, a time of the monotonic clock, the minimum does not apply and no request outlasts that time.
        """
        with self._lock:
            if self.running:
                return self.running
            running: Future[None] = Future()
            running.set_running_or_notify_cancel()  # So that no waiter can cancel it.
            self.running, arguments = running, (self._drain, list(self._backlog.messages), until, running)
        try:
            threading.Thread(target=contextvars.copy_context().run, args=arguments, name="flush", daemon=True).start()
        except RuntimeError:  # Python starts no thread once it is exiting.
            arguments[0](*arguments[1:])
        return running

    def _drain(self, wanted: list[Waiting], until: float | None, running: Future[None]) -> None:
        """Flush until these messages are saved, with any that become overdue meanwhile, or until a flush fails."""
        try:
            while config := self._config_until(until):
                result = self._finish(self._begin(config, time.monotonic()))
                if result.attempted:
                    self.failures = 0 if result.completed else self.failures + 1
                    report.note_failing(id(self), (result.reason, result.detail) if self.failures else None)
                with self._lock:
                    if not result.completed or not (self.is_overdue or any(not each.removed for each in wanted)):
                        self.running = None  # Under the lock, so that a newly overdue message is not missed.
                        break
        finally:
            with self._lock:
                if self.running is running:
                    self.running = None
                delay = min(FIRST_RETRY * 2 ** min(self.failures - 1, 10), LAST_RETRY)
                self.due_at = time.monotonic() + delay if self.failures and self.has_user_messages else None
                if not self.has_user_messages:
                    report.note_failing(id(self), None)
            running.set_result(None)

    def _config_until(self, until: float | None) -> FlushConfig | None:
        config = resolve(self.config)
        if not config.enabled:
            with self._changing() as backlog:
                backlog.clear()
            return None
        if until is None:
            return config
        seconds = min(config.timeout_seconds, until - time.monotonic())
        return dataclasses.replace(config, timeout_seconds=seconds, min_turns_to_flush=1) if seconds > 0 else None

    def abandon(self, why: str) -> None:
        self._abandon(why)
        report.note_failing(id(self), None)
