"""Running one of an agent's methods with a few of its attributes changed, unseen by other threads."""

from __future__ import annotations

from typing import Any


class StandIn:
    def __init__(self, original: Any, /, **instead: Any) -> None:
        vars(self).update(instead, _original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)[name] = value
        else:
            setattr(self._original, name, value)
