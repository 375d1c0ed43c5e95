"""The archive's format: a JSON array that grows at its end, and is read in constant memory.

An append writes over the closing bracket and touches no byte before it. The place where it starts is called the end.
"""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from learnpolicy.durable import write_all
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record, as_record, encode

MAX_RECORD_CHARACTERS = 64 << 20
CLOSING = b"\n]\n"

_CHUNK = 1 << 16
_WINDOW = 4096
_SEPARATOR = re.compile(r"\s*([,\]])\s*")
_SPACE = re.compile(r"\s*")
# We start each record in the first column; stock PraisonAI and editors indent theirs.
_OUR_APPEND = re.compile(rb"[,\[]?\n\{")
_OUR_ENDING = re.compile(rb"\S\}\n\]\n")
_decoder = json.JSONDecoder()


def open_file(path: Path, flags: int = os.O_RDONLY) -> int:
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def find_end(descriptor: int) -> int | None:
    """Where the next record goes: 0 in a blank file, None in one that does not begin and end like an array."""
    size = os.fstat(descriptor).st_size
    head = os.pread(descriptor, _WINDOW, 0).removeprefix(codecs.BOM_UTF8).lstrip()
    if not head and size <= _WINDOW:
        return 0
    start = max(0, size - _WINDOW)
    tail = os.pread(descriptor, size - start, start).rstrip()
    if not (head.startswith(b"[") and tail.endswith(b"]")):
        return None
    return start + len(tail[:-1].rstrip())


def ends_as_we_left_it(descriptor: int, end: int) -> bool:
    return end >= 2 and bool(_OUR_ENDING.fullmatch(os.pread(descriptor, 8, end - 2)))


def addition(descriptor: int | None, end: int, records: Iterable[Record]) -> bytes:
    """The bytes that, written at the end, add these records."""
    lead = b"[\n"
    if descriptor is not None and end:
        lead = b"\n" if os.pread(descriptor, 1, end - 1) == b"[" else b",\n"
    return lead + b",\n".join(map(encode, records)) + CLOSING


def write_at(descriptor: int, end: int, data: bytes) -> None:
    # Padded, in case the old closing bracket stands further off than the new records reach.
    data = data.ljust(min(os.fstat(descriptor).st_size - end, _WINDOW))
    os.lseek(descriptor, end, os.SEEK_SET)
    write_all(descriptor, data)
    os.fsync(descriptor)


def stream_at(descriptor: int, end: int, records: Iterable[Record]) -> None:
    """Add at least one record, holding only one at a time."""
    remaining = iter(records)
    first = addition(descriptor, end, [next(remaining)]).removesuffix(CLOSING)
    os.lseek(descriptor, end, os.SEEK_SET)
    with open(descriptor, "wb", closefd=False) as output:
        output.write(first)
        output.writelines(b",\n" + encode(record) for record in remaining)
        output.write(CLOSING)
        output.truncate()
    os.fsync(descriptor)


def is_our_append(descriptor: int, end: int) -> bool:
    """Whether what follows `end` is an append of ours, whole or torn, and not stock PraisonAI's rewriting since."""
    found = os.pread(descriptor, _WINDOW, end)
    return bool(_OUR_APPEND.match(found)) or (not found.strip(b"\0 \r\n,[]") and (bool(found) or end == 0))


def cut_back(descriptor: int, end: int) -> None:
    """Undo an append. It needs no free space, and can be interrupted and done again."""
    room = min(os.fstat(descriptor).st_size - end, len(CLOSING))
    os.ftruncate(descriptor, end + room)
    os.lseek(descriptor, end, os.SEEK_SET)
    write_all(descriptor, CLOSING[:room] if room > 1 else b"]")
    os.fsync(descriptor)


def chunks(descriptor: int, start: int, stop: int) -> Iterator[bytes]:
    while start < stop and (chunk := os.pread(descriptor, min(_CHUNK, stop - start), start)):
        start += len(chunk)
        yield chunk


def scan(descriptor: int, end: int | None, path: Path) -> Iterator[Record]:
    """The records before `end`; if that is None, those before the damage. Raises DamagedArchive on reaching any."""
    if end == 0:
        return
    text = _Text(chunks(descriptor, 0, end or os.fstat(descriptor).st_size), "" if end is None else "]")
    try:
        yield from _records(text)
    except (ValueError, RecursionError):
        # The parser's own error holds the document, and so people's data.
        raise DamagedArchive(f"{path} is not a whole JSON array") from None


class _Text:
    """A window on a file's text."""

    def __init__(self, source: Iterator[bytes], ending: str) -> None:
        self._pieces = codecs.iterdecode(source, "utf-8-sig")
        self._ending = ending
        self.buffer = ""
        self.position = 0

    def extend(self) -> bool:
        """Double what is unread, so that a long record is parsed a few times at most. False if there is no more."""
        parts = [self.buffer[self.position :]]
        wanted = len(parts[0])
        if wanted > MAX_RECORD_CHARACTERS:
            raise ValueError("record too long")
        for piece in self._pieces:
            parts.append(piece)
            wanted -= len(piece)
            if wanted < 0:
                break
        else:
            parts.append(self._ending)
            self._ending = ""
        self.buffer, self.position = "".join(parts), 0
        return len(self.buffer) > len(parts[0])

    def skip_space(self) -> str:
        """Move to the next character that is not white space, and return it, or "" at the end."""
        while True:
            self.position = _SPACE.match(self.buffer, self.position).end()  # type: ignore[union-attr]
            if self.position < len(self.buffer):
                return self.buffer[self.position]
            if not self.extend():
                return ""


def _records(text: _Text) -> Iterator[Record]:
    if text.skip_space() != "[":
        raise ValueError("no opening bracket")
    text.position += 1
    more = text.skip_space() != "]"
    text.position += not more
    while more:
        try:
            value, stop = _decoder.raw_decode(text.buffer, text.position)
            separator = _SEPARATOR.match(text.buffer, stop)
        except json.JSONDecodeError:
            separator = None
        if separator:
            text.position, more = separator.end(), separator[1] == ","
            yield as_record(value)
        elif text.extend():
            text.skip_space()
        else:
            raise ValueError("torn")
    if text.skip_space():
        raise ValueError("text after the closing bracket")
