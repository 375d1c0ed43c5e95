"""One turn of one agent for one person: what it adds to their backlog, what it recalls, and when it waits."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import re
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from typing import Any

from learnpolicy import layout, policy, report
from learnpolicy.flush import FlushConfig, stopping
from learnpolicy.flush.attempt import MAX_TIMEOUT
from learnpolicy.flush.backlog import Waiting
from learnpolicy.flush.config import resolve
from learnpolicy.flush.result import describe
from learnpolicy.flush.transcript import turns_of
from learnpolicy.flush.watch import Watch
from learnpolicy.flush.watches import watches
from learnpolicy.praisonai import recalling
from learnpolicy.praisonai.backends import backend_of
from learnpolicy.praisonai.model import AgentsModel
from learnpolicy.praisonai.people import Own, Speaker, own_memory, seen_of
from learnpolicy.recall import section
from learnpolicy.recall.recaller import counted

Messages = Iterable[Mapping[str, Any]]

current: contextvars.ContextVar[AgentTurn | None] = contextvars.ContextVar("learnpolicy_turn", default=None)


@contextlib.contextmanager
def shielded() -> Iterator[None]:
    """Catch a failure of ours and report it, so that the agent's turn goes on."""
    try:
        yield
    except Exception as error:
        report.note_hook("turns", f"could not follow a turn: {describe(error)}")


def under_way() -> AgentTurn | None:
    """The current turn, if it is still open. A task that a turn started inherits its context, and may outlive it."""
    turn = current.get()
    return turn if turn and turn.is_open else None


def user_messages(messages: Messages) -> list[str]:
    return [turn.text for turn in turns_of(m for m in messages if isinstance(m, Mapping) and m.get("role") == "user")]


