"""Lists what an agent remembers of one person, and evicts what has been chosen from that list."""

import secrets
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import get_args

from learnpolicy import report
from learnpolicy.fact import FORGOTTEN
from learnpolicy_operator.api.facts import Kind, Remembered
from learnpolicy_operator.api.task import RequestOrders
from learnpolicy_operator.archive.receipts import ReceiptWriter
from learnpolicy_operator.archive.storage import connected
from learnpolicy_operator.backends.protocols import OutOfReach, Remembering, other_memory
from learnpolicy_operator.backends.registry import visits
from learnpolicy_operator.job import reports, search
from learnpolicy_operator.job.exclusion import one_run_at_a_time
from learnpolicy_operator.run.errors import explain
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


def remembered(user: str, orders: Orders, outcome: Outcome) -> Iterator[Remembered]:
    """Changes nothing. What was left out is in the outcome."""
    for memory in _memories(user, orders, outcome):
        yield from _readable(memory, outcome)


def forget(user: str, keys: Collection[str], orders: Orders, outcome: Outcome) -> None:
    """Evict the person's entries that have these keys, and leave a receipt. Nothing is destroyed, so no hold stops it.

    It stops at the first eviction that fails, so that a fact outlasts its turn and can be named again.
    """
    assert not orders.dry_run
    request = RequestOrders(name=f"cli-{secrets.token_hex(6)}", user_id=user)
    # With no heads, the run leaves a note of its receipt, which the next Job links to.
    orders = replace(
        orders, task=orders.task.model_copy(update={"action": "forget", "request": request, "heads": None})
    )
    with one_run_at_a_time(orders, outcome.progress), connected(orders, outcome) as storage:
        found = [
            (memory, entry)
            for memory in _memories(user, orders, outcome)
            for entry in _readable(memory, outcome)
            if entry.key in keys
        ]
        if not found:
            return
        receipt = ReceiptWriter(orders, outcome, storage, {})
        receipt.begin()
        with outcome.attempt("prune", "The memory"):
            for kind in get_args(Kind):
                chosen: dict[Remembering, set[str]] = {}
                for memory, entry in found:
                    if entry.kind == kind:
                        chosen.setdefault(memory, set()).add(entry.key)
                for memory, own in chosen.items():
                    outcome.count_evicted(FORGOTTEN, memory.forget(own, orders.now))
        receipt.close()


def _readable(memory: Remembering, outcome: Outcome) -> Iterator[Remembered]:
    with outcome.attempt("prune", memory.label):
        yield from memory.remembered()


def _memories(user: str, orders: Orders, outcome: Outcome) -> Iterator[Remembering]:
    """Any other memory that the agent has is named in the outcome."""
    reading = replace(orders, task=orders.task.model_copy(update={"dry_run": True}))
    with outcome.attempt("prune", "The pods' reports"):
        reports.collect(reading, outcome)
        search.name_other_directories(reading, outcome)
        for place in (place for data in orders.paths for process in report.read(data) for place in process.places):
            if place.kind == "memory" and place.backend not in ("file", "sqlite"):
                outcome.out_of_reach(other_memory(place.backend[:40]).what)
    outcome.progress("Searching the volume")
    for backend, at in visits(reading):
        with outcome.attempt("prune", at.label):
            for found in backend.memories(at, user):
                if not isinstance(found, OutOfReach):
                    yield found
                elif found.error:
                    outcome.fail("prune", explain(found.error, found.what))
                else:
                    outcome.out_of_reach(found.what)
