"""Put our flush in the place of PraisonAI's."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import weakref
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from learnpolicy.flush import FlushConfig, Flusher, FlushResult, ModelRequest
from learnpolicy.flush.exchange import Habits
from learnpolicy.praisonai.model import AgentsModel
from learnpolicy.praisonai.people import own_memory, seen_of, speaker

MAX_FLUSHERS = 256
"""The most Flushers that one agent keeps. It has one for each person."""

_RESULT_FIELDS = ("attempted", "completed", "reason", "messages_considered")
_PARAMETERS = ["parent_agent", "messages_to_flush", "config"]


def attach(module: ModuleType) -> None:
    stock_sync, stock_async = module.run_pre_compaction_flush_sync, module.run_pre_compaction_flush
    if any(list(inspect.signature(function).parameters) != _PARAMETERS for function in (stock_sync, stock_async)):
        raise TypeError(f"its flush does not take ({', '.join(_PARAMETERS)})")
    if not inspect.iscoroutinefunction(stock_async):
        raise TypeError("run_pre_compaction_flush is not a coroutine function")

    def as_stock(result: FlushResult) -> Any:
        return module.MemoryFlushResult(**{name: getattr(result, name) for name in _RESULT_FIELDS})

    as_stock(FlushResult(False, False, "disabled"))  # Raises now, and not in a turn, if the result has changed shape.

    @functools.wraps(stock_sync)
    def flush(parent_agent: Any, messages_to_flush: Any, config: Any = True) -> Any:
        return as_stock(_flusher_of(parent_agent).flush(messages_to_flush, config_of(config)))

    @functools.wraps(stock_async)
    async def aflush(parent_agent: Any, messages_to_flush: Any, config: Any = True) -> Any:
        return as_stock(await _flusher_of(parent_agent).aflush(messages_to_flush, config_of(config)))

    vars(module).update(run_pre_compaction_flush_sync=flush, run_pre_compaction_flush=aflush)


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
    own = own_memory(agent, speaker()) if getattr(agent, "_memory_instance", None) is not None else None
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
