"""Which messages of one conversation have been offered to a flush before.

Callers differ. Some offer the whole old part of a conversation again on every turn; others drop it after compacting.
"""

from __future__ import annotations

import bisect
import hashlib
from collections.abc import Mapping
from typing import Any

from learnpolicy.flush.transcript import Utterance, turns_of

MAX_REMEMBERED = 100_000

_DIGEST = 12


class Offers:
    def __init__(self) -> None:
        self._seen = b""
        self._first: object = None
        """The message that began the last offer with anything new in it."""

    def new_among(self, messages: list[Mapping[str, Any]]) -> list[Utterance]:
        """Remember a run of messages, and leave out those at its start that were offered before.

        Runs are compared, and not single messages, because a second "Yes." is a new message.
        """
        offered = turns_of(messages)
        digests = b"".join(map(_digest, offered))
        lengths = range(_DIGEST, len(digests) + 1, _DIGEST)
        known = bisect.bisect(lengths, False, key=lambda length: digests[:length] not in self._seen)
        run, new = digests[: known * _DIGEST], digests[known * _DIGEST :]
        is_chance = known == 1 and not self._seen.startswith(run)
        # The text matches an earlier run but the message objects are new, so the user has said it again.
        is_said_again = known and not new and messages[0] is not self._first
        if (is_chance or is_said_again) and not self._seen.endswith(run):
            known, run, new = 0, b"", digests
        if new:
            self._first = messages[0]
            seen = self._seen[: self._seen.rfind(run) + len(run)] + new
            self._seen = seen[-max(MAX_REMEMBERED * _DIGEST, len(digests)) :]
        return offered[known:]


def _digest(turn: Utterance) -> bytes:
    return hashlib.blake2b(f"{turn.role}:{turn.text}".encode(), digest_size=_DIGEST).digest()
