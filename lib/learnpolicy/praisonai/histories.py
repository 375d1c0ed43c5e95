"""Gives each named person their own `chat_history` on an agent. Everybody else has the agent's, as in stock."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from learnpolicy import owners
from learnpolicy.patching import Stock
from learnpolicy.praisonai import people
from learnpolicy.praisonai.privacy import reader
from learnpolicy.praisonai.standing_in import StandIn
from learnpolicy.praisonai.turn import keeps_people_apart, note_nameless_swap, shielded, user_messages
from learnpolicy.turns.histories import History, histories
from learnpolicy.turns.person import Person

_STATE = "_Agent__chat_history_state"
_SAVED = "_auto_save_last_index"
_HANDOFF = "praisonaiagents.agent.handoff"
_MESSAGE_CHARACTERS = 200


@dataclass
class _Common:
    """What is known of an agent's own history. A shallow copy of the agent has the same one."""

    start: list[Any] | None = None
    """What it held before the first turn, such as examples. Each person's history begins with that."""
    is_assigned: bool = False
    """The program has set it since the last turn."""


_common: dict[int, _Common] = {}


def _common_of(state: Any) -> _Common:
    if id(state) not in _common:
        weakref.finalize(state, _forget, id(state)).atexit = False
    return _common.setdefault(id(state), _Common())


def _forget(state: int) -> None:
    _common.pop(state, None)
    histories.forget(state)


def _of(agent: Any, who: Person) -> History | None:
    if not who.is_named or who.id == people.given_id(agent) or (state := vars(agent).get(_STATE)) is None:
        return None
    start = _common_of(state).start
    return histories.of(
        id(state), (who.id, who.chat), lambda: type(state)(list(state.value if start is None else start))
    )


def _current(agent: Any) -> History | None:
    turn, context = people.under_way(), people.session_context()
    if turn and turn.agent is agent and turn.history and not context:
        return turn.history  # type: ignore[no-any-return]
    who = people.named()
    if turn and turn.agent is agent and turn.history and turn.person == who:
        return turn.history  # type: ignore[no-any-return]
    return _of(agent, who) if who.id and keeps_people_apart(agent) else None


def begin_turn(agent: Any, who: Person) -> History | None:
    if (state := vars(agent).get(_STATE)) is None:
        return None
    common = _common_of(state)
    if common.start is None:
        common.start = [] if common.is_assigned and who.is_named and people.session_context() else list(state.value)
    history = _of(agent, who)
    # A program may assign a person's history first, and name them afterwards.
    if history and common.is_assigned and people.session_context() and not history.is_assigned:
        history.state.value, history.is_assigned = state.value, True
    common.is_assigned = False
    return history


def end_turn(agent: Any, who: Person, history: History) -> None:
    sizes = (len(str(each.get("content"))) for each in history.state.value or () if isinstance(each, Mapping))
    histories.weigh(id(vars(agent)[_STATE]), (who.id, who.chat), sum(size + _MESSAGE_CHARACTERS for size in sizes))


def history_lock(stock: property) -> property:
    return property(lambda agent: own.state if (own := _current(agent)) else stock.__get__(agent))


def chat_history(stock: property) -> property:
    def assign(agent: Any, messages: Any) -> None:
        caller, own = sys._getframe(1).f_globals.get("__name__", ""), _current(agent)
        is_programs = not caller.startswith("praisonaiagents.")
        if own:
            with own.state.lock():
                own.state.value, own.is_assigned = messages, own.is_assigned or is_programs
            return
        with shielded():
            seen = people.seen_of(agent)
            if caller == _HANDOFF:
                seen.said = frozenset()  # A handoff lends its target a history for one turn, which is not a swap.
            elif is_programs:
                _common_of(vars(agent)[_STATE]).is_assigned = True
                is_other = not (people.named().id or _is_trimmed(stock.__get__(agent), messages))
                if seen.has_spoken and is_other:
                    note_nameless_swap(agent)
        stock.__set__(agent, messages)

    return property(lambda agent: own.state.get() if (own := _current(agent)) else stock.__get__(agent), assign)


def _is_trimmed(before: Any, after: Any) -> bool:
    """Whether `after` is the end of the same conversation, in a list of its own."""
    old, new = user_messages(before), user_messages(after)
    return after is not before and new == old[-len(new) :] and bool(new or not old)


def saved_so_far(stock: None) -> property:
    """How much of a history `auto_save` has written."""

    def fields(agent: Any) -> dict[str, Any]:
        return own.fields if (own := _current(agent)) else vars(agent)

    return property(
        lambda agent: fields(agent).get(_SAVED, 0), lambda agent, count: fields(agent).update({_SAVED: count})
    )


def _once_for_each(flag: str, agent: Any) -> dict[str, bool]:
    """PraisonAI restores a saved conversation once for each agent. With this flag, it does so once for each history."""
    if not (own := _current(agent)):
        return {}
    is_done, own.fields[flag] = own.fields.get(flag, False), True
    return {flag: is_done}


def restore_session(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return stock(StandIn(agent, **_once_for_each("_session_store_initialized", agent)), *arguments, **keywords)


def restore_from_database(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if (database := agent._db) is None:
        return stock(agent, *arguments, **keywords)
    own = StandIn(database, on_agent_start=lambda **given: _own_rows(database.on_agent_start(**given)))
    return stock(StandIn(agent, _db=own, **_once_for_each("_db_initialized", agent)), *arguments, **keywords)


async def arestore_from_database(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if agent._db is None or agent._async_db_hook("on_agent_start") is None:
        return agent._init_db_session()
    instead = {"_restore_db_history": lambda rows: agent._restore_db_history(_own_rows(rows))}
    return await stock(StandIn(agent, **instead, **_once_for_each("_db_initialized", agent)), *arguments, **keywords)


def _own_rows(rows: Any) -> Any:
    looking = reader()
    return rows and [row for row in rows if not looking or looking.may_see(owners.key_in(getattr(row, "metadata", 0)))]
