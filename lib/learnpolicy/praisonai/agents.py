"""Note, for each Agent that is built, where its memory is and whether a flush could ever help it."""

from __future__ import annotations

import functools
import logging
from types import ModuleType
from typing import Any

from learnpolicy import owners, report

log = logging.getLogger("learnpolicy")


def attach(module: ModuleType) -> None:
    stock = module.Agent.__init__

    @functools.wraps(stock)
    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        stock(self, *args, **kwargs)
        try:
            _offer_learn(self)
            _observe(self)
        except Exception as error:
            log.debug("learnpolicy could not inspect an agent: %s", type(error).__name__)

    module.Agent.__init__ = __init__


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
    from learnpolicy.flush import stopping
    from learnpolicy.flush.config import from_environment
    from learnpolicy.praisonai.backends import backend_of
    from learnpolicy.praisonai.flush import config_of
    from learnpolicy.praisonai.people import seen_of

    seen = seen_of(agent)  # Notes when it was made.
    stopping.arm()
    memory = getattr(agent, "_memory_instance", None)
    execution = getattr(agent, "execution", None)
    obstacle = "noMemory"
    if memory is not None:
        backend = backend_of(agent, memory)
        report.note_place("memory", backend.name, backend.directory)
        obstacle = ""
        if owners.is_generated(backend.person):
            report.note("generatedUserIds")
            obstacle, seen.has_generated_id = "generatedUserId", True
    in_code = config_of(getattr(execution, "pre_compaction_memory_flush", False)).enabled
    report.note_agent(obstacle=obstacle, flush_enabled=from_environment().get("enabled", in_code))
