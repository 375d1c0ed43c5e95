"""`learnpolicy status`: policies, with an explanation of whatever is not Ready, and of a failing flush."""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from learnpolicy_operator.cli.commands import current_status, workload_status
from learnpolicy_operator.cli.local.orders import Local
from learnpolicy_operator.cli.remote import controller, targets
from learnpolicy_operator.cli.remote.connection import connected, ready_of
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED, UsageError
from learnpolicy_operator.cli.terminal.where import Where
from learnpolicy_operator.cluster.kube.client import CLUSTER_POLICIES, POLICIES, ApiError, Json, Kube
from learnpolicy_operator.verdicts import is_failing

_HEADINGS = ("NAMESPACE", "NAME", "TARGET", "MODE", "LIMITS", "PODS", "LAST PRUNE", "FLUSH", "READY")
_MISSED_AFTER = timedelta(minutes=5)


def status(name: str | None, where: Where, *, all_namespaces: bool, as_json: bool) -> int:
    """Exits 1 if a policy's Ready is False, its flush is failing, or no controller is running."""
    if name and all_namespaces:
        raise UsageError("give a NAME or -A, not both")
    with connected(where) as (kube, namespace):
        if name:
            target = targets.find(kube, namespace, name)
            stored = workload_status.with_audits(target.policy or workload_status.document(target), target)
            policies = [current_status.refreshed(stored, target)]
        elif all_namespaces:
            policies = [*_cluster_policies(kube), *kube.each(POLICIES, None)]
        else:
            policies = list(kube.each(POLICIES, namespace))
        absence = _no_controller(kube, policies)
    if absence:
        policies = [_unwatched(policy) for policy in policies]
    if as_json:
        output.print_json([_document(policy) for policy in policies])
    elif not policies:
        advice = "try -A, or name a workload that a cluster policy covers, as in deployment/NAME"
        print(
            "There is no policy." if all_namespaces else f"There is no LearnPolicy in namespace {namespace}; {advice}."
        )
    else:
        lines = [*output.table([_HEADINGS, *map(_row, policies)])]
        lines += [line for policy in policies for line in _explained(policy, in_full=bool(name))]
        print(*map(output.plain, lines), sep="\n")
    if absence:
        sys.stdout.flush()
        output.error(absence)
    return FAILED if absence or any(map(_has_fault, policies)) else DONE


def of_directories(local: Local, *, as_json: bool) -> int:
    policy = current_status.of_directories(local)
    conditions = policy["status"]["conditions"]
    if as_json:
        output.print_json([{"kind": policy["kind"], "name": policy["metadata"]["name"], "status": policy["status"]}])
    else:
        print(*map(output.plain, _lines(conditions, policy["status"], in_full=True)), sep="\n")
    return FAILED if any(is_failing(each["status"], each["reason"]) for each in conditions) else DONE


def _flushing(policy: Json) -> Json:
    conditions = policy.get("status", {}).get("conditions", ())
    return next((each for each in conditions if each["type"] == "Flushing"), {"status": "Unknown", "reason": "-"})


def _has_fault(policy: Json) -> bool:
    return any(is_failing(each["status"], each["reason"]) for each in (ready_of(policy), _flushing(policy)))


def _no_controller(kube: Kube, policies: list[Json]) -> str | None:
    try:
        return controller.why_not_running(kube)
    except ApiError as error:
        if error.status != 403:
            raise
        times = filter(None, (policy.get("status", {}).get("nextPruneTime") for policy in policies))
        if (due := min(times, default=None)) and datetime.now(UTC) - datetime.fromisoformat(due) > _MISSED_AFTER:
            return f"no controller is running, it seems: a prune was due at {due}, and none has started"
        output.warn(f"cannot tell whether a controller is running, so this may be out of date: {error}")
        return None


