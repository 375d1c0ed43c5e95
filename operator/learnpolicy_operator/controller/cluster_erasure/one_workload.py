"""Reconciles one workload of a ClusterLearnErasure."""

from collections.abc import Collection, Sequence

from learnpolicy_operator.cluster import departed
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.cluster_erasure import gone, scope
from learnpolicy_operator.controller.cluster_erasure.record import (
    OWN_JOBS,
    Erasing,
    Progress,
    WorkloadRecord,
    parse_key,
)
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.request import work

MAX_MESSAGE = 400
_WORST_FIRST = ("Held", "Waiting", "Partial", "Completed")
# No watch tells of a change to the claims of a workload that is gone.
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


def _worst(places: Sequence[Progress]) -> Progress | None:
    if not places:
        return None
    worst = min(places, key=lambda place: _WORST_FIRST.index(place.state))
    return Progress(
        state=worst.state,
        reason=worst.reason,
        message="; ".join(place.message for place in places if place.state == worst.state and place.message),
        entries=sum(place.entries for place in places),
        searched=any(place.searched for place in places),
        matched=any(place.matched for place in places),
    )


def _named(reason: str, message: str) -> Progress:
    """It is not saved as done, so a workload that is put right before the erasure ends is still erased."""
    return Progress(state="Partial", reason=reason, message=message)


def _advance(context: Context, erasing: Erasing, key: Key) -> list[Progress]:
    """The progress in each of its places. It has none if the erasure does not concern it."""
    world, records = context.world, erasing.record.workloads
    record = records.get(str(key)) or WorkloadRecord()
    selected = record.selected or scope.selects(world, erasing, key.namespace)
    if selected is None and (record.buckets or _left_by_a_namespace(world, erasing, key) != ([], [])):
        advice = f"erase it with a namespaceSelector on {scope.NAME_LABEL}"
        return [_named("LabelsUnknown", f"Its namespace is gone, with the labels that the selector tests; {advice}")]
    if not selected:
        return []
    if OWN_JOBS not in record.done and (verdict := _obstacle(world, key, record)):
        work.stop(context, erasing.erasure.request_to(key, key.namespace))
        return [verdict]
    own, visited = _by_its_own_jobs(context, erasing, key, record)
    places = own + _from_our_namespace(context, erasing, key, record, visited)
    if places:
        record.selected, records[str(key)] = True, record
    return places


def _obstacle(world: World, key: Key, record: WorkloadRecord) -> Progress | None:
    """Why nothing of the workload is touched."""
    namespace, workload, own = (
        world.catalog.namespaces.get(None, key.namespace),
        world.workloads.get(key),
        world.catalog.policies.group(key),
    )
    was_covered = bool(
        record.selected or record.buckets or world.catalog.ledger.past.used(key).model_dump(exclude_defaults=True)
    )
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
    lane = enforced or gone.lane(world, key, scope.labels_of(world, erasing, key.namespace))
    subject = gone.with_past_claims(world, world.resolver.subject(key, lane))
    buckets = [scope.bucket_id(each) for each in (subject.destination, *subject.earlier) if each]
    if not (subject.workload or subject.storage.volumes or buckets):
        if left := subject.out_of_reach([]):
            return [_named("Partial", "; ".join(f"out of reach: {what}" for what in left))], []
        if enforced is None or world.catalog.ledger.past.volumes(key):
            return [], []
    record.buckets = list(dict.fromkeys([*record.buckets, *buckets]))
    progress = _visit(context, erasing, record, subject, key.namespace, _peers(world, erasing, subject))
    record.visited = buckets if progress.settled else []
    return [progress], buckets


def _peers(world: World, erasing: Erasing, subject: Subject) -> set[Key]:
    """Those that share a claim with it, and have Jobs of their own in this erasure."""
    key = subject.key
    claims = {volume.claim.name for volume in subject.storage.volumes if volume.claim}
    others = {other.key for other in world.workloads.neighbours(key)}.union(
        gone.past_users(world, key.namespace, claims)
    ) - {key}
    peers = {other for other in others if world.workloads.get(other) is None or world.resolver.covering(other).enforced}
    for peer in peers:  # This workload now relies on them, so they must count even if they cease to match.
        erasing.record.workloads.setdefault(str(peer), WorkloadRecord()).selected = True
    return peers


def _left_by_a_namespace(world: World, erasing: Erasing, key: Key) -> tuple[list[str], list[str]]:
    """From a deleted namespace of this name: the buckets that no survey lists, and what else is out of reach."""
    past = erasing.departed.get(key.namespace)
    if not (past and (used := past.workloads.get(key.slug))):
        return [], []
    surveyed = {name for name, bucket in scope.named_buckets(world).items() if bucket.policy}
    left = [gone.DATABASES] * (used.databases and world.workloads.get(key) is None)
    left += ["earlier buckets, of which there were too many to remember"] * (used.overflowed or past.overflowed)
    return [name for name in used.buckets if name not in surveyed], left


def _from_our_namespace(
    context: Context, erasing: Erasing, key: Key, record: WorkloadRecord, visited: Collection[str]
) -> list[Progress]:
    """Visits or names the buckets that the workload's own Jobs do not reach, as when its namespace is gone."""
    world, past = context.world, erasing.departed.get(key.namespace)
    buckets, left = _left_by_a_namespace(world, erasing, key)
    places = [progress for name, progress in record.done.items() if name != OWN_JOBS]
    wanted = [name for name in dict.fromkeys([*record.buckets, *buckets]) if name not in (*visited, *record.done)]
    named = scope.named_buckets(world) if wanted else {}
    for name in wanted:
        if name in named:
            subject = gone.in_bucket(world, key, named[name], scope.labels_of(world, erasing, key.namespace))
            places.append(_visit(context, erasing, record, subject, context.installation.namespace))
        else:
            where = scope.url(past.destinations[name]) if past and name in past.destinations else "a bucket"
            left.append(f"{where}, which no cluster policy named; use `learnpolicy erase` with its keys")
    if left:
        advice = f"once that data is gone, delete ConfigMap {departed.PREFIX}{key.namespace}"
        places.append(_named("NamespaceGone", "; ".join([*(f"out of reach: {what}" for what in left), advice])))
    return places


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
        progress.entries, progress.searched = status.entries, True
        record.done[subject.lane.name] = progress
    return progress
