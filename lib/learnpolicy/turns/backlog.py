"""One person's messages that wait for a flush: on the volume, or in RAM where that cannot be written."""

from __future__ import annotations

import contextlib
import logging
import os
import threading
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from learnpolicy import lock, report
from learnpolicy.fact import FORGOTTEN, Fact
from learnpolicy.flush.result import describe
from learnpolicy.flush.transcript import Utterance
from learnpolicy.store.public import is_held
from learnpolicy.store.records import Record
from learnpolicy.turns.backlog_file import BacklogFile, turn_of

MAX_BYTES = 4 << 20
MAX_CHARACTERS_IN_RAM = 16 << 20
"""For the whole process."""
PATIENCE = 0.5
"""How long a turn waits for the file's lock, which others hold only to write the file."""

_RECORD_CHARACTERS = 500

log = logging.getLogger("learnpolicy.flush")


class _InRam:
    def __init__(self) -> None:
        self.messages: dict[Path, list[Record]] = {}
        self.characters = 0
        self.lock = threading.RLock()

    def replace(self, path: Path, messages: list[Record]) -> None:
        before = self.messages.pop(path, [])
        if messages:
            self.messages[path] = messages
        self.characters += _size(messages) - _size(before)
        report.count_overdue(len(messages) - len(before))


_in_ram = _InRam()
os.register_at_fork(after_in_child=_in_ram.__init__)  # type: ignore[misc]


def _size(messages: Iterable[Record]) -> int:
    return sum(len(message["text"].encode()) + _RECORD_CHARACTERS for message in messages)


def records(turns: Iterable[Utterance], user: str, erasures: frozenset[bytes]) -> list[Record]:
    whose = {"user": user, "erasures": _names(erasures)}
    return [
        {"role": turn.role, "id": os.urandom(8).hex(), "at": turn.at, **whose, "text": turn.text}
        | ({"asked": turn.question} if turn.question else {})
        for turn in turns
    ]


def is_erased(message: Record, erasures: frozenset[bytes]) -> bool:
    """Whether its person has been erased since they said it."""
    return any(name not in message["erasures"] for name in _names(erasures))


def _names(erasures: frozenset[bytes]) -> list[str]:
    return sorted(token.decode("latin-1") for token in erasures)


class Backlog:
    def __init__(self, file: BacklogFile) -> None:
        self.file = file
        self._is_on_volume = True

    def read(self) -> list[Record]:
        saved, unsaved = self.file.read() if self._is_on_volume else [], _in_ram.messages.get(self.file.path)
        return sorted(saved + unsaved, key=lambda message: message["at"]) if unsaved else saved

    def latest_said(self, count: int, within_bytes: int) -> list[Record]:
        unsaved = [message for message in _in_ram.messages.get(self.file.path, ()) if message["role"] == "user"]
        try:
            return (self.file.latest_said(count, within_bytes) + unsaved)[-count:]
        except OSError:
            return unsaved[-count:]

    def append(self, messages: Sequence[Record]) -> int:
        """Returns about how many bytes wait."""
        try:
            size = self.file.append(messages, PATIENCE)
        except OSError as error:
            return self._keep_in_ram(messages, error)
        if size > MAX_BYTES:
            with contextlib.suppress(OSError):  # The next turn tries again.
                waiting, room = self.file.read(), MAX_BYTES * 3 // 4
                while waiting and (room := room - _size(waiting[-1:])) >= 0:
                    waiting.pop()
                self.give_up({message["id"] for message in waiting}, "too much is waiting", patience=PATIENCE)
        return size

    def _keep_in_ram(self, messages: Sequence[Record], error: OSError) -> int:
        with _in_ram.lock:
            waiting = [*_in_ram.messages.get(self.file.path, ()), *messages]
            if not _in_ram.characters:
                log.warning("learnpolicy cannot write a backlog, and keeps it in RAM: %s", describe(error))
            report.note("backlogInMemory")
            if _in_ram.characters + _size(messages) > MAX_CHARACTERS_IN_RAM:
                _count_given_up(len(messages), "too much is waiting in RAM")
            else:
                _in_ram.replace(self.file.path, waiting)
        return _size(waiting)

    def edit(self, change: Callable[[list[Record]], list[Record]], patience: float = lock.TIMEOUT) -> None:
        with _in_ram.lock:
            if unsaved := _in_ram.messages.get(self.file.path):
                _in_ram.replace(self.file.path, change(unsaved))
        if self._is_on_volume:
            self.file.edit(change, patience)

    def remove(self, ids: set[str], rest: str = "") -> None:
        """With `rest`, only the start of a long message has been dealt with, and that is what is left of it."""
        self.edit(lambda messages: _without(messages, ids, rest))

    def give_up(self, ids: set[str] | None, why: str, *, rest: str = "", patience: float = lock.TIMEOUT) -> None:
        _count_given_up(self._evict(ids, "cap", rest, patience), why)

    def wipe(self) -> None:
        self._evict(None, "deleted", "", lock.TIMEOUT)

    def forget(self, facts: Iterable[Fact], patience: float) -> None:
        """Take out the turns that these facts rest on. A later turn with the same words, such as "Yes.", is another."""
        latest = {turn: fact.said_at for fact in facts for turn in fact.turn.split()}
        ids, is_leaving = set(), False
        for message in self.read():
            if message["role"] == "user":
                is_leaving = message["at"] <= latest.get(turn_of(message), -1)
            if is_leaving:
                ids.add(message["id"])
        if ids:
            self._evict(ids, FORGOTTEN, "", patience)

    def _evict(self, ids: set[str] | None, reason: str, rest: str, patience: float) -> int:
        """Take out these messages, or all. If forgotten or held, they first go where a Job archives them."""
        counts = []

        def change(messages: list[Record]) -> list[Record]:
            leaving = [message for message in messages if ids is None or message["id"] in ids]
            if leaving and (reason == FORGOTTEN or is_held(self.file.data)):
                self.file.evicted.append([{**message, "reason": reason} for message in leaving], patience, sync=True)
            counts.append(len(leaving))
            return [] if ids is None else _without(messages, ids, rest)

        self.edit(change, patience)
        return sum(counts)

    def flushing(self) -> contextlib.ExitStack:
        """Keep other processes from flushing it, or raise LockTimeout. If that cannot be done, see only the RAM."""
        held = contextlib.ExitStack()
        try:
            held.enter_context(self.file.flushing())
        except lock.LockTimeout:
            raise
        except OSError:
            self._is_on_volume = False
        return held


def _count_given_up(count: int, why: str) -> None:
    if count:
        report.count_given_up(count)
        log.warning("%d messages will not be flushed: %s", count, why)


def _without(messages: list[Record], ids: set[str], rest: str) -> list[Record]:
    shortened = ({**each, "text": rest, "part_of": turn_of(each)} if each["id"] in ids else each for each in messages)
    return [message for message in shortened if message["text"]]