def _unwatched(policy: Json) -> Json:
    """A status stays as it was when its controller stops, and must not be shown as green."""
    ready = ready_of(policy) | {"observedGeneration": policy["metadata"]["generation"]}
    if ready["status"] == "False":
        return policy
    ready |= {"status": "Unknown", "reason": "NoController", "message": "The rest is as the controller last saw it"}
    status = policy.get("status", {})
    conditions = [ready, *(each for each in status.get("conditions", ()) if each["type"] != "Ready")]
    return policy | {"status": status | {"conditions": conditions}}


def _cluster_policies(kube: Kube) -> list[Json]:
    try:
        return list(kube.each(CLUSTER_POLICIES, None))
    except ApiError as error:
        if error.status != 403:
            raise
        output.warn("you may not list ClusterLearnPolicies, so they are left out")
        return []


def _document(policy: Json) -> Json:
    metadata = policy["metadata"]
    names = {"kind": policy["kind"], "namespace": metadata.get("namespace"), "name": metadata["name"]}
    return names | {"ready": ready_of(policy), "status": policy.get("status", {})}


def _row(policy: Json) -> tuple[str, ...]:
    metadata, status, ready = policy["metadata"], policy.get("status", {}), ready_of(policy)
    target = policy["spec"].get("targetRef")
    return (
        metadata.get("namespace", "(cluster)"),
        metadata["name"],
        f"{target['kind']}/{target['name']}" if target else f"{status.get('covered', 0)} workloads",
        status.get("mode", "-"),
        status.get("limits", "-"),
        status.get("pods", "-"),
        status.get("lastPrune", {}).get("time", "never"),
        _flushing(policy)["reason"],
        f"{ready['status']} ({ready['reason']})",
    )


def _explained(policy: Json, *, in_full: bool) -> Iterator[str]:
    metadata, status, ready = policy["metadata"], policy.get("status", {}), ready_of(policy)
    parts = [c for c in status.get("conditions", ()) if c["type"] != "Ready" and ready["reason"] != "NotObserved"]
    if all(part["message"] != ready["message"] for part in parts):
        parts.insert(0, ready)
    shown = [part for part in parts if in_full or _needs_attention(part)]
    if lines := _lines(shown, status, in_full=in_full):
        yield from ("", f"{policy['kind']} {'/'.join(filter(None, (metadata.get('namespace'), metadata['name'])))}")
        yield from (f"  {line}" for line in lines)


def _lines(conditions: list[Json], status: Json, *, in_full: bool) -> list[str]:
    lines = [f"{part['type']}={part['status']} ({part['reason']}): {part['message']}" for part in conditions]
    lines += [f"Audited by {policy}: {message}" for policy, message in status.get("audits", {}).items()]
    lines += [f"{each['workload']}: {each['message']}" for each in status.get("auditedWorkloads", ())]
    lines += [f"{failing['workload']}: {failing['message']}" for failing in status.get("failingWorkloads", ())]
    lines += [failing["message"] for failing in status.get("failingLocations", ())]
    lines += [f"Out of reach: {what}" for what in status.get("outOfReach", ())]
    if in_full:
        lines += _remembering(status.get("reports") or status.get("lastPrune", {}))
        settings = sorted(status.get("effective", {}).items())
        lines += [f"{path}: {setting['value']} (from {setting['source']})" for path, setting in settings]
    return lines


def _remembering(summary: Json) -> Iterator[str]:
    for title, field in (
        ("Flushes", "flushes"),
        ("Flush tokens", "flushTokens"),
        ("Facts refused", "factsRefused"),
        ("Recalls", "recalls"),
        ("Notes", "notes"),
    ):
        if counts := summary.get(field):
            yield f"{title}: {', '.join(f'{count} {outcome}' for outcome, count in counts.items())}"
    if waiting := summary.get("waitingMessages"):
        yield f"Waiting messages: {output.waiting(waiting, summary.get('oldestWaitingSeconds', 0))}"
    if given_up := summary.get("turnsGivenUp"):
        yield f"Turns given up: {given_up}"


def _needs_attention(condition: Json) -> bool:
    if condition["type"] == "Flushing":
        return is_failing(condition["status"], condition["reason"])
    if condition["reason"] == "Audited":
        return bool(condition["type"] == "Ready")
    return bool(condition["status"] != "True")
