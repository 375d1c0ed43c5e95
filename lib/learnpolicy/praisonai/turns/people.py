"""Whom an agent is serving, by the evidence that PraisonAI gives, and whom a record that is written now belongs to."""

from __future__ import annotations

import contextlib
import logging
import sys
import weakref
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from learnpolicy import owners, policy, report
from learnpolicy.flush import Flusher
from learnpolicy.praisonai.memories.backends import user_of
from learnpolicy.turns import person, scope
from learnpolicy.turns.person import NOBODY, Person

log = logging.getLogger("learnpolicy")


@dataclass
class Seen:
    """What has been seen of one agent."""

    obstacle: str = ""
    """What it was reported under when it was made."""
    is_made_in_request: bool = field(default_factory=lambda: bool(scope.request()))
    has_spoken: bool = False
    serves_named: bool = False
    """It has served somebody other than its memory's user."""
    swaps_nameless: bool = False
    """Its history has been swapped with nobody named."""
    said: frozenset[int] = frozenset()
    """The hashes of the user messages in its own history when the last turn with that history ended."""
    turns_open: int = 0
    is_reported: bool = False
    flushers: dict[object, Flusher] = field(default_factory=dict)
    """For direct calls of the flush, by person."""


# By the agent's id: an agent need not be hashable, and anything set on it would follow it into a copy or a pickle.
_seen: dict[int, Seen] = {}
_given_ids: Counter[str] = Counter()
"""The user ids that living agents and teams were given. A request that names one of them names nobody."""
_has_warned = False


def seen_of(agent: Any) -> Seen:
    if id(agent) in _seen:
        return _seen[id(agent)]
    given = given_id(agent)
    try:
        weakref.finalize(agent, _forget, id(agent), given).atexit = False
    except TypeError:  # A stand-in such as a SimpleNamespace, whose end we would not learn of.
        return Seen()
    _given_ids[given] += 1
    return _seen.setdefault(id(agent), Seen())


def _forget(agent: int, given: str) -> None:
    _seen.pop(agent, None)
    _given_ids[given] -= 1
    if _given_ids[given] <= 0:
        _given_ids.pop(given, None)


def given_id(agent: Any) -> str:
    """The user id of its memory, or else its own, which a team sets. It may be one that PraisonAI made up."""
    memory = getattr(agent, "_memory_instance", None)
    ids = ("" if memory is None else user_of(agent, memory), str(getattr(agent, "user_id", None) or ""))
    return next((each for each in ids if not owners.is_anonymous(each)), ids[0])


def is_shared_id(user_id: str) -> bool:
    """Whether a store with this id is an agent's, as far as a named person is concerned."""
    return owners.is_anonymous(user_id) or user_id in _given_ids


def under_way() -> Any:
    """The current turn, if it is still open. A task that a turn started inherits its context, and may outlive it."""
    turn = scope.current.get().turn
    return turn if turn and turn.is_open else None


def session_context() -> Any:
    """PraisonAI's SessionContext, if it names somebody."""
    module = sys.modules.get("praisonaiagents.session.context")
    context = module.get_session_context() if module and hasattr(module, "get_session_context") else None
    return context if context and (context.user_id or context.unified_user_id) else None


def _in_context(context: Any) -> Person:
    user, unified, chat = str(context.user_id or ""), str(context.unified_user_id or ""), str(context.chat_id or "")
    # Bots fill in unified_user_id even when they have no resolver, and then two platforms could give the same.
    if not unified or unified == user:
        unified = f"{context.platform}:{user}" if context.platform else user
    private = chat in ("", user) or getattr(getattr(context, "origin", None), "chat_type", "") == "direct"
    return Person(unified, True, private, chat, " ".join(str(context.user_name or user).split()))


def named() -> Person:
    """The person whom the program or the request names. A turn keeps its person if the request ends before it does."""
    if context := session_context():
        return _in_context(context)
    if (turn := under_way()) and turn.person.is_named:
        return turn.person  # type: ignore[no-any-return]
    return person.in_request(policy.current().identity, _given_ids) if scope.request() else NOBODY


def person_of(agent: Any) -> Person:
    """An agent with no id of its own, such as one that a turn hands over to, serves whom its caller serves."""
    seen, caller = seen_of(agent), under_way()
    if (who := named()).id:
        return who
    given, has_memory = given_id(agent), getattr(agent, "_memory_instance", None) is not None
    identity = policy.current().identity
    if caller and owners.is_anonymous(given) and (identity.is_set or not has_memory):
        return caller.person  # type: ignore[no-any-return]
    is_shared = seen.swaps_nameless or seen.serves_named or bool(caller and not caller.person.id)
    return person.of_memory(identity, given or owners.DEFAULT_IDS[1], is_shared=is_shared)


def report_shared(agent: Any) -> None:
    global _has_warned
    if not (seen := seen_of(agent)).is_reported:
        seen.is_reported = True
        report.note_agent(obstacle="sharedAgent", flush_enabled=False)
    if not _has_warned:
        _has_warned = True
        log.warning(
            "learnpolicy cannot tell who is speaking to an agent, or cannot keep their data apart, so it saves and "
            "recalls nothing for that turn; see `identity` in the policy, which must be `memoryUserId` if each "
            "user has an Agent of their own"
        )


def owner() -> str:
    """Whom to tie a record to: the named person, else the user of the agent that is at work, else ""."""
    found = named().id or agent_user()
    return "" if owners.is_anonymous(found) else found


def agent_user() -> str:
    """The user id that the agent at work was given. Empty outside a turn."""
    return turn.agent_user if (turn := under_way()) else ""


@contextlib.contextmanager
def untied_on_failure() -> Iterator[None]:
    """If tagging fails, let the write go on untagged. An erasure reports such records as out of reach."""
    try:
        yield
    except Exception as error:
        report.note("writeErrors")
        log.debug("learnpolicy could not note whose a record is: %s", type(error).__name__)


def tie_ids(who: Person, user: str, memory_directory: str) -> None:
    """Record what a turn shows about ids: that the agent's is shared, and the person's on a bot's platform."""
    ties = []
    if not who.id:
        ties.append((owners.UNNAMED, user, user))
    elif user != who.id if who.is_named else agent_user() not in ("", user):
        ties.append((owners.SHARED, user, user))
    # Bots' queues have only the platform's user and chat ids, and no metadata.
    if (context := session_context()) and context.platform:
        if context.user_id and who.id != f"{context.platform}:{context.user_id}":
            ties.append((owners.SPEAKERS, f"{context.platform}:{context.user_id}", who.id))
        if context.chat_id and who.private:
            ties.append((owners.CHATS, f"{context.platform}:{context.chat_id}", who.id))
    if ties := [tie for tie in ties if tie[1]]:
        from praisonaiagents.paths import get_data_dir

        for data in map(Path, {*policy.current().data_paths, str(get_data_dir()), memory_directory} - {""}):
            for kind, name, whose in ties if data.is_dir() else ():
                owners.Index(data, kind).tie(name, whose)
