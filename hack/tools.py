"""Install the pinned programs from conda-forge into .tools, with links in .tools/bin."""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

from hack.paths import BIN, TOOLS
from hack.system import has_cluster_builds


@dataclass(frozen=True)
class Group:
    packages: list[str]
    programs: list[str]
    native_cluster: bool = False


GROUPS = {
    "clients": Group(["kubernetes-client=1.34.3", "kubernetes-helm=3.19.0"], ["kubectl", "helm"]),
    "kind": Group(["kubernetes-kind=0.30.0"], ["kind"]),
    "cluster": Group(
        ["kubernetes-server=1.34.3", "kubernetes-node=1.34.3", "etcd=3.4.16", "coredns=1.8.4"],
        [
            *("kube-apiserver", "kube-controller-manager", "kube-scheduler", "kube-proxy"),
            *("kubelet", "etcd", "coredns"),
        ],
        native_cluster=True,
    ),
    "minio": Group(["minio-server=2025.01.20.14.49.07"], ["minio"]),
    "seaweedfs": Group(["seaweedfs=4.18"], ["weed"]),
    "mongodb": Group(["mongodb=8.0.23"], ["mongod"]),
    "postgresql": Group(["postgresql=18.6"], ["postgres"]),
    "redis": Group(["redis-server=8.8.0"], ["redis-server"]),
    "llama": Group(["llama.cpp ==9222 cpu*"], ["llama-server"]),
    "actionlint": Group(["actionlint=1.7.12"], ["actionlint"]),
    **{
        f"python{minor}": Group([f"python={minor}.{patch}"], [f"python{minor}"])
        for minor, patch in {"3.10": 22, "3.11": 17, "3.12": 15, "3.13": 16, "3.14": 8}.items()
    },
}


async def provide(name: str, gateway: Gateway) -> None:
    group = GROUPS[name]
    prefix = TOOLS / "conda" / name
    stamp = prefix / ".installed"
    wanted = repr((group, str(prefix)))  # A conda prefix stops working when the checkout moves.
    if stamp.exists() and stamp.read_text() == wanted:
        return
    print(f"Installing {', '.join(group.packages)} into .tools", flush=True)
    shutil.rmtree(prefix, ignore_errors=True)
    records = await solve(["conda-forge"], group.packages, gateway=gateway, virtual_packages=VirtualPackage.detect())
    await install(records, prefix, cache_dir=TOOLS / "cache" / name, show_progress=False)
    for program in group.programs:
        (BIN / program).unlink(missing_ok=True)
        (BIN / program).symlink_to((prefix / "bin" / program).resolve(strict=True))
    stamp.write_text(wanted)


def provide_promtool() -> None:
    """conda-forge's Prometheus has no promtool. Debian's is unpacked, as installing it would start a server."""
    if (BIN / "promtool").exists():
        return
    if found := shutil.which("promtool"):
        shutil.copy(found, BIN)
        return
    for package in ("promtool", "prometheus") if shutil.which("apt-get") else ():
        with tempfile.TemporaryDirectory() as scratch:
            script = f"apt-get download {package} && dpkg-deb --extract *.deb ."
            subprocess.run(script, shell=True, cwd=scratch, capture_output=True, check=False)
            if (unpacked := Path(scratch, "usr/bin/promtool")).exists():
                shutil.move(unpacked, BIN)
                return
    print("promtool was not found: put it on PATH, or run `apt-get update`, and then `make tools` again")


async def main(names: list[str]) -> None:
    BIN.mkdir(parents=True, exist_ok=True)
    gateway = Gateway(cache_dir=TOOLS / "cache" / "repodata")
    usable = [name for name in names or GROUPS if has_cluster_builds() or not GROUPS[name].native_cluster]
    await asyncio.gather(*(provide(name, gateway) for name in usable))
    if not names:
        provide_promtool()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1:]))
