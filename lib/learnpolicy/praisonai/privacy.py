"""Keep one person's turns and facts out of another's prompt.

PraisonAI writes every turn to the agent's one memory, and shows that memory to whoever speaks next. Here the turn goes
to the speaker's own memory, and a turn's reads leave out what is not the speaker's to see.
"""

from __future__ import annotations

from collections.abc import Callable
from types import ModuleType, SimpleNamespace
from typing import Any

from learnpolicy import layout, owners
from learnpolicy.fact import is_fact, is_raw_turn
from learnpolicy.praisonai.backends.base import row_of
from learnpolicy.praisonai.fit import require, wrap
from learnpolicy.praisonai.turn import AgentTurn, shielded, under_way

Stock = Callable[..., Any]


def attach(module: ModuleType) -> None:
    agent = module.Agent
    require(agent, dict.fromkeys(("_build_system_prompt", "get_memory_context")))
    wrap(agent, _build_system_prompt=_build_system_prompt, get_memory_context=_with_own_context)
    # Older releases do not store turns.
    wrap(
        agent, **{name: _into_own for name in ("_persist_memory_turn", "_process_auto_memory") if hasattr(agent, name)}
    )


def attach_file_memory(module: ModuleType) -> None:
    require(module.FileMemory, {"get_long_term": ["limit"], "get_short_term": ["limit"], "search": None})
    wrap(module.FileMemory, get_long_term=_list_visible, get_short_term=_list_visible, search=_find_visible)


def attach_memory(module: ModuleType) -> None:
    require(module.Memory, dict.fromkeys(("search_long_term", "search_short_term")))
    wrap(module.Memory, search_long_term=_find_visible, search_short_term=_find_visible)


def _turn_of(agent: Any) -> AgentTurn | None:
    turn = under_way()
    return turn if turn and turn.agent is agent else None


def _build_system_prompt(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Any:
    if not (turn := _turn_of(agent)):
        return stock(agent, *arguments, **keywords)
    turn.is_building_prompt = True
    try:
        return stock(agent, *arguments, **keywords)
    finally:
        turn.is_building_prompt = False


def _with_own_context(stock: Stock, agent: Any, query: str | None = None) -> Any:
    """The agent's own notes, and then what PraisonAI would show of the speaker's own memory."""
    shared, turn = stock(agent, query), _turn_of(agent)
    if turn and turn.own and turn.who.private and turn.own.memory is not agent._memory_instance:
        with shielded():
            return "\n".join(filter(None, (shared, turn.own.memory.get_context(query=query))))
    return shared


def _into_own(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Any:
    turn = _turn_of(agent)
    # With no memory of their own, a person's turn is stored where stock stores it, marked as theirs.
    if not (turn and turn.own and turn.who.id):
        return stock(agent, *arguments, **keywords)
    if arguments and isinstance(arguments[0], str):
        arguments = (turn.own_words(arguments[0]), *arguments[1:])
    stand_in = SimpleNamespace(
        _memory_instance=turn.own.memory,
        _memory_config=SimpleNamespace(**{"session_id": None, **turn.own.backend.owner}),
        _auto_memory=getattr(agent, "_auto_memory", False),
        agent_id=getattr(agent, "agent_id", None),
    )
    return stock(stand_in, *arguments, **keywords)


def _watching(memory: Any) -> AgentTurn | None:
    turn = under_way()
    return (
        turn if turn and (memory is turn.agent._memory_instance or (turn.own and memory is turn.own.memory)) else None
    )


def _is_visible(turn: AgentTurn, memory: Any, hit: Any) -> bool:
    text, metadata, _, _ = row_of(hit)
    # Such as what the store_memory tool wrote into the shared memory during somebody else's turn.
    if (owner := owners.key_in(metadata)) and owner not in turn.readable_owners:
        return False
    if not (is_fact(metadata) or is_raw_turn(text)):
        return True
    if is_fact(metadata) and turn.has_recalled and turn.is_building_prompt:
        return False  # Recall has chosen among the facts, and dated them.
    named = metadata.get("user_id") if isinstance(metadata, dict) else None
    # One store can hold several people's turns: a MongoDB collection does, and so does a sqlite file for similar ids.
    if named and not owners.is_anonymous(str(named)) and layout.user_key(str(named)) not in turn.readable_owners:
        return False
    if not turn.memory_is_shared:
        return True
    if not (turn.own and turn.may_recall and memory is turn.own.memory):
        return False
    return named == turn.who.id or (named is None and memory is not turn.agent._memory_instance)


def _find_visible(stock: Stock, memory: Any, *arguments: Any, **keywords: Any) -> Any:
    hits = stock(memory, *arguments, **keywords)
    turn = _watching(memory)
    return [hit for hit in hits if _is_visible(turn, memory, hit)] if turn else hits


def _list_visible(stock: Stock, memory: Any, limit: int | None = None) -> Any:
    """List the items that this turn may see.

    The room that hidden facts leave under `limit` goes to the agent's notes, and not to more verbatim turns, which are
    longer.
    """
    if not (turn := _watching(memory)):
        return stock(memory, limit)
    shown: list[Any] = []
    hides_facts = turn.has_recalled and turn.is_building_prompt
    for at, item in enumerate(stock(memory, None)):
        if hides_facts and is_fact(item.metadata):  # Most of a large memory, so it is passed over quickly.
            continue
        if limit and len(shown) >= limit:
            break
        if (not limit or at < limit or not is_raw_turn(item.content)) and _is_visible(turn, memory, item):
            shown.append(item)
    return shown
