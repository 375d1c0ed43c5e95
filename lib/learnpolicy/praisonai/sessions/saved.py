"""Saved sessions: each message says whose it is, keeps its time when saved again, and is shown only to its person.

A pod only hides what is too old. A Job evicts it.
"""

from __future__ import annotations

import contextvars
import copy
import functools
import heapq
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from typing import Any

from learnpolicy import owners, policy, session_sources
from learnpolicy.flush.config import resolve
from learnpolicy.layout import user_key
from learnpolicy.patching import Stock
from learnpolicy.praisonai.owning import note_written
from learnpolicy.praisonai.turns import erased
from learnpolicy.praisonai.turns.people import owner, session_context, under_way, untied_on_failure
from learnpolicy.praisonai.turns.privacy import reader
from learnpolicy.praisonai.turns.turn import flush_config
from learnpolicy.retention import Limits, parse_time
from learnpolicy.session_sources import NOBODY, OF_NOTES, OF_SUMMARY
from learnpolicy.store.public import is_held
from learnpolicy.turns.ages import turn_times

HEARD = "learnpolicy_heard"
"""In a message's metadata: it was said while the flush was on, or has since been put in a backlog."""

_loading = contextvars.ContextVar("learnpolicy_loading", default=False)


def open_store(stock: Stock, store: Any, /, *arguments: Any, **keywords: Any) -> None:
    stock(store, *arguments, **keywords)
    with untied_on_failure():
        note_written(store.session_dir, "sessions")


def new_message(stock: Stock, message: Any, /, *arguments: Any, **keywords: Any) -> None:
    stock(message, *arguments, **keywords)
    if _loading.get():
        return
    with untied_on_failure():
        message.metadata = owners.tagged(message.metadata, owner())
        turn = under_way()
        if (turn or session_context()) and resolve(flush_config(turn and turn.agent)).enabled:
            message.metadata = {**(message.metadata or {}), HEARD: True}


def _after_loading(after: Callable[[Any, Any], None], stock: Any) -> Any:
    """A message that is loaded keeps its metadata, and is not tied to whoever loads it."""

    def from_dict(cls: type, data: Any, *arguments: Any, **keywords: Any) -> Any:
        token = _loading.set(True)
        try:
            loaded = stock.__func__(cls, data, *arguments, **keywords)
        finally:
            _loading.reset(token)
        with untied_on_failure():
            after(loaded, data)
        return loaded

    return classmethod(functools.wraps(stock.__func__)(from_dict))


def _loaded_session(session: Any, data: Any) -> None:
    """Tag untagged messages with the session's user, before PraisonAI replaces that with the next user to open it."""
    messages = _all_messages(session)
    keys = {owners.key_in(message.metadata) for message in messages}
    if keys == {None} and session.user_id and not owners.is_agents_session(str(session.session_id)):
        for message in messages:
            message.metadata = owners.tagged(message.metadata, str(session.user_id))
    # A summary or metadata from stock PraisonAI lists no sources. List the owners of the present turns now, before
    # those turns are removed.
    has_summary = any(map(data.get, session_sources.DERIVED)) or session.metadata.get("title")
    for field, is_there in ((OF_SUMMARY, has_summary), (OF_NOTES, session_sources.notes_in(session.metadata))):
        if not is_there:
            session.metadata.pop(field, None)
        elif field not in session.metadata:
            session.metadata[field] = sorted(_keys_of(messages) or {NOBODY})


message_from_dict = functools.partial(_after_loading, lambda message, data: None)
session_from_dict = functools.partial(_after_loading, _loaded_session)


def _keys_of(messages: Sequence[Any]) -> set[str]:
    return {owners.key_in(message.metadata) or NOBODY for message in messages if not _is_summary(message)}


def _derived(session: Any) -> dict[str, list[str]]:
    """The session's summaries and metadata, in a form that can be compared. Snapshots are large, so their ids do."""
    made = [getattr(session, name, None) for name in ("last_compaction", "runtime_state", "title")]
    made += [session.metadata.get("title"), *map(id, getattr(session, "snapshots", ()))]
    notes = session_sources.notes_in(session.metadata).items()
    return {OF_SUMMARY: [repr(each) for each in made if each], OF_NOTES: list(map(repr, notes))}


def _note_sources(session: Any, before: dict[str, list[str]]) -> None:
    """A summary comes from all the turns. Metadata comes from the person being served, if there is one."""
    for field, now in _derived(session).items():
        if set(now) - set(before.get(field, ())):
            served = {user_key(who)} if (who := owner()) else set()
            keys = served if served and field == OF_NOTES else served | _keys_of(_all_messages(session))
            session.metadata[field] = sorted(session_sources.listed(session.metadata, field) | (keys or {NOBODY}))


def _all_messages(session: Any) -> list[Any]:
    return [*getattr(session, "archived_messages", ()), *session.messages]


def _is_summary(message: Any) -> bool:
    return isinstance(message.metadata, dict) and bool(message.metadata.get("compaction"))


def too_old(session: Any) -> set[int]:
    """The ids of the messages to hide. A summary goes with the first of the turns that it was made from."""
    in_force = policy.current()
    if not (in_force.ages_all and in_force.max_age_days):
        return set()
    cutoff = Limits(max_age_days=in_force.max_age_days).created_before(time.time())
    said = [message for message in _all_messages(session) if not _is_summary(message)]
    times = turn_times((message.role, message.timestamp) for message in said)
    old = {id(message) for message, seconds in zip(said, times, strict=True) if seconds < cutoff}
    return old | {id(message) for message in session.messages if old and _is_summary(message)}


