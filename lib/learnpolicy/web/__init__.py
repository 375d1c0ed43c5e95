"""Hooks at the entry of each web framework, which open a request's scope. They never change a request."""

from learnpolicy.patching import Patch, Row

_ENTRIES, _HANDING = "learnpolicy.web.entries", "learnpolicy.web.handing"
# Not LifoQueue, which is how pools of connections are kept.
_QUEUES = (
    Row("Queue._put(item)", "put"),
    Row("Queue._get()", "get"),
    Row("PriorityQueue._put(item)", "put"),
    Row("PriorityQueue._get()", "get"),
)


def _entry(module: str, *rows: Row) -> Patch:
    return Patch(module, ("privacy",), _ENTRIES, rows)


PATCHES = (
    _entry("starlette.applications", Row("async Starlette.__call__(scope, receive, send)", replace="asgi")),
    _entry("django.core.handlers.asgi", Row("async ASGIHandler.__call__(scope, receive, send)", replace="asgi")),
    _entry("django.core.handlers.wsgi", Row("WSGIHandler.__call__(environ, start_response)", "wsgi")),
    _entry("flask.app", Row("Flask.__call__(environ, start_response)", "wsgi")),
    _entry("aiohttp.web_protocol", Row("async RequestHandler._handle_request(request)", "aiohttp")),
    _entry("aiohttp.web_ws", Row("async WebSocketResponse.receive()", "aiohttp_message")),
    _entry("http.server", Row("BaseHTTPRequestHandler.handle_one_request()", "http_server")),
    Patch("concurrent.futures.thread", ("privacy",), _HANDING, (Row("ThreadPoolExecutor.submit(fn)", "submit"),)),
    # gevent puts classes of its own here, which cannot be patched. Its greenlets inherit no scope, so nothing fails.
    Patch("queue", (), _HANDING, _QUEUES),
    Patch("asyncio.queues", ("privacy",), _HANDING, _QUEUES),
    Patch(
        "anyio.streams.memory",
        ("privacy",),
        _HANDING,
        (
            Row("MemoryObjectSendStream.send_nowait(item)", "send"),
            Row("MemoryObjectReceiveStream._state"),
            Row("async MemoryObjectReceiveStream.receive()", "receive"),
        ),
    ),
)
