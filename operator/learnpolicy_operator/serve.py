"""What the controller and the webhook share as processes: kopf, JSON logs, probes and metrics."""

import asyncio
import contextlib
import itertools
import logging
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

import kopf
import prometheus_client
from aiohttp import web

from learnpolicy_operator.api.base import GROUP
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import PAGE_SIZE, ApiError, Json, Kube, Resource
from learnpolicy_operator.cluster.kube.mirror import Mirror

RELIST_SECONDS = 300
_ASK_AGAIN_SECONDS = 2
Deliver = Callable[[Mirror[Any], Json, bool], None]


def configure_logging() -> None:
    kopf.configure(log_format=kopf.LogFormat.JSON)
    # These log a line for each event and each admission, and an admitted pod's env may hold credentials.
    logging.getLogger("kopf.objects").setLevel(logging.ERROR)
    logging.getLogger("urllib3").setLevel(logging.ERROR)


def watching(mirrors: Sequence[Mirror[Any]], deliver: Deliver) -> tuple[kopf.OperatorRegistry, kopf.OperatorSettings]:
    """Sets kopf up to pass on events and to write nothing: no annotation, finalizer or Event."""
    registry, settings = kopf.OperatorRegistry(), kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    # kopf strips its default finalizer from what it watches, even where another operator put it.
    settings.persistence.finalizer = f"{GROUP}/unused"
    settings.queueing.idle_timeout = 0.1
    settings.watching.chunk_size = PAGE_SIZE
    settings.watching.connect_timeout = 10
    settings.watching.server_timeout = RELIST_SECONDS
    settings.watching.client_timeout = RELIST_SECONDS + 30
    settings.networking.error_backoffs = itertools.repeat(1)

    @kopf.on.login(registry=registry)
    def login(**given: Any) -> kopf.ConnectionInfo | None:
        return kopf.login_with_service_account(**given) or kopf.login_with_kubeconfig(**given)

    def watch(resource: Resource) -> None:
        fed = [mirror for mirror in mirrors if mirror.resource == resource]
        group, _, version = resource.api_version.rpartition("/")
        if resource.watched:
            settings.watching.label_selectors[group, version, resource.plural] = resource.watched

        @kopf.on.event(group, version, resource.plural, id=resource.plural, registry=registry)
        async def changed(event: kopf.RawEvent, **_: Any) -> None:
            for mirror in fed:
                deliver(mirror, {**event["object"], "kind": resource.kind}, event["type"] == "DELETED")

    for resource in {mirror.resource for mirror in mirrors}:
        watch(resource)
    return registry, settings


async def until_served(kube: Kube, mirrors: Sequence[Mirror[Any]]) -> None:
    """kopf looks for its resources once, and would never watch one whose CRD came later."""
    for mirror in mirrors:
        while True:
            with contextlib.suppress(ApiError):
                if await asyncio.to_thread(kube.serves, mirror.resource):
                    break
            logging.getLogger(__name__).warning("Waiting for the API server to serve %s", mirror.resource.plural)
            await asyncio.sleep(_ASK_AGAIN_SECONDS)


async def operate(registry: kopf.OperatorRegistry, settings: kopf.OperatorSettings) -> None:
    # Left to kopf, the identity would be looked up in /etc/passwd, which does not have our user.
    identity: Any = "learnpolicy"
    await kopf.operator(registry=registry, settings=settings, standalone=True, clusterwide=True, identity=identity)


@contextlib.asynccontextmanager
async def probes(
    installation: Installation, *, alive: Callable[[], bool], ready: Callable[[], bool]
) -> AsyncIterator[None]:
    def answering(check: Callable[[], bool]) -> Callable[[web.Request], Any]:
        async def answer(_: web.Request) -> web.Response:
            return web.Response(text="ok") if check() else web.Response(status=503, text="not ok")

        return answer

    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(prometheus_client.generate_latest)
        return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4; charset=utf-8"})

    app = web.Application()
    app.add_routes(
        [web.get("/healthz", answering(alive)), web.get("/readyz", answering(ready)), web.get("/metrics", metrics)]
    )
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, installation.address, installation.health_port).start()
    try:
        yield
    finally:
        await runner.cleanup()
