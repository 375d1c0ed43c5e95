"""A saved session's messages that no backlog has had, as from before the policy. They join their person's, once."""

from __future__ import annotations

import threading
from collections import OrderedDict
from typing import Any

from learnpolicy import layout, owners
from learnpolicy.fact import as_typed
from learnpolicy.flush.transcript import turns_of
from learnpolicy.patching import Stock
from learnpolicy.praisonai.sessions.saved import HEARD, too_old
from learnpolicy.praisonai.turns import people
from learnpolicy.praisonai.turns.turn import AgentTurn
from learnpolicy.retention import parse_time

_MAX_REMEMBERED = 2000

# A bot loads a person's session just before their turn, and outside it.
_loaded: OrderedDict[str, tuple[Any, str]] = OrderedDict()
_checked: OrderedDict[tuple[str, str, str], None] = OrderedDict()
_lock = threading.Lock()


def note_loading(stock: Stock, store: Any, /, session_id: str, *arguments: Any, **keywords: Any) -> Any:
    with people.untied_on_failure():
        turn = people.under_way()
        who = turn.person if turn else people.named()
        if who.id and who.private and (turn or people.session_context()):
            with _lock:
                if (str(store.session_dir), session_id, who.id) not in _checked:
                    _remember(_loaded, who.id, (store, session_id))
    return stock(store, session_id, *arguments, **keywords)


def _remember(kept: OrderedDict[Any, Any], key: Any, value: Any) -> None:
    kept[key] = value
    if len(kept) > _MAX_REMEMBERED:
        kept.popitem(last=False)


def adopt(turn: AgentTurn) -> None:
    """Nothing is adopted for a person who was ever erased: the session may be older than the erasure."""
    with _lock:
        store, session_id = _loaded.pop(turn.person.id, (None, ""))
        if store is None or turn.erasures or not turn.person.private:
            return
        _remember(_checked, (str(store.session_dir), session_id, turn.person.id), None)
    # A message that is tied to nobody is theirs only if nobody else could have used the session.
    is_theirs = not (turn.person.is_named or owners.is_agents_session(session_id))
    keys = {layout.user_key(turn.person.id), *([None] * is_theirs)}

    def unheard(session: Any) -> list[Any]:
        old, marked = too_old(session), (each for each in session.messages if isinstance(each.metadata, dict))
        own = (each for each in marked if owners.key_in(each.metadata) in keys and id(each) not in old)
        return [each for each in own if not (each.metadata.get(HEARD) or each.metadata.get("compaction"))]

    def take(session: Any) -> None:
        messages = unheard(session)
        said = ((each, turns_of([{"role": each.role, "content": each.content}])) for each in messages)
        dated = (turns[0]._replace(at=parse_time(each.timestamp) or 0.0) for each, turns in said if turns)
        turn.keep([each._replace(text=as_typed(each.text)) if each.role == "user" else each for each in dated])
        for each in messages:
            each.metadata = {**each.metadata, HEARD: True}

    if unheard(store.get_session(session_id)):
        store._modify_session_locked(session_id, take)
