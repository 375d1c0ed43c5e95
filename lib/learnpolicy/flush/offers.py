"""Which messages of one conversation have been offered to a flush before.

Callers differ. Some offer the whole old part of a conversation again on every turn; others drop it after compacting.
"""

from __future__ import annotations

import bisect
import hashlib

from learnpolicy.flush.transcript import Turn

MAX_REMEMBERED = 100_000

_DIGEST = 12


class Offers:
    def __init__(self) -> None:
        self._seen = b""

    def new_among(self, offered: list[Turn]) -> list[Turn]:
        """Remember a run of messages, and leave out those at its start that were offered before.

        Runs are compared, and not single messages, because a second "Yes." is a new message.
        """
        digests = b"".join(map(_digest, offered))
        lengths = range(_DIGEST, len(digests) + 1, _DIGEST)
        known = bisect.bisect(lengths, False, key=lambda length: digests[:length] not in self._seen)
        run, new = digests[: known * _DIGEST], digests[known * _DIGEST :]
        if known == 1 and not self._seen.endswith(run) and not self._seen.startswith(run):
            known, run, new = 0, b"", digests
        if new:
            seen = self._seen[: self._seen.rfind(run) + len(run)] + new
            self._seen = seen[-max(MAX_REMEMBERED * _DIGEST, len(digests)) :]
        return offered[known:]


def _digest(turn: Turn) -> bytes:
    return hashlib.blake2b(f"{turn.role}:{turn.text}".encode(), digest_size=_DIGEST).digest()
