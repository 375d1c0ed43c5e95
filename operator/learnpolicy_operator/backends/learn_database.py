"""Learn stores in `learn/learn.db`, each one JSON document that all users share. It is named, and not reached."""

from collections.abc import Iterator

from learnpolicy_operator.backends.locations import DataDirectory
from learnpolicy_operator.backends.protocols import Backend, OutOfReach


class LearnDatabase(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[OutOfReach]:
        # PraisonAI puts it below the working directory, which is often the parent of the data directory.
        if user is not None and any((root / "learn/learn.db").exists() for root in (at.path, at.path.parent)):
            yield OutOfReach("learn/learn.db is shared by all users, whose entries cannot be told apart")

    def claims(self, at: DataDirectory, parts: tuple[str, ...]) -> bool:
        return len(parts) == 2 and parts[0] == "learn" and parts[1].split("-")[0] == "learn.db"
