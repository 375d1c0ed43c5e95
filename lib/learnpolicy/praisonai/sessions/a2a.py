"""The A2A server keeps each task's messages in RAM. Stock lists them all to any caller, also after an erasure."""

from __future__ import annotations

from typing import Any, NamedTuple

from learnpolicy import erasures
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns.erased import data_directories
from learnpolicy.praisonai.turns.people import named, untied_on_failure


class _Tie(NamedTuple):
    person: str
    tokens: frozenset[bytes]
    """Their erasure tokens when the task was made."""

    def is_erased(self) -> bool:
        return bool(erasures.tokens(data_directories(), self.person) - self.tokens)


def _ties(store: Any) -> dict[str, _Tie]:
    """By the id of each task that a named person has made."""
    ties: dict[str, _Tie] = vars(store).setdefault("_learnpolicy_ties", {})
    return ties


def create_task(stock: Stock, store: Any, /, *arguments: Any, **keywords: Any) -> Any:
    task, ties = stock(store, *arguments, **keywords), _ties(store)
    with untied_on_failure():
        if person := named().id:
            ties[task.id] = _Tie(person, erasures.tokens(data_directories(), person))
        for dropped in ties.keys() - store._tasks.keys() if len(ties) > 2 * len(store._tasks) else ():
            del ties[dropped]
    return task


def get_task(stock: Stock, store: Any, /, task_id: str, *arguments: Any, **keywords: Any) -> Any:
    """Whoever has a task's id may poll it, since such a request need not name anybody."""
    tie = _ties(store).get(task_id)
    return None if tie and tie.is_erased() else stock(store, task_id, *arguments, **keywords)


def list_tasks(stock: Stock, store: Any, /, *arguments: Any, **keywords: Any) -> Any:
    ties, person = _ties(store), named().id
    shown = {tie: not tie.is_erased() for tie in set(ties.values()) if tie.person == person}
    return [task for task in stock(store, *arguments, **keywords) if task.id not in ties or shown.get(ties[task.id])]
