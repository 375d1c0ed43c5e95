"""The run of a team, a flow or a plan is one occasion: its input is the person's words, and its steps are not."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from learnpolicy.flush.transcript import encodable
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns import people
from learnpolicy.praisonai.turns.turn import shielded
from learnpolicy.turns import scope


class _Run(scope.Occasion):
    memory: Any = None


@contextlib.contextmanager
def running(team: Any, words: Any) -> Iterator[None]:
    outer, run = scope.current.get().saying(words), _Run()
    is_nested = bool(outer.run and outer.run.is_open)
    with scope.within(outer if is_nested else outer._replace(run=run)):
        with shielded():
            people.seen_of(team)
            if (inner := scope.current.get().run).memory is None:
                inner.memory = getattr(team, "shared_memory", None)
            if isinstance(words, str) and not outer.turn and (occasion := scope.occasion()) and not occasion.words:
                occasion.words = encodable(words).strip()
        try:
            yield
        finally:
            run.is_open = False


def _words(keywords: dict[str, Any]) -> Any:
    return keywords.get("content") or keywords.get("input") or keywords.get("prompt")


def start(stock: Stock, team: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with running(team, arguments[0] if arguments else _words(keywords)):
        return stock(team, *arguments, **keywords)


async def astart(stock: Stock, team: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with running(team, arguments[0] if arguments else _words(keywords)):
        return await stock(team, *arguments, **keywords)
