"""Tracks which person the running code is serving, so that what PraisonAI writes can be tagged as theirs."""

from __future__ import annotations

import contextlib
import contextvars
import functools
import logging
import sys
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from learnpolicy import owners, policy, report
from learnpolicy.praisonai.backends import backend_of
from learnpolicy.praisonai.fit import require, wrap
from learnpolicy.praisonai.people import speaker

Stock = Callable[..., Any]

log = logging.getLogger("learnpolicy")

_agent_user = contextvars.ContextVar("learnpolicy_agent_user", default="")


def person() -> str:
    """The speaker, else the user of the agent that is at work. Empty if that is nobody in particular."""
    named = speaker().id or _agent_user.get()
    return "" if owners.is_anonymous(named) else named


def agent_user() -> str:
    """The user id that the agent at work was given. Empty outside a turn."""
    return _agent_user.get()


@contextlib.contextmanager
def untied_on_failure() -> Iterator[None]:
    """If tagging fails, let the write go on untagged. An erasure reports such records as out of reach."""
    try:
        yield
    except Exception as error:
        report.note("writeErrors")
        log.debug("learnpolicy could not note whose a record is: %s", type(error).__name__)


def attach(module: ModuleType) -> None:
    agent = module.Agent
    require(agent, dict.fromkeys(("chat", "achat")))
    optional = {"_start_stream": _stream, "_auto_save_session": _call, "_persist_memory_turn": _persist_turn}
    wrap(agent, chat=_call, achat=_await, **{name: each for name, each in optional.items() if hasattr(agent, name)})


def _user_of(agent: Any) -> str:
    """An agent with no id of its own, such as one that a turn hands over to, serves whom its caller serves."""
    user = ""
    with untied_on_failure():
        memory = getattr(agent, "_memory_instance", None)
        backend = None if memory is None else backend_of(agent, memory)
        named = (backend.person if backend else "", str(getattr(agent, "user_id", None) or ""), _agent_user.get())
        user = next((each for each in named if not owners.is_anonymous(each)), "")
        if who := speaker().id:
            _note_speaker(who, user, backend.directory if backend else "")
        elif user and _agent_user.get() not in ("", user):
            # Called from an agent with another user id, so its records may be either user's. Mark its id as shared.
            _tie([(owners.SHARED, user, user)], backend.directory if backend else "")
    return user


def _note_speaker(who: str, user: str, memory_directory: str) -> None:
    """Index the person under their platform's user and chat ids. Bots' queues have only those, and no metadata."""
    context = sys.modules["praisonaiagents.session.context"].get_session_context()
    ties = [(owners.SHARED, user, user)] if user and user != who else []
    if context.platform and context.user_id and who != f"{context.platform}:{context.user_id}":
        ties.append((owners.SPEAKERS, f"{context.platform}:{context.user_id}", who))
    if context.platform and context.chat_id and speaker().private:
        ties.append((owners.CHATS, f"{context.platform}:{context.chat_id}", who))
    if ties:
        _tie(ties, memory_directory)


def _tie(ties: list[tuple[str, str, str]], memory_directory: str) -> None:
    from praisonaiagents.paths import get_data_dir

    for data in map(Path, {*policy.current().data_paths, str(get_data_dir()), memory_directory} - {""}):
        for kind, name, owner in ties if data.is_dir() else ():
            owners.Index(data, kind).tie(name, owner)


@contextlib.contextmanager
def _serving(user: str) -> Iterator[None]:
    token = _agent_user.set(user)
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _agent_user.reset(token)


def _call(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Any:
    with _serving(_user_of(agent)):
        return stock(agent, *arguments, **keywords)


async def _await(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Any:
    with _serving(_user_of(agent)):
        return await stock(agent, *arguments, **keywords)


def _stream(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Generator[Any, None, None]:
    """Set the user only while a chunk is produced: between two chunks, the caller may serve somebody else."""
    user, chunks, done = _user_of(agent), stock(agent, *arguments, **keywords), object()
    try:
        while True:
            with _serving(user):
                chunk = next(chunks, done)
            if chunk is done:
                return
            yield chunk
    finally:
        with _serving(user):
            chunks.close()


def _persist_turn(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Any:
    """Pass on the context, which has the speaker. Under asyncio, PraisonAI stores a turn on a thread without it."""
    memory = getattr(agent, "_memory_instance", None)
    return stock(agent if memory is None else _WithMemory(agent, _InThisContext(memory)), *arguments, **keywords)


class _WithMemory:
    def __init__(self, agent: Any, memory: Any) -> None:
        self._agent, self._memory_instance = agent, memory

    def __getattr__(self, name: str) -> Any:
        return getattr(self._agent, name)


class _InThisContext:
    def __init__(self, target: Any) -> None:
        self._target, self._context = target, contextvars.copy_context()

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        return functools.partial(self._context.copy().run, found) if callable(found) else found
