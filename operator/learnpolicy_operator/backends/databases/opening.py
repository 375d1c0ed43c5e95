"""Opens a run's listed databases for their marks, and keeps other runs out of them until it ends."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass, field

from learnpolicy_operator.backends.databases.driver import DatabaseRoot
from learnpolicy_operator.backends.databases.listed import UnopenedDatabase, database_roots
from learnpolicy_operator.backends.databases.marks import MarkedDatabase
from learnpolicy_operator.backends.databases.urls import read_variable
from learnpolicy_operator.run.errors import Failure, explain
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome


@dataclass
class Databases:
    marked: list[MarkedDatabase] = field(default_factory=list)
    in_doubt: bool = False
    """One could not be opened. It, or the one that was meant, may have a hold's mark."""

    def announce_erasure(self, user: str) -> None:
        for database in self.marked:
            database.announce_erasure(user)


@contextmanager
def open_databases(orders: Orders, outcome: Outcome) -> Iterator[Databases]:
    """A database that fails is a problem in the outcome. The run leaves it alone, as it does one that another rules."""
    databases = Databases()
    optional = (source for source in orders.task.databases if not source.required)
    outcome.result.absent_databases = [each.name for each in optional if not read_variable(each.prefix, each.variable)]
    with ExitStack() as stack:
        for at in database_roots(orders):
            if isinstance(at, UnopenedDatabase) and at.failure:
                outcome.fail(orders.step, at.failure)
                databases.in_doubt = True
            if not isinstance(at, DatabaseRoot):
                continue
            outcome.progress(f"Opening {at.name}")
            try:
                databases.marked.append(marked := _open(at, orders, stack))
                _see_who_rules(at, marked, orders, outcome)
            except Exception as error:
                outcome.fail(orders.step, explain(error, at.subject))
                outcome.left_alone.add(at.name)
                databases.in_doubt |= not (isinstance(error, Failure) and error.reason == "Conflict")
        yield databases


def _open(at: DatabaseRoot, orders: Orders, stack: ExitStack) -> MarkedDatabase:
    """PraisonAI's tables are looked for first, so that nothing is written to a database that is listed by mistake."""
    at.check()
    if not at.read_only:
        stack.enter_context(_released_quietly(at.run_lock(orders.homes)))
    return MarkedDatabase(at.subject, _Marks(at), orders.task.origin, has_memory=at.has_memory)


@contextmanager
def _released_quietly(lock: AbstractContextManager[object]) -> Iterator[None]:
    """A server that has gone away has let go of the lock, and the step that needed it has said so."""
    lock.__enter__()
    try:
        yield
    finally:
        with suppress(Failure):
            lock.__exit__(None, None, None)


def _see_who_rules(at: DatabaseRoot, marked: MarkedDatabase, orders: Orders, outcome: Outcome) -> None:
    pruning = orders.task.action == "prune"
    if not (rival := marked.rival(claim=pruning and not at.read_only)):
        return
    if pruning:
        raise marked.conflict(rival)
    if orders.task.action == "erase":
        outcome.out_of_reach(f"{at.subject} is ruled by {rival}, whose archive has its evicted rows; ask there too")


@dataclass(frozen=True)
class _Marks:
    """Connects for each call, since a run may spend a long time elsewhere between two."""

    at: DatabaseRoot

    def read(self, prefix: str) -> dict[str, str]:
        with self.at.marks() as marks:
            return marks.read(prefix)

    def add(self, name: str, value: str) -> bool:
        with self.at.marks() as marks:
            return marks.add(name, value)

    def remove(self, name: str) -> bool:
        with self.at.marks() as marks:
            return marks.remove(name)


def not_reached(orders: Orders, reported: list[str]) -> list[str]:
    """The backends in the pods' reports that are none of the listed databases."""
    listed = [at for at in database_roots(orders) if isinstance(at, DatabaseRoot)]
    return [name for name in reported if not any(at.is_reported_as(name) for at in listed)]
