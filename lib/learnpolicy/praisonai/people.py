"""Whom an agent is serving, and where that person's own memory is."""

from __future__ import annotations

import logging
import sys
import threading
import time
import weakref
from collections import OrderedDict
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from learnpolicy import report
from learnpolicy.flush import Flusher
from learnpolicy.flush.watch import Conversation, Watch
from learnpolicy.praisonai.backends import Backend, backend_of

MAX_OPEN_MEMORIES = 32

log = logging.getLogger("learnpolicy")


class Speaker(NamedTuple):
    """The person in PraisonAI's SessionContext."""

    id: str
    """As `learnpolicy erase --user` takes it. Empty if nobody is named."""
    private: bool
    """Nobody else reads this chat."""
    label: str = ""
    """What a bot puts before their words in a group's history."""


def speaker() -> Speaker:
    module = sys.modules.get("praisonaiagents.session.context")
    if module is None or not hasattr(module, "get_session_context"):
        return Speaker("", True)
    context = module.get_session_context()
    user, unified = str(context.user_id or ""), str(context.unified_user_id or "")
    # Bots fill in unified_user_id even when they have no resolver, and then two platforms could give the same.
    if not unified or unified == user:
        unified = f"{context.platform}:{user}" if context.platform and user else user
    private = not context.chat_id or getattr(getattr(context, "origin", None), "chat_type", "") == "direct"
    return Speaker(unified, private, " ".join(str(context.user_name or user).split()))


_numbers = count(1)


@dataclass
class Seen:
    """What has been seen of one agent."""

    conversation: Conversation = field(default_factory=lambda: Conversation(next(_numbers), time.time()))
    has_generated_id: bool = False
    has_spoken: bool = False
    serves_named: bool = False
    """It has served somebody other than its memory's user, so what is in that memory may be anybody's."""
    swaps_nameless: bool = False
    """Its history has been swapped with nobody named."""
    history_given_for: str | None = None
    """The person who was named when its history was last set from outside, until the next turn begins."""
    said: frozenset[int] = frozenset()
    """The hashes of the user messages in its history when its last turn ended, if nobody was named."""
    turns_open: int = 0
    is_reported: bool = False
    flushers: dict[object, Flusher] = field(default_factory=dict)
    """For direct calls of the flush, by person."""
    watch: Watch | None = None
    """The Watch that its last turn used, if nobody was named."""
    _last_speaker: int | None = None
    _has_noted_sharing: bool = False

    def note_nameless_swap(self) -> None:
        """Give up the messages that wait. Flushed into the shared memory, their facts would be recalled for anybody."""
        self.swaps_nameless = True
        if self.watch:
            self.watch.abandon("the agent serves several people and names nobody")

    def note_speaker(self, person: str, *, shares_history: bool) -> None:
        """Warn, once, if a second person is shown the history of the first. Only the program can keep those apart."""
        if shares_history and self._last_speaker not in (None, hash(person)) and not self._has_noted_sharing:
            self._has_noted_sharing = True
            report.note("sharedHistories")
            log.warning("An agent shows one person's conversation to the next; give each person their own history")
        self._last_speaker = hash(person)


# By the agent's id: an agent need not be hashable, and anything set on it would follow it into a copy or a pickle.
_seen: dict[int, Seen] = {}


def seen_of(agent: Any) -> Seen:
    if id(agent) in _seen:
        return _seen[id(agent)]
    try:
        weakref.finalize(agent, _seen.pop, id(agent), None).atexit = False
    except TypeError:  # A stand-in such as a SimpleNamespace, whose end we would not learn of.
        return Seen()
    return _seen.setdefault(id(agent), Seen())


class Own(NamedTuple):
    memory: Any
    backend: Backend


def own_memory(agent: Any, who: Speaker) -> Own | None:
    """Where the speaker's facts belong. None, and reported, if they cannot be told or kept apart from others'."""
    memory, seen = agent._memory_instance, seen_of(agent)
    shared = backend_of(agent, memory)
    if who.id and who.id != shared.person:
        seen.serves_named = True
        if (own := _opened.get(memory, shared, who.id)) is not None:
            if seen.has_generated_id:  # A generated id no longer matters, since facts go to the named people.
                seen.has_generated_id = False
                report.note_agent(obstacle="", flush_enabled=False)
            return Own(own, type(shared)(own, {"user_id": who.id}))
    elif who.id or (who.private and not seen.swaps_nameless):
        return Own(memory, shared)
    if not seen.is_reported:
        seen.is_reported = True
        report.note_agent(obstacle="sharedAgent", flush_enabled=False)
    return None


class _Opened:
    """The memories of the people who spoke last. Opening one reads it whole."""

    def __init__(self) -> None:
        self._memories: OrderedDict[object, Any] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, memory: Any, shared: Backend, person: str) -> Any:
        key = (shared.key, person)
        with self._lock:
            own = self._memories.pop(key, None)
        if own is None:
            own = shared.memory_for(memory, person)
        if own is not None and own is not memory:
            with self._lock:
                self._memories[key] = own
                oldest = self._memories.popitem(last=False) if len(self._memories) > MAX_OPEN_MEMORIES else None
            del oldest  # Outside the lock: a memory closes its connections as it goes.
        return own


_opened = _Opened()
