"""The MCP server keeps a history in RAM for each session, and gives it to a copy of the agent for each turn."""

from __future__ import annotations

from itertools import compress
from typing import Any

from learnpolicy import layout, owners
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns.erased import data_directories
from learnpolicy.praisonai.turns.people import given_id, owner, untied_on_failure
from learnpolicy.turns.speakers import Speakers, digest_of, without

_USERS = "_learnpolicy_users"
"""On the store of sessions: the user id of each tool's agent."""


def make_handler(stock: Stock, /, agent: Any, store: Any, tool_name: str, *more: Any, **keywords: Any) -> Any:
    with untied_on_failure():
        vars(store).setdefault(_USERS, {})[tool_name] = given_id(agent)
    return stock(agent, store, tool_name, *more, **keywords)


def _speaking(store: Any, session_id: str) -> str:
    """The key that the turn has, though it has not begun or has ended. A session's id starts with its tool's name."""
    agents_user = vars(store).get(_USERS, {}).get(session_id.partition(":")[0])
    return layout.user_key(owner() or agents_user or owners.DEFAULT_IDS[0])


def _speakers(store: Any, session_id: str) -> Speakers:
    known: dict[str, Speakers] = vars(store).setdefault("_learnpolicy_speakers", {})
    return known.setdefault(session_id, Speakers())


def _without_erased(store: Any, session_id: str, history: list[Any]) -> list[Any]:
    key, directories = _speaking(store, session_id), data_directories()
    erased = _speakers(store, session_id).erased(key, directories, is_swapped=False)
    return list(compress(history, without(history, erased)))


def load(stock: Stock, store: Any, /, session_id: str) -> Any:
    with untied_on_failure():
        store._sessions[session_id] = _without_erased(store, session_id, store._sessions.get(session_id, []))
    return stock(store, session_id)


def save(stock: Stock, store: Any, /, session_id: str, history: Any) -> Any:
    with untied_on_failure():
        history, before = _without_erased(store, session_id, history), store._sessions.get(session_id, ())
        key, digests = _speaking(store, session_id), set(map(digest_of, before))
        _speakers(store, session_id).note(key, history, digests, is_swapped=False, is_private=False)
    return stock(store, session_id, history)
