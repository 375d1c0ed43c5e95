"""Which items of a long-term memory must go at a limit. Nothing here touches a file or reads a clock."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypeVar

from learnpolicy.fact import is_fact, is_raw_turn, last_used
from learnpolicy.store.records import created

Key = TypeVar("Key")


def facts_by_use(items: Mapping[Key, Any], recalled: Mapping[Any, float]) -> list[Key]:
    """The facts among `items`, the least recently said or recalled first. `recalled` has unsaved recalls, by id."""
    ranks = {key: rank for key, item in items.items() if (rank := fact_rank(item, recalled))}
    return sorted(ranks, key=ranks.__getitem__)


def fact_rank(item: Any, recalled: Mapping[Any, float]) -> tuple[float, float] | None:
    """A fact's place in the order of eviction, lowest first. None if the item is not a fact."""
    if not (isinstance(item, dict) and is_fact(item.get("metadata"))):
        return None
    used, said = last_used(item["metadata"], item.get("created_at"))
    return max(used, recalled.get(item.get("id"), 0)), said


def over_max_facts(items: Mapping[Key, Any], max_facts: int, recalled: Mapping[Any, float]) -> list[Key]:
    return facts_by_use(items, recalled)[:-max_facts] if 0 < max_facts < len(items) else []


def over_file_limit(items: list[dict[str, Any]], limit: int, recalled: Mapping[Any, float]) -> list[int]:
    """The positions of the items to remove at FileMemory's own limit. The last was just written, and stays.

    Verbatim turns go first. Facts go next, while they fill more than half. Then go the agent's notes, the least
    important first, as in stock PraisonAI.
    """

    def worth(at: int) -> tuple[float, float]:
        return items[at].get("importance", 0), created(items[at])

    older, excess = dict(enumerate(items[:-1])), max(0, len(items) - limit)
    others = sorted((at for at, item in older.items() if not is_fact(item.get("metadata"))), key=worth)
    turns = [at for at in others if is_raw_turn(items[at].get("content"))]
    facts = facts_by_use(older, recalled) if len(turns) < excess else []
    spare = max(0, len(facts) - limit // 2)
    return list(dict.fromkeys([*turns, *facts[:spare], *others, *facts[spare:]]))[:excess]
