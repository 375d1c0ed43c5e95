"""How a Job tells running agents that a person was erased, so that they drop what they have of that person in RAM.

Before it destroys anything, the Job writes a new random token to `.learnpolicy/erasures/<user key>`. An agent reads the
token with each turn, and before and after each write of facts. A token that has changed means that the waiting turns
and the history were said before an erasure. No clocks are compared, since a Job's and a pod's may differ.

A prune that has destroyed records which came back writes `<user key>.again` instead. Agents then drop their histories,
which may have been loaded from those records, and keep the waiting turns, which were said later.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from learnpolicy import durable, layout

DIRECTORY = "erasures"
AGAIN = ".again"


def announce(directory: Path, user_id: str) -> None:
    """`directory` is `.learnpolicy/erasures` in a data directory."""
    _write_token(directory / layout.user_key(user_id))


def announce_again(directory: Path, user_key: str) -> None:
    _write_token(directory / (user_key + AGAIN))


def _write_token(file: Path) -> None:
    durable.write_atomic(file, os.urandom(8).hex().encode(), mode=0o644)


def tokens(data_directories: Iterable[str], user_id: str) -> frozenset[bytes]:
    """The person's erasure tokens. A new token means a new erasure. Raises OSError if one cannot be read."""
    return tokens_named(data_directories, layout.user_key(user_id))


def tokens_named(data_directories: Iterable[str], *names: str) -> frozenset[bytes]:
    found = set()
    for data in data_directories:
        for name in names:
            try:
                with open(os.path.join(data, layout.OWN_DIRECTORY, DIRECTORY, name), "rb") as file:
                    found.add(file.read(64))
            except (FileNotFoundError, NotADirectoryError):
                continue
    return frozenset(found)


def stamps(data_directories: Iterable[str]) -> frozenset[int]:
    """When anybody's token last changed in each directory that has tokens, in nanoseconds."""
    found = set()
    for data in data_directories:
        try:
            found.add(os.stat(os.path.join(data, layout.OWN_DIRECTORY, DIRECTORY)).st_mtime_ns)
        except (FileNotFoundError, NotADirectoryError):
            continue
    return frozenset(found)
