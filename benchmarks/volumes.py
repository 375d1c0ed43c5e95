"""Fifty volumes from due to done, on the test cluster, against the same Jobs made by a bare client."""

import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, within
from hack import images
from hack.cluster.lifetime import use_cluster
from hack.system import install_packages
from hack.waiting import until
from learnpolicy_operator.api.kinds import RESULT_ANNOTATION
from learnpolicy_operator.cluster.installation import JobSettings
from tests.stories.compliance import cluster_policy
from tests.support.namespace import NEVER, Namespace, idle
from tests.support.records import PERSONA, numbered
from tests.support.release import Release

VOLUMES = 50


def measure(_: Path) -> Iterator[Figure]:
    install_packages()
    with use_cluster() as cluster:
        Release(cluster, images.operator()).ensure()
        ns = Namespace(cluster, {"compliance": "bench"}, "bench")
        try:
            ours, bare = both(ns)
        finally:
            ns.remove()
    yield within(f"{VOLUMES} volumes from due to done, against a bare client", ours, bare, 1.5)


def both(ns: Namespace) -> tuple[float, float]:
    nodes = ns.cluster.nodes
    volumes = [ns.volume(f"agent-{n}", nodes[n % len(nodes)]) for n in range(VOLUMES)]
    ns.apply(*(idle(ns.workload(volume.claim, claim=volume.claim, replicas=0)) for volume in volumes))

    def timed(work) -> float:
        for volume in volumes:
            volume.sh("rm -rf .praisonai")
            volume.write(PERSONA, numbered(5))
        started = time.perf_counter()
        work()
        took = time.perf_counter() - started
        assert {len(volume.json(PERSONA)) for volume in volumes} == {2}
        return took

    def by_the_controller() -> None:
        apply(maxEntries=2, prune=NEVER)
        until(lambda: sum(RESULT_ANNOTATION in j["metadata"]["annotations"] for j in ns.jobs()) == VOLUMES, "Jobs", 900)

    with cluster_policy(ns.cluster, "bench") as apply:
        ours = timed(by_the_controller)
        pods = [job["spec"]["template"]["spec"] for job in ns.jobs()]
    until(lambda: not ns.list("Job"), "the controller's Jobs to go")
    return ours, timed(lambda: by_a_bare_client(ns, pods))


def by_a_bare_client(ns: Namespace, pods: list[dict]) -> None:
    """Keeps as many running as jobs.maxConcurrent allows."""
    made, path = 0, ns.cluster.path("Job", ns.name)

    def advance() -> bool:
        nonlocal made
        done = sum("completionTime" in job["status"] for job in ns.list("Job"))
        while made < min(len(pods), done + JobSettings().max_concurrent):
            job = {"metadata": {"name": f"bare-{made}"}, "spec": {"template": {"spec": pods[made]}}}
            ns.cluster.request("POST", path, json=job).raise_for_status()
            made += 1
        return done == len(pods)

    until(advance, "the bare client's Jobs", 900)
