"""Hooks at the entry of each web framework, which open a request's scope. They never change a request."""

from learnpolicy.patching import Patch, Row

_ENTRIES, _HANDING = "learnpolicy.web.entries", "learnpolicy.web.handing"


def _entry(module: str, *rows: Row) -> Patch:
    return Patch(module, ("privacy",), _ENTRIES, rows)


PATCHES = (
    _entry("starlette.applications", Row("async Starlette.__call__(scope, receive, send)", replace="asgi")),
    _entry("django.core.handlers.asgi", Row("async ASGIHandler.__call__(scope, receive, send)", replace="asgi")),
    _entry("django.core.handlers.wsgi", Row("WSGIHandler.__call__(environ, start_response)", "wsgi")),
    _entry("flask.app", Row("Flask.__call__(environ, start_response)", "wsgi")),
    _entry("aiohttp.web_app", Row("async Application._handle(request)", "aiohttp")),
    _entry("aiohttp.web_ws", Row("async WebSocketResponse.receive()", "aiohttp_message")),
    _entry("http.server", Row("BaseHTTPRequestHandler.handle_one_request()", "http_server")),
    Patch("concurrent.futures.thread", ("privacy",), _HANDING, (Row("ThreadPoolExecutor.submit(fn)", "submit"),)),
    Patch("queue", ("privacy",), _HANDING, (Row("Queue._put(item)", "put"), Row("Queue._get()", "get"))),
    Patch("asyncio.queues", ("privacy",), _HANDING, (Row("Queue._put(item)", "put"), Row("Queue._get()", "get"))),
)
