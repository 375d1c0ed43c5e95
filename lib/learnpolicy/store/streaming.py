"""Reads a live file one record at a time, so that memory does not grow with its size."""

from __future__ import annotations

import codecs
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from learnpolicy.store import archive
from learnpolicy.store.errors import StoreError

ABOVE_BYTES = 4 << 20
"""A smaller file is read whole, which is quicker."""

_SPACE = re.compile(r"[ \t\r\n]*")
# A value that the end of the buffer cuts off fails within this many characters of it, unless it is a string.
_LONGEST_TOKEN = 16
_decoder = json.JSONDecoder()


class _Reader:
    def __init__(self, descriptor: int) -> None:
        encoding = json.detect_encoding(os.pread(descriptor, 4, 0))
        chunks = archive.chunks(descriptor, 0, os.fstat(descriptor).st_size)
        self._pieces = codecs.iterdecode(chunks, encoding, "surrogatepass")
        self._buffer, self._position = "", 0

    def _extend(self) -> bool:
        """Double what is unread, so that a long record is parsed a few times at most. False if there is no more."""
        parts, added = [self._buffer[self._position :]], 0
        for piece in self._pieces:
            parts.append(piece)
            if (added := added + len(piece)) > len(parts[0]):
                break
        self._buffer, self._position = "".join(parts), 0
        return bool(added)

    def peek(self) -> str:
        """The next character that is not white space, or "" at the end."""
        while True:
            self._position = _SPACE.match(self._buffer, self._position).end()  # type: ignore[union-attr]
            if self._position < len(self._buffer) or not self._extend():
                return self._buffer[self._position : self._position + 1]

    def take(self, *signs: str) -> str:
        if (sign := self.peek()) not in signs:
            raise ValueError("not valid JSON")
        self._position += 1
        return sign

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, stop = _decoder.raw_decode(self._buffer, self._position)
            except json.JSONDecodeError as error:
                cut_off = error.msg.startswith("Unterminated") or error.pos > len(self._buffer) - _LONGEST_TOKEN
                if cut_off and self._extend():
                    continue
                raise ValueError("not valid JSON") from None  # The parser's own error holds people's data.
            length = stop - self._position
            # A number near the end of the buffer may go on.
            if stop < len(self._buffer) - _LONGEST_TOKEN or not self._extend():
                self._position += length
                return value


def is_large(path: Path) -> bool:
    try:
        return os.lstat(path).st_size > ABOVE_BYTES
    except OSError:  # Reading it whole will say what is wrong.
        return False


def read(path: Path, brackets: str = "{}") -> Iterator[tuple[str, Any]]:
    """The `members` of a file of any size. Raises StoreError on reaching damage."""
    with open(archive.open_file(path), "rb") as file:
        try:
            yield from members(file.fileno(), brackets)
        except (ValueError, RecursionError):
            raise StoreError(f"{path} is not valid JSON; mend it or move it away") from None


def members(descriptor: int, brackets: str = "{}") -> Iterator[tuple[str, Any]]:
    """The keys and values of an object, or with "[]" the values of an array. A blank file has none.

    Raises ValueError or RecursionError on reaching damage.
    """
    reader = _Reader(descriptor)
    if not reader.peek():
        return
    reader.take(brackets[0])
    more = reader.peek() != brackets[1] or not reader.take(brackets[1])
    while more:
        key = reader.value() if brackets == "{}" else ""
        if not isinstance(key, str) or (brackets == "{}" and not reader.take(":")):
            raise ValueError("not valid JSON")
        yield key, reader.value()
        more = reader.take(",", brackets[1]) == ","
    reader.take("")
