"""One turn of one of PraisonAI's agents."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from learnpolicy import owners, patching, policy, report
from learnpolicy.fact import as_typed
from learnpolicy.flush import FlushConfig
from learnpolicy.flush.config import resolve
from learnpolicy.flush.result import describe
from learnpolicy.flush.transcript import turns_of
from learnpolicy.praisonai.memories.backends import backend_of
from learnpolicy.praisonai.memories.backends.local import LocalBackend
from learnpolicy.praisonai.turns import people, recalling
from learnpolicy.praisonai.turns.flush import config_of
from learnpolicy.praisonai.turns.own import Own, own_memory, route_of
from learnpolicy.turns import backlog_file, scope, stopping
from learnpolicy.turns.backlog import Backlog
from learnpolicy.turns.histories import History
from learnpolicy.turns.turn import Turn

_LOOKED_BACK = 20


@contextlib.contextmanager
def shielded() -> Iterator[None]:
    """Catch a failure of ours and report it, so that the agent's turn goes on."""
    try:
        yield
    except Exception as error:
        report.note_hook("turns", f"could not follow a turn: {describe(error)}")


def user_messages(messages: Iterable[Any] | None) -> list[str]:
    said = (each for each in messages or () if isinstance(each, Mapping) and each.get("role") == "user")
    return [turn.text for turn in turns_of(said)]


def flush_config(agent: Any) -> FlushConfig:
    return config_of(getattr(getattr(agent, "execution", None), "pre_compaction_memory_flush", False))


def keeps_people_apart(agent: Any = None) -> bool:
    """Otherwise the policy only sets limits, and PraisonAI shows and stores what it would without us."""
    in_force = policy.current()
    return bool(in_force.identity.is_set or in_force.recall_tokens or resolve(flush_config(agent)).enabled)


def note_nameless_swap(agent: Any) -> None:
    """Give up what waits under the agent's id. Its facts would be recalled for whoever speaks first after a restart."""
    seen, memory = people.seen_of(agent), getattr(agent, "_memory_instance", None)
    was_known, seen.swaps_nameless = seen.swaps_nameless, True
    if not (was_known or memory is None or policy.current().identity.is_set):
        backend = backend_of(agent, memory)
        file = backlog_file.BacklogFile.of(
            route_of(agent, backend, flush_config(agent)).directory, backend.person or owners.DEFAULT_IDS[1]
        )
        Backlog(file).give_up(None, "the agent serves several people and names nobody")


class AgentTurn(Turn):
    def __init__(self, agent: Any) -> None:
        super().__init__()
        self.agent, self.caller = agent, people.under_way()
        self.agent_user = ""
        """The id that the agent, or else its caller, was given. Empty if PraisonAI made it up."""
        self.is_on = False
        """People are kept apart."""
        self.flushes = False
        self.own: Own | None = None
        self.history: History | None = None
        """Whichever it uses, once people are kept apart."""
        self.found: set[int] | None = None
        """The digests of the messages that the history had when the turn began."""
        self.speaker: object = None
        """The SessionContext in which the person said what this turn works on."""
        self.is_undone = False
        """A guardrail has refused the reply, and PraisonAI has taken the turn out of the history."""
        self.system_prompt = ""
        self.hides_facts = False
        """PraisonAI is reading the memory for the prompt, to which recall adds the facts."""
        self._seen = people.seen_of(agent)

    def find_person(self) -> None:
        agent = self.agent
        given = people.given_id(agent)
        self.agent_user = people.agent_user() if owners.is_anonymous(given) else given
        self.is_on = keeps_people_apart(agent)
        if self.is_on and self._seen.said and not (self._seen.turns_open or people.named().id):
            self._notice_swap()
        self.person = people.person_of(agent)
        self._seen.serves_named |= self.person.is_named and self.person.id != given
        with people.untied_on_failure():
            memory = getattr(agent, "_memory_instance", None)
            people.tie_ids(self.person, self.agent_user, "" if memory is None else backend_of(agent, memory).directory)

    def _notice_swap(self) -> None:
        """A history may also be swapped in place. Then it has both lost and gained messages since the last turn."""
        said = set(map(hash, user_messages(self.agent.chat_history)))
        if said - self._seen.said and self._seen.said - said:
            note_nameless_swap(self.agent)

    def find_memory(self) -> None:
        self._seen.turns_open += 1
        self._seen.has_spoken = True
        if self.is_on and not patching.has_failed("privacy"):
            self.own = own_memory(self.agent, self.person)

    @property
    def is_local(self) -> bool:
        """Whether `begin` touches only files, and so is quick."""
        return not self.own or isinstance(self.own.backend, LocalBackend)

    def begin(self, prompt: Any, *, is_kept: bool) -> None:
        """The user's message is known, with whatever guardrails and hooks have done to it."""
        self.message = "".join(user_messages([{"role": "user", "content": prompt}]))
        config = flush_config(self.agent)
        self.flushes = resolve(config).enabled
        if self.own:
            backend = self.own.backend
            self.erasures = backend.erasure_tokens()
            if self.flushes and not patching.has_failed("flush"):
                stopping.arm(config)
                self.follow(route_of(self.agent, backend, config), backend.owner)
        # A turn that another calls has no words of its own, but its memory may not have had its caller's.
        if occasion := self.caller.occasion if self.caller else is_kept and (scope.occasion() or scope.Occasion()):
            last = turns_of(each for each in (self.agent.chat_history or ())[-1:] if isinstance(each, Mapping))
            self.speaker = self.caller.speaker if self.caller else people.session_context()
            self.hear(occasion, self.speaker, last[0].text if last and last[0].role == "assistant" else "")
        if self.is_on and policy.current().recall_tokens and self.agent.use_system_prompt:
            if self.own and self.person.private:
                earlier = list(map(as_typed, user_messages((self.agent.chat_history or ())[-_LOOKED_BACK:])))
                self.recall(lambda message: recalling.ranked(backend, message, earlier), backend.note_recalled)
            elif self.own or getattr(self.agent, "_memory_instance", None) is not None:
                report.count_recall("withheld")

    def end(self, reply: str | None) -> None:
        self._seen.turns_open -= 1
        if self.is_on and not (self.person.is_named or self._seen.swaps_nameless):
            self._seen.said = frozenset(map(hash, user_messages(self.agent.chat_history)))
        super().end(None if self.is_undone else reply)
