"""One flush of one backlog. A message leaves the backlog only after its facts are saved."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Iterator, Mapping
from typing import Any

from learnpolicy.flush import FlushConfig, Flusher, FlushResult
from learnpolicy.flush.pending import Pending
from learnpolicy.flush.portion import Portion, Portions
from learnpolicy.flush.result import describe, publish
from learnpolicy.flush.transcript import Utterance
from learnpolicy.lock import LockTimeout
from learnpolicy.store.records import Record
from learnpolicy.turns.backlog import Backlog, is_erased
from learnpolicy.turns.backlog_file import turn_of
from learnpolicy.turns.route import PersonsMemory, Route

_NOTHING = FlushResult(False, False, "empty")


def drain(
    backlog: Backlog, route: Route, owner: Mapping[str, Any], config: FlushConfig, portions: Portions
) -> tuple[FlushResult | None, bool]:
    """Returns the result, or None if another process is flushing it, and whether messages that it saw are left."""
    try:
        held = backlog.flushing()
    except LockTimeout:
        return None, True
    with held:
        try:
            if not (messages := backlog.read()):
                backlog.edit(list)  # It may hold a line that a kill cut short.
                return _NOTHING, False
            memory = route.open(owner or {"user_id": messages[0]["user"]})
            return _Drain(backlog, route, memory, portions).run(messages, config)
        except Exception as error:
            return publish(FlushResult(True, False, "error", detail=describe(error))), True


class _Drain(Flusher):
    def __init__(self, backlog: Backlog, route: Route, memory: PersonsMemory, portions: Portions) -> None:
        super().__init__(route.model, memory)
        self._backlog, self._own, self._portions = backlog, memory, portions

    def run(self, messages: list[Record], config: FlushConfig) -> tuple[FlushResult, bool]:
        # A kill may have come between saving a portion's facts and taking it out.
        bookmarks = self._own.bookmarks()
        saved = max((at + 1 for at, message in enumerate(messages) if message["id"] in bookmarks), default=0)
        if saved:
            self._backlog.remove({message["id"] for message in messages[:saved]})
        self._pending.add(
            Utterance(each["role"], each["text"], str(each.get("asked", "")), each["at"], each["id"], turn_of(each))
            for each in messages[saved:]
        )
        return self._finish(self._begin(config, time.monotonic())), bool(self._pending.messages)

    @contextlib.contextmanager
    def _changing(self) -> Iterator[Pending]:
        """These are copies, which the end of the process would not lose."""
        with self._lock:
            yield self._pending

    def _drop_erased(self) -> None:
        """Also drops what has been taken out of the backlog, as by a Job or a program that wipes its memory."""
        tokens, messages = self._own.erasure_tokens(), self._backlog.read()
        if erased := {message["id"] for message in messages if is_erased(message, tokens)}:
            self._backlog.remove(erased)
        present = {message["id"] for message in messages} - erased
        with self._changing() as pending:
            pending.remove([message for message in pending.messages if message.turn.id not in present])

    def _remove(self, portion: Portion) -> None:
        self._backlog.remove(
            {message.turn.id for message in portion.messages}, portion.rest.text if portion.rest else ""
        )
        super()._remove(portion)

    def _give_up(self, portion: Portion, why: str) -> None:
        ids = {message.turn.id for message in portion.messages}
        self._backlog.give_up(ids, why, rest=portion.rest.text if portion.rest else "")
        super()._remove(portion)
