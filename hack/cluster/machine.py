"""PID 1 of the Docker-free cluster's private namespaces. No route leads out, and ending it ends everything in it.

host loopback --relay--> 10.240.0.1   control plane, DNS, kube-proxy
                           |-- 10.240.0.11   node1, pods in 10.244.1.0/24
                           `-- 10.240.0.12   node2, pods in 10.244.2.0/24
"""

import asyncio
import json
import os
import socket
import sys
import threading
from contextlib import suppress
from pathlib import Path

from hack.cluster.base import SHARED_VOLUMES
from hack.cluster.control_plane import SERVICES, start_control_plane
from hack.cluster.credentials import Authority
from hack.cluster.supervisor import Supervisor
from hack.paths import BIN
from hack.shell import run
from hack.waiting import until

NODES = ("node1", "node2")
API, PORT = "10.240.0.1", 6443
SERVER = f"https://{API}:{PORT}"
PODS = "10.244.0.0/16"

PREPARE = f"""
mount -t tmpfs tmpfs /run
# The kubelet insists on three machine-wide values. It gets private stand-ins, and the real ones are read-only.
for tree in kernel vm; do mount --bind -o ro /proc/sys/$tree /proc/sys/$tree; done
stand_in() {{ file=$(mktemp -p /run); echo $2 > $file; mount --bind $file /proc/sys/$1; }}
stand_in vm/overcommit_memory 1; stand_in kernel/panic 10; stand_in kernel/panic_on_oops 1
ip link set lo up
ip link add fabric type bridge; ip address add {API}/24 dev fabric; ip link set fabric up
ip route add {SERVICES} dev fabric
echo 1 > /proc/sys/net/ipv4/ip_forward
# Told of a shorter way by a redirect, a node would send a Service's replies past the proxy that has to translate them.
for device in all fabric; do echo 0 > /proc/sys/net/ipv4/conf/$device/send_redirects; done
# Where the bridge does the translating itself, it drops what has to go back to the node that sent it.
[ ! -d /proc/sys/net/bridge ] || echo 0 > /proc/sys/net/bridge/bridge-nf-call-iptables
"""

PREPARE_NODE = f"""
mount --make-rshared /
mount -t tmpfs tmpfs /run
mount --bind "$1/lib" /var/lib; mount --bind "$1/log" /var/log
mkdir -p {SHARED_VOLUMES}; mount --bind "$1/../common-volumes" {SHARED_VOLUMES}
ip link set lo up; ip address add $2/24 dev eth0; ip link set eth0 up
ip route add {PODS} via {API}; ip route add {SERVICES} via {API}
"""


def start_services(supervisor: Supervisor, authority: Authority) -> None:
    def identity(name: str) -> str:
        return f"--kubeconfig={authority.kubeconfig(authority.directory / name, SERVER, f'CN=system:{name}')}"

    supervisor.start(
        "scheduler", BIN / "kube-scheduler", identity("kube-scheduler"), "--leader-elect=false", "--secure-port=0"
    )
    # All traffic to Services is routed through here, so one proxy serves both nodes.
    supervisor.start(
        *("proxy", BIN / "kube-proxy", identity("kube-proxy"), f"--hostname-override={NODES[0]}", "--masquerade-all"),
        *("--oom-score-adj=0", "--conntrack-max-per-core=0", "--iptables-min-sync-period=200ms"),
        *("--conntrack-tcp-timeout-established=0", "--conntrack-tcp-timeout-close-wait=0"),
    )
    corefile = supervisor.directory / "Corefile"
    source = f'kubernetes cluster.local {{\n  kubeconfig "{authority.directory}/admin" local\n }}'
    corefile.write_text(f".:53 {{\n bind {API}\n {source}\n}}\n")
    supervisor.start("dns", BIN / "coredns", "-conf", corefile)


