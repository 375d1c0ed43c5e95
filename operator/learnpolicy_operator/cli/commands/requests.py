"""erase and restore through a cluster: they create a request, and follow the controller's work on it."""

from collections.abc import Callable
from datetime import datetime

from learnpolicy_operator.api.status import ClusterErasureStatus, WorkloadCounts
from learnpolicy_operator.cli.pages.confirmation import Ticket
from learnpolicy_operator.cli.remote import controller, permissions, sources, targets
from learnpolicy_operator.cli.remote.connection import connected, ready_of
from learnpolicy_operator.cli.remote.following import KEEP_SECONDS, follow
from learnpolicy_operator.cli.remote.permissions import Need
from learnpolicy_operator.cli.remote.targets import Target
from learnpolicy_operator.cli.remote.view import View
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED, CommandError
from learnpolicy_operator.cli.terminal.where import Where
from learnpolicy_operator.cluster.kube.client import (
    CLUSTER_ERASURES,
    ERASURES,
    RESTORES,
    ApiError,
    Json,
    Kube,
    Resource,
)

STALLED_SECONDS = 20
"""How long `erase -A` waits when all that is left has a fault, which a pod that is shutting down may be."""
_UNDER_WAY = ("Running", "Queued", "Checking")


def erase(name: str, where: Where, ticket: Ticket, *, yes: bool, as_json: bool) -> int:
    with connected(where) as (kube, namespace):
        target = targets.find(kube, namespace, name)
        _check(kube, ERASURES, namespace)
        places = f"the volumes of {target.key.kind} {namespace}/{target.reference['name']}"
        places += " and its databases" if target.setting("storage.databases") else ""
        places += f" and bucket {bucket['bucket']}" if (bucket := target.setting("archive.s3")) else ""
        output.confirm(f"This destroys for good all data of {output.ids(ticket.users)} in {places}. Erase?", yes=yes)
        request = _request(target, ERASURES, _erasing(ticket))
    code = _conclude(ERASURES, request, [], as_json=as_json)
    ticket.confirm_request(request, places, ready_of(request), [])
    return code


def _erasing(ticket: Ticket) -> Json:
    return {"userId": ticket.users[0], "aliases": ticket.users[1:], "reference": ticket.reference}


def _create(kube: Kube, resource: Resource, namespace: str | None, stem: str, spec: Json) -> Json:
    spec = {key: value for key, value in spec.items() if value} | {"ttlSecondsAfterFinished": KEEP_SECONDS}
    made = kube.create(resource, namespace, {"metadata": {"generateName": f"{stem}-"}, "spec": spec})
    # The API server drops, and does not refuse, a field that its CRD lacks.
    if dropped := sorted(spec.keys() - made["spec"].keys()):
        _say_that_it_stays(resource, made)
        raise CommandError(f"the request was made without {' and '.join(dropped)}; upgrade the operator, and ask again")
    return made


def restore(
    name: str,
    where: Where,
    user_id: str | None,
    store: str | None,
    entry_ids: list[str] | None,
    evicted_after: datetime | None,
    reference: str | None,
    *,
    as_json: bool,
) -> int:
    after = evicted_after.isoformat() if evicted_after else None
    selection = {"userId": user_id, "store": store, "entryIds": entry_ids, "evictedAfter": after}
    with connected(where) as (kube, namespace):
        target = targets.find(kube, namespace, name)
        _check(kube, RESTORES, namespace)
        request = _request(target, RESTORES, selection | {"reference": reference})
    return _conclude(RESTORES, request, [], as_json=as_json)


def _check(kube: Kube, resource: Resource, namespace: str | None) -> None:
    permissions.require(kube, Need("create", resource, namespace), Need("get", resource, namespace))
    controller.require_running(kube)


def _request(target: Target, resource: Resource, spec: Json) -> Json:
    stem = target.policy["metadata"]["name"] if target.policy else target.key.name
    spec = spec | {"targetRef": target.reference}
    made = _create(target.kube, resource, target.namespace, stem[:40].rstrip(".-"), spec)
    with output.progress() as show:

        def has_stopped(status: Json, waited: float) -> bool:
            show(f"Waiting for the Job of {resource.kind} {made['metadata']['name']}: {waited:.0f} s")
            return "completionTime" in status or any(c["status"] == "False" for c in status.get("conditions", ()))

        return _follow(target.kube, resource, made, has_stopped)


