"""Sorts passages and drops their copies, on disk, so that memory does not grow with an export.

PraisonAI keeps one turn in several stores, each with its own time. So two messages are one if they have the same
speaker and text, are close in time, and come from different origins: a person who says "yes" twice in one session is
shown twice. Anything but a message is shown once, with its earliest time.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from learnpolicy_operator.cli.pages.passages import Passage, Section

SAME_TURN_SECONDS = 600
_UNDATED = 1e18
"""It sorts last."""
_SCHEMA = """
PRAGMA temp_store = FILE;
PRAGMA journal_mode = OFF;
CREATE TABLE passage (section, source, time, label, text, details, in_use, digest, origins);
CREATE INDEX copies ON passage (digest, time);
CREATE INDEX in_order ON passage (section, source, time);
"""


class Entry(NamedTuple):
    source: str
    time: datetime | None
    label: str
    text: str
    details: list[str]
    in_use: bool


def _digest(*parts: object, size: int) -> str:
    return hashlib.blake2b(json.dumps(parts).encode(), digest_size=size).hexdigest()


def _storable(text: str) -> str:
    """SQLite takes no lone surrogate, and a browser drops a NUL."""
    return text.encode(errors="replace").decode().replace("\0", "\N{REPLACEMENT CHARACTER}")


class Collection:
    def __init__(self) -> None:
        # With no name, SQLite makes a file that only this user can read, and unlinks it at once. A kill leaves nothing.
        self._db = sqlite3.connect("")
        self._db.executescript(_SCHEMA)

    def close(self) -> None:
        self._db.close()

    def add(self, passage: Passage, source: str, origin: str) -> None:
        """`source` is the workload, and `origin` the store or the session."""
        time, is_message = passage.time or _UNDATED, passage.section == "conversations"
        details = [] if is_message and passage.text else sorted(passage.details)
        digest = _digest(passage.section, source, passage.label, passage.text.strip(), details, size=12)
        origin = f" {_digest(origin, passage.within, size=4)}@"
        mark = f"{origin}{time};" * is_message
        reach = SAME_TURN_SECONDS if is_message else _UNDATED
        copy = self._db.execute(
            """SELECT rowid, details, origins FROM passage
            WHERE digest = :digest AND time BETWEEN :time - :reach AND :time + :reach
            AND (instr(origins, :mark) OR NOT instr(origins, :origin))
            ORDER BY instr(origins, :mark) = 0, time LIMIT 1""",
            {"digest": digest, "time": time, "reach": reach, "mark": mark, "origin": origin},
        ).fetchone()
        if copy:
            row, known, origins = copy
            merged = json.dumps(list(dict.fromkeys([*json.loads(known), *passage.details])))
            self._db.execute(
                """UPDATE passage SET time = min(time, ?), in_use = in_use OR ?, details = ?, origins = ?
                WHERE rowid = ?""",
                (time, passage.in_use, merged, origins if mark in origins else origins + mark, row),
            )
        else:
            texts = map(_storable, (passage.label, passage.text, json.dumps(passage.details)))
            self._db.execute(
                "INSERT INTO passage VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (passage.section, _storable(source), time, *texts, passage.in_use, digest, mark),
            )

    def count(self, section: Section) -> int:
        return int(self._db.execute("SELECT count(*) FROM passage WHERE section = ?", (section,)).fetchone()[0])

    def entries(self, section: Section) -> Iterator[Entry]:
        """By source, and then oldest first."""
        query = """SELECT source, time, label, text, details, in_use FROM passage
            WHERE section = ? ORDER BY source, time, rowid"""
        for source, time, label, text, details, in_use in self._db.execute(query, (section,)):
            when = None if time == _UNDATED else datetime.fromtimestamp(time, UTC)
            yield Entry(source, when, label, text, json.loads(details), bool(in_use))
