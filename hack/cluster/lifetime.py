"""The checkout's one cluster: the first user starts it, and the last takes it down unless it is to be kept."""

from collections.abc import Iterator
from contextlib import contextmanager

from hack.cluster.base import Cluster
from hack.cluster.kind import KindCluster
from hack.cluster.native import NativeCluster
from hack.paths import STATE
from hack.shell import is_locked, locked
from hack.system import has_docker

TURN, USERS = STATE / "cluster.lock", STATE / "cluster-users.lock"


def local_cluster() -> Cluster:
    return (KindCluster if has_docker() else NativeCluster)(STATE / "cluster")


@contextmanager
def use_cluster(*, keep: bool = False) -> Iterator[Cluster]:
    cluster = local_cluster()
    kept = cluster.directory / "keep"
    try:
        with locked(USERS, shared=True):
            with locked(TURN):
                if not cluster.running():
                    cluster.down()
                    cluster.up()
                if keep:
                    kept.touch()
            yield cluster
    finally:
        with locked(TURN):
            if not kept.exists() and not is_locked(USERS):
                cluster.down()
