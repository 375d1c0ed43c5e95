"""The command line's memory while an export streams through the test cluster."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, duration
from benchmarks.jobs import plant_archive
from hack import images
from hack.cluster.lifetime import use_cluster
from hack.system import install_packages
from tests.support.namespace import NEVER, Namespace, idle
from tests.support.records import ARCHIVE, PERSONA
from tests.support.release import Release

SMALL, LARGE = 5_000, 500_000
# A child's peak counts what its parent held when it forked, so the command reports its own.
COMMAND = """
import os, re
from learnpolicy_operator.cli.main import main
leave = os._exit
def report(code):
    os.write(2, re.search(rb"VmHWM:\\s*(\\d+)", open("/proc/self/status", "rb").read())[1])
    leave(code)
os._exit = report
main()
"""


def measure(directory: Path) -> Iterator[Figure]:
    install_packages()
    with use_cluster() as cluster:
        Release(cluster, images.operator()).ensure()
        ns = Namespace(cluster, prefix="bench")
        try:
            volume = ns.volume()
            ns.apply(idle(ns.workload(replicas=0)))
            ns.policy(prune=NEVER)
            ns.ready()
            volume.write(PERSONA, {})
            peaks = []
            for count in (SMALL, LARGE):
                plant_archive(directory / ".praisonai", count)
                volume.write(ARCHIVE, (directory / ARCHIVE).read_bytes())
                peaks.append(export(ns, count))
        finally:
            ns.remove()
    small, large = peaks
    what = f"The command's peak memory for {LARGE:,} records, against {SMALL:,}"
    measured = f"{large / 1024:.0f} MiB against {small / 1024:.0f} MiB"
    yield Figure(what, measured, f"{large / small:.2f}x as much", "at most 1.1x", large <= 1.1 * small)


def export(ns: Namespace, count: int) -> int:
    """The peak, in KiB."""
    command = [sys.executable, "-c", COMMAND, "export", "deployment/support", "-n", ns.name, "--user", "alice"]
    started = time.perf_counter()
    with subprocess.Popen(command, env=ns.cluster.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        assert running.stdout and running.stderr
        rows, said = sum(1 for _ in running.stdout), running.stderr.read()
    assert (running.returncode, rows) == (0, count), said
    print(f"{count:,} records took {duration(time.perf_counter() - started)}", flush=True)
    return int(said)
