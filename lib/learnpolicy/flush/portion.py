"""How much of a backlog goes into one request. It shrinks after a request that was too much, and grows back."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from learnpolicy.flush.pending import Waiting
from learnpolicy.flush.transcript import Transcript, Utterance, day_of, estimate_tokens, render

_UNLIMITED = 1 << 30
_MARKUP_TOKENS = 20
# Short portions lose their context, so they go below 500 tokens only if the model's reply was cut off.
_LEAST_TOKENS, _LEAST_AFTER_CUT_OFF = 500, 28


@dataclass(frozen=True)
class Portion:
    messages: Sequence[Waiting]
    """Those that the transcript holds, the last perhaps only in part."""
    rest: Utterance | None
    """The part of the last message that did not fit, if it was cut."""
    transcript: Transcript

    @property
    def tokens(self) -> float:
        return estimate_tokens(self.transcript.text)


class Portions:
    def __init__(self) -> None:
        self._messages = self._tokens = _UNLIMITED
        self.rejections = 0
        """How often the smallest portion has been rejected while the model worked."""

    def next(self, waiting: Sequence[Waiting], max_tokens: int) -> Portion:
        """The oldest messages that fit. All are of one day, which is the date of the facts found in them."""
        day = day_of(waiting[0].turn.at)
        oldest = list(takewhile(lambda message: day_of(message.turn.at) == day, waiting[: self._messages]))
        transcript = render([message.turn for message in oldest], min(max_tokens, self._tokens))
        count = len(transcript.included)
        is_cut = count + len(transcript.left_out) > len(oldest)
        return Portion(oldest[:count], transcript.left_out[0] if is_cut else None, transcript)

    def shrink(self, failed: Portion, *, cut_off: bool = False) -> bool:
        """False if no smaller portion is worth trying."""
        if len(failed.messages) > 2:
            self._messages = max(2, len(failed.messages) // 4 * 2)
            return True
        least = _LEAST_AFTER_CUT_OFF if cut_off else _LEAST_TOKENS
        tokens = max(least, int(failed.tokens + _MARKUP_TOKENS) // 2)
        if tokens >= min(failed.tokens, self._tokens):
            return False
        self._tokens = tokens
        return True

    def grow(self) -> None:
        self._messages, self._tokens = min(self._messages * 2, _UNLIMITED), min(self._tokens * 2, _UNLIMITED)
