"""Evicting chosen facts from file and sqlite memory. A forgotten fact takes the verbatim copies of its turn with it."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

from learnpolicy.fact import FORGOTTEN, Fact, turn_in
from learnpolicy.memory.files import MemoryFile
from learnpolicy.store.records import as_record


def turns_to_forget(evictions: Iterable[tuple[Fact, str]]) -> set[str]:
    return {turn for fact, reason in evictions if reason == FORGOTTEN for turn in fact.turn.split()}


def is_copy(content: Any, turns: Collection[str]) -> bool:
    """Whether this is the verbatim copy of one of these turns, given as their facts' `turn`."""
    return bool(turns) and turn_in(content) in turns


def forget_file_turns(directory: Path, turns: Collection[str], patience: float) -> None:
    for name in ("short_term", "long_term"):
        if turns and (source := MemoryFile(directory, name)).path.exists():
            with source.editing(patience) as document:
                copies = [at for at, item in document.items.items() if is_copy(as_record(item).get("content"), turns)]
                if copies:
                    source.save(document, [(document.items.pop(at), FORGOTTEN) for at in copies])


def forget_sqlite_turns(files: Iterable[Path], turns: Collection[str], is_theirs: Callable[[Any], bool]) -> None:
    """`is_theirs` is given a row's user id, since similar ids share a file."""
    from learnpolicy.memory.sqlite import MemoryDatabase, rows_in  # Some builds of Python lack sqlite3.

    for database in (MemoryDatabase(file) for file in files if turns and file.exists()):
        with database.connected(write=True) as connection:
            found = [(row, each) for row, each in rows_in(connection) if is_copy(each.get("content"), turns)]
        for row, record in found:
            if is_theirs(record.get("user_id")):
                database.evict(record["table"], [row], FORGOTTEN, time.time())
