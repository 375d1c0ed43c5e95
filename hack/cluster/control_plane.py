"""etcd, an API server and a controller manager as plain processes. Alone, on loopback, they need no root."""

import fcntl
import os
import shutil
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from hack.cluster.base import Cluster
from hack.cluster.credentials import Authority
from hack.cluster.supervisor import Supervisor
from hack.paths import BIN, ROOT
from hack.shell import free_port, is_locked, run
from hack.waiting import until

SERVICES = "10.96.0.0/16"
ADMIN = "CN=admin,O=system:masters"


def start_control_plane(supervisor: Supervisor, address: str, port: int, host_port: int) -> Authority:
    directory = supervisor.directory
    authority = Authority(pki := directory / "pki")
    authority.issue_api_server(address, "127.0.0.1", "10.96.0.1")
    authority.issue("accounts", "CN=service-accounts")
    server = f"https://{address}:{port}"
    admin = authority.kubeconfig(pki / "admin", server, ADMIN)
    etcd, peer = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
    supervisor.start(
        *("etcd", BIN / "etcd", f"--data-dir={directory}/etcd", "--unsafe-no-fsync", "--logger=zap"),
        *(f"--listen-client-urls={etcd}", f"--advertise-client-urls={etcd}", f"--listen-peer-urls={peer}"),
        *("--heartbeat-interval=250", "--election-timeout=1250", "--log-level=warn"),
    )
    supervisor.start(
        *("api-server", BIN / "kube-apiserver", f"--etcd-servers={etcd}", f"--service-cluster-ip-range={SERVICES}"),
        *(f"--bind-address={address}", f"--advertise-address={address}", f"--secure-port={port}"),
        f"--endpoint-reconciler-type={'none' if address == '127.0.0.1' else 'lease'}",
        *("--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--allow-privileged"),
        f"--client-ca-file={pki}/ca.crt",
        *(f"--tls-cert-file={pki}/api-server.crt", f"--tls-private-key-file={pki}/api-server.key"),
        *(f"--kubelet-client-certificate={pki}/api-server.crt", f"--kubelet-client-key={pki}/api-server.key"),
        "--kubelet-preferred-address-types=InternalIP",
        f"--service-account-key-file={pki}/accounts.key",
        f"--service-account-signing-key-file={pki}/accounts.key",
        "--service-account-issuer=https://kubernetes.default.svc",
    )
    probe = (BIN / "kubectl", f"--kubeconfig={admin}", "get", "--raw=/readyz")
    until(lambda: run(*probe, check=False).returncode == 0, "the API server", timeout=180)
    supervisor.start(
        *("controllers", BIN / "kube-controller-manager", "--leader-elect=false", "--secure-port=0"),
        f"--kubeconfig={authority.kubeconfig(pki / 'controllers', server, 'CN=system:kube-controller-manager')}",
        *("--use-service-account-credentials", f"--service-account-private-key-file={pki}/accounts.key"),
        *(f"--root-ca-file={pki}/ca.crt", f"--flex-volume-plugin-dir={directory}/plugins"),
        *("--kube-api-qps=200", "--kube-api-burst=400"),
    )
    # Renamed into place, since its presence tells the launcher that the API server answers.
    authority.kubeconfig(pki / "host", f"https://127.0.0.1:{host_port}", ADMIN).rename(directory / "kubeconfig")
    return authority


class ControlPlane(Cluster):
    def running(self) -> bool:
        return is_locked(self.directory / "alive")

    def up(self) -> None:
        self._launch([sys.executable, "-m", __name__, self.directory])

    def down(self) -> None:
        if self.running():
            # The lock proves that the recorded id is still ours, and not that of a later process.
            with suppress(ProcessLookupError):
                os.killpg(self._leader, signal.SIGKILL)
            until(lambda: not self.running(), "the cluster to end")
        shutil.rmtree(self.directory, ignore_errors=True)

    @contextmanager
    def api_server_down(self) -> Iterator[None]:
        held = self.directory / "held/api-server"
        held.touch()
        try:
            run(*self._inside, "sh", "-c", f"kill -9 {self._pid('api-server')}")
            until(lambda: not self.ready(), "the API server to die")
            yield
        finally:
            held.unlink()
            self.wait_until_ready()

    @property
    def _inside(self) -> list[str]:
        """What to put before a command so that it runs beside the cluster's programs."""
        return []

    @property
    def _leader(self) -> int:
        return int((self.directory / "alive").read_text())

    def _pid(self, name: str) -> str:
        return (self.directory / "pids" / name).read_text()

    def _launch(self, command: Sequence, *sockets: socket.socket) -> None:
        self.directory.mkdir(mode=0o700, parents=True)
        log = self.directory / "supervisor.log"
        with (self.directory / "alive").open("w") as alive, log.open("w") as output:
            fcntl.flock(alive, fcntl.LOCK_EX)
            self._process = subprocess.Popen(
                command,
                cwd=ROOT,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[file.fileno() for file in (alive, *sockets)],
                start_new_session=True,
            )
            alive.write(str(self._process.pid))
        self._await(self.kubeconfig.exists, "the API server")
        self._await(lambda: self.get("ServiceAccount", "default", "default"), "the controller manager")

    def _await(self, probe, what: str) -> None:
        until(lambda: not self.running() or probe(), f"{what} (logs: {self.directory}/logs)", timeout=240)
        if not self.running():
            raise RuntimeError(f"The cluster did not start:\n{(self.directory / 'supervisor.log').read_text()}")


@contextmanager
def control_plane(directory: Path) -> Iterator[Cluster]:
    cluster = ControlPlane(Path(directory).resolve() / "control-plane")
    try:
        cluster.up()
        yield cluster
    finally:
        cluster.down()


if __name__ == "__main__":
    supervisor, port = Supervisor(Path(sys.argv[1])), free_port()
    start_control_plane(supervisor, "127.0.0.1", port, port)
    supervisor.watch()
