"""Follow each of an agent's turns: sync, async and streaming. A fault of ours never reaches the agent."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import sys
from collections.abc import Callable, Generator, Iterator
from types import ModuleType
from typing import Any

from learnpolicy import policy
from learnpolicy.flush import stopping
from learnpolicy.flush.config import resolve
from learnpolicy.praisonai.fit import require, wrap
from learnpolicy.praisonai.flush import config_of
from learnpolicy.praisonai.people import seen_of, speaker
from learnpolicy.praisonai.turn import AgentTurn, current, shielded, under_way, user_messages
from learnpolicy.recall.section import as_text

Stock = Callable[..., Any]

_TURNS = ("_chat_impl", "_achat_impl", "_start_stream_impl")
_PREFETCHES = ("_prefetch_memory", "_aprefetch_memory")
_COMPACTIONS = ("_run_pre_compaction_memory_flush", "_arun_pre_compaction_memory_flush")
_HANDOFF = "praisonaiagents.agent.handoff"

_ephemeral: contextvars.ContextVar[bool] = contextvars.ContextVar("learnpolicy_ephemeral", default=False)


def attach(module: ModuleType) -> None:
    agent = module.Agent
    shape = dict.fromkeys(_PREFETCHES, ("prompt",)) | dict.fromkeys(_COMPACTIONS, ("messages", "compactor"))
    require(agent, {**dict.fromkeys(_TURNS), **shape})
    history = agent.chat_history
    if not (isinstance(history, property) and history.fset):
        raise TypeError("Agent.chat_history is not a property that can be set")
    wrap(agent, _chat_impl=_chat, _achat_impl=_achat, _start_stream_impl=_stream)
    wrap(agent, _prefetch_memory=_prefetch, _aprefetch_memory=_aprefetch)
    wrap(agent, _run_pre_compaction_memory_flush=_before_compaction)
    wrap(agent, _arun_pre_compaction_memory_flush=_before_async_compaction)
    optional = {"ephemeral": _not_kept, "close": _close, "aclose": _close}
    wrap(agent, **{name: wrapper for name, wrapper in optional.items() if hasattr(agent, name)})
    agent.chat_history = history.setter(_noticing(history.fset))
    stopping.arm()


def _open(agent: Any) -> tuple[AgentTurn | None, bool]:
    """The turn to follow, if any, and whether it is new: streaming falls back to `chat` inside its own turn."""
    with shielded():
        stopping.arm()
        outer, who = under_way(), speaker()
        if outer and outer.agent is agent and outer.who == who:
            return outer, False
        config = config_of(getattr(getattr(agent, "execution", None), "pre_compaction_memory_flush", False))
        is_on = resolve(config).enabled or policy.current().recall_tokens
        if is_on and getattr(agent, "_memory_instance", None) is not None:
            is_kept = not (_ephemeral.get() or getattr(agent, "_in_skill_review", False))
            return AgentTurn(agent, who, config, is_kept=is_kept), True
    return None, False


@contextlib.contextmanager
def _inside(turn: AgentTurn | None) -> Iterator[None]:
    token = current.set(turn)
    try:
        yield
    finally:
        current.reset(token)


def _end(turn: AgentTurn | None, is_new: bool, reply: Any) -> None:
    if turn and is_new:
        with shielded():
            turn.end(reply)


def _chat(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Any:
    (turn, is_new), reply = _open(agent), None
    try:
        with _inside(turn):
            reply = stock(agent, *arguments, **keywords)
        return reply
    finally:
        _end(turn, is_new, reply)


async def _achat(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Any:
    (turn, is_new), reply = _open(agent), None
    try:
        with _inside(turn):
            reply = await stock(agent, *arguments, **keywords)
        if turn:
            await turn.await_flush()  # For turns that were dropped where nothing could be awaited.
        return reply
    finally:
        _end(turn, is_new, reply)


def _stream(stock: Stock, agent: Any, *arguments: Any, **keywords: Any) -> Generator[Any, None, None]:
    """The turn is current only while the stream works: between two chunks, its reader may talk to another agent."""
    (turn, is_new), said, done = _open(agent), [], object()
    chunks = stock(agent, *arguments, **keywords)
    try:
        while True:
            with _inside(turn):
                chunk = next(chunks, done)
            if chunk is done:
                return
            said.append(str(chunk))
            yield chunk
    finally:
        with _inside(turn):
            chunks.close()
        _end(turn, is_new, "".join(said))


def _starting(agent: Any) -> AgentTurn | None:
    turn = under_way()
    return turn if turn and turn.agent is agent and turn.message is None else None


def _prefetch(stock: Stock, agent: Any, prompt: Any) -> str:
    if turn := _starting(agent):
        with shielded():
            turn.begin(prompt)
            turn.wait()
            turn.arrive()
        with shielded():
            turn.recall()
    return _with_recalled(agent, stock(agent, prompt))


async def _aprefetch(stock: Stock, agent: Any, prompt: Any) -> str:
    if turn := _starting(agent):
        with shielded():
            turn.begin(prompt)
            try:
                await turn.await_flush()
            finally:
                turn.arrive()
        with shielded():
            await asyncio.to_thread(turn.recall)
    return _with_recalled(agent, await stock(agent, prompt))


def _with_recalled(agent: Any, own: str) -> str:
    """The recalled facts, and then those results of the agent's own `prefetch` that do not repeat them."""
    turn = under_way()
    if not (turn and turn.agent is agent and turn.recalled):
        return own
    ours = {fact for line in turn.recalled.split("\n")[1:] for fact in line.partition(": ")[2].split(" | ")}
    rest = "\n".join(line for line in own.split("\n") if as_text(line.removeprefix("- ")) not in ours)
    return f"{turn.recalled}\n\n{rest}" if rest else turn.recalled


