"""Records which person a record belongs to, as a *user key*: the SHA-256 of their id. Pods write it, and Jobs read it.

A record that has metadata carries the key there, in the field `learnpolicy_owner`. For anything else there is an index:
the file `.learnpolicy/owners/<kind>/<hash of a name>` holds the key. Neither holds an id.

An id is *shared* if it stands for no one person: PraisonAI made it up, or an agent with that id has served people whom
it knew by other ids. Under a shared id, a record's owner is known only if the record has a key.
"""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from learnpolicy import durable, layout

FIELD = "learnpolicy_owner"
DIRECTORY = "owners"

FILES = "files"
"""The index by a file's path below the data directory."""
SPEAKERS = "speakers"
"""The index by `<platform>:<user id>`, for people whom a bot's resolver knows by another id."""
CHATS = "chats"
"""The index by `<platform>:<chat id>`, for private chats."""
SHARED = "shared"
"""The index by the id of an agent that has served other people, or by `sessions/<id>` of a session that has."""
UNNAMED = "unnamed"
"""The index by the id of an agent that has had a turn with nobody. It is a shared id, except under memoryUserId."""

DEFAULT_IDS = ("praison", "default", "default_user")
"""What PraisonAI's parts use when they are given no user id."""

_GENERATED = re.compile(r"agent-[0-9a-f]{12}")
_AGENTS_SESSION = re.compile(r"history_[0-9a-f]{8}")
_KEY = re.compile(r"[0-9a-f]{64}")


def is_generated(user_id: str) -> bool:
    return bool(_GENERATED.fullmatch(user_id))


def is_anonymous(user_id: str) -> bool:
    return not user_id or user_id in DEFAULT_IDS or is_generated(user_id)


def is_agents_session(session_id: str) -> bool:
    """With `history=True` and no session id, PraisonAI names the session after the agent, whoever talks to it."""
    return bool(_AGENTS_SESSION.fullmatch(session_id))


def tagged(metadata: Any, person: str) -> Any:
    """A copy of the metadata with the person's key. Unchanged with no person, or if it has a key or is no mapping."""
    if not person or not isinstance(metadata, Mapping | None) or key_in(metadata):
        return metadata
    return {**(metadata or {}), FIELD: layout.user_key(person)}


def key_in(metadata: Any) -> str | None:
    """The user key that `tagged` put there. It becomes part of an object's name, so its form is checked."""
    key = metadata.get(FIELD) if isinstance(metadata, Mapping) else None
    return key if isinstance(key, str) and _KEY.fullmatch(key) else None


class Index:
    """One kind of name in one data directory."""

    def __init__(self, data: Path, kind: str) -> None:
        self.directory = data / layout.OWN_DIRECTORY / DIRECTORY / kind

    def entry(self, name: str) -> Path:
        return self.directory / layout.user_key(name)

    def tie(self, name: str, person: str) -> None:
        self.tie_key(name, layout.user_key(person))

    def tie_key(self, name: str, key: str) -> None:
        if self.key_of(name) != key:
            durable.make_directories(self.directory)
            # Not synced: a tie that is lost leaves a record that names nobody, which an erasure reports.
            durable.write_atomic(self.entry(name), key.encode(), mode=0o644, sync=False)

    def key_of(self, name: str) -> str | None:
        try:
            with open(os.open(self.entry(name), os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return key_in({FIELD: file.read(65).decode("ascii", "replace")})
        except (FileNotFoundError, NotADirectoryError):
            return None

    def hashes(self) -> set[str]:
        """The hash of each name in the index. A name is hashed as a user id is."""
        return {entry.name for entry in layout.listing(self.directory) if _KEY.fullmatch(entry.name)}
