"""The same cluster on kind."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hack.cluster.base import Cluster
from hack.paths import BIN, ROOT
from hack.shell import run
from hack.waiting import until

MANIFEST = "/etc/kubernetes/manifests/kube-apiserver.yaml"


class KindCluster(Cluster):
    description = "kind"

    def __init__(self, directory: Path):
        super().__init__(directory)
        # Named for its directory, so that it is never one of the caller's clusters, or another checkout's.
        self.name = f"learnpolicy-{hashlib.sha256(bytes(directory)).hexdigest()[:8]}"
        self.nodes = (f"{self.name}-worker", f"{self.name}-worker2")

    def running(self) -> bool:
        return self.kubeconfig.exists() and self.name in self.run(BIN / "kind", "get", "clusters").stdout.split()

    def up(self) -> None:
        self.directory.mkdir(mode=0o700, parents=True)
        (self.directory / "shared").mkdir()
        self._kind("create", "cluster", f"--config={ROOT}/kind-config.yaml", cwd=self.directory)
        self.kubectl("wait", "--for=condition=Ready", "nodes", "--all", "--timeout=300s")

    def down(self) -> None:
        if self.directory.exists():
            # What pods wrote there belongs to their users, and the caller may not be root.
            run("docker", "exec", self.nodes[0], "sh", "-c", "rm -rf /var/lib/volumes/shared/*", check=False)
            self._kind("delete", "cluster")
            shutil.rmtree(self.directory)

    def load(self, image: str) -> None:
        self._kind("load", "docker-image", image, f"--nodes={','.join(self.nodes)}")

    def on_node(self, node: str, script: str, input: bytes = b"") -> bytes:
        return run("docker", "exec", "--interactive", node, "sh", "-ec", script, input=input, text=False).stdout

    @contextmanager
    def api_server_down(self) -> Iterator[None]:
        node = f"{self.name}-control-plane"
        self.on_node(node, f"id=$(crictl ps -q --name kube-apiserver); mv {MANIFEST} /root; crictl stop -t 0 $id")
        try:
            until(lambda: not self.ready(), "the API server to die")
            yield
        finally:
            self.on_node(node, f"mv /root/kube-apiserver.yaml {MANIFEST}")
            self.wait_until_ready()

    def _kind(self, *arguments: str, **options) -> None:
        self.run(BIN / "kind", *arguments, f"--name={self.name}", **options)
