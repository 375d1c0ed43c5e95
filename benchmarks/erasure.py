"""One ClusterLearnErasure over fifty workloads, on the test cluster, against one over five."""

import secrets
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

from benchmarks.figures import Figure, within
from hack import images
from hack.cluster.base import Cluster
from hack.cluster.lifetime import use_cluster
from hack.system import install_packages
from hack.waiting import until
from tests.stories.compliance import cluster_policy
from tests.support.cluster_erasure import KIND, cluster_erasure
from tests.support.namespace import Namespace, idle
from tests.support.records import PERSONA, numbered
from tests.support.release import Release
from tests.support.volume import Volume

NAMESPACES, WORKLOADS_IN_EACH, ENTRIES = 10, 5, 20


def measure(_: Path) -> Iterator[Figure]:
    install_packages()
    with use_cluster() as cluster, ExitStack() as stack:
        Release(cluster, images.operator()).ensure()
        teams = {}
        for _number in range(NAMESPACES):
            ns = Namespace(cluster, {"compliance": "bench"}, "bench")
            stack.callback(ns.remove)
            teams[ns] = [ns.volume(f"agent-{n}", cluster.nodes[n % 2]) for n in range(WORKLOADS_IN_EACH)]
            ns.apply(*(idle(ns.workload(volume.claim, claim=volume.claim, replicas=0)) for volume in teams[ns]))
        stack.enter_context(cluster_policy(cluster, "bench"))(prune={"suspend": True})
        total = NAMESPACES * WORKLOADS_IN_EACH
        until(lambda: status(cluster, "ClusterLearnPolicy", "bench").get("covered") == total, "the policy", 300)
        until(lambda: not any(job["status"].get("active") for ns in teams for job in ns.list("Job")), "quiet", 900)
        few, many = timed({ns: teams[ns]}), timed(teams)
    yield within(f"One erasure over {total} workloads, against {WORKLOADS_IN_EACH}", many, few, 11)


def status(cluster: Cluster, kind: str, name: str) -> dict:
    return cluster.get(kind, name).get("status", {})


def timed(teams: dict[Namespace, list[Volume]]) -> float:
    """From the erasure's creation to its final status."""
    cluster, name = next(iter(teams)).cluster, f"bench-{secrets.token_hex(3)}"
    volumes = [volume for each in teams.values() for volume in each]
    for volume in volumes:
        volume.write(PERSONA, numbered(ENTRIES))
    started = time.perf_counter()
    cluster_erasure(name, "alice", list(teams))
    try:
        until(lambda: "completionTime" in status(cluster, KIND, name), "the erasure", 900)
        took, ended = time.perf_counter() - started, status(cluster, KIND, name)
    finally:
        cluster.delete(KIND, name)
    assert (ended["phase"], ended["entries"]) == ("Completed", ENTRIES * len(volumes)), ended
    assert not any(PERSONA in volume.files() for volume in volumes)
    return took
