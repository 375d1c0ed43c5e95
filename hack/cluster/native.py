"""The Docker-free cluster, seen from the host."""

import socket
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from hack import images
from hack.cluster import machine
from hack.cluster.control_plane import ControlPlane
from hack.shell import locked, run
from hack.waiting import until

CTR = ("ctr", "--namespace=k8s.io")


class NativeCluster(ControlPlane):
    description = "two nodes of real Kubernetes programs in private namespaces, with no Docker"
    nodes = machine.NODES

    def up(self) -> None:
        pause = images.busybox()
        private = ("unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")
        with socket.create_server(("127.0.0.1", 0)) as listener:
            arguments = (self.directory, str(listener.fileno()), pause)
            self._launch([*private, sys.executable, "-m", machine.__name__, *arguments], listener)
        self._await(lambda: len(self.list("Node")) == len(self.nodes), "the nodes to register")
        self.load(pause)
        self._await(lambda: not any(node["spec"].get("taints") for node in self.list("Node")), "the nodes to be ready")

    def down(self) -> None:
        tasks = [path.name for path in self.directory.glob("node*/lib/containerd/io.containerd.runtime.v2.task/*/*")]
        super().down()
        # Killed containers leave their cgroups behind. Only an empty one can be removed.
        for parent in [*Path("/sys/fs/cgroup").glob("*/k8s.io"), Path("/sys/fs/cgroup/k8s.io")]:
            for group in (parent / task for task in tasks):
                until(lambda group=group: removed(group), f"the processes in {group} to end", timeout=30)
            if tasks:
                removed(parent)

    def on_node(self, node: str, script: str, input: bytes = b"") -> bytes:
        return run(*self._on(node), "sh", "-ec", script, input=input, text=False).stdout

    def load(self, image: str) -> None:
        for node in self.nodes:
            ctr = (*self._on(node), *CTR)
            with locked(self.directory / f"{node}.lock"), tempfile.NamedTemporaryFile(dir=self.directory) as archive:
                if image not in run(*ctr, "images", "list", "--quiet").stdout.split():
                    present = run(*ctr, "content", "list", "--quiet").stdout.split()
                    images.export(image, Path(archive.name), without=present)
                    run(*ctr, "images", "import", archive.name)

    @property
    def _inside(self) -> list[str]:
        spaces = f"/proc/{self._leader}/ns"
        return ["nsenter", f"--net={spaces}/net", f"--mount={spaces}/mnt", f"--pid={spaces}/pid_for_children"]

    def _on(self, node: str) -> list[str]:
        return [*self._inside, "nsenter", f"--target={self._pid(node)}", "--net", "--mount"]


def removed(directory: Path) -> bool:
    with suppress(OSError):
        directory.rmdir()
    return not directory.exists()
