"""How long an edited policy takes to reach a running agent, on the test cluster."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from benchmarks.figures import Figure, duration
from hack import images
from hack.cluster.lifetime import use_cluster
from hack.system import install_packages
from tests.support.namespace import Namespace
from tests.support.release import Release

EDITS = 20


def measure(_: Path) -> Iterator[Figure]:
    install_packages()
    operator, agent, *_others = images.build_all()
    with use_cluster() as cluster:
        cluster.load(agent)
        Release(cluster, operator).ensure()
        ns = Namespace(cluster, prefix="bench")
        try:
            took = list(edit_repeatedly(ns))
        finally:
            ns.remove()
    measured, worst = f"{EDITS} edits, median {duration(median(took))}", max(took)
    yield Figure(
        "From an edit to the agent's first write under it",
        measured,
        f"at worst {duration(worst)}",
        "under 5 s",
        worst < 5,
    )


def edit_repeatedly(ns: Namespace) -> Iterator[float]:
    ns.policy(maxEntries=EDITS + 1)
    ns.condition("LearnPolicy", "support", "Ready", "False", "TargetNotFound")
    ns.apply(ns.workload(claim=None))
    agent, facts = ns.agent(ns.rolled_out()[0]), (f"fact {n}" for n in itertools.count())
    agent.learn("alice", list(itertools.islice(facts, EDITS + 1)))
    for cap in range(EDITS, 0, -1):
        started = time.perf_counter()
        ns.patch("LearnPolicy", "support", {"spec": {"maxEntries": cap}})
        while agent.learn("alice", [next(facts)]) != [cap]:
            assert time.perf_counter() - started < 120, "The edit never arrived"
            time.sleep(0.05)
        yield time.perf_counter() - started
