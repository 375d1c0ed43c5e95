"""Takes an erased person's turns out of an agent's `chat_history`, under any policy."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from learnpolicy import layout, owners, policy
from learnpolicy.praisonai.turns import histories, people
from learnpolicy.praisonai.turns.turn import AgentTurn
from learnpolicy.turns.speakers import digest_of, without


def data_directories() -> set[str]:
    """Where a Job or the command line may leave its notice."""
    from praisonaiagents.paths import get_data_dir

    return {*policy.current().data_paths, str(get_data_dir()), os.path.abspath(".praisonai")}


def _key(turn: AgentTurn) -> str:
    """That of the id which the turn's records are kept under."""
    return layout.user_key(turn.person.id or turn.agent_user or people.given_id(turn.agent) or owners.DEFAULT_IDS[0])


def forget(turn: AgentTurn, *, is_settled: bool = True) -> None:
    """Call before a history is shown to the model or saved."""
    if not (history := histories.in_use(turn.agent, turn.history)):
        return
    directories = {*data_directories(), turn.own.backend.directory if turn.own else ""} - {""}
    is_swapped = histories.is_swapped(turn.agent)
    erased = history.speakers.erased(
        _key(turn), directories, is_swapped=is_swapped, more=turn.erasures, is_settled=is_settled
    )
    if erased:
        with history.state.lock() as messages:
            stays, saved = without(messages, erased), turn.agent._auto_save_last_index
            messages[:] = [message for at, message in enumerate(messages) if stays[at]]
            turn.agent._auto_save_last_index = sum(stays[:saved])
    if turn.found is None:
        turn.found = set(map(digest_of, history.state.value or ()))


def note_loaded(turn: AgentTurn, messages: Iterable[tuple[Any, Any]]) -> None:
    """Each is the content and the metadata of a saved message, which may be somebody else's."""
    history = histories.in_use(turn.agent, turn.history)
    if history and not histories.is_swapped(turn.agent):
        keys = {digest_of({"content": content}): owners.key_in(metadata) for content, metadata in messages}
        history.speakers.load({digest: key for digest, key in keys.items() if key}, data_directories())


def note_said(turn: AgentTurn) -> None:
    if history := histories.in_use(turn.agent, turn.history):
        messages, is_swapped = list(history.state.value or ()), histories.is_swapped(turn.agent)
        is_private = turn.person.private or not turn.person.id
        history.speakers.note(_key(turn), messages, turn.found or (), is_swapped=is_swapped, is_private=is_private)
