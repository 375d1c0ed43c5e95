"""Follow each of an agent's turns: sync, async and streaming. A fault of ours never reaches the agent."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
from collections.abc import Generator, Iterator
from typing import Any

from learnpolicy.flush.transcript import encodable
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns import erased, histories, loaded, people
from learnpolicy.praisonai.turns.turn import AgentTurn, shielded, user_messages
from learnpolicy.turns import scope
from learnpolicy.turns.person import NOBODY

_ephemeral: contextvars.ContextVar[bool] = contextvars.ContextVar("learnpolicy_ephemeral", default=False)


def turn_of(agent: Any) -> AgentTurn | None:
    turn = people.under_way()
    return turn if turn and turn.agent is agent else None


class _Following:
    """Opens a turn, unless this call is part of one: streaming falls back to `chat` inside its own turn."""

    def __init__(self, agent: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.reply: Any = None
        self._turn: AgentTurn | None = None
        self._scope = scope.current.get()
        with shielded():
            if (outer := turn_of(agent)) and people.named() in (outer.person, NOBODY):
                return
            turn, outside = AgentTurn(agent), self._scope.saying(arguments[0] if arguments else keywords.get("prompt"))
            # If the person or their memory cannot be found, the turn is still followed, so that others' data is hidden.
            self._turn, self._scope = turn, outside._replace(turn=turn)
            with scope.within(outside):
                with shielded():
                    turn.find_person()
                    turn.history = histories.begin_turn(agent, turn.person) if turn.is_on else None
                turn.find_memory()
            with self.inside():
                erased.forget(turn)

    def inside(self) -> contextlib.AbstractContextManager[None]:
        return scope.within(self._scope)

    def __enter__(self) -> _Following:
        return self

    def __exit__(self, *exception: object) -> None:
        if turn := self._turn:
            with self.inside(), shielded():
                erased.note_said(turn)
            with self.inside(), shielded():
                if turn.history:
                    histories.end_turn(turn.agent, turn.person, turn.history)
                if turn.flushes and turn.own:
                    loaded.adopt(turn)
            with self.inside(), shielded():
                turn.end(None if self.reply is None else encodable(str(self.reply)).strip())
            turn.is_open = False


def chat(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with _Following(agent, arguments, keywords) as following, following.inside():
        following.reply = stock(agent, *arguments, **keywords)
    return following.reply


async def achat(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with _Following(agent, arguments, keywords) as following, following.inside():
        following.reply = await stock(agent, *arguments, **keywords)
    return following.reply


def stream(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Generator[Any, None, None]:
    """The turn is current only while the stream works: between two chunks, its reader may serve somebody else."""
    chunks, said, done = stock(agent, *arguments, **keywords), [], object()
    with _Following(agent, arguments, keywords) as following:
        try:
            while True:
                with following.inside():
                    chunk = next(chunks, done)
                if chunk is done:
                    break
                said.append(str(chunk))
                yield chunk
        except GeneratorExit:  # The reader has gone, but the person has said what they said.
            pass
        finally:
            with following.inside():
                chunks.close()
        following.reply = "".join(said)


def after_turn(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """For what PraisonAI saves once the reply is there. It is tied to the person, and is no turn of theirs."""
    if under_way := turn_of(agent):
        _forget_before_saving(under_way)
        return stock(agent, *arguments, **keywords)
    turn = AgentTurn(agent)
    with shielded():
        turn.find_person()
    try:
        with scope.within(scope.current.get()._replace(turn=turn)):
            _forget_before_saving(turn)
            return stock(agent, *arguments, **keywords)
    finally:
        turn.is_open = False


def _forget_before_saving(turn: AgentTurn) -> None:
    """The person may have been erased while the model was answering."""
    if getattr(turn.agent, "auto_save", None):
        with shielded():
            erased.forget(turn, is_settled=False)


def refused(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    if turn := turn_of(agent):
        turn.is_undone = True
    return stock(agent, *arguments, **keywords)


def _begin(turn: AgentTurn, prompt: Any) -> None:
    with shielded():
        turn.begin(prompt, is_kept=not (_ephemeral.get() or getattr(turn.agent, "_in_skill_review", False)))
        if turn.erasures:  # Some may be in the memory's database, and not on the volume.
            erased.forget(turn)


@contextlib.contextmanager
def reading_for_prompt(turn: AgentTurn | None) -> Iterator[None]:
    if turn:
        turn.hides_facts = turn.has_recalled
    try:
        yield
    finally:
        if turn:
            turn.hides_facts = False


def prefetch(stock: Stock, agent: Any, /, prompt: Any, *arguments: Any, **keywords: Any) -> Any:
    if (turn := turn_of(agent)) and turn.message is None:
        _begin(turn, prompt)
    with reading_for_prompt(turn):
        return stock(agent, prompt, *arguments, **keywords)


async def aprefetch(stock: Stock, agent: Any, /, prompt: Any, *arguments: Any, **keywords: Any) -> Any:
    if (turn := turn_of(agent)) and turn.message is None:
        if turn.is_local:
            _begin(turn, prompt)
        else:
            await asyncio.to_thread(_begin, turn, prompt)
    with reading_for_prompt(turn):
        return await stock(agent, prompt, *arguments, **keywords)


def _is_compaction_ours(agent: Any, messages: Any, compactor: Any) -> bool:
    """If so, the backlog has these messages, and the turn does not wait for them."""
    turn = turn_of(agent)
    if not (turn and turn.flushes and (turn.own or getattr(agent, "_memory_instance", None) is not None)):
        return False
    with shielded():
        if leaving := len(user_messages(compactor.preview_older_slice(messages))):
            turn.compacting(max(0, len(user_messages(messages)) - leaving - 1))
    return True


def before_compaction(stock: Stock, agent: Any, /, messages: Any, compactor: Any, *more: Any, **keywords: Any) -> Any:
    is_ours = _is_compaction_ours(agent, messages, compactor)
    return None if is_ours else stock(agent, messages, compactor, *more, **keywords)


async def abefore_compaction(
    stock: Stock, agent: Any, /, messages: Any, compactor: Any, *more: Any, **keywords: Any
) -> Any:
    is_ours = _is_compaction_ours(agent, messages, compactor)
    return None if is_ours else await stock(agent, messages, compactor, *more, **keywords)


@contextlib.contextmanager
def ephemeral(stock: Stock, /, *arguments: Any, **keywords: Any) -> Iterator[Any]:
    before = _ephemeral.get()
    _ephemeral.set(True)
    try:
        with stock(*arguments, **keywords) as entered:
            yield entered
    finally:
        _ephemeral.set(before)
