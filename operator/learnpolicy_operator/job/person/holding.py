"""One place that holds something of a person's."""

import json
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from learnpolicy.durable import remove_file
from learnpolicy_operator.job.owners import Record

_CHUNK = 1 << 20


@dataclass(frozen=True)
class Holding:
    label: str
    """For messages, so with no user id."""
    path: Path
    records: Callable[[], Iterable[tuple[str, Record]]]
    """Each with its state: "live", "archived", or "file" for a whole file."""
    destroy: Callable[[], object]


def whole_file(label: str, file: Path, destroy: Callable[[], object] | None = None) -> Holding:
    return Holding(label, file, lambda: as_records([file]), destroy or (lambda: remove_file(file)))


def as_records(files: Iterable[Path]) -> Iterator[tuple[str, Record]]:
    for file in files:
        yield "file", {"name": file.name, "text": file.read_text("utf-8-sig", errors="replace")}


def mentions(file: Path, user: str) -> bool:
    """Whether the bytes name this user as JSON does. It works where a file is too damaged to parse."""
    spellings = {json.dumps(user), json.dumps(user, ensure_ascii=False)}
    needles = [f'"user_id":{gap}{spelling}'.encode() for spelling in spellings for gap in ("", " ")]
    overlap, tail = max(map(len, needles)), b""
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            window = tail + chunk
            if any(needle in window for needle in needles):
                return True
            tail = window[-overlap:]
    return False
