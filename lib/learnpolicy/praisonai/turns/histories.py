"""Gives each named person their own `chat_history` on an agent. Everybody else has the agent's, as in stock."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from learnpolicy import owners, policy, report
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns import people
from learnpolicy.praisonai.turns.privacy import reader
from learnpolicy.praisonai.turns.standing_in import StandIn
from learnpolicy.praisonai.turns.turn import keeps_people_apart, note_nameless_swap, shielded, user_messages
from learnpolicy.turns import scope
from learnpolicy.turns.histories import History, histories
from learnpolicy.turns.person import NOBODY, Person

_STATE = "_Agent__chat_history_state"
_SAVED = "_auto_save_last_index"
_HANDOFF = "praisonaiagents.agent.handoff"
_MESSAGE_CHARACTERS = 200


@dataclass
class _Common:
    """What is known of an agent's own history. A shallow copy of the agent has the same one."""

    own: History
    start: list[Any] | None = None
    """What it held before the first turn, such as examples. Each person's history begins with that."""
    given: Any = None
    """What the program has assigned since the last turn, with nobody named."""
    is_managed: bool = False
    """The program does that. Between turns it then sees the last speaker's history, as it would in stock."""
    is_swapped: bool = False
    """It has assigned a history, with somebody named or not, that was not just the end of the present one."""
    lent: History | None = None
    resting: Any = None
    """The agent's own messages, meanwhile."""


_common: dict[int, _Common] = {}


def _common_of(state: Any) -> _Common:
    if id(state) not in _common:
        weakref.finalize(state, _forget, id(state)).atexit = False
        _common[id(state)] = _Common(History(weakref.proxy(state)))
    return _common[id(state)]


def _forget(state: int) -> None:
    _common.pop(state, None)
    histories.forget(state)


def _of(agent: Any, who: Person) -> History | None:
    """None for the agent's own. Under `identity`, a request that names nobody has one that ends with it."""
    if (state := vars(agent).get(_STATE)) is None or (
        who.id and (not who.is_named or who.id == people.given_id(agent))
    ):
        return None

    def new() -> Any:
        start = _common_of(state).start
        return type(state)(list(state.value if start is None else start))

    if who.id:
        return histories.of(id(state), (who.id, who.chat), new)
    if not ((request := scope.current.get().request) and policy.current().identity.is_in_request):
        return None
    # With the state, so that its id is not used again while the request lasts.
    return request.histories.setdefault(id(state), (History(new()), state))[0]  # type: ignore[no-any-return]


def _current(agent: Any) -> History | None:
    turn, who = people.under_way(), people.named()
    if turn and turn.agent is agent and turn.history and who in (turn.person, NOBODY):
        return None if turn.history is _common_of(vars(agent)[_STATE]).own else turn.history
    return _of(agent, who) if (who.id or scope.current.get().request) and keeps_people_apart(agent) else None


def begin_turn(agent: Any, who: Person) -> History | None:
    if (state := vars(agent).get(_STATE)) is None:
        return None
    common = _common_of(state)
    given, common.given = common.given, None
    if common.start is None:
        common.start = list(state.value or ())
    if common.lent:
        common.lent, state.value = None, common.resting if given is None else given
    history = _of(agent, who)
    # A program may assign a person's history first, and name them afterwards.
    if history and given is not None and people.session_context():
        history.state.value, state.value = given, list(common.start)
    return history or common.own


def end_turn(agent: Any, who: Person, history: History) -> None:
    state, messages = vars(agent)[_STATE], history.state.value or ()
    common = _common_of(state)
    if who.is_named and history is not common.own:
        sizes = (len(str(each.get("content"))) for each in messages if isinstance(each, Mapping))
        histories.weigh(id(state), (who.id, who.chat), sum(size + _MESSAGE_CHARACTERS for size in sizes))
        if common.is_managed and people.session_context() and people.seen_of(agent).turns_open == 1:
            common.resting = common.resting if common.lent else state.value
            common.lent, state.value = history, history.state.value


def in_use(agent: Any, own: History | None) -> History | None:
    """`own` is what `begin_turn` gave, if people are kept apart."""
    state = vars(agent).get(_STATE)
    return own or (None if state is None else _current(agent) or _common_of(state).own)


def is_swapped(agent: Any) -> bool:
    """Whether the program assigns histories, as a bot does for each turn."""
    return _common_of(vars(agent)[_STATE]).is_swapped


def history_lock(stock: property) -> property:
    return property(lambda agent: own.state if (own := _current(agent)) else stock.__get__(agent))


def chat_history(stock: property) -> property:
    def assign(agent: Any, messages: Any) -> None:
        caller, own = sys._getframe(1).f_globals.get("__name__", ""), _current(agent)
        with shielded():
            common = _common_of(vars(agent)[_STATE])
            present = own.state.get() if own else stock.__get__(agent)
            if not caller.startswith("praisonaiagents.") and not common.is_swapped:
                is_news = bool(messages) and people.seen_of(agent).has_spoken
                common.is_swapped = is_news and not _is_trimmed(present, messages)
            if not caller.startswith("praisonai") and user_messages(messages) and not _is_trimmed(present, messages):
                report.note("assignedHistories")
            if own:
                common.given = None
            elif caller == _HANDOFF:  # A handoff lends its target a history for one turn, which is not a swap.
                people.seen_of(agent).said = frozenset()
            elif caller.startswith("praisonaiagents.") or _is_trimmed(stock.__get__(agent), messages):
                if common.lent and common.given is None:
                    common.lent.state.value = messages
            else:
                common.given, common.is_managed = messages, True
                is_swap = people.seen_of(agent).has_spoken and (messages or stock.__get__(agent))
                if is_swap and not people.named().id:
                    note_nameless_swap(agent)
        if own:
            with own.state.lock():
                own.state.value = messages
        else:
            stock.__set__(agent, messages)

    return property(lambda agent: own.state.get() if (own := _current(agent)) else stock.__get__(agent), assign)


def _is_trimmed(before: Any, after: Any) -> bool:
    """Whether `after` is the end of the same conversation, in a list of its own."""
    old, new = user_messages(before), user_messages(after)
    return after is not before and bool(new) and new == old[-len(new) :]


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
