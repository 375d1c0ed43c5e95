"""What a pod and a Job must agree on about a database."""

from __future__ import annotations

import hashlib
from urllib.parse import unquote

MARKS = "learnpolicy_marks"
"""The one table, or collection, of ours in a database. Each mark has a name and a value."""
ERASED = "erased/"
"""The prefix, before a user key, of an erasure's notice in MongoDB. `erasures.announce` is the same for a volume."""

KINDS = {
    "postgresql": "postgresql",
    "postgres": "postgresql",
    "mongodb": "mongodb",
    "mongodb+srv": "mongodb",
    "sqlite": "sqlite",
}


def kind_of(url: str) -> str | None:
    """None for a URL of a kind that Jobs do not reach. PraisonAI takes a bare `*.db` for SQLite."""
    scheme, separator, _ = url.lower().partition("://")
    if not separator:
        return "sqlite" if scheme.endswith(".db") else None
    return KINDS.get(scheme)


def name_in(url: str) -> str:
    """The database that a server's URL names, or the path of a SQLite file."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return url
    if scheme.lower() == "sqlite":
        return rest.removeprefix("/")
    return unquote(rest.partition("?")[0].rpartition("@")[2].partition("/")[2])


def reported_as(kind: str, name: str) -> str:
    """What a pod's report calls a database. The host is left out, since a forwarded port reaches the same one."""
    return f"{kind} ({hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]})"
