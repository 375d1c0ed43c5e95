"""Keep one person's turns and facts out of another's prompt.

PraisonAI writes every turn to the agent's one memory, and shows that memory to whoever speaks next. Here the turn goes
to the speaker's own memory, and a turn's reads leave out what is not the speaker's to see.
"""

from __future__ import annotations

import copy
import functools
from types import SimpleNamespace
from typing import Any, NamedTuple

from learnpolicy import layout, owners
from learnpolicy.fact import is_fact, is_raw_turn
from learnpolicy.patching import Stock
from learnpolicy.praisonai.memories.backends import user_of
from learnpolicy.praisonai.memories.backends.base import row_of
from learnpolicy.praisonai.turns import people
from learnpolicy.praisonai.turns.own import beside
from learnpolicy.praisonai.turns.standing_in import StandIn
from learnpolicy.praisonai.turns.turn import AgentTurn, keeps_people_apart, shielded
from learnpolicy.turns import scope
from learnpolicy.turns.person import Person


class Audience(NamedTuple):
    person: Person
    key: str
    """The user key of the records that are theirs to see. In a group, none is."""
    turn: AgentTurn | None

    def may_see(self, owner: str | None) -> bool:
        return not owner or owner == self.key


def reader() -> Audience | None:
    """Whom the running code reads for. None if nothing is hidden from it."""
    turn, who = people.under_way(), people.named()
    if not (turn.is_on if turn else who.id and keeps_people_apart()):
        return None
    who = who if who.id else turn.person
    whose = (who.id or turn.agent_user) if who.private else ""
    return Audience(who, layout.user_key(whose) if whose else "", turn)


def _reader_of(memory: Any) -> Audience | None:
    """A program may open some other person's memory, as an administrator's might. That is left as it is."""
    if not (looking := reader()):
        return None
    turn = looking.turn
    is_turns = turn and (memory is turn.agent._memory_instance or (turn.own and memory is turn.own.memory))
    return looking if is_turns or people.is_shared_id(user_of(None, memory)) else None


def _is_visible(looking: Audience, memory: Any, hit: Any) -> bool:
    text, metadata, _, _ = row_of(hit)
    who, turn, owner = looking.person, looking.turn, owners.key_in(metadata)
    if not looking.may_see(owner):  # Such as what the store_memory tool wrote during somebody else's turn.
        return False
    if not (is_fact(metadata) or is_raw_turn(text)):
        return True
    if not (who.id and who.private) or (is_fact(metadata) and (metadata.get("hidden") or (turn and turn.hides_facts))):
        return False
    # One store can hold several people's turns: a MongoDB collection does, and so does a sqlite file for similar ids.
    named = str(metadata.get("user_id") or "") if isinstance(metadata, dict) else ""
    if owner or named == who.id or not owners.is_anonymous(named):
        return bool(owner) or named == who.id
    is_own = turn and turn.own and memory is turn.own.memory and memory is not turn.agent._memory_instance
    return bool(is_own or not who.is_named or user_of(None, memory) == who.id)


def find_visible(stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> Any:
    hits = stock(memory, *arguments, **keywords)
    looking = _reader_of(memory)
    return [hit for hit in hits if _is_visible(looking, memory, hit)] if looking else hits


def list_visible(stock: Stock, memory: Any, /, limit: int | None = None, *arguments: Any, **keywords: Any) -> Any:
    """List the items that this turn may see.

    The room that hidden facts leave under `limit` goes to the agent's notes, and not to more verbatim turns, which are
    longer.
    """
    if not (looking := _reader_of(memory)):
        return stock(memory, limit, *arguments, **keywords)
    shown: list[Any] = []
    hides_facts = looking.turn and looking.turn.hides_facts
    for at, item in enumerate(stock(memory, None, *arguments, **keywords)):
        if hides_facts and is_fact(item.metadata):  # Most of a large memory, so it is passed over quickly.
            continue
        if limit and len(shown) >= limit:
            break
        if (not limit or at < limit or not is_raw_turn(item.content)) and _is_visible(looking, memory, item):
            shown.append(item)
    return shown


def _own_beside(memory: Any) -> Any:
    looking = _reader_of(memory)
    own = beside(None, memory, looking.person) if looking and looking.person.is_named else None
    return own.memory if own else memory


def in_own(stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """For what a file memory keeps with no metadata, which therefore cannot be tied to a person."""
    return stock(_own_beside(memory), *arguments, **keywords)


def in_own_first(stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return stock(_own_beside(memory), *arguments, **keywords) or stock(memory, *arguments, **keywords)


def _own_turn(agent: Any) -> AgentTurn | None:
    """The agent's turn, if its person has a memory beside the agent's, or their own part of that."""
    turn = people.under_way()
    if not (turn and turn.agent is agent and turn.own and agent._memory_instance is not None):
        return None
    return turn if turn.person.is_named or turn.own.memory is not agent._memory_instance else None


def with_own_context(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """The agent's own notes, and then what PraisonAI would show of the speaker's own memory."""
    shared, turn = stock(agent, *arguments, **keywords), _own_turn(agent)
    if turn and turn.own and turn.person.private and turn.own.memory is not agent._memory_instance:
        with shielded():
            own = stock(StandIn(agent, _memory_instance=turn.own.memory), *arguments, **keywords)
            return "\n".join(filter(None, (shared, own)))
    return shared


def into_own(
    stock: Stock, agent: Any, /, user_message: Any, assistant_response: Any, *more: Any, **keywords: Any
) -> Any:
    """With no memory of their own, a person's turn is stored where stock stores it, marked as theirs."""
    memory, instead = getattr(agent, "_memory_instance", None), {}
    if (turn := _own_turn(agent)) and turn.own:
        memory, user_message = turn.own.memory, turn.own_words(str(user_message))
        config = SimpleNamespace(**{"session_id": None, **turn.own.backend.owner})
        instead = {"_memory_config": config, "_auto_memory_instance": None}
    if memory is not None and (turn := people.under_way()) and turn.flushes and assistant_response:
        with shielded():
            _, user_message, assistant_response = turn.masked(turn.asked, str(user_message), str(assistant_response))
    if memory is not None and people.under_way() and stock.__name__ == "_persist_memory_turn":
        memory = _Outliving(memory)
    return stock(
        StandIn(agent, _memory_instance=memory, **instead), user_message, assistant_response, *more, **keywords
    )


class _Outliving:
    """Calls a memory as part of this turn. Under asyncio, PraisonAI stores a turn on a thread, after its end."""

    def __init__(self, memory: Any) -> None:
        self._memory, self._scope = memory, scope.Scope(turn=copy.copy(people.under_way()))

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._memory, name)
        return functools.partial(self._call, found) if callable(found) else found

    def _call(self, method: Stock, /, *arguments: Any, **keywords: Any) -> Any:
        with scope.within(self._scope):
            return method(*arguments, **keywords)
