"""What the running code is part of: a request, an occasion, a turn. Each of them ends, whatever still refers to it.

An *occasion* is one thing that a person said, with all the turns that work on it: a request, a WebSocket message, or
the run of a team or a flow. Only its first turn is the person's words.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from learnpolicy.policy import Identity

_claiming = threading.Lock()


class Occasion:
    is_open = True
    words = ""
    """What the person said, if the first turn's prompt has more than that."""
    _speakers: tuple[object, ...] = ()

    def claim(self, speaker: object) -> bool:
        """Whether this is the speaker's first turn. A bot's request may bring several people's messages."""
        with _claiming:
            is_first = not any(each is speaker for each in self._speakers)
            self._speakers += (speaker,) * is_first
        return is_first

    def release(self, speaker: object) -> None:
        """The first turn has failed, so one that tries again is the first."""
        with _claiming:
            self._speakers = tuple(each for each in self._speakers if each is not speaker)

    def begin_again(self) -> None:
        self._speakers, self.words = (), ""


class Request(Occasion):
    taken: tuple[int, ...] = ()
    """The ids of the latest items that it has taken from queues."""

    @property
    def origin(self) -> Request:
        """The request that it came with, if it is a message."""
        return self

    def named(self, identity: Identity) -> str:
        """The id that it gives in the place that the policy names, or ""."""
        return ""


class HandedOn(Request):
    """A request's message, which somebody else works on."""

    def __init__(self, request: Request, identity: Identity) -> None:
        self._identity, self._named = identity, request.named(identity)

    def named(self, identity: Identity) -> str:
        return self._named if identity == self._identity else ""


class Scope(NamedTuple):
    request: Request | None = None
    run: Any = None
    """The occasion of a team or a flow."""
    turn: Any = None


NOWHERE = Scope()
current: contextvars.ContextVar[Scope] = contextvars.ContextVar("learnpolicy_scope", default=NOWHERE)


def request() -> Request | None:
    found = current.get().request
    return found if found and found.origin.is_open else None


def occasion() -> Occasion | None:
    run = current.get().run
    return request() or (run if run and run.is_open else None)


@contextlib.contextmanager
def within(scope: Scope) -> Iterator[None]:
    token = current.set(scope)
    try:
        yield
    finally:
        leave(token)


def leave(token: contextvars.Token[Scope]) -> None:
    with contextlib.suppress(ValueError):  # An abandoned coroutine is closed in another context.
        current.reset(token)
