"""Reads a JSON object from a stream, holding one value, or one element of a long list, at a time.

Each value is parsed by the standard library, as PraisonAI parses it. ijson would refuse the NaN and Infinity that
`json.dump` writes, and its C parser also refuses long integers and changes lone surrogates.
"""

import codecs
import json
import re
from collections.abc import Container, Iterator
from typing import Any, Protocol

from learnpolicy.store.archive import MAX_RECORD_CHARACTERS

_CHUNK = 1 << 16
_SPACE = re.compile(r"\s*")
_END = re.compile(r"\s*[,:\]}]")
_decoder = json.JSONDecoder()


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class NotAnObject(Exception):
    """The stream is torn, is something else, or has a value that is too long or too deep. It quotes none of it."""


def members(stream: Readable, lists: Container[str]) -> Iterator[tuple[str, Any]]:
    """Each key with its value. A key in `lists` comes once with each of its elements instead."""
    try:
        text = _Text(stream)
        for _ in text.each("{", "}"):
            key = text.value()
            if not (isinstance(key, str) and text.take(":")):
                raise ValueError
            if key not in lists:
                yield key, text.value()
            elif text.peek() == "[":
                yield from ((key, text.value()) for _ in text.each("[", "]"))
            elif text.value() is not None:
                raise ValueError
        if text.peek():
            raise ValueError
    except (ValueError, RecursionError):
        raise NotAnObject from None


class _Text:
    def __init__(self, stream: Readable) -> None:
        self._stream, self._decode = stream, codecs.getincrementaldecoder("utf-8-sig")().decode
        self._buffer, self._at = "", 0

    def _extend(self) -> bool:
        """Double what is unread, so that a long value is parsed a few times at most."""
        rest = self._buffer[self._at :]
        if len(rest) > MAX_RECORD_CHARACTERS:
            raise ValueError
        chunk = self._stream.read(max(_CHUNK, len(rest)))
        self._buffer, self._at = rest + self._decode(chunk, not chunk), 0
        return bool(chunk)

    def peek(self) -> str:
        while True:
            self._at = _SPACE.match(self._buffer, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._buffer) or not self._extend():
                return self._buffer[self._at : self._at + 1]

    def take(self, sign: str) -> bool:
        found = self.peek() == sign
        self._at += found
        return found

    def each(self, opening: str, closing: str) -> Iterator[None]:
        """Stops before each element, which the caller must read."""
        if not self.take(opening):
            raise ValueError
        more = not self.take(closing)
        while more:
            yield
            if not ((more := self.take(",")) or self.take(closing)):
                raise ValueError

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, stop = _decoder.raw_decode(self._buffer, self._at)
                if _END.match(self._buffer, stop):  # A number at the end of the buffer may continue in the next chunk.
                    self._at = stop
                    return value
            except json.JSONDecodeError:
                pass
            if not self._extend():
                raise ValueError
