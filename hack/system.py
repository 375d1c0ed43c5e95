"""What this machine can run, and the system packages that the Docker-free cluster needs."""

import os
import platform
import shutil
import sys
from functools import cache
from pathlib import Path

from hack.paths import ROOT, STATE
from hack.progress import step
from hack.shell import locked, run

# Each Debian package, with a file that shows it to be installed.
PACKAGES = {
    "buildah": "buildah",
    "busybox-static": "/usr/share/doc/busybox-static",
    "conntrack": "conntrack",
    "containerd": "containerd",
    "containernetworking-plugins": "/usr/lib/cni/bridge",
    "iproute2": "ip",
    "iptables": "iptables",
    "mmdebstrap": "mmdebstrap",
    "runc": "runc",
}


@cache
def has_docker() -> bool:
    return bool(shutil.which("docker")) and run("docker", "info", check=False).returncode == 0


def has_cluster_builds() -> bool:
    """conda-forge builds etcd and coredns for no other platform. kind needs neither."""
    return (sys.platform, platform.machine()) == ("linux", "x86_64")


def obstacle() -> str | None:
    """Why no cluster can run here, if none can."""
    if sys.platform != "linux":
        return "the test cluster needs Linux, because its images hold programs that are installed on this machine"
    if has_docker():
        return None
    if not has_cluster_builds() or os.geteuid() != 0:
        reason = "needs root on x86-64 Linux"
    elif run("unshare", "--net", "--mount", "--pid", "--fork", "true", check=False).returncode:
        reason = "needs to create namespaces, which this machine refuses"
    elif missing() and not shutil.which("apt-get"):
        reason = f"needs these Debian packages: {' '.join(missing())}"
    elif any(ROOT.is_relative_to(hidden) for hidden in ("/run", "/var/lib", "/var/log")):
        reason = "needs a checkout outside /run, /var/lib and /var/log"
    else:
        return None
    return f"no Docker engine answers, and the Docker-free cluster {reason}"


def missing() -> list[str]:
    return [name for name, sign in PACKAGES.items() if not (Path(sign).exists() if "/" in sign else shutil.which(sign))]


def install_packages() -> None:
    with locked(STATE / "packages.lock"):
        if has_docker() or obstacle() or not missing():
            return
        env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
        with step(f"No Docker engine answers. Installing SYSTEM packages with apt-get: {' '.join(missing())}"):
            run("apt-get", "update", env=env, check=False)  # One stale source is no reason to stop.
            run("apt-get", "install", "--yes", "--no-install-recommends", *missing(), env=env)


if __name__ == "__main__":
    install_packages()
