"""The policy that this process is under: the JSON file named by LEARNPOLICY_FILE, read again when it changes."""

from __future__ import annotations

import json
import logging
import os
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

FORMAT = 1
FILE_VARIABLE = "LEARNPOLICY_FILE"
MAX_BYTES = 1 << 20
DEFAULT_RECALL_TOKENS = 500
DEFAULT_IDLE_SECONDS = 300

# Two writes within one tick of the file system's clock can leave the same stat, so a file this new is always read.
_SETTLED_NS = 50_000_000

log = logging.getLogger("learnpolicy")


@dataclass(frozen=True)
class IdentitySource:
    """Where a turn's person is named. At most one field is set."""

    header: str = ""
    json_field: str = ""
    memory_user_id: bool = False

    @property
    def is_in_request(self) -> bool:
        return bool(self.header or self.json_field)

    @property
    def is_set(self) -> bool:
        return self.is_in_request or self.memory_user_id


@dataclass(frozen=True)
class Policy:
    """Limits of 0 mean none. `flush` holds only the settings that the file gives, under FlushConfig's field names."""

    revision: str = ""
    max_entries: int = 0
    retention_days: float = 0
    max_age_days: float = 0
    legal_hold: bool = False
    flush: Mapping[str, Any] = field(default_factory=dict)
    max_facts: int = 0
    flush_on_exit: bool = False
    recall_tokens: int = 0
    """The most that recall adds to a prompt. 0 if recall is off."""
    data_paths: tuple[str, ...] = ()
    loaded: bool = False
    """False until a policy file has been read."""
    ages_all: bool = True
    """False under `ageScope: Memory`: max_age_days then leaves out sessions and the other stores on the volume."""
    idle_seconds: float = DEFAULT_IDLE_SECONDS
    identity: IdentitySource = IdentitySource()
    flush_instructions: str = ""


def parse(data: bytes) -> Policy:
    """Read the bytes of a policy file. Raises ValueError, naming the key at fault."""
    if len(data) > MAX_BYTES:
        raise ValueError(f"it is larger than {MAX_BYTES} bytes")
    document = json.loads(data)
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ValueError(f'it is not a JSON object with "format": {FORMAT}')
    paths = _typed(document, "dataPaths", list) or []
    if not all(isinstance(path, str) and path for path in paths):
        raise ValueError("dataPaths must be a list of directories")
    block = _typed(document, "flush", dict)
    flush = _flush_settings(block)
    return Policy(
        revision=_typed(document, "revision", str) or "",
        max_entries=_number(document, "maxEntries", int) or 0,
        retention_days=_number(document, "retentionDays", int, float) or 0,
        max_age_days=_number(document, "maxAgeDays", int, float) or 0,
        legal_hold=_typed(document, "legalHold", bool) or False,
        flush=flush,
        max_facts=_number(block or {}, "maxFacts", int) or 0,
        flush_on_exit=_typed(block or {}, "onExit", bool) or False,
        recall_tokens=_recall_tokens(_typed(document, "recall", dict) or {}, flush.get("enabled", False)),
        data_paths=tuple(paths),
        loaded=True,
        ages_all=_typed(document, "ageScope", str) != "Memory",
        idle_seconds=_number(block or {}, "idleSeconds", int, float, positive=True) or DEFAULT_IDLE_SECONDS,
        flush_instructions=_typed(block or {}, "instructions", str) or "",
        identity=_identity(_typed(document, "identity", dict) or {}),
    )


def _identity(block: dict[str, Any]) -> IdentitySource:
    header, field = _typed(block, "header", str) or "", _typed(block, "jsonField", str) or ""
    own = _typed(block, "memoryUserId", bool) or False
    if bool(header) + bool(field) + own > 1:
        raise ValueError("identity must have only one of header, jsonField and memoryUserId")
    return IdentitySource(header, field, own)


def _flush_settings(block: dict[str, Any] | None) -> dict[str, Any]:
    if block is None:
        return {}
    settings = {
        "enabled": _typed(block, "enabled", bool) is not False,
        "timeout_seconds": _number(block, "timeoutSeconds", int, float, positive=True),
        "min_turns_to_flush": _number(block, "minTurnsToFlush", int, positive=True),
        "max_flush_tokens": _number(block, "maxFlushTokens", int, positive=True),
        "llm": _typed(block, "llm", str) or None,
    }
    return {name: value for name, value in settings.items() if value is not None}


def _recall_tokens(block: dict[str, Any], by_default: bool) -> int:
    tokens = _number(block, "maxTokens", int, positive=True) or DEFAULT_RECALL_TOKENS
    enabled = _typed(block, "enabled", bool)
    return tokens if (by_default if enabled is None else enabled) else 0


def _typed(block: dict[str, Any], key: str, *types: type) -> Any:
    value = block.get(key)
    if value is not None and type(value) not in types:
        raise ValueError(f"{key} must be of type {types[-1].__name__}")
    return value


def _number(block: dict[str, Any], key: str, *types: type, positive: bool = False) -> Any:
    value = _typed(block, key, *types)
    if value is not None and (not 0 <= value < 2**63 or (positive and value == 0)):
        raise ValueError(f"{key} must be finite and {'positive' if positive else 'not negative'}")
    return value


@dataclass(frozen=True)
class _Reading:
    path: str = ""
    stamp: tuple[int, ...] = ()
    policy: Policy = Policy()
    problem: str = ""


# Replaced whole, so threads and forks need no lock.
_last = _Reading()


def current() -> Policy:
    """The policy in force, for the price of one stat. A missing or damaged file keeps the last good policy."""
    return _refresh().policy


def problem() -> str:
    """Why the policy file cannot be used as it stands now, or "" if it can."""
    return _refresh().problem


def _refresh() -> _Reading:
    global _last
    path = os.environ.get(FILE_VARIABLE, "")
    last = _last if _last.path == path else _Reading(path)
    if path:
        last = _read(last)
    _last = last
    return last


def _read(last: _Reading) -> _Reading:
    stamp: tuple[int, ...] = ()
    try:
        stat = os.stat(last.path)
        seen = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if seen == last.stamp:
            return last
        settled = abs(time.time_ns() - stat.st_ctime_ns) > _SETTLED_NS
        with open(last.path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        stamp = seen if settled else ()
        return _Reading(last.path, stamp, parse(data))
    except (OSError, ValueError, RecursionError) as error:
        reason = getattr(error, "strerror", None) or str(error)
        if not last.problem:
            keeping = "keeping the last good policy" if last.policy.loaded else "no policy applies until it is mended"
            log.warning("learnpolicy cannot use the policy file %s (%s); %s", last.path, reason, keeping)
        return _Reading(last.path, stamp, last.policy, reason)
