"""The flush's five options, and who decides each: the policy file, then the environment, then the code."""

from __future__ import annotations

import functools
import logging
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from learnpolicy import policy

log = logging.getLogger("learnpolicy.flush")

_PREFIX = "PRAISONAI_PRE_COMPACTION_FLUSH"
_SWITCH = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)

# Option: its variable, how to read that, and what it must be.
_VARIABLES: dict[str, tuple[str, Callable[[str], Any], str]] = {
    "enabled": (_PREFIX, lambda text: _SWITCH[text.lower()], f"one of {', '.join(_SWITCH)}"),
    "timeout_seconds": (f"{_PREFIX}_TIMEOUT", float, "a positive number of seconds"),
    "min_turns_to_flush": (f"{_PREFIX}_MIN_TURNS", int, "a whole number, 1 or more"),
    "max_flush_tokens": (f"{_PREFIX}_MAX_TOKENS", int, "a whole number, 1 or more"),
    "llm": (f"{_PREFIX}_LLM", str, "a model's name"),
}


@dataclass(frozen=True)
class FlushConfig:
    """What the code asks for. The environment and the policy file override it at each flush."""

    enabled: bool = True
    timeout_seconds: float = 20.0
    min_turns_to_flush: int = 2
    max_flush_tokens: int = 8000
    llm: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.enabled, bool):
            raise ValueError("enabled must be True or False")
        if type(self.timeout_seconds) not in (int, float) or not 0 < self.timeout_seconds < math.inf:
            raise ValueError("timeout_seconds must be a finite, positive number")
        for name in ("min_turns_to_flush", "max_flush_tokens"):
            if type(getattr(self, name)) is not int or getattr(self, name) < 1:
                raise ValueError(f"{name} must be a whole number, 1 or more")
        if self.llm is not None and not (isinstance(self.llm, str) and self.llm.strip()):
            raise ValueError("llm must be a model's name, or None")


def resolve(code: FlushConfig) -> FlushConfig:
    """The options in force now."""
    overrides = {**from_environment(), **policy.current().flush}
    return replace(code, **overrides) if overrides else code


def from_environment() -> dict[str, Any]:
    """The options that the container's own variables set."""
    # A variable that the webhook injected is a copy of the policy as it was when the pod was made. It stands in until
    # the file has been read, and never afterwards: it would keep alive a setting that the policy has dropped.
    copies = os.environ.get("LEARNPOLICY_INJECTED", "").split(",") if policy.current().loaded else []
    options = {}
    for name, (variable, _, _) in _VARIABLES.items():
        text = _original(variable) if variable in copies else os.environ.get(variable, "")
        if (value := _parse(name, text.strip())) is not None:
            options[name] = value
    return options


def _original(variable: str) -> str:
    directory = os.environ.get("LEARNPOLICY_ORIGINAL_ENV")
    return _recorded(os.path.join(directory, variable)) if directory else ""


@functools.cache
def _recorded(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""


@functools.lru_cache(maxsize=64)  # So that a bad value is logged once, and not on every turn.
def _parse(name: str, text: str) -> Any:
    if not text:
        return None
    variable, read, wanted = _VARIABLES[name]
    try:
        return getattr(FlushConfig(**{name: read(text)}), name)
    except (KeyError, ValueError):
        log.warning("Ignoring %s=%.40r: it must be %s", variable, text, wanted)
        return None
