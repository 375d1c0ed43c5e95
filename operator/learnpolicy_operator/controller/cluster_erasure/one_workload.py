"""Reconciles one workload of a ClusterLearnErasure."""

from collections.abc import Collection, Sequence

from learnpolicy_operator.api.result import unmatched_in_all
from learnpolicy_operator.cluster.coverage.buckets import named_buckets
from learnpolicy_operator.cluster.coverage.catalog import NAME_LABEL
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_erasure import scope
from learnpolicy_operator.controller.cluster_erasure.record import (
    OWN_JOBS,
    Erasing,
    Progress,
    WorkloadRecord,
    parse_key,
)
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.request import work

MAX_MESSAGE = 600
_WORST_FIRST = ("Held", "Waiting", "Partial", "Completed")
_LOOK_AGAIN_SECONDS = 300


def reconcile(context: Context, erasures: dict[str, Erasing], key: Key) -> None:
    name, workload = parse_key(key)
    erasing, erasure = erasures.get(name), context.world.requests.cluster_erasures.get(None, name)
    if erasing is None or erasure is None or erasure.uid != erasing.erasure.uid:
        return
    progress: Progress | None = Progress(state="Waiting", reason="ReconcileFailed", message="See the controller's log")
    try:
        progress = _worst(_advance(context, erasing, workload))
    finally:
        changed = erasing.progress.pop(workload, None) != progress
        erasing.pending.discard(workload)
        erasing.unsettled.discard(workload)
        if progress:
            erasing.progress[workload] = progress
        if progress and not progress.settled:
            erasing.unsettled.add(workload)
            context.again_in(_LOOK_AGAIN_SECONDS)
        if changed or erasing.settled:
            context.agenda.add(erasing.key, context.now + erasing.summing_delay)


def _worst(parts: Sequence[Progress]) -> Progress | None:
    if not parts:
        return None
    worst = min(parts, key=lambda part: _WORST_FIRST.index(part.state))
    return Progress(
        state=worst.state,
        reason=worst.reason,
        message="; ".join(part.message for part in parts if part.state == worst.state and part.message),
        entries=sum(part.entries for part in parts),
        searched=any(part.searched for part in parts),
        matched=any(part.matched for part in parts),
        unmatched=unmatched_in_all([part.unmatched for part in parts if part.searched]),
    )


def _named(reason: str, message: str) -> Progress:
    """It is not saved as done, so a workload that is put right before the erasure ends is still erased."""
    return Progress(state="Partial", reason=reason, message=message)


def _advance(context: Context, erasing: Erasing, key: Key) -> list[Progress]:
    """The progress in each part of the work. It has none if the erasure does not concern it."""
    world, records = context.world, erasing.record.workloads
    record = records.get(str(key)) or WorkloadRecord()
    selected = record.selected or scope.selects(world.catalog, erasing, key.namespace)
    if selected is None and (record.buckets or world.locations.kept_by(key)):
        advice = f"erase it with a namespaceSelector on {NAME_LABEL}"
        return [_named("LabelsUnknown", f"Its namespace is gone, with the labels that the selector tests; {advice}")]
    if not selected:
        return []
    if OWN_JOBS not in record.done and (verdict := _obstacle(world, key, record)):
        work.stop(context, erasing.erasure.request_to(key, key.namespace))
        return [verdict]
    own, visited = _by_its_own_jobs(context, erasing, key, record)
    parts = own + _from_our_namespace(context, erasing, key, record, visited)
    if parts:
        record.selected, records[str(key)] = True, record
    return parts


def _obstacle(world: World, key: Key, record: WorkloadRecord) -> Progress | None:
    """Why nothing of the workload is touched."""
    namespace, workload, own = (
        world.catalog.namespaces.get(None, key.namespace),
        world.workloads.get(key),
        world.catalog.policies.group(key),
    )
    users = (each.user(key) for each in world.locations.group(key))
    was_covered = bool(record.selected or record.buckets or any(user and user.enforced for user in users))
    if world.installation.excludes(key.namespace):
        message = "The operator leaves this namespace alone; erase its data with `learnpolicy erase --data`"
        return _named("NamespaceExcluded", message) if own or world.resolver.is_left_alone(key) or was_covered else None
    if (key.namespace, key.name) in world.workloads.kinds[key.kind].unreadable and (
        own or any(world.catalog.cluster_policies)
    ):
        return _named("TargetUnreadable", "It cannot be read; look for a field that is left out, and erase again")
    coverage = world.resolver.covering(key)
    if namespace is None and workload is None:
        return None
    if (namespace is None or namespace.terminating) and (coverage.lanes or was_covered):
        message = "No Job can start while its namespace is being deleted. Its bucket is visited afterwards"
        return Progress(state="Waiting", reason="NamespaceTerminating", message=message)
    if coverage.enforced:
        invalid = next((policy for policy in coverage.enforced.policies if policy.invalid), None)
        message = f"{invalid.key} cannot be read ({invalid.invalid}); correct it" if invalid else ""
        return Progress(state="Waiting", reason="InvalidSpec", message=message) if invalid else None
    if workload is None and was_covered:
        return None
    if coverage.audits:
        return _named("Audited", f"{coverage.audits[0].name} only audits it; set mode: Enforce, and erase again")
    if coverage.overruled:
        cause = f"{coverage.overruled[0].key} is in conflict with another policy, and so is not in force"
        return _named("Conflict", f"{cause}; see its status, and erase again")
    if was_covered:
        return _named("NoLongerCovered", "A policy has covered it, and none does now; apply one, and erase again")
    return None


