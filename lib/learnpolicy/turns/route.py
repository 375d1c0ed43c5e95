"""How the backlogs of one agent and one memory become facts."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from learnpolicy.flush import FlushConfig, Memory
from learnpolicy.flush.flusher import Model


class PersonsMemory(Memory, Protocol):
    def erasure_tokens(self) -> frozenset[bytes]:
        """A new token means a new erasure of the person."""

    def bookmarks(self) -> Collection[str]:
        """The `through` of each stored fact, if they can all be read."""


@dataclass(eq=False)
class Route:
    """It holds no agent, and works after the agent has been closed."""

    directory: Path
    model: Model
    open: Callable[[Mapping[str, Any]], PersonsMemory]
    """Gives a person's memory, from the metadata that its facts carry. That has at least their `user_id`."""
    config: FlushConfig
    failing: set[str] = field(default_factory=set)
    """The backlogs whose flush has failed since any last completed."""
    paused_until: float = 0.0
