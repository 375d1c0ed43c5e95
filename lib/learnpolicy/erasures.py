"""How a Job tells running agents that a person was erased, so that they drop the turns which wait in their RAM.

Before it destroys anything, the Job writes a new random token to `.learnpolicy/erasures/<user key>`. An agent reads the
token with each turn, and before and after each write of facts. A token that has changed means that the waiting turns
were said before an erasure. No clocks are compared, since a Job's and a pod's may differ.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from learnpolicy import durable, layout

DIRECTORY = "erasures"


def announce(directory: Path, user_id: str) -> None:
    """`directory` is `.learnpolicy/erasures` in a data directory."""
    durable.write_atomic(directory / layout.user_key(user_id), os.urandom(8).hex().encode(), mode=0o644)


def tokens(data_directories: Iterable[str], user_id: str) -> frozenset[bytes]:
    """The person's erasure tokens. A new token means a new erasure. Raises OSError if one cannot be read."""
    found, key = set(), layout.user_key(user_id)
    for data in data_directories:
        try:
            with open(os.path.join(data, layout.OWN_DIRECTORY, DIRECTORY, key), "rb") as file:
                found.add(file.read(64))
        except (FileNotFoundError, NotADirectoryError):
            continue
    return frozenset(found)
