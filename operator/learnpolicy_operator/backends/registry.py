"""Every backend, in the order in which a run visits them."""

from collections.abc import Iterator
from typing import Any

from learnpolicy_operator.backends import (
    chroma,
    learn_database,
    learn_files,
    memory_files,
    sessions,
    shared_learn_files,
    sqlite_memory,
)
from learnpolicy_operator.backends.databases import conversations, files, mongodb, opening
from learnpolicy_operator.backends.databases.places import database_locations
from learnpolicy_operator.backends.locations import Location, locations
from learnpolicy_operator.backends.protocols import Backend
from learnpolicy_operator.run.orders import Orders

BACKENDS: tuple[Backend[Any], ...] = (
    learn_files.LearnFiles(),
    memory_files.MemoryFiles(),
    sessions.SavedSessions(),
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

open_databases = opening.opened
not_reached = opening.not_reached


def visits(orders: Orders) -> Iterator[tuple[Backend[Any], Location]]:
    """Each location of a run, with each backend that looks in it."""
    every = (*locations(orders), *database_locations(orders))
    return ((backend, at) for at in every for backend in BACKENDS if isinstance(at, backend.looks_in))
