"""Which store a record belongs to, and to whom. Object keys and messages are made from these."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from learnpolicy.store.records import Record
from learnpolicy_operator.archive.keys import SHARED


class Owner(NamedTuple):
    key: str
    """The user key that the record is shipped under."""
    user: str | None
    """The exact id, where it is known."""


OwnerOf = Callable[[Record], Owner]


@dataclass(frozen=True, kw_only=True)
class Address:
    """Identifies a store. Each shipped record carries enough of it for a restore to find the store again."""

    location: str
    """The name of the store's location."""
    scope: str
    """The <scope> of its objects' keys."""
    name: str = field(repr=False)
    """The backend's own name for the store. It may hold a user id, so it never goes into a key or a message."""
    kind: str = field(compare=False)
    """The <store> of its objects' keys, and what a restore selects it by. It holds no user id."""
    label: str = field(compare=False)
    """The subject of messages about the store. It holds no user id."""
    user_key: str | None = None
    """Of the one person whose store it is, if there is one."""
    user: str | None = field(default=None, compare=False, repr=False)
    """That person's exact id, where it is known."""
    mixed: bool = field(default=False, compare=False)
    """The store may hold anybody's records, and each record says whose it is."""

    @property
    def owner(self) -> Owner:
        """The owner of every record, in a store that is not mixed."""
        return Owner(self.user_key or SHARED, self.user)


def store_label(scope: str, kind: str, user_key: str | None) -> str:
    """How messages name a store.

    It has the first digits of the user key, so that someone who knows the id can find the store.
    """
    return f"Store {scope}/{kind}" + (f" of user {user_key[:8]}" if user_key else "")
