"""Put our flush in the place of PraisonAI's."""

from __future__ import annotations

import dataclasses
import sys
import weakref
from collections.abc import Mapping
from typing import Any

from learnpolicy.flush import FlushConfig, Flusher, FlushResult, ModelRequest
from learnpolicy.flush.exchange import Habits
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns.model import AgentsModel
from learnpolicy.praisonai.turns.own import own_memory
from learnpolicy.praisonai.turns.people import person_of, seen_of

MAX_FLUSHERS = 256
"""The most Flushers that one agent keeps. It has one for each person."""

_RESULT_FIELDS = ("attempted", "completed", "reason", "messages_considered")


def flush(stock: Stock, /, parent_agent: Any, messages_to_flush: Any, config: Any = True) -> Any:
    return _as_stock(stock, _flusher_of(parent_agent).flush(messages_to_flush, config_of(config)))


async def aflush(stock: Stock, /, parent_agent: Any, messages_to_flush: Any, config: Any = True) -> Any:
    return _as_stock(stock, await _flusher_of(parent_agent).aflush(messages_to_flush, config_of(config)))


def _as_stock(stock: Stock, result: FlushResult) -> Any:
    return sys.modules[stock.__module__].MemoryFlushResult(**{name: getattr(result, name) for name in _RESULT_FIELDS})


def config_of(setting: Any) -> FlushConfig:
    """From a bool, a dict or a PreCompactionMemoryFlushConfig, read as loosely as PraisonAI reads them."""
    if dataclasses.is_dataclass(setting):
        setting = vars(setting)
    if not isinstance(setting, Mapping):
        return FlushConfig(enabled=bool(setting))
    given = {**vars(FlushConfig()), **setting}
    return FlushConfig(
        enabled=bool(given["enabled"]),
        timeout_seconds=float(given["timeout_seconds"]),
        min_turns_to_flush=int(min(given["min_turns_to_flush"], 2**63)),
        max_flush_tokens=int(min(given["max_flush_tokens"], 2**63)),
        llm=given["llm"] or None,
    )


def _flusher_of(agent: Any) -> Flusher:
    """For a direct call, which flushes the messages that it is given into the memory of the person who is speaking."""
    own = own_memory(agent, person_of(agent))
    flushers = seen_of(agent).flushers
    key = own.backend.key if own else None
    # What waits for one person is never flushed into another's memory.
    flusher = flushers.pop(key, None) or Flusher(_LiveModel(agent), own.backend if own else None)
    flushers[key] = flusher
    while len(flushers) > MAX_FLUSHERS:
        flushers.pop(next(iter(flushers)))._abandon("too much is waiting")
    return flusher


class _LiveModel:
    """The agent's model at the time of each request. It does not keep the agent alive."""

    def __init__(self, agent: Any) -> None:
        try:
            self._agent = weakref.proxy(agent)
        except TypeError:  # A stand-in such as a SimpleNamespace.
            self._agent = agent

    @property
    def habits(self) -> Habits:
        return AgentsModel(self._agent).habits

    def __call__(self, request: ModelRequest) -> dict[str, Any]:
        return AgentsModel(self._agent)(request)
