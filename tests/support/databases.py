"""Real database servers on loopback."""

import contextlib
import socket
import subprocess

from hack.shell import free_port
from tests.support.tools import tool
from tests.support.waiting import until


@contextlib.contextmanager
def listening(command, port, **options):
    def answers():
        with socket.socket() as client:
            return client.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([str(word) for word in command], stdout=subprocess.DEVNULL, **options) as process:
        try:
            until(answers, f"{command[0].name} to start")
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def mongod(directory, *options):
    port = free_port()
    command = [tool("mongod"), "--dbpath", directory, "--bind_ip", "127.0.0.1", "--port", port, "--nounixsocket"]
    with listening(
        [*command, "--setParameter", "enableTestCommands=1", "--wiredTigerCacheSizeGB", "0.25", *options], port
    ):
        yield f"mongodb://127.0.0.1:{port}/?directConnection=true"


@contextlib.contextmanager
def redis(directory):
    port = free_port()
    with listening([tool("redis-server"), "--bind", "127.0.0.1", "--port", port, "--dir", directory], port):
        yield f"redis://127.0.0.1:{port}"