def _by_its_own_jobs(
    context: Context, erasing: Erasing, key: Key, record: WorkloadRecord
) -> tuple[list[Progress], list[str]]:
    """Also gives the buckets that those Jobs see to."""
    world = context.world
    if OWN_JOBS in record.done:
        return [record.done[OWN_JOBS]], record.visited
    if world.catalog.namespaces.get(None, key.namespace) is None or world.installation.excludes(key.namespace):
        return [], []
    enforced = world.resolver.covering(key).enforced
    if enforced is None and world.workloads.get(key):
        return [], []
    subject = world.resolver.subject(key, enforced)
    buckets = [each.id for each in (subject.destination, *subject.earlier) if each]
    is_named = bool(buckets and world.catalog.policies.group(key))
    if not (subject.workload or subject.storage.volumes or is_named or world.locations.visited(subject, Volume())):
        if left := [what for what in subject.out_of_reach([]) if what not in subject.storage.counted_apart]:
            return [_named("Partial", "; ".join(f"out of reach: {what}" for what in left))], []
        if enforced is None or world.is_left(key) or world.locations.size(key):
            return [], []
    record.buckets = list(dict.fromkeys([*record.buckets, *buckets]))
    progress = _visit(context, erasing, record, subject, key.namespace, _peers(world, erasing, subject))
    record.visited = buckets if progress.settled else []
    return [progress], buckets


def _peers(world: World, erasing: Erasing, subject: Subject) -> set[Key]:
    """Those that share a claim with it, and have Jobs of their own in this erasure."""
    key = subject.key
    claims = {volume.claim.name for volume in subject.storage.volumes if volume.claim}
    users = (user for claim in claims for each in world.locations.on_claim(key.namespace, claim) for user in each.users)
    others = {other.key for other in world.workloads.neighbours(key)}.union(users) - {key}
    peers = {other for other in others if world.workloads.get(other) is None or world.resolver.covering(other).enforced}
    for peer in peers:  # This workload now relies on them, so they must count even if they cease to match.
        erasing.record.workloads.setdefault(str(peer), WorkloadRecord()).selected = True
    return peers


def _from_our_namespace(
    context: Context, erasing: Erasing, key: Key, record: WorkloadRecord, visited: Collection[str]
) -> list[Progress]:
    """Visits or names the buckets that the workload's own Jobs do not reach, as when its namespace is gone."""
    world, left, buckets = context.world, [], list(record.buckets)
    parts = [progress for name, progress in record.done.items() if name != OWN_JOBS]
    is_gone = world.catalog.namespaces.get(None, key.namespace) is None and OWN_JOBS not in record.done
    named = named_buckets(world.catalog, world.locations) if is_gone or set(buckets) - set(visited) else {}
    if is_gone:
        subject = world.resolver.subject(key, None)
        # The survey of a policy's bucket has said whether the person has objects there. A deleted policy gets none.
        buckets += [each.id for each in subject.earlier if not named[each.id].policy]
        left = list(subject.storage.unreached.values())
    for name in dict.fromkeys(buckets):
        if name in named and name not in (*visited, *record.done):
            subject = world.resolver.in_bucket(key, named[name])
            parts.append(_visit(context, erasing, record, subject, context.installation.namespace))
    if left:
        parts.append(_named("NamespaceGone", "; ".join(f"out of reach: {what}" for what in left)))
    return parts


def _visit(
    context: Context,
    erasing: Erasing,
    record: WorkloadRecord,
    subject: Subject,
    where: str,
    peers: Collection[Key] = (),
) -> Progress:
    request = erasing.erasure.request_to(subject.key, where)
    status, verdict = work.advance(context, request, subject, peers)
    message = work.without_id(request, verdict.message)[:MAX_MESSAGE]
    progress = Progress(state="Waiting", reason=verdict.reason, message=message)
    if status.phase == "Completed":
        progress = Progress(state="Completed", matched=verdict.reason != "NothingFound")
    elif status.phase in ("Partial", "Failed"):
        progress.state, progress.matched = "Partial", bool(status.entries)
    elif verdict.reason == "LegalHold":
        progress.state = "Held"
    if status.entries is not None:
        progress.entries, progress.searched, progress.unmatched = status.entries, True, status.unmatched or []
        record.done[subject.lane.name] = progress
    return progress
