"""Every backend, in the order in which a run visits them."""

from collections.abc import Iterator
from typing import Any

from learnpolicy_operator.backends import (
    backlogs,
    bot_state,
    chroma,
    inventory,
    learn_database,
    learn_files,
    memory_files,
    run_journal,
    sessions,
    shared_learn_files,
    sqlite_memory,
    tool_outputs,
)
from learnpolicy_operator.backends.databases import conversations, files, mongodb, opening
from learnpolicy_operator.backends.databases.places import Database, database_locations
from learnpolicy_operator.backends.locations import Location, locations
from learnpolicy_operator.backends.protocols import Backend
from learnpolicy_operator.run.orders import Orders

_KINDS: tuple[Backend[Any], ...] = (
    # First, so that an erasure empties the backlog before the memory that a flush would write to.
    backlogs.Backlogs(),
    learn_files.LearnFiles(),
    memory_files.MemoryFiles(),
    sessions.SavedSessions(),
    run_journal.RunJournal(),
    tool_outputs.ToolOutputs(),
    bot_state.BotState(),
    sqlite_memory.SqliteMemory(),
    chroma.Chroma(),
    learn_database.LearnDatabase(),
    shared_learn_files.SharedLearnFiles(),
    conversations.SqlConversations(),
    mongodb.MongoMemory(),
    files.ConversationFiles(),
    files.RowArchives(),
    files.NotReached(),
)
BACKENDS = (*_KINDS, inventory.Inventory(_KINDS))
STORE_KINDS = tuple(dict.fromkeys(kind for backend in BACKENDS for kind in backend.kinds()))

open_databases = opening.opened
not_reached = opening.not_reached


def untended(orders: Orders) -> set[str]:
    """The names of the database servers that another of the workload's runs sees to."""
    return {at.name for at in database_locations(orders) if isinstance(at, Database) and not at.tended}


def visits(orders: Orders) -> Iterator[tuple[Backend[Any], Location]]:
    """Each location of a run, with each backend that looks in it."""
    every = (*locations(orders), *database_locations(orders))
    return ((backend, at) for at in every for backend in BACKENDS if isinstance(at, backend.looks_in))
