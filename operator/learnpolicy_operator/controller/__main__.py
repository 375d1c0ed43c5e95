"""Runs the controller."""

import asyncio
import threading

import prometheus_client

from learnpolicy_operator import serve
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import Kube
from learnpolicy_operator.controller.metrics import Metrics
from learnpolicy_operator.controller.worker import Worker


async def main() -> None:
    serve.configure_logging()
    installation = Installation.from_environment()
    worker = Worker(Kube.connect(), installation)
    prometheus_client.REGISTRY.register(
        Metrics(worker.world, worker.board, worker.tally, lambda: worker.ready and worker.alive)
    )
    thread = threading.Thread(target=worker.run, name="worker", daemon=True)
    thread.start()
    served = asyncio.Event()
    async with serve.probes(
        installation,
        alive=lambda: thread.is_alive() and worker.alive,
        ready=lambda: worker.ready and served.is_set(),
    ):
        await serve.until_served(worker.kube, worker.world.watched)
        served.set()
        await serve.operate(*serve.watching(worker.world.watched, worker.deliver))


if __name__ == "__main__":
    asyncio.run(main())
