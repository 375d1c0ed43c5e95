"""The HTTPS server in front of kopf's admission handlers.

kopf's own server drops its connections to change certificates or to stop, and refuses a pod over 1 MiB.
"""

import asyncio
import base64
import json
import ssl
import tempfile
import time
from collections.abc import AsyncIterator
from contextvars import ContextVar
from typing import Any

import kopf
from aiohttp import web
from prometheus_client import Histogram

from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import Json

DRAIN_SECONDS = 5
# The API server's own limit is 3 MiB.
_MAX_REVIEW_BYTES = 8 * 2**20
_LATENCY = Histogram(
    "learnpolicy_admission_seconds",
    "Time taken to answer an admission review.",
    buckets=(0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5),
)

PATCH: ContextVar[list[Json]] = ContextVar("patch")
"""Where a handler puts its JSON patch. kopf's `patch` copies and compares the whole pod, which takes longest of all."""


class Server:
    def __init__(self, installation: Installation) -> None:
        self._installation = installation
        self._context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._certificate = b""
        self._listening = False
        self._draining = False

    @property
    def ready(self) -> bool:
        return self._listening and bool(self._certificate)

    def use_certificate(self, secret: Json) -> None:
        """New connections get it, and open ones go on."""
        pem = b"\n".join(base64.b64decode(secret["data"][name]) for name in ("tls.crt", "tls.key"))
        if pem != self._certificate:
            with tempfile.NamedTemporaryFile() as file:
                file.write(pem)
                file.flush()
                self._context.load_cert_chain(file.name)
            self._certificate = pem

    async def __call__(self, fn: kopf.WebhookFn) -> AsyncIterator[kopf.WebhookClientConfig]:
        async def review(request: web.Request) -> web.Response:
            body = await request.read()
            started = time.perf_counter()
            patch: list[Json] = []
            PATCH.set(patch)
            answer: Any = await fn(json.loads(body), webhook=request.match_info["handler"])
            if patch:
                encoded = base64.b64encode(json.dumps(patch).encode()).decode()
                answer["response"] |= {"patchType": "JSONPatch", "patch": encoded}
            response = web.json_response(answer)
            if self._draining:
                response.force_close()
            _LATENCY.observe(time.perf_counter() - started)
            return response

        app = web.Application(client_max_size=_MAX_REVIEW_BYTES)
        app.add_routes([web.post("/{handler}", review)])
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        address, port = self._installation.address, self._installation.webhook_port
        await web.TCPSite(runner, address, port, ssl_context=self._context).start()
        self._listening = True
        try:
            yield {}
            await asyncio.Event().wait()
        finally:
            # The API server keeps sending for a moment after the pod has left the Service.
            self._draining = True
            await asyncio.sleep(DRAIN_SECONDS)
            await runner.cleanup()
