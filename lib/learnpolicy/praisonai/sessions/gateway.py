"""The gateway keeps an open session in RAM, and saves it whole as it closes. What is erased meanwhile stays out."""

from __future__ import annotations

import functools
from typing import Any

from learnpolicy import erasures, owners
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns.erased import data_directories
from learnpolicy.praisonai.turns.people import owner, untied_on_failure

_TOKENS = "_learnpolicy_tokens"
"""On a session: the erasure tokens of each person who has spoken in it, by user key, as last read."""


def _forget_erased(session: Any) -> None:
    """The events, which a client replays to catch up, name nobody. Without them it is sent the messages instead."""
    with untied_on_failure():
        known, directories = vars(session).setdefault(_TOKENS, {}), data_directories()
        keys = [owners.key_in(message.metadata) for message in session._messages]
        now = {key: erasures.tokens_named(directories, key) for key in {*known, *keys} if key}
        if erased := {key for key, tokens in known.items() if now[key] - tokens}:
            session._messages = [each for each, key in zip(session._messages, keys, strict=True) if key not in erased]
            session._events = []
        known.update(now)


def current(stock: Stock, session: Any, /, *arguments: Any, **keywords: Any) -> Any:
    _forget_erased(session)
    return stock(session, *arguments, **keywords)


def add_message(stock: Stock, session: Any, /, message: Any, *arguments: Any, **keywords: Any) -> Any:
    with untied_on_failure():
        message.metadata = owners.tagged(message.metadata, owner())
    _forget_erased(session)
    result = stock(session, message, *arguments, **keywords)
    _forget_erased(session)  # This notes the tokens of somebody new.
    return result


def resume(stock: Any) -> Any:
    @functools.wraps(stock.__func__)
    def from_dict(cls: type, *arguments: Any, **keywords: Any) -> Any:
        session = stock.__func__(cls, *arguments, **keywords)
        _forget_erased(session)
        return session

    return classmethod(from_dict)
