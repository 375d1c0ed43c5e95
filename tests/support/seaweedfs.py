"""A second real S3 server, which shares no code with MinIO."""

import json
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from botocore.exceptions import BotoCoreError, ClientError

from hack.shell import free_port
from tests.support.databases import listening
from tests.support.minio import S3Server
from tests.support.tools import tool
from tests.support.waiting import until


@contextmanager
def seaweedfs_server(directory: Path) -> Iterator[S3Server]:
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    server = S3Server(f"http://127.0.0.1:{ports['s3.port']}", "tester", secrets.token_hex(16))
    credentials = [{"accessKey": server.access_key, "secretKey": server.secret_key}]
    identity = {"name": "tester", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (directory / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = {
        "dir": directory,
        "ip": "127.0.0.1",
        "master.telemetry": "false",
        "master.raftHashicorp": "true",
        "master.volumeSizeLimitMB": 16,
        "volume.max": 200,
        "s3.config": directory / "s3.json",
        "s3.port.iceberg": 0,
    }
    command = [tool("weed"), "server", "-s3", *(f"-{name}={value}" for name, value in (options | ports).items())]

    def takes_objects():
        try:
            return server.client().put_object(Bucket=server.bucket(), Key="trial", Body=b"x" * 2000)
        except (BotoCoreError, ClientError):
            return None

    with (directory / "log").open("w") as log, listening(command, ports["s3.port"], stderr=log, cwd=directory):
        until(takes_objects, "SeaweedFS to take objects")
        yield server
