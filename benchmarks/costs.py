"""What large stores and a long history cost: memory, requests, and the time of an audit."""

import json
import os
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from benchmarks.figures import Figure, memory, within
from benchmarks.jobs import job
from hack.paths import ROOT
from hack.shell import run
from learnpolicy.layout import user_key
from learnpolicy_operator.api.chain import Head, Link
from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Origin
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.bucket import Bucket
from learnpolicy_operator.archive.chain import place_of_bucket
from learnpolicy_operator.archive.receipts import Receipt
from learnpolicy_operator.archive.s3 import CONNECTIONS
from tests.support.minio import S3Server, minio_server
from tests.support.records import days_on, record, write
from tests.support.s3_proxy import s3_proxy

HOURS = 365 * 24
PRUNED_MIB = (43, 100, 255)
ERASED_MIB = (30, 300)
ORIGIN = Origin(cluster="c", namespace="n", workload="deployment.w", volume="v")
COMMAND = "from learnpolicy_operator.cli.main import main; main()"


def plant_store(data: Path, mebibytes: int) -> Path:
    entry = json.dumps(record("The user prefers short answers. " * 6) | {"id": None})
    with write(data / "learn/private/alice/persona.json", {}).open("w") as file:
        for n in range((mebibytes << 20) // (len(entry) + 14)):
            file.write(f'{"," if n else "{"}\n"{n:08}": {entry}')
        file.write("\n}\n")
    return data


def stores(directory: Path) -> Iterator[Figure]:
    with minio_server(directory / "minio") as s3:
        for size in PRUNED_MIB:
            ran = job(plant_store(directory / f"prune-{size}/data", size), s3, s3.bucket(), maxEntries=1000)
            assert ran.result.entries == 1000
            yield memory(f"Pruning a store of {size} MiB to 1,000", ran.kibibytes, min(3 * size + 80, 512))
        for size in ERASED_MIB:
            request = {"name": "one", "userId": "alice"}
            ran = job(plant_store(directory / f"{size}/data", size), s3, s3.bucket(), action="erase", request=request)
            assert ran.result.erased > size
            yield memory(f"Erasing a store of {size} MiB", ran.kibibytes, 100)


def plant_hours(spec: S3, hours: range, *, shipping: bool) -> None:
    """A chained receipt for each hour, and with `shipping` the object that it lists."""
    fields = {"action": "prune", "origin": ORIGIN, "policies": [], "revision": "1", "result": Result()}
    with closing(Bucket.open(spec, keys.workload_prefix(spec, ORIGIN))) as bucket:
        writes, heads, place = [], [], place_of_bucket(bucket)
        for hour in hours:
            at, content = days_on(-hour / 24), b'{"id": %d}\n' % hour
            key = keys.ObjectKey(user_key(str(hour % 50)), "v", "private", "persona", at.date(), keys.digest(content))
            links = {"place": place, "previous": heads, "heads": heads}
            receipt = Receipt(run=str(hour), part=0, last=True, at=at, added=[str(key)] * shipping, **fields | links)
            name, document = f"prune.{hour}.0000.json", receipt.model_dump_json(exclude_none=True).encode()
            link = Link(name=name, digest=keys.digest(document), place=place)
            heads = [Head.after([head.proof for head in heads], link)]
            writes.append(partial(bucket.put, keys.RECEIPTS + name, document, once=False))
            writes += [partial(bucket.ship, key, content)] * shipping
        list(bucket.each(lambda write: write(), writes))


def idle_requests(data: Path, s3: S3Server, bucket: str) -> int:
    with s3_proxy(s3) as proxy:
        job(data, S3Server(proxy.endpoint, s3.access_key, s3.secret_key), bucket, purgeAfterDays=400)
    return len(proxy.seen)


def verify(policy: Path) -> float:
    env = os.environ | {"PYTHONPATH": f"{ROOT / 'lib'}:{ROOT / 'operator'}"}
    arguments = ("audit", "--policy", policy, "--cluster", "c", "--verify")
    started = time.perf_counter()
    assert f"{HOURS:,} intact" in run(sys.executable, "-c", COMMAND, *arguments, env=env, timeout=3600).stdout
    return time.perf_counter() - started


def read_everything(s3: S3Server, bucket: str) -> float:
    """The least that an audit could do, with as many connections."""
    started = time.perf_counter()
    client = s3.client(CONNECTIONS)
    pages = client.get_paginator("list_objects_v2").paginate(Bucket=bucket)
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        sizes = pool.map(
            lambda key: len(client.get_object(Bucket=bucket, Key=key)["Body"].read()), pages.search("Contents[].Key")
        )
        assert sum(size > 0 for size in sizes) == 2 * HOURS
    return time.perf_counter() - started


def history(directory: Path) -> Iterator[Figure]:
    with minio_server(directory / "minio") as s3:
        os.environ.update(s3.env)
        idle, busy = (S3.model_validate({"bucket": s3.bucket(), "endpoint": s3.endpoint}) for _ in range(2))
        counts = []
        for hours in (range(24), range(24, HOURS)):
            plant_hours(idle, hours, shipping=False)
            counts.append(idle_requests(directory / "data", s3, idle.bucket))
        what = f"An idle run's requests after {HOURS:,} hourly receipts, against 24"
        yield Figure(what, f"{counts[1]} against {counts[0]}", str(counts[1] - counts[0]), "0", counts[1] <= counts[0])

        plant_hours(busy, range(HOURS), shipping=True)
        spec = {"targetRef": {"kind": "Deployment", "name": "w"}, "archive": {"s3": busy.wire()}}
        head = {"apiVersion": "learnpolicy.dev/v1alpha1", "kind": "LearnPolicy", "metadata": {"namespace": "n"}}
        policy = write(directory / "policy.yaml", head | {"spec": spec})
        what = f"`audit --verify` of {HOURS:,} receipts and objects, against only reading them"
        yield within(what, verify(policy), read_everything(s3, busy.bucket), 1.5)
