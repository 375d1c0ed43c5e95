"""A kopf webhook that does nothing: `python -m benchmarks.idle_webhook PORT CERTIFICATE KEY`."""

import asyncio
import sys

import kopf

from learnpolicy_operator import serve

port, certificate, key = sys.argv[1:]
serve.configure_logging()
registry, settings = serve.watching([], lambda *_: None)
settings.admission.server = kopf.WebhookServer(addr="127.0.0.1", port=int(port), certfile=certificate, pkeyfile=key)


@kopf.on.mutate("", "v1", "pods", registry=registry)
async def inject(**_: object) -> None:
    pass


asyncio.run(serve.operate(registry, settings))
