"""Runs the webhook."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable

from learnpolicy_operator import serve
from learnpolicy_operator.cluster.coverage.catalog import Catalog
from learnpolicy_operator.cluster.installation import CERTIFICATE_SECRET, Installation
from learnpolicy_operator.cluster.kube.client import SECRETS, ApiError, Kube
from learnpolicy_operator.webhook import handlers
from learnpolicy_operator.webhook.server import Server

_LOG = logging.getLogger("learnpolicy_operator.webhook")
# Rollouts and the certificate are polled, because a watch needs the right to list Secrets and ConfigMaps everywhere.
_POLL_SECONDS = 2


async def _until_answered(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            return await step()
        except ApiError as error:
            _LOG.warning("Waiting for the API server: %s", error)
            await asyncio.sleep(_POLL_SECONDS)


async def main() -> None:
    serve.configure_logging()
    installation, kube = Installation.from_environment(), Kube.connect()
    catalog, server = Catalog(installation), Server(installation)

    async def relist() -> None:
        for mirror in catalog.mirrors:
            mirror.replace(await asyncio.to_thread(mirror.fetch, kube))

    async def poll() -> None:
        catalog.rollouts.replace(await asyncio.to_thread(catalog.rollouts.fetch, kube))
        if secret := await asyncio.to_thread(kube.get, SECRETS, installation.namespace, CERTIFICATE_SECRET):
            server.use_certificate(secret)

    async def refresh() -> None:
        listed = time.monotonic()
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            await _until_answered(poll)
            if time.monotonic() - listed > serve.RELIST_SECONDS:
                await _until_answered(relist)
                listed = time.monotonic()

    registry, settings = serve.watching(catalog.mirrors, lambda mirror, body, gone: mirror.put(body, deleted=gone))
    settings.admission.server = server
    handlers.register(registry, catalog, kube)
    refreshing: asyncio.Task[None] | None = None
    async with serve.probes(
        installation, alive=lambda: refreshing is None or not refreshing.done(), ready=lambda: server.ready
    ):
        # kopf would answer before its watches have listed anything, and admit pods with no policy.
        await serve.until_served(kube, catalog.mirrors)
        await _until_answered(relist)
        await _until_answered(poll)
        refreshing = asyncio.create_task(refresh())
        await serve.operate(registry, settings)


if __name__ == "__main__":
    asyncio.run(main())
