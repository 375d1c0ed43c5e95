"""Reconciles a ClusterLearnErasure as a whole: begins it, sums its workloads, and ends it with a receipt."""

from collections.abc import Iterator, Sequence
from typing import Any

from learnpolicy_operator.api.status import ClusterErasureStatus, Verdict
from learnpolicy_operator.api.summary import SummaryReceipt, config_map_name
from learnpolicy_operator.cluster import retained
from learnpolicy_operator.cluster.erasure_receipts import asked
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Json
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.location import how_to_give_up
from learnpolicy_operator.cluster.objects.request import StoredClusterErasure
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.cluster_erasure import outcome, record, scope, surveys
from learnpolicy_operator.controller.cluster_erasure.outcome import Line
from learnpolicy_operator.controller.cluster_erasure.record import Erasing, Progress, Record, WorkloadRecord
from learnpolicy_operator.controller.cluster_policy import uncovered
from learnpolicy_operator.controller.jobs import lifecycle
from learnpolicy_operator.controller.loop import status
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.loop.observation import Board
from learnpolicy_operator.controller.request.reconcile import clear_away


def reconcile(context: Context, board: Board, erasures: dict[str, Erasing], key: Key) -> None:
    erasure, erasing = context.world.requests.cluster_erasures.get(None, key.name), erasures.get(key.name)
    if erasing and (erasure is None or erasure.uid != erasing.erasure.uid or erasure.finished):
        # Not left to the garbage collector, which may lag while a Job destroys.
        lifecycle.remove(context, context.world.jobs.group(erasing.erasure.uid))
        del erasures[key.name]
        erasing = None
    if erasure is None:
        return
    if erasure.finished:
        clear_away(context, context.world.requests.cluster_erasures, erasure)
    elif erasure.invalid:
        why = f"Nothing was erased, because of {erasure.invalid}; delete this erasure, correct it, and apply it again"
        _fail(context, erasure, ClusterErasureStatus(), "InvalidSpec", why)
    elif erasing := erasing or _begin(context, erasures, erasure):
        erasing.erasure = erasure
        _advance(context, board, erasures, erasing)


def _selector(erasure: StoredClusterErasure) -> Json | None:
    selector = erasure.wanted.namespace_selector
    return (selector.wire() or None) if selector else None


def _begin(context: Context, erasures: dict[str, Erasing], erasure: StoredClusterErasure) -> Erasing | None:
    """None if the name has been used, and the status then says so."""
    kube, home = context.kube, context.installation.namespace
    fresh = Record(
        uid=erasure.uid,
        **asked(erasure),
        namespace_selector=_selector(erasure),
        created=erasure.created,
        deadline=erasure.deadline,
    )
    found = kube.get(CONFIG_MAPS, home, config_map_name(erasure.name))
    before = SummaryReceipt.from_config_map(found) if found else record.load(kube, home, erasure.name) or fresh
    if (before.user_keys, before.namespace_selector) != (fresh.user_keys, fresh.namespace_selector):
        field = "userId or other aliases" if before.user_keys != fresh.user_keys else "namespaceSelector"
        message = f"An erasure of this name has already run with another {field}; give this one a new name"
        _fail(context, erasure, ClusterErasureStatus(deadline=erasure.deadline), "ReceiptConflict", message)
    elif isinstance(before, SummaryReceipt):
        _end(context, erasure, before)
    else:
        # The person may have come back since an earlier object of this name did its work, so that is done again.
        fresh.workloads = {
            name: WorkloadRecord(selected=each.selected, buckets=each.buckets)
            for name, each in before.workloads.items()
        }
        erasures[erasure.name] = Erasing(erasure, before if before.uid == erasure.uid else fresh)
    return erasures.get(erasure.name)


