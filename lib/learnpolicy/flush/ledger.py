"""Which messages of one conversation have been offered, and which of them still wait to be flushed.

Callers differ. Some offer the whole old part of a conversation again on every turn; others drop it after compacting,
so that whatever was not flushed then is never offered again. The ledger makes both come out the same.
"""

from __future__ import annotations

import bisect
import hashlib
import logging
import threading

from learnpolicy.flush.transcript import Turn

MAX_REMEMBERED = 100_000
MAX_WAITING_CHARACTERS = 4_000_000

_DIGEST = 12
_QUESTION_MARKS = "?\uff1f\u061f"
_QUESTION_LENGTH = 200

log = logging.getLogger("learnpolicy.flush")


class Ledger:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen = b""
        self._question = ""
        self._waiting: list[Turn] = []
        self._owed = False

    def take(self, offered: list[Turn], minimum: int) -> tuple[list[Turn], int]:
        """Add what is new in `offered`, and take all that waits, unless that is too little. Also says how many wait."""
        digests = b"".join(_digest(turn) for turn in offered)
        with self._lock:
            for turn in offered[self._note(digests) :]:
                self._waiting.append(turn._replace(question=self._question if turn.role == "user" else ""))
                ending = turn.text[-_QUESTION_LENGTH:]
                asks = turn.role == "assistant" and any(mark in ending for mark in _QUESTION_MARKS)
                self._question = ending if asks else ""
            count = len(self._waiting)
            if count < minimum and not self._owed:
                self._trim()
                return [], count
            taken, self._waiting, self._owed = self._waiting, [], False
            return taken, count

    def put_back(self, turns: list[Turn]) -> None:
        """These go first in the next flush, however few they are."""
        if turns:
            with self._lock:
                self._waiting[:0] = turns
                self._owed = True
                self._trim()

    def _note(self, digests: bytes) -> int:
        """Remember a run of messages, and say how many at its start were offered before.

        Runs are compared, and not single messages, because a second "Yes." is a new message.
        """
        lengths = range(_DIGEST, len(digests) + 1, _DIGEST)
        known = bisect.bisect(lengths, False, key=lambda length: digests[:length] not in self._seen)
        run, new = digests[: known * _DIGEST], digests[known * _DIGEST :]
        if known == 1 and not self._seen.endswith(run) and not self._seen.startswith(run):
            known, run, new = 0, b"", digests
        if new:
            seen = self._seen[: self._seen.rfind(run) + len(run)] + new
            self._seen = seen[-max(MAX_REMEMBERED * _DIGEST, len(digests)) :]
        return known

    def _trim(self) -> None:
        excess = sum(len(turn.text) for turn in self._waiting) - MAX_WAITING_CHARACTERS
        dropped = 0
        while excess > 0:
            excess -= len(self._waiting[dropped].text)
            dropped += 1
        if dropped:
            del self._waiting[:dropped]
            log.warning("Over %d characters wait to be flushed; giving up on the oldest", MAX_WAITING_CHARACTERS)


def _digest(turn: Turn) -> bytes:
    return hashlib.blake2b(f"{turn.role}:{turn.text}".encode(), digest_size=_DIGEST).digest()