def _of_others(session: Any) -> set[int]:
    """The ids of the messages that are tied to somebody else than the person whose prompt is being built.

    A bot's session for a group is meant for all its members.
    """
    if not (looking := reader()) or not (looking.turn or (session_context() and looking.person.private)):
        return set()
    others = {id(each) for each in _all_messages(session) if not looking.may_see(owners.key_in(each.metadata))}
    return others | {id(message) for message in session.messages if others and _is_summary(message)}


def only_visible(stock: Stock, session: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """A summary is hidden too, if it may have been made from a hidden message."""
    with untied_on_failure():
        hidden, looking = too_old(session) | _of_others(session), reader()
        sources = session_sources.listed(session.metadata, OF_SUMMARY) if looking and looking.turn else ()
        if hidden or (looking and not all(map(looking.may_see, sources))):
            session = copy.copy(session)
            session.messages = [message for message in session.messages if id(message) not in hidden]
            session.archived_messages, session.last_compaction = [], None
        if turn := under_way():
            erased.note_loaded(turn, ((message.content, message.metadata) for message in session.messages))
    return stock(session, *arguments, **keywords)


def modify(stock: Stock, store: Any, /, session_id: str, mutator: Stock, *arguments: Any, **keywords: Any) -> Any:
    def change(session: Any) -> None:
        before, hidden, others, derived = list(session.messages), set(), set(), {}
        with untied_on_failure():
            hidden, others, derived = too_old(session), _of_others(session), _derived(session)
        mutator(session)
        with untied_on_failure():
            if before and not (session.messages and session.messages[0] is before[0]):
                _after_replacing(session, before, hidden, others)
            _note_sources(session, derived)

    return stock(store, session_id, change, *arguments, **keywords)


def _after_replacing(session: Any, before: list[Any], hidden: set[int], others: set[int]) -> None:
    """Give a replaced history its times and owners again, and keep the old messages that we hid or that are held.

    A bot saves its whole history after each turn, with no times or metadata, and without the messages that we hid from
    it.
    """
    present = set(map(id, session.messages))
    fresh = present - set(map(id, before))
    shown = [message for message in before if id(message) not in hidden and id(message) not in others]
    kept = present | _carry_over([message for message in session.messages if id(message) in fresh], shown)
    if theirs := [message for message in before if fresh and id(message) in others - present - hidden]:
        session.messages[:] = heapq.merge(
            theirs, list(session.messages), key=lambda each: parse_time(each.timestamp) or 0
        )
        kept |= others - hidden
    held = is_held(None)
    if hasattr(session, "archived_messages"):
        kept |= set(map(id, session.archived_messages))  # A subclass's method may call its parent's, and so us, again.
        session.archived_messages += [
            message
            for message in before
            if id(message) not in kept and not _is_summary(message) and (held or (fresh and id(message) in hidden))
        ]


def _carry_over(copies: Sequence[Any], originals: Sequence[Any]) -> set[int]:
    """Give each copy the time and the owner of its original. Returns the ids of the originals that have one."""
    places: defaultdict[tuple[str, str], deque[int]] = defaultdict(deque)
    for place, original in enumerate(originals):
        places[original.role, str(original.content or "")].append(place)
    matched, last, in_old_turn = set(), -1, True
    for message in copies:
        candidates = places[message.role, str(message.content or "")]
        while candidates and candidates[0] <= last:
            candidates.popleft()
        if message.role == "user":
            in_old_turn = bool(candidates)
        if candidates and in_old_turn:
            original = originals[last := candidates.popleft()]
            message.timestamp, message.metadata = original.timestamp, original.metadata
            matched.add(id(original))
        elif message.role == "system" and originals:
            _as_summary_of(message, originals)
    return matched


def _as_summary_of(message: Any, originals: Sequence[Any]) -> None:
    """It is as old as the oldest of them, and the speaker's only if all of them are."""
    message.timestamp = min(parse_time(original.timestamp) or message.timestamp for original in originals)
    if {owners.key_in(original.metadata) for original in originals} != {owners.key_in(message.metadata)}:
        message.metadata = {name: value for name, value in message.metadata.items() if name != owners.FIELD}


def delete(stock: Stock, store: Any, /, session_id: str, *arguments: Any, **keywords: Any) -> Any:
    """Under a hold the session is emptied instead, which keeps its messages in its `archived_messages`."""
    if is_held(None) and store.session_exists(session_id):
        return store.clear_session(session_id)
    return stock(store, session_id, *arguments, **keywords)


def auto_save(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """PraisonAI saves the messages that it loaded from a session as new ones. Give them their times and owners again.

    The first auto-save to another session has them. An agent that auto-saves to its own session has already written
    each turn there, so all that the auto-save adds is a copy.
    """
    saved, originals = getattr(agent, "_auto_save_last_index", 0), []
    with untied_on_failure():
        store, is_own = agent._session_store, agent.auto_save == agent._session_id
        has_copies = len(agent.chat_history) > saved and (agent._db is None if is_own else not saved)
        if has_copies and agent.auto_save and agent._session_id and hasattr(store, "_modify_session_locked"):
            source = store.get_session(agent._session_id)
            hidden = too_old(source) | _of_others(source)
            originals = [message for message in source.messages if id(message) not in hidden]
    result = stock(agent, *arguments, **keywords)
    with untied_on_failure():
        if originals and (count := getattr(agent, "_auto_save_last_index", 0) - saved) > 0:

            def carry_over(session: Any) -> None:
                """A full session has archived the first of the copies, and begins with a summary."""
                _carry_over([each for each in _all_messages(session) if not _is_summary(each)][-count:], originals)

            store._modify_session_locked(agent.auto_save, carry_over)
    return result
