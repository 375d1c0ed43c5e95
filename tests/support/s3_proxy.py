"""A proxy before a real S3 server, which counts requests and can answer as other servers do."""

import http.client
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


@dataclass
class Exchange:
    method: str
    path: str
    headers: Message
    status: int = 0
    """Set it before the request is passed on, and the server never sees the request."""
    body: bytes = b""

    def refuse(self, status: int, code: str, message: str = "") -> None:
        self.status, self.body = status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()


@dataclass
class Proxy:
    endpoint: str = ""
    seen: list[Exchange] = field(default_factory=list)


@contextmanager
def s3_proxy(server, *, before=lambda exchange: None, after=lambda exchange: None) -> Iterator[Proxy]:
    proxy = Proxy()

    class Handler(BaseHTTPRequestHandler):
        def relay(self):
            sent = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            exchange, headers = Exchange(self.command, unquote(self.path), self.headers), {}
            proxy.seen.append(exchange)
            before(exchange)
            if not exchange.status:
                with closing(http.client.HTTPConnection(urlsplit(server.endpoint).netloc)) as upstream:
                    upstream.request(self.command, self.path, sent, dict(self.headers))
                    answer = upstream.getresponse()
                    exchange.status, exchange.body, headers = answer.status, answer.read(), dict(answer.headers)
                after(exchange)
            self.send_response_only(exchange.status)
            headers.pop("Transfer-Encoding", None)
            for name, value in (headers | {"Content-Length": len(exchange.body), "Connection": "close"}).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else exchange.body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = relay

        def handle_expect_100(self):
            self.wfile.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            return True

        protocol_version = "HTTP/1.1"

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        proxy.endpoint = f"http://127.0.0.1:{listener.server_port}"
        try:
            yield proxy
        finally:
            listener.shutdown()
