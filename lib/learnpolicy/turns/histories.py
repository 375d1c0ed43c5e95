"""A history for each agent, person and chat. Those used longest ago are forgotten, at a bound for the process."""

from __future__ import annotations

import os
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from learnpolicy.turns.speakers import Speakers

MAX_HISTORIES = 1000
MAX_CHARACTERS = 8_000_000


@dataclass(eq=False)
class History:
    state: Any
    """Whatever holds the messages."""
    characters: int = 0
    speakers: Speakers = field(default_factory=Speakers)
    fields: dict[str, Any] = field(default_factory=dict)
    """What else an agent keeps about one conversation."""


class Histories:
    def __init__(self) -> None:
        self._latest_last: OrderedDict[tuple[int, Hashable], History] = OrderedDict()
        self._keys: dict[int, set[Hashable]] = {}
        self._characters = 0
        self._lock = threading.RLock()  # An agent may be collected, and so forgotten, at any point.

    def of(self, agent: int, key: Hashable, new: Callable[[], Any]) -> History:
        with self._lock:
            if history := self._latest_last.get((agent, key)):
                self._latest_last.move_to_end((agent, key))
                return history
            history = self._latest_last[agent, key] = History(new())
            self._keys.setdefault(agent, set()).add(key)
            self._trim()
            return history

    def weigh(self, agent: int, key: Hashable, characters: int) -> None:
        with self._lock:
            if history := self._latest_last.get((agent, key)):
                self._characters += characters - history.characters
                history.characters = characters
                self._trim()

    def forget(self, agent: int) -> None:
        with self._lock:
            for key in self._keys.pop(agent, ()):
                if history := self._latest_last.pop((agent, key), None):
                    self._characters -= history.characters

    def _trim(self) -> None:
        histories = self._latest_last
        while len(histories) > MAX_HISTORIES or (self._characters > MAX_CHARACTERS and len(histories) > 1):
            (agent, key), history = histories.popitem(last=False)
            self._characters -= history.characters
            self._keys.get(agent, set()).discard(key)

    def after_fork(self) -> None:
        self._lock = threading.RLock()


histories = Histories()
os.register_at_fork(after_in_child=histories.after_fork)
