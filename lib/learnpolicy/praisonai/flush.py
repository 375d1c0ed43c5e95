"""Put our flush in the place of PraisonAI's."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import weakref
from collections.abc import Mapping
from types import ModuleType
from typing import Any

from learnpolicy.flush import FlushConfig, Flusher, FlushResult
from learnpolicy.praisonai.backends import Backend, backend_of
from learnpolicy.praisonai.model import ask

_RESULT_FIELDS = ("attempted", "completed", "reason", "messages_considered")
_PARAMETERS = ["parent_agent", "messages_to_flush", "config"]

# By the agent's id: an agent need not be hashable, and anything set on it would follow it into a copy or a pickle.
_flushers: dict[int, tuple[Backend, Flusher]] = {}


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
    memory = getattr(agent, "_memory_instance", None)
    if memory is None:
        return Flusher(functools.partial(ask, agent), None)
    backend, key = backend_of(agent, memory), id(agent)
    if key in _flushers:
        before, flusher = _flushers[key]
        # Given another memory or user id, an agent serves another person: what waits to be flushed is not theirs.
        if before.memory is memory and before.owner == backend.owner:
            return flusher
    try:
        flusher = Flusher(functools.partial(ask, weakref.proxy(agent)), backend)
    except TypeError:  # A stand-in such as a SimpleNamespace, whose end we would not learn of.
        return Flusher(functools.partial(ask, agent), backend)
    if key not in _flushers:
        weakref.finalize(agent, _flushers.pop, key, None)
    _flushers[key] = (backend, flusher)
    return flusher
