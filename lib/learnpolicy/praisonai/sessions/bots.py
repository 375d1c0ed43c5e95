"""A bot loads a whole history before each turn, and saves it whole afterwards. What is erased meanwhile stays out."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import compress
from typing import Any

from learnpolicy import erasures
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns.erased import data_directories
from learnpolicy.praisonai.turns.people import named, untied_on_failure
from learnpolicy.turns.speakers import digest_of, without


@dataclass
class _Conversation:
    tokens: dict[str, frozenset[bytes]] = field(default_factory=dict)
    """The erasure tokens of those who have spoken in it, when it was last loaded."""
    loaded: set[int] = field(default_factory=set)
    """The digests of its messages then, until it is saved."""

    def erased(self, directories: Iterable[str]) -> set[str]:
        return {who for who, known in self.tokens.items() if erasures.tokens(directories, who) - known}


_conversations: weakref.WeakKeyDictionary[Any, dict[str, _Conversation]] = weakref.WeakKeyDictionary()


def load_history(stock: Stock, manager: Any, /, user_id: str, *more: Any, **route: Any) -> Any:
    """Clear the bot's copy in RAM if the history is saved or has an erased speaker. The bot falls back on that copy."""
    conversation = _Conversation()
    with untied_on_failure():
        key, directories = manager._storage_key(user_id, *more, **route), data_directories()
        own = _conversations.setdefault(manager, {})
        if len(own) > 2 * len(manager._histories) + 1000:  # The bot has let go of the others.
            own = _conversations[manager] = {k: v for k, v in own.items() if v.loaded or k in manager._histories}
        conversation = own.setdefault(key, conversation)
        if key in (manager._flushed or ()) or conversation.erased(directories):
            manager._histories[key] = []
            conversation.tokens.clear()
        if who := named().id:
            conversation.tokens.setdefault(who, erasures.tokens(directories, who))
    history = stock(manager, user_id, *more, **route)
    with untied_on_failure():
        conversation.loaded = set(map(digest_of, history))
    return history


def save_history(stock: Stock, manager: Any, /, user_id: str, history: Any, *more: Any, **route: Any) -> Any:
    """Leave out what was loaded and has left the store since, and in a private chat all from before an erasure."""
    with untied_on_failure():
        key, directories = manager._storage_key(user_id, *more, **route), data_directories()
        conversation = _conversations.get(manager, {}).get(key)
        if conversation and conversation.loaded and erasures.stamps(directories):
            gone: set[int] = set()
            is_stored = manager._store is not None and not manager._histories.get(key)
            if conversation.erased(directories) and ((named().id and named().private) or not is_stored):
                gone = conversation.loaded
            elif is_stored:
                stored = manager._store.get_chat_history(manager._session_key(user_id, *more, **route))
                gone = conversation.loaded - set(map(digest_of, stored or ()))
            history = list(compress(history, without(history, gone)))
        if conversation:
            conversation.loaded = set()
    return stock(manager, user_id, history, *more, **route)
