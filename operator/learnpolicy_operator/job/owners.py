"""Whose a record is, and how to name a store without naming its owner."""

from typing import Any

from learnpolicy.layout import user_key
from learnpolicy.store.source import Source
from learnpolicy_operator.job.keys import SHARED

Record = dict[str, Any]

SQLITE_TIERS = ("long_term", "short_term")


def is_sqlite(source: Source) -> bool:
    return source.path.suffix == ".db"


def lossy_name(user_id: str) -> str:
    """What is left of an id in the name of a sqlite file or a chroma directory."""
    return "".join(letter if letter.isalnum() or letter in "-_." else "_" for letter in user_id.strip())


def split_stem(stem: str) -> tuple[str, str]:
    """A sqlite file's tier, and the lossy name of its user, which is empty in the file that all users share."""
    tier = next(tier for tier in SQLITE_TIERS if stem.startswith(tier))
    return tier, stem[len(tier) + 1 :]


def sole_owner(name: str) -> str | None:
    """The one id that has this lossy name. An underscore may stand for any sign, and so for several people."""
    return name if name and "_" not in name else None


def shared_key(name: str) -> str:
    """The user key of rows that name no user, in a file that several may share."""
    return f"{SHARED}-{user_key(name)}" if name else SHARED


def owner(source: Source, record: Record) -> tuple[str, str | None]:
    """The user key that a record is shipped under, and the exact id where it is known."""
    if not is_sqlite(source):
        return source.user_key or SHARED, source.user
    name = split_stem(source.name)[1]
    named = record.get("user_id")
    user = sole_owner(name) if named in (None, "") else str(named)
    return (user_key(user), user) if user else (shared_key(name), None)


def store_name(source: Source) -> str:
    """A sqlite file's own name holds a user id, which must not get into a key."""
    return split_stem(source.name)[0] if is_sqlite(source) else source.name


def label(source: Source) -> str:
    """For messages. The first digits of the user key let someone who knows the id find the store."""
    key = source.user_key
    if is_sqlite(source) and (name := split_stem(source.name)[1]):
        key = user_key(name)
    return f"Store {source.scope}/{store_name(source)}" + (f" of user {key[:8]}" if key else "")
