"""What the tests and the demo do with a cluster, whichever kind it is."""

import base64
import json
import os
import re
import subprocess
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from pathlib import Path

import requests
import yaml

from hack.paths import BIN
from hack.shell import CommandFailed, run
from hack.waiting import until

# On every node: a directory that no other node sees, and one that all of them do.
LOCAL_VOLUMES = "/var/lib/volumes/local"
SHARED_VOLUMES = "/var/lib/volumes/shared"


class Cluster:
    nodes: tuple[str, ...] = ()

    def __init__(self, directory: Path):
        self.directory = directory
        self.kubeconfig = directory / "kubeconfig"
        self._resources: dict[str, tuple[str, str]] = {}

    def running(self) -> bool:
        raise NotImplementedError

    def up(self) -> None:
        raise NotImplementedError

    def down(self) -> None:
        raise NotImplementedError

    def load(self, image: str) -> None:
        """Put a locally built image on every node."""
        raise NotImplementedError

    def on_node(self, node: str, script: str, input: bytes = b"") -> bytes:
        raise NotImplementedError

    def api_server_down(self) -> AbstractContextManager[None]:
        """Kill the API server on entry. On exit it is back and ready."""
        raise NotImplementedError

    @property
    def env(self) -> dict[str, str]:
        homes = ("KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME")
        return {**os.environ, "KUBECONFIG": str(self.kubeconfig), **dict.fromkeys(homes, str(self.directory / "cache"))}

    def run(self, *command, **options) -> subprocess.CompletedProcess:
        return run(*command, **{"env": self.env, **options})

    def kubectl(self, *arguments, input: str | None = None) -> str:
        return self.run(BIN / "kubectl", *arguments, input=input).stdout

    def helm(self, *arguments, input: str | None = None) -> str:
        return self.run(BIN / "helm", *arguments, input=input).stdout

    def apply(self, *manifests: dict | str, namespace: str | None = None) -> str:
        text = "\n---\n".join(item if isinstance(item, str) else yaml.safe_dump(item) for item in manifests)
        return self.kubectl("apply", "-f", "-", *([f"--namespace={namespace}"] if namespace else []), input=text)

    def api_client(self):
        from kubernetes import config  # Takes a second, and few tests need it.

        return config.new_client_from_config(str(self.kubeconfig))

    def request(self, method: str, path: str, **options) -> requests.Response:
        server, session = self._connection
        return session.request(method, server + path, **{"timeout": 90, **options})

    def get(self, kind: str, name: str, namespace: str | None = None) -> dict | None:
        response = self.request("GET", f"{self.path(kind, namespace)}/{name}")
        return None if response.status_code == 404 else answer(response)

    def list(self, kind: str, namespace: str | None = None, selector: str = "") -> list[dict]:
        return answer(self.request("GET", self.path(kind, namespace), params={"labelSelector": selector}))["items"]

    def delete(self, kind: str, name: str, namespace: str | None = None) -> None:
        """Ask for a deletion, and do not wait for it."""
        response = self.request("DELETE", f"{self.path(kind, namespace)}/{name}?propagationPolicy=Background")
        if response.status_code != 404:
            answer(response)

    def http(self, namespace: str, target: str, path: str, json: object = None) -> requests.Response:
        """Reach "pods/NAME:PORT" or "services/NAME:PORT" through the API server's proxy."""
        method = "GET" if json is None else "POST"
        return self.request(method, f"/api/v1/namespaces/{namespace}/{target}/proxy{path}", json=json)

    def port_forward(self, namespace: str, target: str, ports: str) -> subprocess.Popen:
        command = [BIN / "kubectl", "port-forward", "--address=127.0.0.1", f"--namespace={namespace}", target, ports]
        return subprocess.Popen(command, env=self.env, text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)

    @contextmanager
    def forward(self, namespace: str, target: str, port: int) -> Iterator[int]:
        with self.port_forward(namespace, target, f":{port}") as process:
            try:
                line = process.stdout.readline()
                if not (local := re.match(r"Forwarding from 127.0.0.1:(\d+)", line)):
                    raise CommandFailed(f"kubectl port-forward {target}: {line}")
                yield int(local[1])
            finally:
                process.kill()

    def ready(self) -> bool:
        try:
            return self.request("GET", "/readyz", timeout=5).ok
        except requests.RequestException:
            return False

    def wait_until_ready(self) -> None:
        until(self.ready, f"the API server (logs: {self.directory})", timeout=180)

    def path(self, kind: str, namespace: str | None = None) -> str:
        if kind.lower() not in self._resources:
            self._discover()
        assert kind.lower() in self._resources, f"The cluster serves no {kind}"
        group, plural = self._resources[kind.lower()]
        return f"{group}/namespaces/{namespace}/{plural}" if namespace else f"{group}/{plural}"

    def _discover(self) -> None:
        groups = answer(self.request("GET", "/apis"))["groups"]
        for group in ["/api/v1", *(f"/apis/{group['preferredVersion']['groupVersion']}" for group in groups)]:
            for resource in self.request("GET", group).json().get("resources", []):
                if "/" not in resource["name"]:
                    self._resources.setdefault(resource["kind"].lower(), (group, resource["name"]))

    @cached_property
    def _connection(self) -> tuple[str, requests.Session]:
        config = yaml.safe_load(self.kubeconfig.read_text())
        fields = config["clusters"][0]["cluster"] | config["users"][0]["user"]

        def file(field: str) -> str:
            path = self.directory / f"{field}.{os.getpid()}.pem"
            path.write_bytes(base64.b64decode(fields[f"{field}-data"]))
            return str(path)

        session = requests.Session()
        session.trust_env = False
        session.verify, session.cert = file("certificate-authority"), (file("client-certificate"), file("client-key"))
        return fields["server"], session


def answer(response: requests.Response):
    assert response.ok, f"{response.request.method} {response.url}: {response.status_code} {response.text}"
    return json.loads(response.content)
