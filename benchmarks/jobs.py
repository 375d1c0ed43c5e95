"""The Job's own process, start-up included, on a local disk and a local MinIO."""

import json
import os
import shutil
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.figures import Figure, faster, memory, none, within
from hack.shell import run
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import TASK_VARIABLE
from tests.support.minio import S3Server, minio_server
from tests.support.program import Program
from tests.support.records import ago, numbered, record, write

ENTRIES, ROUNDS = 20, 5
# A child's peak counts what its parent held when it forked, so the Job reports its own.
JOB = """
import re
from learnpolicy_operator.job.__main__ import main
main()
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
STOCK = """
from praisonaiagents.memory.learn.stores import PersonaStore
started = time.perf_counter()
for user in os.listdir(".praisonai/learn/private"):
    PersonaStore(user_id=user, max_entries=cap, retention_days=90).prune()
time.perf_counter() - started
"""


class Ran(NamedTuple):
    seconds: float
    kibibytes: int
    result: Result


def job(data: Path, s3: S3Server, bucket: str, **limits: object) -> Ran:
    task = {
        "action": "prune",
        "origin": {"cluster": "c", "namespace": "n", "workload": "deployment.w", "volume": "v"},
        "policies": [],
        "revision": "1",
        "paths": [str(data)],
        "s3": {"bucket": bucket, "endpoint": s3.endpoint},
        **limits,
    }
    output = data.with_name("result.json")
    env = {**os.environ, **s3.env, TASK_VARIABLE: json.dumps(task), "LEARNPOLICY_RESULT": str(output)}
    os.sync()
    started = time.perf_counter()
    peak = run(sys.executable, "-c", JOB, env=env, timeout=3600).stdout.split()[-1]
    ran = Ran(time.perf_counter() - started, int(peak), Result.model_validate_json(output.read_bytes()))
    assert ran.result.outcome == "Succeeded", ran.result
    return ran


def plant_users(data: Path, count: int) -> Path:
    entries = numbered(ENTRIES, "The user prefers short answers, as noted in ticket")
    for user in range(count):
        write(data / f"learn/private/user-{user}/persona.json", entries)
    return data


def plant_archive(data: Path, count: int) -> Path:
    store = write(data / "learn/private/alice/persona.json", {})
    evicted = [record("", 40, evicted_at=ago(days), reason="cap") for days in range(30)]
    with store.with_suffix(".archive.json").open("w") as file:
        for n in range(count):
            entry = evicted[n * 30 // count] | {"id": f"persona_{n}", "content": f"The user's ticket is number {n}"}
            file.write(f"{',' if n else '['}\n{json.dumps(entry)}")
        file.write("\n]")
    return data


def versions(data: Path) -> set[tuple[Path, int, int]]:
    return {(path, path.stat().st_ino, path.stat().st_mtime_ns) for path in data.glob("learn/*/*/*.json")}


def first_and_idle(data: Path, s3: S3Server) -> tuple[float, float]:
    shutil.rmtree(data / ".learnpolicy", ignore_errors=True)
    first, idle = (job(data, s3, s3.bucket(), maxEntries=ENTRIES, retentionDays=90) for _ in range(2))
    assert idle.result.entries == 10_000 * ENTRIES
    return first.seconds, idle.seconds


def measure(directory: Path) -> Iterator[Figure]:
    with minio_server(directory / "minio") as s3:
        many = plant_users(directory / "many/.praisonai", 10_000)
        before = versions(many)
        with Program(plant_users(directory / "stock/.praisonai", 10_000).parent, attached=False) as stock:
            rounds = [(*first_and_idle(many, s3), stock.run(STOCK, cap=ENTRIES)) for _ in range(ROUNDS)]
        first, idle, took = map(median, zip(*rounds, strict=True))
        yield faster("Nothing to do for 10,000 users, against stock", idle, took, 5)
        yield faster("The first such run, which reads every store", first, took, 2)
        yield none("Stores that it rewrote", "inode and modification time", len(versions(many) - before))

        few = [plant_users(directory / f"few-{n}/.praisonai", 1000) for n in range(4)]
        runs = [job(data, s3, s3.bucket(), maxEntries=ENTRIES // 2) for data in (*few[:2], many, *few[2:])]
        large, usual = runs.pop(2), median(ran.seconds for ran in runs)
        assert large.result.shipped == 10_000 * ENTRIES // 2
        yield within("Evicting and shipping for 10,000 users, against 1,000", large.seconds, usual, 11)
        yield memory("For 10,000 users", large.kibibytes, 150)

        small, large = (job(plant_archive(directory / f"{n}/data", n), s3, s3.bucket()) for n in (100_000, 1_000_000))
        assert large.result.shipped == 1_000_000
        yield within("Shipping an archive of 1,000,000, against 100,000", large.seconds, small.seconds, 11)
        yield memory("For that archive", large.kibibytes, 150)
