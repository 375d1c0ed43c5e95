"""What the running code is part of: a request, an occasion, a turn. Each of them ends, whatever still refers to it.

An *occasion* is one thing that a person said, with all the turns that work on it: a request, a WebSocket message, or
the run of a team or a flow. Only its first turn has the person's words, and each memory that it uses gets them once.
"""

from __future__ import annotations

import contextlib
import contextvars
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from learnpolicy.policy import IdentitySource

_claiming = threading.Lock()


@dataclass
class _Said:
    speaker: object
    words: str
    person: str = ""
    memories: set[str] = field(default_factory=set)


class Occasion:
    is_open = True
    words = ""
    """What the person said, if the first turn's prompt has more than that."""
    _said: tuple[_Said, ...] = ()

    def claim(self, speaker: object, message: str, person: str, memory: str) -> str:
        """The words that a turn is to add to this memory, or "". A bot's request may bring several speakers'."""
        with _claiming:
            said = next((each for each in self._said if each.speaker is speaker), None)
            if said is None:
                self._said += (said := _Said(speaker, self.words or message),)
            if not memory or memory in said.memories or said.person not in ("", person):
                return ""
            said.person = person
            said.memories.add(memory)
            return said.words

    def release(self, speaker: object, memory: str) -> None:
        """The turn that claimed the words has failed, so one that tries again gets them."""
        with _claiming:
            for said in self._said:
                if said.speaker is speaker:
                    said.memories.discard(memory)

    def begin_again(self) -> None:
        self._said, self.words = (), ""

    def spend(self) -> None:
        """The words have been claimed elsewhere."""
        self._said = (_Said(None, ""),)


class Request(Occasion):
    """By itself, one that names nobody."""

    is_part_of: Request | None = None

    def __init__(self) -> None:
        self.token = object()
        """Stands for it where it must not be kept alive."""
        self.histories: dict[int, Any] = {}
        """For its turns with nobody, by agent."""

    def named(self, identity: IdentitySource) -> str:
        """The id that it gives in the place that the policy names, or ""."""
        return ""

    def saying(self, words: str) -> Request:
        """The part of it that brought these words."""
        return self


class HandedOn(Request):
    """A request's message, which somebody else works on."""

    def __init__(self, request: Request, identity: IdentitySource) -> None:
        super().__init__()
        self._identity, self._named = identity, request.named(identity)

    def named(self, identity: IdentitySource) -> str:
        return self._named if identity == self._identity else ""


class Scope(NamedTuple):
    request: Request | None = None
    run: Any = None
    """The occasion of a team or a flow."""
    turn: Any = None

    def saying(self, words: object) -> Scope:
        is_first = self.request and isinstance(words, str) and not (self.run or self.turn)
        return self._replace(request=self.request.saying(str(words))) if self.request and is_first else self


NOWHERE = Scope()
current: contextvars.ContextVar[Scope] = contextvars.ContextVar("learnpolicy_scope", default=NOWHERE)


def request() -> Request | None:
    found = current.get().request
    return found if found and (found.is_part_of or found).is_open else None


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
    try:  # noqa: SIM105  Every request comes here, and `suppress` is slower.
        current.reset(token)
    except ValueError:  # An abandoned coroutine is closed in another context.
        pass
