"""MinIO and the scripted model, run in the cluster and shared by all namespaces."""

import gzip
import json
import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property

from hack import images
from hack.cluster.base import Cluster
from hack.environment import NO_TELEMETRY
from hack.paths import ROOT
from hack.shell import free_port, locked
from hack.waiting import until
from tests.support.minio import QUIET, S3Server

NAMESPACE = "test-services"
S3_ENDPOINT = f"http://minio.{NAMESPACE}.svc:9000"
MODEL_URL = f"http://model.{NAMESPACE}.svc:8000/v1"


def variables(env: dict[str, str]) -> list[dict]:
    return [{"name": name, "value": value} for name, value in env.items()]


def serve(cluster: Cluster, name: str, port: int, image: str, command: list[str], env: dict[str, str]) -> None:
    container = {
        "name": name,
        "image": image,
        "command": command,
        "env": variables(env),
        "startupProbe": {"tcpSocket": {"port": port}, "periodSeconds": 1, "failureThreshold": 120},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    pod = {"containers": [container], "volumes": [{"name": "data", "emptyDir": {}}], "enableServiceLinks": False}
    labels, metadata = {"service": name}, {"name": name, "namespace": NAMESPACE}
    template = {"metadata": {"labels": labels}, "spec": pod | {"terminationGracePeriodSeconds": 1}}
    cluster.load(image)
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        {"apiVersion": "v1", "kind": "Service", "metadata": metadata}
        | {"spec": {"selector": labels, "ports": [{"port": port}]}},
        {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata}
        | {"spec": {"selector": {"matchLabels": labels}, "template": template}},
    )
    cluster.kubectl("rollout", "status", f"--namespace={NAMESPACE}", f"deployment/{name}", "--timeout=180s")


def model_in_cluster(cluster: Cluster) -> str:
    source = (ROOT / "tests/support/model_server.py").read_text()
    # In a container's command, Kubernetes reads "$$" as "$".
    command = ["python", "-c", source.replace("$", "$$"), "--host", "0.0.0.0", "--port", "8000"]
    with locked(cluster.directory / "services.lock"):
        serve(cluster, "model", 8000, images.agent(), command, NO_TELEMETRY)
    return MODEL_URL


@contextmanager
def minio_in_cluster(cluster: Cluster) -> Iterator[S3Server]:
    """Pods reach it at S3_ENDPOINT, and this process through a forwarded port."""
    port, password = free_port(), cluster.directory / "minio-password"
    with locked(cluster.directory / "services.lock"):
        if not password.exists():
            password.write_text(secrets.token_hex(16))
        server = S3Server(f"http://127.0.0.1:{port}", "tester", password.read_text())
        env = QUIET | {"HOME": "/data", "MINIO_ROOT_USER": server.access_key, "MINIO_ROOT_PASSWORD": server.secret_key}
        serve(cluster, "minio", 9000, images.minio(), ["minio", "server", "--quiet", "/data/buckets"], env)

    done, forwarders = threading.Event(), []

    def keep_forwarding() -> None:
        # kubectl gives up when the API server restarts, and when the pod resets a connection.
        while not done.wait(0.2):
            forwarders.append(cluster.port_forward(NAMESPACE, "service/minio", f"{port}:9000"))
            forwarders[-1].communicate()

    thread = threading.Thread(target=keep_forwarding, daemon=True)
    thread.start()
    try:
        until(server.ready, "MinIO")
        yield server
    finally:
        done.set()
        while thread.is_alive():
            forwarders[-1].kill()
            thread.join(0.2)


@dataclass
class Bucket:
    server: S3Server
    name: str
    secret: str
    _contents: dict = field(default_factory=dict, repr=False)

    @property
    def spec(self) -> dict:
        """A policy's archive.s3."""
        return {"bucket": self.name, "endpoint": S3_ENDPOINT, "secretName": self.secret}

    @cached_property
    def client(self):
        return self.server.client()

    def keys(self, prefix: str = "") -> list[str]:
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.name, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def read(self, key: str, **version) -> bytes:
        body = self.client.get_object(Bucket=self.name, Key=key, **version)["Body"].read()
        return gzip.decompress(body) if key.endswith(".gz") else body

    def records(self, prefix: str = "") -> list[dict]:
        found = []
        for key in self.keys(prefix):
            if key.endswith(".jsonl.gz"):
                with suppress(self.client.exceptions.NoSuchKey):  # A Job may have destroyed it since the listing.
                    found += map(json.loads, self.read(key).splitlines())
        return found

    def versions(self, prefix: str = "") -> list[tuple[str, bytes]]:
        """The key and uncompressed content of every version of every object, also behind delete markers."""
        pages = self.client.get_paginator("list_object_versions").paginate(Bucket=self.name, Prefix=prefix)
        versions = [
            (item["Key"], item["VersionId"], item["ETag"]) for page in pages for item in page.get("Versions", [])
        ]
        for key, version, etag in set(versions) - self._contents.keys():
            self._contents[key, version, etag] = self.read(key, VersionId=version)
        return [(version[0], self._contents[version]) for version in versions]