def erase_everywhere(where: Where, ticket: Ticket, *, yes: bool, as_json: bool) -> int:
    with connected(where) as (kube, _):
        _check(kube, CLUSTER_ERASURES, None)
        _show_reach(kube)
        doomed = f"all data of {output.ids(ticket.users)} in every covered workload"
        output.confirm(f"This destroys for good {doomed}. Erase?", yes=yes)
        return _request_everywhere(kube, ticket, as_json=as_json)


def _request_everywhere(kube: Kube, ticket: Ticket, *, as_json: bool) -> int:
    made = _create(kube, CLUSTER_ERASURES, None, "erasure", _erasing(ticket))
    moved_at, before = 0.0, WorkloadCounts()
    with output.progress() as show:

        def has_stopped(document: Json, waited: float) -> bool:
            nonlocal moved_at, before
            status = ClusterErasureStatus.model_validate(document)
            counts = status.workloads or WorkloadCounts()
            show(f"Erasing: {counts.total - counts.waiting:,} of {counts.total:,} workloads, {waited:.0f} s")
            # The list may be cut short, so the counts and the phase speak for the workloads that it leaves out.
            under_way = [each.reason in _UNDER_WAY for each in status.incomplete or () if each.state == "Waiting"]
            if not under_way or any(under_way) or status.phase == "Running" or counts != before:
                moved_at, before = waited, counts
            only_held = bool(counts.held and not counts.waiting)
            return bool(status.completion_time) or only_held or waited - moved_at >= STALLED_SECONDS

        request = _follow(kube, CLUSTER_ERASURES, made, has_stopped)
    status = ClusterErasureStatus.model_validate(request["status"])
    left = [
        f"{each.state}: {'/'.join(filter(None, (each.namespace, each.workload)))}: {each.message} ({each.reason})"
        for each in status.incomplete or ()
    ]
    left += [f"{status.incomplete_omitted:,} more are not complete."] if status.incomplete_omitted else []
    code = _conclude(CLUSTER_ERASURES, request, left, as_json=as_json)
    ticket.confirm_request(request, "Every covered workload in the cluster", ready_of(request), left)
    return code


def _show_reach(kube: Kube) -> None:
    try:
        view = View.load(kube, None)
        plan = sources.everything(view)
    except ApiError as error:
        if error.status != 403:
            raise
        output.warn(f"it reaches every covered workload, which cannot be listed here: {error}")
        return
    if plan.is_empty:
        raise CommandError("no policy covers any workload, so nothing was changed; see `learnpolicy status -A`")
    rows = [("WORKLOAD", "LOCATIONS", "HELD BY")]
    for source in (*plan.workloads, *plan.buckets):
        name = source.name if source.is_workload else f"those gone from {source.name}"
        rows.append((name, ", ".join(source.locations) or "none that a Job reaches", ", ".join(source.holds)))
    for line in output.table(rows):
        output.note(line)
    for each in plan.out_of_reach:
        output.warn(f"out of reach: {each.name}: {each.what}")


def _follow(kube: Kube, resource: Resource, made: Json, has_stopped: Callable[[Json, float], bool]) -> Json:
    try:
        return follow(kube, resource, made, has_stopped)
    except (KeyboardInterrupt, ApiError):
        _say_that_it_stays(resource, made)
        raise


def _say_that_it_stays(resource: Resource, request: Json) -> None:
    scope = f" -n {namespace}" if (namespace := request["metadata"].get("namespace")) else ""
    cancel = f"`kubectl delete {resource.kind.lower()} {request['metadata']['name']}{scope}` cancels it"
    output.warn(f"the request stays in the cluster, and goes on when it can; {cancel}")


def _conclude(resource: Resource, request: Json, left: list[str], *, as_json: bool) -> int:
    name, status, ready = request["metadata"]["name"], request["status"], ready_of(request)
    if as_json:
        output.print_json({"name": name} | status)
    else:
        print(*map(output.plain, [f"{resource.kind} {name} is {status['phase']}. {ready['message']}", *left]), sep="\n")
    if ready["reason"] == "NothingFound" and "userId" in request["spec"]:
        output.note(output.HOW_USERS_ARE_NAMED)
    if "completionTime" not in status:
        _say_that_it_stays(resource, request)
    return DONE if status["phase"] == "Completed" else FAILED
