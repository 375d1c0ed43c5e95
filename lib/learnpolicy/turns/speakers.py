"""Who has said what in a history that is in RAM, so that an erasure takes out their turns and nobody else's."""

from __future__ import annotations

import threading
import time
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from learnpolicy import erasures

MAX_SPEAKERS = 10_000
_SETTLED_NANOSECONDS = 2 * 10**9
"""Two changes of a directory that are closer than this may leave it with the same time."""


def digest_of(message: Any) -> int:
    return hash(str(message.get("content")) if isinstance(message, Mapping) else None)


def role_of(message: Any) -> Any:
    return message.get("role") if isinstance(message, Mapping) else None


def without(messages: Iterable[Any], erased: Collection[int]) -> list[bool]:
    """Whether each message stays. A turn goes or stays whole, with its user message. A summary goes by itself."""
    stays: list[bool] = []
    turn_stays = None
    for message in messages:
        own = digest_of(message) not in erased
        turn_stays = own if role_of(message) == "user" else turn_stays
        stays.append(own if turn_stays is None or role_of(message) == "system" else turn_stays)
    return stays


@dataclass
class _Speaker:
    tokens: frozenset[bytes]
    said: set[int] = field(default_factory=set)


class Speakers:
    """Each is known by their user key."""

    def __init__(self) -> None:
        self._speakers: dict[str, _Speaker] = {}
        self._stamps: frozenset[int] | None = None
        self._lock = threading.Lock()

    def erased(
        self,
        key: str,
        directories: Collection[str],
        *,
        is_swapped: bool,
        more: frozenset[bytes] = frozenset(),
        is_settled: bool = True,
    ) -> set[int]:
        """The digests of what was said before an erasure. `key` is speaking, and has `more` tokens elsewhere.

        A history that `is_swapped` in for each turn holds only that speaker's messages, as the program has kept them.
        Unless `is_settled`, a turn is under way, and the next call also gives what that turn adds.
        """
        found: set[int] = set()
        with self._lock:
            keys = [key]
            if not is_swapped and self._speakers.keys() - {key}:
                stamps = erasures.stamps(directories)
                keys += self._speakers if stamps != self._stamps else ()
                is_recent = any(abs(time.time_ns() - stamp) < _SETTLED_NANOSECONDS for stamp in stamps)
                self._stamps = None if is_recent or not is_settled else stamps
            for each in dict.fromkeys(keys):
                tokens = _tokens(each, directories, is_swapped) | (more if each == key else frozenset())
                speaker = self._speakers.setdefault(each, _Speaker(tokens))
                if tokens - speaker.tokens:
                    found |= speaker.said
                    if is_settled:
                        speaker.tokens, speaker.said = speaker.tokens | tokens, set()
        return found

    def load(self, owners: Mapping[int, str], directories: Collection[str]) -> None:
        """A saved session is being loaded. `owners` has the user key of each message that has one, by its digest."""
        with self._lock:
            for digest, key in owners.items():
                if key not in self._speakers:
                    self._speakers[key] = _Speaker(_tokens(key, directories, False))
                self._speakers[key].said.add(digest)

    def note(
        self, key: str, messages: Collection[Any], before: Collection[int], *, is_swapped: bool, is_private: bool
    ) -> None:
        """A turn has ended. `before` are the digests of the history as it began. A group's has others' turns too."""
        present = set(map(digest_of, messages))
        with self._lock:
            speaker = self._speakers.pop(key, None)
            others = {} if is_swapped else self._speakers
            theirs = {digest for other in others.values() for digest in other.said}
            summaries = {digest_of(each) for each in messages if role_of(each) == "system"}.difference(before)
            for name, other in list(others.items()):
                other.said = (other.said & present) | summaries
                if not other.said:
                    del others[name]
            if speaker:
                last = [digest_of(each) for each in messages if role_of(each) == "user"][-1:]
                new = present if is_private and not others else present.difference(before) - theirs
                speaker.said = (speaker.said & present).union(new, last)
                self._speakers[key] = speaker
            if len(self._speakers) > MAX_SPEAKERS and is_swapped:
                del self._speakers[next(iter(self._speakers))]


def _tokens(key: str, directories: Collection[str], is_swapped: bool) -> frozenset[bytes]:
    """A swapped history is saved whole, so dropping it after a prune would destroy what was said since the erasure."""
    return erasures.tokens_named(directories, key, *([] if is_swapped else [key + erasures.AGAIN]))
