"""One module for each kind in `learnpolicy.databases.KINDS`, named for it. Its `DRIVER` is its `DatabaseRoot`."""

from importlib import import_module
from typing import Any

from learnpolicy_operator.backends.databases.conversations import SqlConversations
from learnpolicy_operator.backends.databases.driver import DatabaseRoot
from learnpolicy_operator.backends.databases.drivers.mongodb import MongoMemory
from learnpolicy_operator.backends.protocols import Backend

BACKENDS: tuple[Backend[Any], ...] = (SqlConversations(), MongoMemory())
"""What PraisonAI keeps in databases. The first serves every subclass of `SqlDatabase`."""


def driver_of(kind: str) -> type[DatabaseRoot]:
    """Imported on demand, since a client library takes longer to load than most runs with no database take in all."""
    driver: type[DatabaseRoot] = import_module(f"{__name__}.{kind}").DRIVER
    return driver
