"""A request's scope, for each way in which a framework is called. It lasts until the response has been sent."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import Any

from learnpolicy import policy
from learnpolicy.patching import Stock
from learnpolicy.turns import scope as scopes
from learnpolicy.turns.scope import Scope, current
from learnpolicy.turns.serving import note_request
from learnpolicy.web.request import Socket, WebRequest


def _among(headers: Iterable[tuple[bytes, bytes]], name: str) -> list[bytes]:
    return [value for key, value in headers if key.lower() == name.encode()]


def _in_scope(scope: Any, name: str) -> list[bytes]:
    """As they are now: the application's own middleware may have put the verified name in the client's place."""
    return _among(scope.get("headers", ()), name)


def asgi(stock: Stock) -> Stock:
    # With its parameters by name: uvicorn takes an application that can be called with none for a factory.
    @functools.wraps(stock)
    async def call(app: Any, /, scope: Any, receive: Any, send: Any, *arguments: Any, **keywords: Any) -> Any:
        kind = scope.get("type")
        if kind not in ("http", "websocket"):
            return await stock(app, scope, receive, send, *arguments, **keywords)
        note_request()
        request = (WebRequest if kind == "http" else Socket)(functools.partial(_in_scope, scope))
        receive = functools.partial(_receive, request, receive)  # Cheaper than asking the policy whether to.
        token = current.set(Scope(request))
        try:
            return await stock(app, scope, receive, send, *arguments, **keywords)
        finally:
            request.is_open = False
            scopes.leave(token)

    return call


async def _receive(request: WebRequest, receive: Any) -> Any:
    event = await receive()
    if event.get("type") == "http.request":
        request.saw(event.get("body", b""))
    elif event.get("type") == "websocket.receive" and isinstance(request, Socket):
        request.received(event.get("text") or event.get("bytes") or "")
    return event


def _in_environ(environ: Any, name: str) -> list[bytes]:
    """WSGI joins the values of a repeated header with commas."""
    key = name.upper().replace("-", "_")
    value = environ.get(key if key == "CONTENT_LENGTH" else f"HTTP_{key}")
    return value.encode("latin-1").split(b",") if value else []


def wsgi(stock: Stock, app: Any, /, environ: Any, *arguments: Any, **keywords: Any) -> Any:
    note_request()
    request = WebRequest(functools.partial(_in_environ, environ))
    if policy.current().identity.json_field and request.length():
        environ["wsgi.input"] = _Input(environ["wsgi.input"], request)
    token = current.set(scope := Scope(request))
    try:
        response = stock(app, environ, *arguments, **keywords)
    except BaseException:
        request.is_open = False
        raise
    finally:
        current.reset(token)
    # A server tells a file by its type, and a whole body by its length. Neither runs a turn as it is sent.
    if hasattr(response, "__len__") or hasattr(response, "filelike") or getattr(response, "streaming", None) is False:
        request.is_open = False
        return response
    return _Response(response, scope)


class _Input:
    def __init__(self, stream: Any, request: WebRequest) -> None:
        self._stream, self._request = stream, request

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._stream, name)

        def read(*arguments: Any, **keywords: Any) -> Any:
            found = method(*arguments, **keywords)
            self._request.saw(bytes(memoryview(arguments[0])[: found or 0]) if name == "readinto" else bytes(found))
            return found

        return read if name in ("read", "readline", "readinto") else method

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.readline, b"")


class _Response:
    """The scope is set only while a part is made: between two, the thread may serve somebody else."""

    def __init__(self, parts: Any, scope: Scope) -> None:
        self._parts, self._scope = parts, scope

    def __iter__(self) -> Iterator[bytes]:
        parts = None
        while True:
            token = current.set(self._scope)
            try:
                parts = parts or iter(self._parts)
                part = next(parts, None)
            finally:
                current.reset(token)
            if part is None:
                return
            yield part

    def close(self) -> None:
        token = current.set(self._scope)
        try:
            getattr(self._parts, "close", int)()
        finally:
            current.reset(token)
            assert self._scope.request
            self._scope.request.is_open = False


class _AiohttpRequest(WebRequest):
    def __init__(self, request: Any) -> None:
        super().__init__(functools.partial(_among, request.raw_headers))
        self._request = request

    def body(self) -> bytes:
        """aiohttp keeps a body that has been read whole."""
        return (self.length() and getattr(self._request, "_read_bytes", None)) or b""


async def aiohttp(stock: Stock, handler: Any, /, request: Any, *arguments: Any, **keywords: Any) -> Any:
    note_request()
    is_socket = request.headers.get("Upgrade", "").lower() == "websocket"
    ours = Socket(functools.partial(_among, request.raw_headers)) if is_socket else _AiohttpRequest(request)
    token = current.set(Scope(ours))
    try:
        return await stock(handler, request, *arguments, **keywords)
    finally:
        ours.is_open = False
        scopes.leave(token)


async def aiohttp_message(stock: Stock, *arguments: Any, **keywords: Any) -> Any:
    message = await stock(*arguments, **keywords)
    if isinstance(request := scopes.request(), Socket) and isinstance(message.data, str | bytes):
        request.received(message.data)
    return message


def http_server(stock: Stock, handler: Any, /, *arguments: Any, **keywords: Any) -> Any:
    def header(name: str) -> list[bytes]:
        return [value.encode("latin-1") for value in handler.headers.get_all(name, ())]

    request = WebRequest(header)
    try:
        with scopes.within(Scope(request)):
            return stock(handler, *arguments, **keywords)
    finally:
        request.is_open = False