def _advance(context: Context, board: Board, erasures: dict[str, Erasing], erasing: Erasing) -> None:
    world, erasure = context.world, erasing.erasure
    if erasing.rescan:
        for key in scope.candidates(world, erasing):
            erasing.look_at(key, context.agenda, context.now)
        erasing.rescan = False
        context.again_in(0)  # After the workloads, so that no status is written from a part of them.
        return
    buckets = surveys.advance(context, erasing)
    surveying = [progress for _, progress in buckets if not progress.settled]
    lines = [Line(key.namespace, f"{key.kind.lower()}/{key.name}", each) for key, each in erasing.progress.items()]
    lines += [*_unreachable(context, board, erasing), *_without_a_workload(context, erasing)]
    concerns_any = bool(lines)
    lines += [
        Line("", f"clusterlearnpolicy/{bucket.policy.name}", progress)
        for bucket, progress in buckets
        if bucket.policy and progress.state != "Completed" and progress.reason not in outcome.UNDER_WAY
    ]
    document = outcome.status_of(lines, erasure.deadline)
    if surveying or not erasing.settled:
        erasing.refreshed &= not (surveying or erasing.unsettled)
        erasing.record.entries = document.entries or 0
        _save(context, erasing)
        running = any(each.reason == "Running" for each in (*surveying, *erasing.progress.values()))
        document.phase = "Running" if running else "Waiting"
        _write(context, erasure, document, outcome.unfinished(lines, erasure.deadline, context.now))
        if context.now < erasure.deadline:
            context.again_at(erasure.deadline)
    elif not erasing.refreshed:
        _refresh(context, board, erasing)
    elif concerns_any:
        receipt = _receipt(context, board, erasing, lines)
        del erasures[erasure.name]  # If the answer is lost, `_begin` finds out whether the receipt was made.
        context.kube.create(CONFIG_MAPS, context.installation.namespace, receipt.config_map(erasure.name))
        _end(context, erasure, receipt)
    else:
        record.discard(context.kube, context.installation.namespace, erasure.name)
        _fail(context, erasure, document, "NoWorkloads", _why_none(context, erasing))


def _unreachable(context: Context, board: Board, erasing: Erasing) -> Iterator[Line]:
    """Pods and policies that belong to no workload that we know."""
    world = context.world
    pods = {pod: policy for policy in world.catalog.cluster_policies for pod in uncovered.pods(context, board, policy)}
    for pod, policy in pods.items():
        namespace, _, described = pod.partition("/")
        name, _, owner = described.partition(" ")
        if scope.selects(world.catalog, erasing, namespace):
            message = (
                f"It matches {policy.key} and belongs to no covered workload {owner}; use `learnpolicy erase --data`"
            )
            yield Line(namespace, f"pod/{name}", Progress(state="Partial", reason="PodNotCovered", message=message))
    for mirror in (world.catalog.policies, world.catalog.cluster_policies):
        for home, name in mirror.unreadable:
            if home is None or scope.selects(world.catalog, erasing, home):
                message = "It cannot be read, so what it covers is not known; correct it, and erase again"
                progress = Progress(state="Partial", reason="InvalidSpec", message=message)
                yield Line(home or "", f"{mirror.resource.kind.lower()}/{name}", progress)


def _without_a_workload(context: Context, erasing: Erasing) -> Iterator[Line]:
    locations, home = context.world.locations, context.installation.namespace
    for each in locations.of_type("Unrecorded"):
        if scope.selects(context.world.catalog, erasing, each.spec.namespace) is not False:
            message = f"out of reach: {each.spec.address}; to give them up, run {how_to_give_up(home, [each])}"
            progress = Progress(state="Partial", reason="TooManyLocations", message=message)
            yield Line(each.spec.namespace, f"learnlocation/{each.name}", progress)
    for namespace, name in retained.everywhere(context.kube, locations, context.world.workloads.claims):
        if scope.selects(context.world.catalog, erasing, namespace) is not False:
            progress = Progress(state="Partial", reason="VolumeRetained", message=retained.ADVICE)
            yield Line(namespace, f"persistentvolume/{name}", progress)


