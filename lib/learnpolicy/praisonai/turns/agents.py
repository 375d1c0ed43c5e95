"""Note, for each Agent that is built, where its memory is and whether a flush could ever help it."""

from __future__ import annotations

import logging
from typing import Any

from learnpolicy import owners, policy, report
from learnpolicy.flush.config import from_environment
from learnpolicy.patching import Stock
from learnpolicy.praisonai.memories.backends import backend_of
from learnpolicy.praisonai.turns.people import seen_of
from learnpolicy.praisonai.turns.turn import flush_config
from learnpolicy.turns import stopping

log = logging.getLogger("learnpolicy")


def initialise(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> None:
    stock(agent, *arguments, **keywords)
    try:
        _offer_learn(agent)
        _observe(agent)
    except Exception as error:
        log.debug("learnpolicy could not inspect an agent: %s", type(error).__name__)


class _MemorySettings(dict[str, Any]):
    """Adds `learn()` to `agent.memory`, a dict of settings, because PraisonAI's documentation calls it there."""

    instance: Any = None

    def learn(self) -> Any:
        return self.instance.learn

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def _offer_learn(agent: Any) -> None:
    if type(getattr(agent, "memory", None)) is dict and agent.memory.get("learn"):
        agent.memory = _MemorySettings(agent.memory)
        agent.memory.instance = agent._memory_instance


def _observe(agent: Any) -> None:
    stopping.arm()
    memory, obstacle = getattr(agent, "_memory_instance", None), "noMemory"
    if memory is not None:
        backend = backend_of(agent, memory)
        report.note_place("memory", backend.name, backend.directory)
        obstacle = "generatedUserId" if owners.is_generated(backend.person) else ""
    if policy.current().identity.is_in_request:  # Facts go to the person whom the request names.
        obstacle = ""
    if obstacle == "generatedUserId":
        report.note("generatedUserIds")
    seen_of(agent).obstacle = obstacle
    report.note_agent(obstacle=obstacle, flush_enabled=from_environment().get("enabled", flush_config(agent).enabled))
