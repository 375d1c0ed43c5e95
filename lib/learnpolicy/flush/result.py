"""How a flush ended, and who is told: the log, the report and the subscribers."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from learnpolicy import report
from learnpolicy.store.errors import StoreError

log = logging.getLogger("learnpolicy.flush")

Reason = Literal["disabled", "no_memory", "empty", "below_minimum", "timeout", "error", "completed"]


@dataclass(frozen=True)
class FlushResult:
    """The first four fields are those of PraisonAI's MemoryFlushResult. No field holds any of the conversation."""

    attempted: bool
    completed: bool
    reason: Reason
    messages_considered: int = 0
    facts_stored: int = 0
    facts_refused: int = 0
    detail: str = ""
    refusals: Mapping[str, int] = field(default_factory=dict, compare=False)
    """`facts_refused`, by reason."""
    input_tokens: int = field(default=0, compare=False)
    output_tokens: int = field(default=0, compare=False)


class FlushError(Exception):
    """A failure whose message is our own, and so is fit for the log and the report."""


def http_status(error: BaseException) -> int | None:
    status = getattr(error, "status_code", None) or getattr(error, "code", None)
    return status if isinstance(status, int) and 400 <= status < 600 else None


def describe(error: BaseException) -> str:
    """Name a failure without its message, in which a provider or a database may quote the transcript or a key."""
    if isinstance(error, FlushError):
        return str(error)
    name = type(error).__name__
    if status := http_status(error):
        return f"{name} (HTTP {status})"
    if isinstance(error, StoreError):
        return f"{name} ({os.strerror(error.errno)})" if error.errno else name
    cause = error.strerror if isinstance(error, OSError) else getattr(error, "sqlite_errorname", None)
    return f"{name} ({cause})" if cause else name


_subscribers: dict[object, Callable[[FlushResult], object]] = {}


def subscribe(callback: Callable[[FlushResult], object]) -> Callable[[], None]:
    """Call `callback` with the result of each flush in this process. Returns a function that ends the subscription."""
    key = object()
    _subscribers[key] = callback

    def unsubscribe() -> None:
        _subscribers.pop(key, None)

    return unsubscribe


def publish(result: FlushResult) -> FlushResult:
    report.count_flush(result.reason, attempted=result.attempted, detail=result.detail, refusals=result.refusals)
    if result.completed:
        counts = (result.messages_considered, result.facts_stored, result.facts_refused)
        log.info("Flush completed: %d messages, %d facts stored, %d refused %s", *counts, result.refusals or "")
    elif result.attempted:
        log.warning("Flush ended in %s: %s. Its messages wait for the next", result.reason, result.detail)
    else:
        log.debug("Flush skipped: %s", result.reason)
    for callback in list(_subscribers.values()):
        try:
            callback(result)
        except Exception:
            log.exception("A flush subscriber raised")
    return result
