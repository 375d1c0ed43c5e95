"""`_claim.json`, which names the cluster policy whose sweep may purge a workload's objects after it is gone."""

import json
from typing import TYPE_CHECKING

from learnpolicy_operator.archive import keys

if TYPE_CHECKING:
    from learnpolicy_operator.archive.bucket import Bucket

FORMAT = 1


def policy_in(bucket: "Bucket") -> str | None:
    """None if the marker is absent or cannot be understood. `bucket` is at the workload's prefix."""
    try:
        marker = json.loads(bucket.get(keys.ObjectVersion(keys.CLAIM)) or b"")
        return str(marker["policy"]) if marker["format"] == FORMAT else None
    except (ValueError, TypeError, KeyError, RecursionError):
        return None


def update(bucket: "Bucket", policy: str | None) -> None:
    """Write or remove the marker. A stale one would let a policy that no longer applies go on purging."""
    if policy_in(bucket) == policy:
        return
    if policy:
        bucket.put(keys.CLAIM, json.dumps({"format": FORMAT, "policy": policy}).encode(), once=False)
    else:
        bucket.remove(keys.CLAIM)
