"""What many erasures cost each later prune."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from statistics import median

from benchmarks.costs import ORIGIN, idle_requests
from benchmarks.figures import Figure, within
from benchmarks.jobs import ENTRIES, job, plant_users
from learnpolicy.layout import user_key
from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.standing import Cutoff
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.bucket import Bucket
from learnpolicy_operator.archive.receipts import Receipt
from tests.support.minio import minio_server
from tests.support.records import write

ERASURES, USERS, RUNS = 10_000, 1000, 7


def plant_erasures(data: Path, spec: S3) -> None:
    """What each leaves: its receipt in the bucket, and its order and its notice on the volume."""
    at, now = time.time() - 3600, datetime.now(UTC)
    cutoff, run = Cutoff(at=at, through=at - 60), f"{datetime.fromtimestamp(at, UTC):%Y%m%dT%H%M%SZ}-0"
    fields = {"action": "erase", "origin": ORIGIN, "policies": [], "revision": "1", "result": Result(cutoff=cutoff)}
    with closing(Bucket.open(spec, keys.workload_prefix(spec, ORIGIN))) as bucket:

        def plant(key: str) -> None:
            write(data / ".learnpolicy/erased" / key, cutoff.wire())
            write(data / ".learnpolicy/erasures" / key, {})
            receipt = Receipt(run=run, part=0, last=True, at=now, user_key=key, **fields).model_dump_json()
            bucket.put(f"{keys.RECEIPTS}erase.{key[-16:]}.{key[:16]}.{run}.0000.json", receipt.encode(), once=False)

        list(bucket.each(plant, (user_key(f"erased-{number}") for number in range(ERASURES))))
        bucket.put(keys.ERASURE_NOTICE, b"planted", once=False)


def measure(directory: Path) -> Iterator[Figure]:
    with minio_server(directory / "minio") as s3:
        os.environ.update(s3.env)
        after, none = ((plant_users(directory / f"{name}/.praisonai", USERS), s3.bucket()) for name in "ab")
        plant_erasures(after[0], S3.model_validate({"bucket": after[1], "endpoint": s3.endpoint}))
        rounds = [[job(data, s3, name, maxEntries=ENTRIES) for data, name in (after, none)] for _ in range(RUNS + 1)]
        ours, theirs = (median(ran.seconds for ran in side) for side in zip(*rounds[1:], strict=True))
        yield within(f"An idle prune after {ERASURES:,} erasures, against none", ours, theirs, 1.2)
        more, fewer = (idle_requests(data, s3, name) for data, name in (after, none))
        yield Figure("Its S3 requests", f"{more} against {fewer}", str(more - fewer), "at most 0", more <= fewer)
