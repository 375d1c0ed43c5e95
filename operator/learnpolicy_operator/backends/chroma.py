"""Chroma memory: `<data>/chroma_db` and `chroma_db_<user>`. It is named, and not reached."""

from collections.abc import Iterator

from learnpolicy.layout import listing
from learnpolicy_operator.backends.directories import walked
from learnpolicy_operator.backends.locations import DataDirectory
from learnpolicy_operator.backends.protocols import Backend, OutOfReach
from learnpolicy_operator.backends.user_ids import lossy_name


class Chroma(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[OutOfReach]:
        for found in walked(lambda on_error: listing(at.path, on_error)):
            if isinstance(found, OutOfReach):
                yield found
            elif user is None and found.name.startswith("chroma_db"):
                yield OutOfReach("Chroma memory is not covered by maxAgeDays")
            elif user is not None and found.name in ("chroma_db", f"chroma_db_{lossy_name(user)}"):
                yield OutOfReach("Chroma memory (chroma_db*) must be erased with chroma's own tools")