def start_node(supervisor: Supervisor, authority: Authority, number: int, pause_image: str) -> None:
    name, address, pods = NODES[number - 1], f"10.240.0.1{number}", f"10.244.{number}.0/24"
    directory = supervisor.directory / name
    for part in ("lib", "log", "cni", "../common-volumes"):
        (directory / part).mkdir(parents=True, exist_ok=True)
    holder = supervisor.start(name, "unshare", "--net", "--mount", "sleep", "infinity")
    until(lambda: Path(f"/proc/{holder}/comm").read_text() == "sleep\n", f"the namespaces of {name}")
    inside = ("nsenter", f"--target={holder}", "--net", "--mount")
    run(*f"ip link add to-{name} master fabric up type veth peer name eth0 netns {holder}".split())
    run("ip", "route", "add", pods, "via", address)
    run(*inside, "sh", "-ec", PREPARE_NODE, "sh", directory, address)

    routes = [{"dst": network} for network in (SERVICES, PODS, "10.240.0.0/24")]
    addresses = {"type": "host-local", "ranges": [[{"subnet": pods}]], "routes": routes}
    bridge = {"type": "bridge", "isGateway": True, "ipam": addresses}
    (directory / "cni/pods.conflist").write_text(
        json.dumps({"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]})
    )
    (directory / "containerd.toml").write_text(f"""
        version = 2
        disabled_plugins = ["io.containerd.internal.v1.opt"]
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{pause_image}"
        restrict_oom_score_adj = true
        disable_apparmor = true
        cni = {{bin_dir = "/usr/lib/cni", conf_dir = "{directory}/cni"}}
    """)
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"x509": {"clientCAFile": f"{authority.directory}/ca.crt"}},
        "clusterDNS": [API],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        "syncFrequency": "10s",
        "volumePluginDir": "/var/lib/kubelet/volume-plugins",
        # The machine is not the kubelet's own: it must manage no cgroups, and evict nothing when the disk fills.
        "cgroupDriver": "cgroupfs",
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "featureGates": {"KubeletInUserNamespace": True},
        "evictionHard": {"nodefs.available": "0%", "imagefs.available": "0%"},
        "imageGCHighThresholdPercent": 100,
    }
    (directory / "kubelet.json").write_text(json.dumps(kubelet))
    identity = authority.kubeconfig(authority.directory / name, SERVER, f"CN=system:node:{name},O=system:nodes")
    supervisor.start(f"containerd-{name}", *inside, "containerd", "--config", directory / "containerd.toml")
    until(lambda: run(*inside, "ctr", "version", check=False).returncode == 0, f"containerd on {name}")
    supervisor.start(
        *(f"kubelet-{name}", *inside, BIN / "kubelet", f"--config={directory}/kubelet.json"),
        *(f"--kubeconfig={identity}", f"--hostname-override={name}", f"--node-ip={address}"),
        "--housekeeping-interval=60s",
    )


async def relay(listener: socket.socket) -> None:
    """Pass connections from a socket that was opened on the host's loopback to the API server."""

    async def copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
        with suppress(OSError):
            while data := await source.read(1 << 16):
                sink.write(data)
                await sink.drain()
        sink.close()

    async def serve(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio leaves Nagle's algorithm on for an inherited socket, which costs 40 ms a request.
        writer.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        with suppress(OSError):
            api_reader, api_writer = await asyncio.open_connection(API, PORT)
            await asyncio.gather(copy(reader, api_writer), copy(api_reader, writer))
        writer.close()

    await (await asyncio.start_server(serve, sock=listener)).serve_forever()


def main(directory: str, descriptor: str, pause_image: str) -> None:
    if os.getpid() != 1:
        sys.exit("This rewires the network that it runs in. Start it with `make cluster-up`.")
    run("sh", "-ec", PREPARE)
    listener = socket.socket(fileno=int(descriptor))
    threading.Thread(target=asyncio.run, args=[relay(listener)], daemon=True).start()
    supervisor = Supervisor(Path(directory))
    authority = start_control_plane(supervisor, API, PORT, listener.getsockname()[1])
    for number in (1, 2):
        start_node(supervisor, authority, number, pause_image)
    start_services(supervisor, authority)
    supervisor.watch()


if __name__ == "__main__":
    main(*sys.argv[1:])