class AgentTurn:
    def __init__(self, agent: Any, who: Speaker, config: FlushConfig, *, is_kept: bool) -> None:
        """A turn that is not kept, such as one in `agent.ephemeral()`, recalls and is not flushed."""
        self.agent, self.who, self.is_open = agent, who, True
        self.message: str | None = None
        self.recalled = ""
        """The text that recall has put in the prompt."""
        self.has_recalled = False
        """Recall has worked, though it may have found nothing."""
        self.is_building_prompt = False
        self._seen = seen_of(agent)
        self._config = config
        self._is_kept = is_kept
        self._watch: Watch | None = None
        self._waiting: Waiting | None = None
        self._said_before: list[str] = []
        self._last_before: Any = None
        self._room: int | None = None
        self._awaited: Future[None] | None = None
        self._patience = 0.0
        self._first_recalled: str | None = None
        self.own: Own | None = None
        # If the speaker's memory cannot be opened, the turn is still followed, so that others' data stays hidden.
        with shielded():
            self._notice_swap()
            self.own = own_memory(agent, who)

    @property
    def memory_is_shared(self) -> bool:
        """The turns and facts in the agent's own memory may be anybody's."""
        return self._seen.serves_named or self._seen.swaps_nameless or not self.who.private

    @property
    def may_recall(self) -> bool:
        return bool(self.own and self.who.private and (self.who.id or not self.memory_is_shared))

    @functools.cached_property
    def readable_owners(self) -> set[str]:
        """The user keys whose records this turn may see: the memory's own user's, and in private the speaker's."""
        people = (backend_of(self.agent, self.agent._memory_instance).person, self.who.id if self.who.private else "")
        return {layout.user_key(str(person)) for person in (*people, getattr(self.agent, "user_id", "")) if person}

    def _notice_swap(self) -> None:
        """A history may also be swapped in place. Then it has both lost and gained messages since the last turn."""
        seen, caller = self._seen, under_way()
        if not self.who.id:
            said = set(map(hash, user_messages(self.agent.chat_history or ()))) if seen.said else set()
            is_swapped = said - seen.said and seen.said - said and not seen.turns_open
            # An agent that is called during another's turn, as by a handoff, is told what that agent's people said.
            if is_swapped or (caller and caller._seen.swaps_nameless):
                seen.note_nameless_swap()
        seen.turns_open += 1

    def begin(self, prompt: Any) -> None:
        """The user's message is known, with whatever guardrails and hooks have done to it."""
        self.message = "".join(user_messages([{"role": "user", "content": prompt}]))
        seen, config = self._seen, resolve(self._config)
        history_is_theirs = seen.history_given_for == self.who.id if self.who.id else not self.memory_is_shared
        saved, history = self._saved_history(), list(self.agent.chat_history or ())
        if self.who.id and self.who.private:
            seen.note_speaker(self.who.id, shares_history=bool(saved or (history and not history_is_theirs)))
        seen.has_spoken, seen.history_given_for, seen.watch = True, None, None
        if not (self.own and config.enabled and self._is_kept):
            return
        backend, conversation = self.own.backend, seen.conversation
        watch = watches.of(backend.key, AgentsModel(self.agent), backend, self._config, weight=backend.weight)
        self._watch, self._patience = watch, min(config.timeout_seconds, MAX_TIMEOUT)
        seen.watch = None if self.who.id else watch
        if history_is_theirs and self.who.private:
            for part in (history,) if self.who.id else (saved, history):
                watch.adopt(turns_of(message for message in part if isinstance(message, Mapping)), conversation)
        self._said_before, self._last_before = user_messages(history), history[-1] if history else None
        has_left, self._room = watch.begin_turn(user_messages(saved) + self._said_before, conversation)
        # A flush that is under way holds turns that are about to leave. Their facts belong in this prompt.
        self._awaited = watch.start() if has_left else None if watch.failures else watch.running

    def _saved_history(self) -> list[Any]:
        """What `history=True` puts before the agent's own history. Through litellm, PraisonAI does not."""
        is_shown = getattr(self.agent, "_history_enabled", False) and not self.agent._using_custom_llm
        return list(self.agent._load_session_history()) if is_shown else []

    def arrive(self) -> None:
        """Add the user's message to the backlog. Call it after `wait`, so that the flush has only whole exchanges."""
        if self._watch and self.message:
            self._waiting = self._watch.add("user", self.own_words(self.message), self._seen.conversation)

    def own_words(self, message: str) -> str:
        """In a group, a bot puts before the speaker's message what others have said since its last reply.

        Each of those is a paragraph that starts with its sender's name in brackets, perhaps after a time in brackets.
        """
        if self.who.private or not message.startswith("["):
            return message
        own = re.finditer(rf"(?<=\n\n)(?:\[[^\]\n]*\] )?\[{re.escape(self.who.label)}\] ", message)
        return message[max((match.start() for match in own), default=0) :]

    def recall(self) -> str:
        max_tokens = policy.current().recall_tokens
        if not (max_tokens and self.agent.use_system_prompt):
            return ""
        if self.own and self.may_recall:
            backend = self.own.backend
            facts = counted(lambda: recalling.recall(backend, self.message or "", max_tokens))
            self.has_recalled, self.recalled = facts is not None, section.render(facts or [])
        else:
            report.count_recall("withheld")
        return self.recalled

    def trimming(self, before: Messages, after: Messages) -> None:
        """Start a flush if PraisonAI's trimming of the prompt drops a message that is in the backlog."""
        kept = user_messages(after)
        if self._watch and kept != user_messages(before):
            self._room = max(0, len(kept) - 1)
            if self._watch.has_left(kept, self._seen.conversation):
                self._awaited = self._watch.start()

    def wait(self) -> bool:
        """Wait for the flush of what has left, within one deadline for the whole turn. Says whether there was one."""
        awaited, self._awaited, started = self._awaited, None, time.monotonic()
        if awaited:
            wait([awaited], self._patience)
            self._patience = max(0, self._patience - (time.monotonic() - started))
        return bool(awaited)

    async def await_flush(self) -> bool:
        awaited, self._awaited, started = self._awaited, None, time.monotonic()
        if awaited:
            await asyncio.wait([asyncio.wrap_future(awaited)], timeout=self._patience)
            self._patience = max(0, self._patience - (time.monotonic() - started))
        return bool(awaited)

    def recall_again(self) -> None:
        """Turns have left since the system prompt was built, and their facts have only now been saved."""
        if self.has_recalled and self.own:
            facts = recalling.recall(self.own.backend, self.message or "", policy.current().recall_tokens)
            self._first_recalled = self.recalled if self._first_recalled is None else self._first_recalled
            self.recalled = section.render(facts)

    def refresh(self, messages: Sequence[Any]) -> None:
        """Put the result of `recall_again` into the system message."""
        first, system = self._first_recalled, messages[0] if messages else None
        if first is None or not (isinstance(system, dict) and system.get("role") == "system"):
            return
        text = system.get("content")
        if isinstance(text, str) and self.recalled not in text:
            if first:
                system["content"] = text.replace(first, self.recalled, 1)
            elif section.HEADING in text:
                system["content"] = text.replace(section.HEADING, f"{section.HEADING}{self.recalled}\n", 1)
            else:
                system["content"] = text + section.HEADING + self.recalled

    def _is_undone(self, said: list[str], reply: Any) -> bool:
        """Whether PraisonAI has put the history back as it was before this turn.

        The user's messages are also unchanged if a tool cleared the history, or if this message pushed out another
        with the same words. The history then ends with this turn's reply or message.
        """
        last = (self.agent.chat_history or [None])[-1]
        if reply and last is not self._last_before and isinstance(last, Mapping) and last.get("content") == reply:
            return False
        return said == self._said_before and not any((self.message or "") in text for text in said[-1:])

    def end(self, reply: Any) -> None:
        self.is_open = False
        said, conversation = user_messages(self.agent.chat_history or ()), self._seen.conversation
        self._seen.said = frozenset(() if self.who.id else map(hash, said))
        self._seen.turns_open -= 1
        if not (watch := self._watch):
            return
        watch.recognise(said[-1:])
        # PraisonAI has undone a turn that failed or that a guardrail refused, and stores nothing of it.
        if self._waiting and not self._waiting.overdue and self._is_undone(said, reply):
            watch.take_back(self._waiting)
            return
        for turn in turns_of([{"role": "assistant", "content": reply}]):
            watch.add(turn.role, turn.text, conversation)
        if stopping.is_signalled():
            watch.start(until=float("inf"))
        elif not watch.failures and self._room is not None and watch.will_leave(self._room, conversation):
            watch.start()
