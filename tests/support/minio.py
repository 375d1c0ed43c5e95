"""A real S3 server for tests."""

import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import boto3
from botocore.config import Config

from hack.shell import free_port
from hack.waiting import answers, until
from tests.support.tools import tool

# With these MinIO serves S3 alone and never looks for a newer release.
QUIET = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}


@dataclass(frozen=True)
class S3Server:
    endpoint: str
    access_key: str
    secret_key: str

    @property
    def env(self) -> dict[str, str]:
        return {"AWS_ACCESS_KEY_ID": self.access_key, "AWS_SECRET_ACCESS_KEY": self.secret_key}

    def client(self, connections=10):
        return boto3.client(
            "s3",
            endpoint_url=self.endpoint,
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            region_name="us-east-1",
            config=Config(request_checksum_calculation="when_required", proxies={}, max_pool_connections=connections),
        )

    def bucket(self, **options) -> str:
        name = f"archive-{secrets.token_hex(4)}"
        self.client().create_bucket(Bucket=name, **options)
        return name

    def ready(self) -> bool:
        return answers(f"{self.endpoint}/minio/health/cluster")


@contextmanager
def minio_server(directory: Path) -> Iterator[S3Server]:
    address = f"127.0.0.1:{free_port()}"
    server = S3Server(f"http://{address}", "tester", secrets.token_hex(16))
    directory.mkdir(parents=True, exist_ok=True)
    env = {**QUIET, "HOME": str(directory), "MINIO_ROOT_USER": server.access_key}
    command = [tool("minio"), "server", "--quiet", "--address", address, directory / "data"]
    with subprocess.Popen(command, env={**env, "MINIO_ROOT_PASSWORD": server.secret_key}) as process:
        try:
            until(server.ready, "MinIO to start")
            yield server
        finally:
            process.kill()
