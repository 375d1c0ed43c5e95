"""The id in a request's header or JSON body. Whatever is unclear names nobody."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable
from typing import Any

from learnpolicy.policy import Identity
from learnpolicy.turns.scope import Request

MAX_BODY_BYTES = 1 << 20

Header = Callable[[str], Iterable[bytes]]
"""Gives the values of the header with this name, which is in lower case."""


class WebRequest(Request):
    """It sees the body only as the application reads it, and reads nothing until a turn asks."""

    _connection: WebRequest | None = None

    def __init__(self, header: Header) -> None:
        self._header = header
        self._parts: list[bytes] = []
        self._size, self._length = 0, -1

    @property
    def origin(self) -> WebRequest:
        return self._connection or self

    def expect_body(self) -> bool:
        """False for one that is too large, or is streamed and so has no length."""
        lengths = list(self._header("content-length"))
        if len(lengths) == 1 and lengths[0].isdigit() and len(lengths[0]) < 20 and int(lengths[0]) <= MAX_BODY_BYTES:
            self._length = int(lengths[0])
        return self._length > 0

    def saw(self, part: bytes) -> None:
        self._size += len(part)
        if self._size <= self._length:
            self._parts.append(part)

    def message(self, data: object) -> WebRequest:
        """A WebSocket's next message, which ends with the connection."""
        message = WebRequest(self._header)
        message._connection = self.origin
        body = data.encode(errors="replace") if isinstance(data, str) else data
        if isinstance(body, bytes) and len(body) <= MAX_BODY_BYTES:
            message._length = len(body)
            message.saw(body)
        return message

    def body(self) -> bytes:
        return b"".join(self._parts) if self._size == self._length else b""

    def named(self, identity: Identity) -> str:
        try:
            if identity.header:
                (value,) = self._header(identity.header.lower())
                return value.strip(b" \t").decode()
            found = json.loads(self.body(), object_pairs_hook=_unambiguous)
        except (ValueError, RecursionError):
            return ""
        for name in identity.json_field.split("."):
            found = found.get(name) if isinstance(found, dict) else None
        return str(found) if type(found) in (str, int) else ""


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two equal keys counts, so neither does."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        found[name] = None if name in found else value
    return found
