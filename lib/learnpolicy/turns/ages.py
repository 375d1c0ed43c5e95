"""Which of a conversation's messages age together. A pod and a Job must agree on it."""

from __future__ import annotations

from collections.abc import Iterable

from learnpolicy.retention import NEVER, parse_time


def turn_times(messages: Iterable[tuple[object, object]]) -> list[float]:
    """Given each message's role and time, the time of its turn.

    A turn is a user's message and all that follows before the next. It is as old as its newest message, so a tool call
    never goes without its result. One with a time that cannot be read does not age.
    """
    times: list[float] = []
    length, newest = 0, 0.0
    for role, timestamp in messages:
        if role == "user":
            times += [newest] * length
            length, newest = 0, 0.0
        seconds = parse_time(timestamp)
        length, newest = length + 1, max(newest, NEVER if seconds is None else seconds)
    return times + [newest] * length
