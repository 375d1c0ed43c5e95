"""The command line's memory while an export streams: through the test cluster, and into a page."""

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
                peaks.append(export(count, b"", "deployment/support", "-n", ns.name, env=ns.cluster.env))
        finally:
            ns.remove()
    yield growth("The command's peak memory", *peaks)


def page(directory: Path) -> Iterator[Figure]:
    policy = "{apiVersion: learnpolicy.dev/v1alpha1, kind: LearnPolicy, metadata: {name: bench}, spec: {}}"
    (file := directory / "policy.yaml").write_text(policy)
    peaks = []
    for count in (SMALL, LARGE):
        data = plant_archive(directory / ".praisonai", count)
        peaks.append(export(count, b"ticket is number", f"--policy={file}", f"--data={data}", "--format=html"))
    yield growth("The peak memory of `--format html`", *peaks)


def growth(subject: str, small: int, large: int) -> Figure:
    what = f"{subject} for {LARGE:,} records, against {SMALL:,}"
    measured = f"{large / 1024:.0f} MiB against {small / 1024:.0f} MiB"
    return Figure(what, measured, f"{large / small:.2f}x as much", "at most 1.1x", large <= 1.1 * small)


def export(count: int, mark: bytes, *options: str, env: dict[str, str] | None = None) -> int:
    """The peak, in KiB. The line of each record has `mark` in it."""
    command = [sys.executable, "-c", COMMAND, "export", *options, "--user", "alice"]
    started = time.perf_counter()
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as running:
        assert running.stdout and running.stderr
        rows, said = sum(mark in line for line in running.stdout), running.stderr.read()
    assert (running.returncode, rows) == (0, count), said
    print(f"{count:,} records took {duration(time.perf_counter() - started)}", flush=True)
    return int(said)
