"""Learn stores in `learn/learn.db`, each one JSON document that all users share. It is named, and not reached."""

from collections.abc import Iterator

from learnpolicy_operator.backends.protocols import Backend, OutOfReach
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.sqlite_files import database_of


class LearnDatabase(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[OutOfReach]:
        # PraisonAI puts it below the working directory, which is often the parent of the data directory.
        if user is not None and any((root / "learn/learn.db").exists() for root in (at.path, at.path.parent)):
            yield OutOfReach("learn/learn.db is shared by all users, whose entries cannot be told apart")

    def claims(self, at: DataDirectory, parts: tuple[str, ...]) -> bool:
        return database_of(parts) == ("learn", "learn.db")
