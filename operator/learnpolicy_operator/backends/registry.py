"""Every backend, in the order in which a run visits them."""

from collections.abc import Iterator
from typing import Any

from learnpolicy_operator.backends import inventory
from learnpolicy_operator.backends.databases import drivers, files, opening
from learnpolicy_operator.backends.databases.driver import DatabaseRoot
from learnpolicy_operator.backends.databases.listed import database_roots
from learnpolicy_operator.backends.learn import database, store_paths
from learnpolicy_operator.backends.learn import files as learn_files
from learnpolicy_operator.backends.memory import backlogs, chroma, sqlite
from learnpolicy_operator.backends.memory import files as memory_files
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, RecordStore
from learnpolicy_operator.backends.roots import Root, data_directories, directory_roots
from learnpolicy_operator.backends.runtime import bot_state, run_journal, tool_outputs
from learnpolicy_operator.backends.sessions import saved
from learnpolicy_operator.run.orders import Orders

_KINDS: tuple[Backend[Any], ...] = (
    # First, so that an erasure empties the backlog before the memory that a flush would write to.
    backlogs.Backlogs(),
    learn_files.LearnFiles(),
    memory_files.MemoryFiles(),
    saved.SavedSessions(),
    run_journal.RunJournal(),
    tool_outputs.ToolOutputs(),
    bot_state.BotState(),
    sqlite.SqliteMemory(),
    chroma.Chroma(),
    database.LearnDatabase(),
    store_paths.SharedLearnFiles(),
    *drivers.BACKENDS,
    files.ConversationFiles(),
    files.RowArchives(),
    files.NotReached(),
)
BACKENDS = (*_KINDS, inventory.Inventory(_KINDS))
STORE_KINDS = tuple(dict.fromkeys(kind for backend in BACKENDS for kind in backend.kinds()))

open_databases = opening.open_databases
not_reached = opening.not_reached


def untended(orders: Orders) -> set[str]:
    """The names of the database servers that another of the workload's runs sees to."""
    return {at.name for at in database_roots(orders) if isinstance(at, DatabaseRoot) and not at.tended}


def backlog_stores(orders: Orders) -> Iterator[RecordStore | OutOfReach]:
    return (store for at in data_directories(orders) for store in backlogs.Backlogs().stores(at))


def visits(orders: Orders) -> Iterator[tuple[Backend[Any], Root]]:
    """Each root of a run, with each backend that looks in it."""
    every = (*directory_roots(orders), *database_roots(orders))
    return ((backend, at) for at in every for backend in BACKENDS if isinstance(at, backend.looks_in))
