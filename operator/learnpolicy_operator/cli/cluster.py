"""prune, erase and restore with a policy's name: they ask the controller, and follow its work."""

import time
from collections.abc import Callable
from datetime import UTC, datetime

from learnpolicy_operator.api.kinds import PRUNE_ANNOTATION
from learnpolicy_operator.api.result import Result
from learnpolicy_operator.api.task import Origin, Task
from learnpolicy_operator.cli import destinations, output
from learnpolicy_operator.cli.connection import connected, learn_policy, ready_of
from learnpolicy_operator.cli.errors import DONE, FAILED, CommandError
from learnpolicy_operator.cli.where import Where
from learnpolicy_operator.cluster.client import ERASURES, POLICIES, RESTORES, Json, Kube, Resource
from learnpolicy_operator.cluster.workload import Key

UNANSWERED_SECONDS = 60
_POLL_SECONDS = 0.5
_CANNOT_START = ("JobCannotStart", "ImagePullFailed", "Unschedulable", "VolumeInUse", "InitContainerFailed")
# A finished request holds a user id, and its receipt outlasts it.
_KEEP_SECONDS = 30 * 86_400


def prune(name: str, where: Where, *, yes: bool, as_json: bool) -> int:
    with connected(where) as (kube, namespace):
        policy = learn_policy(kube, namespace, name)
        if days := _setting(policy, "archive.purgeAfterDays"):
            output.confirm(f"This run also purges for good what was evicted over {days} days ago. Go ahead?", yes=yes)
        token = datetime.now(UTC).isoformat()
        asked = kube.merge(POLICIES, namespace, name, {"metadata": {"annotations": {PRUNE_ANNOTATION: token}}})
        policy = _follow(kube, POLICIES, asked or policy, lambda status: status.get("observedPruneRequest") == token)
    status = policy["status"]
    faults = [c for c in status["conditions"] if c["type"] in ("Pruned", "Archived") and c["status"] == "False"]
    summary = status.get("lastPrune")
    if as_json:
        output.print_json({"lastPrune": summary, "conditions": status["conditions"]})
    elif summary:
        print(*map(output.plain, output.describe(Result.model_validate(summary), "prune")), sep="\n")
    if faults or not summary:
        raise CommandError(
            "\n".join(dict.fromkeys(f"{c['message']} ({c['reason']})" for c in faults or [ready_of(policy)]))
        )
    return DONE


def erase(name: str, where: Where, user_id: str, *, yes: bool, as_json: bool) -> int:
    with connected(where) as (kube, namespace):
        policy = learn_policy(kube, namespace, name)
        target, bucket = policy["spec"]["targetRef"], _setting(policy, "archive.s3")
        places = f"the volumes of {target['kind']} {namespace}/{target['name']}"
        places += f" and bucket {bucket['bucket']}" if bucket else ""
        output.confirm(f"This destroys for good all data of {user_id!r} in {places}. Erase?", yes=yes)
        return _request(kube, ERASURES, policy, {"userId": user_id}, as_json=as_json)


def restore(
    name: str,
    where: Where,
    user_id: str | None,
    store: str | None,
    entry_ids: list[str] | None,
    evicted_after: datetime | None,
    *,
    as_json: bool,
) -> int:
    after = evicted_after.isoformat() if evicted_after else None
    selection = {"userId": user_id, "store": store, "entryIds": entry_ids, "evictedAfter": after}
    with connected(where) as (kube, namespace):
        spec = {field: value for field, value in selection.items() if value}
        return _request(kube, RESTORES, learn_policy(kube, namespace, name), spec, as_json=as_json)


def task_for(name: str, where: Where) -> Task:
    """Enough to find the workload's objects."""
    with connected(where) as (kube, namespace):
        policy = learn_policy(kube, namespace, name)
    status, target, bucket = policy.get("status", {}), policy["spec"]["targetRef"], _setting(policy, "archive.s3")
    if "cluster" not in status:
        raise CommandError(f"{name} is not in force: {ready_of(policy)['message']}")
    places = destinations.in_status(status)
    workload = Key.of(namespace, target["kind"], target["name"]).slug
    return Task(
        action="prune",
        origin=Origin(cluster=status["cluster"], namespace=namespace, workload=workload, volume=""),
        policies=[],
        revision=status["revision"],
        s3=places[0].s3 if bucket else None,
        earlier=places,
    )


def _setting(policy: Json, path: str) -> Json:
    value: Json = policy.get("status", {}).get("effective", {}).get(path, {}).get("value")
    return value


def _request(kube: Kube, resource: Resource, policy: Json, spec: Json, *, as_json: bool) -> int:
    metadata = {"generateName": f"{policy['metadata']['name'][:40].rstrip('.-')}-"}
    spec = spec | {"targetRef": policy["spec"]["targetRef"], "ttlSecondsAfterFinished": _KEEP_SECONDS}
    made = kube.create(resource, policy["metadata"]["namespace"], {"metadata": metadata, "spec": spec})

    def has_stopped(status: Json) -> bool:
        return "completionTime" in status or any(c["status"] == "False" for c in status.get("conditions", ()))

    request = _follow(kube, resource, made, has_stopped)
    name, status = request["metadata"]["name"], request["status"]
    if as_json:
        output.print_json({"name": name} | status)
    else:
        print(output.plain(f"{resource.kind} {name} is {status['phase']}. {ready_of(request)['message']}"))
    if "completionTime" not in status:
        output.warn(
            f"it stays in the cluster, and goes on when it can; `kubectl delete {resource.kind} {name}` cancels it"
        )
    return DONE if status["phase"] == "Completed" else FAILED


def _follow(kube: Kube, resource: Resource, start: Json, is_done: Callable[[Json], bool]) -> Json:
    namespace, name, began = start["metadata"]["namespace"], start["metadata"]["name"], time.monotonic()
    with output.progress() as show:
        while True:
            time.sleep(_POLL_SECONDS)
            if (found := kube.get(resource, namespace, name)) is None:
                raise CommandError(f"{resource.kind} {name} has been deleted")
            status = found.get("status", {})
            if is_done(status):
                return found
            waited = time.monotonic() - began
            stuck = [c for c in status.get("conditions", ()) if c["type"] == "Pruned" and c["reason"] in _CANNOT_START]
            if stuck and waited > 10:
                raise CommandError(f"{stuck[0]['message']}. It runs when it can")
            if not status and waited > UNANSWERED_SECONDS:
                raise CommandError(ready_of(found)["message"])
            show(f"Waiting for the Job of {resource.kind} {name}: {waited:.0f} s")
