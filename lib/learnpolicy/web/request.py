"""The id in a request's header or JSON body. Whatever is unclear names nobody."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from learnpolicy import policy
from learnpolicy.policy import IdentitySource
from learnpolicy.turns.scope import Request

MAX_BODY_BYTES = 1 << 20
MAX_UNANSWERED = 64

Header = Callable[[str], Iterable[bytes]]
"""Gives the values of the header with this name, which is in lower case."""


class WebRequest(Request):
    """It sees the body only as the application reads it, and reads nothing until a turn asks."""

    def __init__(self, header: Header) -> None:
        super().__init__()
        self._header = header
        self._parts: list[bytes] = []
        self._size = 0

    def length(self) -> int:
        """The body's. 0 if it is too large, or is streamed and so has none."""
        (given, *others) = list(self._header("content-length")) or [b""]
        is_small = given.isdigit() and len(given) < 20 and int(given) <= MAX_BODY_BYTES
        return int(given) if is_small and not others else 0

    def saw(self, part: bytes) -> None:
        self._size += len(part)
        if self._size <= MAX_BODY_BYTES:
            self._parts.append(part)

    def body(self) -> str | bytes:
        return b"".join(self._parts) if self._size == self.length() else b""

    def named(self, identity: IdentitySource) -> str:
        if not identity.header:
            return _field(_parsed(self.body()), identity.json_field)
        try:
            (value,) = self._header(identity.header.lower())
            return value.strip(b" \t").decode()
        except ValueError:
            return ""


class Socket(WebRequest):
    """A WebSocket's connection. A turn is matched to the message that has its very words.

    Any other turn belongs to the connection, which names a person only while all its messages have named the same.
    """

    def __init__(self, header: Header) -> None:
        super().__init__(header)
        self._unanswered: list[str | bytes] = []
        self._named: set[tuple[str, str]] = set()
        self._lock = threading.Lock()

    def received(self, data: object) -> None:
        self.begin_again()
        kept = data if isinstance(data, str | bytes) and len(data) <= MAX_BODY_BYTES else ""
        field = policy.current().identity.json_field
        with self._lock:
            if field and len(self._named) < 2 and ((named := _field(_parsed(kept), field)) or kept is not data):
                self._named.add((field, named))
            self._unanswered.append(kept)
            while len(self._unanswered) > MAX_UNANSWERED or sum(map(len, self._unanswered)) > MAX_BODY_BYTES:
                del self._unanswered[0]

    def named(self, identity: IdentitySource) -> str:
        if identity.header:
            return super().named(identity)
        (field, named), *others = list(self._named) or [("", "")]
        return named if field == identity.json_field and not others else ""

    def saying(self, words: str) -> Request:
        identity, words = policy.current().identity, words.strip()
        with self._lock:
            parsed = ((each, _parsed(each)) for each in self._unanswered)
            matches = [(each, found) for each, found in parsed if words in map(str.strip, _texts([each, found]))]
            if not (words and matches):
                return self
            self._unanswered.remove(matches[0][0])
        is_clear = len({_field(found, identity.json_field) for _, found in matches}) == 1
        return _Message(self, matches[0][0] if is_clear else "")


class _Message(WebRequest):
    def __init__(self, socket: Socket, data: str | bytes) -> None:
        super().__init__(socket._header)
        self.token, self._data = socket.token, data
        self.is_part_of = socket
        socket.spend()

    def body(self) -> str | bytes:
        return self._data


def _parsed(body: str | bytes) -> Any:
    try:
        return json.loads(body, object_pairs_hook=_unambiguous)
    except (ValueError, RecursionError):
        return None


def _unambiguous(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Parsers differ on which of two equal keys counts, so neither does."""
    found: dict[str, Any] = {}
    for name, value in pairs:
        found[name] = None if name in found else value
    return found


def _field(found: Any, path: str) -> str:
    for name in path.split("."):
        found = found.get(name) if isinstance(found, dict) else None
    return str(found) if type(found) in (str, int) else ""


def _texts(values: list[Any]) -> Iterator[str]:
    while values:
        value = values.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | dict):
            values.extend(value.values() if isinstance(value, dict) else value)
