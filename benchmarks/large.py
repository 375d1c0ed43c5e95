"""The memory that it takes to prune, export and erase large files."""

import json
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from itertools import count
from pathlib import Path

from benchmarks import costs
from benchmarks.exports import COMMAND
from benchmarks.figures import Figure, memory
from benchmarks.jobs import job
from learnpolicy.fact import Fact
from learnpolicy.owners import tagged
from tests.support.minio import minio_server
from tests.support.records import write

PRUNED_MIB = (43, 255)
ERASED_MIB = (30, 300)
TEXT = "The user prefers short answers. "
REQUEST = {"name": "one", "userId": "alice"}


def plant(path: Path, mebibytes: int, opening: str, items: Iterable[dict], closing: str) -> int:
    """Returns how many items it took."""
    with write(path, {}).open("w") as file:
        size = file.write(opening)
        for number, item in enumerate(items):
            size += file.write(f"{',' if number else ''}\n{json.dumps(item)}")
            if size >= mebibytes << 20:
                break
        file.write(closing)
    return number + 1


def plant_facts(data: Path, mebibytes: int) -> Path:
    metadata = Fact("", now := time.time()).metadata()
    facts = ({"id": str(n), "content": TEXT * 6, "metadata": metadata, "created_at": now} for n in count())
    plant(data / "memory/alice/long_term.json", mebibytes, "[", facts, "]")
    return data


def plant_session(data: Path, mebibytes: int) -> int:
    """Alice and Bob take turns in it, so an erasure must write half of it again. Returns how many messages are hers."""
    turns = [
        {"role": role, "content": TEXT * 25, "timestamp": time.time(), "metadata": tagged({}, user)}
        for user in ("alice", "bob")
        for role in ("user", "assistant")
    ]
    total = plant(data / "sessions/s.json", mebibytes, '{"messages": [', (turns[n % 4] for n in count()), "]}")
    return sum(n % 4 < 2 for n in range(total))


def exported(data: Path) -> tuple[int, int]:
    """How many records the command printed, and its peak memory in KiB."""
    head = {"apiVersion": "learnpolicy.dev/v1alpha1", "kind": "LearnPolicy"}
    policy = write(data.with_name("policy.yaml"), head | {"spec": {}})
    command = [sys.executable, "-c", COMMAND, "export", "--policy", policy, "--data", data, "--user", "alice"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        rows, said = sum(1 for _ in process.stdout), process.stderr.read()
    assert process.returncode == 0, said
    return rows, int(said.split()[-1])


def measure(directory: Path) -> Iterator[Figure]:
    yield from costs.stores(directory)
    with minio_server(directory / "second-minio") as s3:
        for size in PRUNED_MIB:
            ran = job(plant_facts(directory / f"facts-{size}/data", size), s3, s3.bucket(), maxFacts=1000)
            assert ran.result.entries == 1000
            yield memory(f"Pruning file memory of {size} MiB to 1,000", ran.kibibytes, min(3 * size + 80, 512))
        for size in ERASED_MIB:
            hers = plant_session(data := directory / f"session-{size}/data", size)
            rows, peak = exported(data)
            ran = job(data, s3, s3.bucket(), action="erase", request=REQUEST)
            assert rows == ran.result.erased == hers
            yield memory(f"Exporting from a session of {size} MiB", peak, 100)
            yield memory(f"Erasing from a session of {size} MiB", ran.kibibytes, 100)