def _save(context: Context, erasing: Erasing) -> None:
    """And then deletes the Jobs that are done, so that the user id stays in a namespace no longer than it must."""
    saved = erasing.record
    if record.save(context.kube, context.installation.namespace, erasing):
        for run in context.world.jobs.group(erasing.erasure.uid):
            workload = saved.workloads.get(str(run.purpose.workload))
            if run.purpose.lane in (workload.done if workload else saved.surveys):
                lifecycle.remove(context, [run])


def _refresh(context: Context, board: Board, erasing: Erasing) -> None:
    """A gap in a watch may hide a workload, so the erasure does not end on the watch's word."""
    world = context.world
    mirrors: list[Mirror[Any]] = [
        world.catalog.namespaces,
        world.catalog.cluster_policies,
        world.catalog.policies,
        world.workloads.claims,
    ]
    for mirror in (*mirrors, *world.workloads.kinds.values()):
        mirror.replace(mirror.fetch(context.kube))
    board.censuses.clear()
    erasing.refreshed = erasing.rescan = True
    context.again_in(0)


def _why_none(context: Context, erasing: Erasing) -> str:
    selected = sum(
        bool(scope.selects(context.world.catalog, erasing, each.name)) for each in context.world.catalog.namespaces
    )
    cause = f"No policy covers a workload in the {selected} selected namespaces"
    cause = cause if selected else "namespaceSelector matches no namespace"
    return f"{cause}, so nothing was erased; delete this erasure, put that right, and apply it again"


def _not_searched(context: Context, board: Board, erasing: Erasing) -> str:
    """A mention of PraisonAI is only a guess at an agent, so these do not make the erasure Partial."""
    keys = (key for key, gap in board.gaps.items() if gap == "NoPolicy" and key not in erasing.progress)
    names = sorted(str(key) for key in keys if scope.selects(context.world.catalog, erasing, key.namespace))
    more = f" and {len(names) - 1} more, which `learnpolicy report` lists" if len(names) > 1 else ""
    return f". Not searched, since no policy covers what may be an agent: {names[0]}{more}" if names else ""


def _receipt(context: Context, board: Board, erasing: Erasing, lines: Sequence[Line]) -> SummaryReceipt:
    erasure, left = erasing.erasure, outcome.incomplete(lines)
    listed = outcome.for_receipt(left)
    phase, reason, message = outcome.finished(lines)
    return SummaryReceipt(
        **asked(erasure),
        cluster=context.installation.cluster_name,
        namespace_selector=_selector(erasure),
        created=erasure.created,
        deadline=erasure.deadline,
        completion_time=context.now.replace(microsecond=0),
        phase=phase,
        reason=reason,
        message=message + _not_searched(context, board, erasing),
        entries=sum(line.progress.entries for line in lines),
        workloads=outcome.counts(lines),
        incomplete=listed,
        incomplete_omitted=len(left) - len(listed),
    )


def _end(context: Context, erasure: StoredClusterErasure, receipt: SummaryReceipt) -> None:
    record.discard(context.kube, context.installation.namespace, erasure.name)
    document, verdict = outcome.from_receipt(receipt, repeated=receipt.created != erasure.created)
    _write(context, erasure, document, verdict)
    context.again_in(0)


def _fail(
    context: Context, erasure: StoredClusterErasure, document: ClusterErasureStatus, reason: str, why: str
) -> None:
    """Nothing was done, so there is no receipt."""
    document.phase, document.completion_time = "Failed", context.now.replace(microsecond=0)
    _write(context, erasure, document, Verdict("False", reason, why))
    context.again_in(0)


def _write(context: Context, erasure: StoredClusterErasure, document: ClusterErasureStatus, ready: Verdict) -> None:
    status.write(context, context.world.requests.cluster_erasures, erasure, document, {"Ready": ready})
