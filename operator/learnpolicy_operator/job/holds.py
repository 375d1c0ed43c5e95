"""Legal holds. A marker outlives its policy, so that deleting the policy lifts nothing."""

import json
import os

from learnpolicy.durable import remove_file, write_atomic
from learnpolicy.layout import holds_directory, is_held
from learnpolicy_operator.job import keys, volume
from learnpolicy_operator.job.run import Run

FORMAT = 1


def marker_name(policy: str) -> str:
    """A digest, because a policy's full name may be longer than a file's name can be."""
    return f"{keys.digest(policy.encode())[:32]}.json"


def apply(run: Run) -> dict[str, str]:
    """Write the task's markers and remove those that it releases. Returns "placed" or "lifted" for each change."""
    changes: dict[str, str] = {}
    run.result.held = bool(run.task.holds)
    releases = [policy for policy in run.task.releases if policy not in run.task.holds]
    if not run.task.dry_run:
        with run.attempt("hold", "The hold marker"):
            _mark_volume(run, releases, changes)
    with run.attempt(run.bucket_step, "The hold marker"):
        if run.bucket and not run.task.dry_run:
            _mark_bucket(run, releases, changes)
        may_destroy(run)
    return changes


def _mark_volume(run: Run, releases: list[str], changes: dict[str, str]) -> None:
    for home in run.homes:
        for policy in run.task.holds:
            marker = volume.own_directory(home, holds_directory(home).name) / marker_name(policy)
            if not marker.exists():
                write_atomic(marker, _document(run, policy), mode=0o644)
                changes[policy] = "placed"
        for policy in releases:
            marker = holds_directory(home) / marker_name(policy)
            if marker.exists() and remove_file(marker):
                changes[policy] = "lifted"


def _mark_bucket(run: Run, releases: list[str], changes: dict[str, str]) -> None:
    assert run.bucket
    present = set(run.bucket.keys(keys.HOLDS)) if run.task.holds or releases else set()
    for policy in run.task.holds:
        if (key := keys.HOLDS + marker_name(policy)) not in present:
            run.bucket.put(key, _document(run, policy), once=False)
            changes[policy] = "placed"
    for policy in releases:
        if (key := keys.HOLDS + marker_name(policy)) in present:
            run.bucket.remove(key)
            changes[policy] = "lifted"


def _document(run: Run, policy: str) -> bytes:
    return json.dumps({"format": FORMAT, "policy": policy, "since": run.now.isoformat()}).encode()


def may_destroy(run: Run) -> bool:
    """Ask right before each destructive step. While the bucket's markers cannot be read, the answer is no."""
    run.result.held = run.result.held or _marked(run)
    return not run.result.held and not run.bucket_is_down


def _marked(run: Run) -> bool:
    # A dry run leaves in place the markers that a real run would have removed.
    lifted = {marker_name(policy) for policy in run.task.releases} if run.task.dry_run else set()
    for directory in (*run.paths, *run.store_paths):
        if is_held(directory) and (not lifted or set(os.listdir(holds_directory(directory))) - lifted):
            return True
    markers = run.bucket.keys(keys.HOLDS) if run.bucket else ()
    return any(key.removeprefix(keys.HOLDS) not in lifted for key in markers)