def _compacting(agent: Any, messages: Any, compactor: Any) -> AgentTurn | None:
    turn = under_way()
    if turn is None or turn.agent is not agent:
        return None
    with shielded():
        leaving = set(map(id, compactor.preview_older_slice(messages)))
        turn.trimming(messages, [message for message in messages if id(message) not in leaving])
    return turn


def _before_compaction(stock: Stock, agent: Any, messages: Any, compactor: Any) -> Any:
    if not (turn := _compacting(agent, messages, compactor)):
        return stock(agent, messages, compactor)
    catch_up(turn, messages)
    return None


async def _before_async_compaction(stock: Stock, agent: Any, messages: Any, compactor: Any) -> Any:
    if not (turn := _compacting(agent, messages, compactor)):
        return await stock(agent, messages, compactor)
    if await turn.await_flush():
        with contextlib.suppress(Exception):  # The turn goes on with what it recalled at first.
            await asyncio.to_thread(turn.recall_again)
    with shielded():
        turn.refresh(messages)
    return None


def catch_up(turn: AgentTurn, messages: Any) -> None:
    """Wait for the flush of turns that have just left the prompt, and put their facts into it."""
    if turn.wait():
        with contextlib.suppress(Exception):  # The turn goes on with what it recalled at first.
            turn.recall_again()
    with shielded():
        turn.refresh(messages)


def _noticing(set_history: Stock) -> Stock:
    """Wrap the setter of `chat_history`, to notice a program that swaps histories to serve several people."""

    def setter(agent: Any, history: Any) -> None:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        with shielded():
            seen, who = seen_of(agent), speaker()
            if caller == _HANDOFF:
                seen.said = frozenset()  # A handoff lends its target a history for one turn, which is not a swap.
            elif not caller.startswith("praisonaiagents."):
                # A history that keeps some of the old one's messages still belongs to whoever the old one did.
                if not _keeps_messages(agent.chat_history, history):
                    seen.history_given_for = who.id
                if seen.has_spoken and not who.id and not _is_trimmed(agent.chat_history, history):
                    seen.note_nameless_swap()
            # If messages are being removed, as by clear_history(), flush them now: there may be no next turn.
            is_cut = seen.watch and not (who.id or seen.swaps_nameless or seen.turns_open)
            if is_cut and seen.watch and seen.watch.has_left(user_messages(history or ()), seen.conversation):
                seen.watch.start()
        set_history(agent, history)

    return setter


def _keeps_messages(before: Any, after: Any) -> bool:
    """Whether `after` was made from `before`: it has one of the same user message objects, or mostly copies of them.

    One copy is not enough, because two people's own histories may have a greeting in common.
    """
    asked = {id(message) for message in before or () if isinstance(message, dict) and message.get("role") == "user"}
    if not asked.isdisjoint(map(id, after or ())):
        return True
    old, new = set(user_messages(before or ())), user_messages(after or ())
    return 2 * sum(text in old for text in new) > len(new)


def _is_trimmed(before: Any, after: Any) -> bool:
    """Whether `after` is the end of the same conversation, in a list of its own."""
    old, new = user_messages(before or ()), user_messages(after or ())
    return after is not before and new == old[-len(new) :] and bool(new or not old)


@contextlib.contextmanager
def _not_kept(stock: Stock, agent: Any) -> Iterator[None]:
    before = _ephemeral.get()
    _ephemeral.set(True)
    try:
        with stock(agent):
            yield
    finally:
        _ephemeral.set(before)


def _close(stock: Stock, agent: Any) -> Any:
    """Closing an agent closes its memory's client, which the last flush may need."""
    if stopping.is_signalled():
        stopping.flush()
    return stock(agent)
