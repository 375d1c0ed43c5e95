"""Carries out an erasure or a restore on one workload: one Job for each volume, one after another."""

from collections.abc import Collection, Sequence
from datetime import datetime, timedelta

from learnpolicy_operator import verdicts
from learnpolicy_operator.api.request import Phase
from learnpolicy_operator.api.result import Result, nothing_matched, unmatched_in_all
from learnpolicy_operator.api.status import MAX_LISTED, RequestStatus, Verdict
from learnpolicy_operator.api.summary import request_name
from learnpolicy_operator.api.task import RequestOrders
from learnpolicy_operator.archive.receipts import without
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.coverage.buckets import found_by_a_search
from learnpolicy_operator.cluster.coverage.storage import OWN_DISKS, Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.request import StoredRequest
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.jobs import launch, lifecycle, own_namespace
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.recording import standing
from learnpolicy_operator.controller.request import own_disks
from learnpolicy_operator.controller.workload import conditions

RETRY_AFTER = timedelta(minutes=5)
_HOPELESS = ("ReceiptConflict", "InvalidTask", "TooManyEntries")
# A Job's orders are one variable, of at most 128 KiB.
_MAX_PEERS = 200


def runs_of(context: Context, request: StoredRequest, lane: str = "") -> list[LaunchedJob]:
    """Oldest first. `lane` tells apart the buckets that Jobs in the operator's namespace visit."""
    own = [
        run
        for run in context.world.jobs.group(request.target)
        if request.uid in run.owners
        and (run.namespace, run.purpose.action, run.purpose.lane) == (request.namespace, request.action, lane)
        # A tenant can give any Job this owner.
        and (request.action == "restore" or run.works_for(request.uid))
    ]
    return sorted(own, key=lambda run: run.purpose.sequence)


def stop(context: Context, request: StoredRequest, lane: str = "") -> None:
    # `runs_of` leaves out a Job whose owners were edited, or whose uid a controller stopped before noting.
    doubted = [
        run
        for run in context.world.jobs.group(request.target)
        if (run.namespace, run.purpose.erasure, run.purpose.lane) == (request.namespace, request.uid, lane)
    ]
    own = {run.uid: run for run in (*runs_of(context, request, lane), *doubted) if run.active}
    lifecycle.remove(context, own.values())


def unfinished(verdict: Verdict) -> tuple[RequestStatus, Verdict]:
    phase: Phase = "Running" if verdict.reason == "Running" else "Waiting"
    return RequestStatus(phase=phase), verdict


def advance(
    context: Context, request: StoredRequest, subject: Subject, peers: Collection[Key] = ()
) -> tuple[RequestStatus, Verdict]:
    """`peers` share a claim with the workload, and the same request erases them too."""
    lane = subject.lane.name
    lifecycle.collect(context, runs_of(context, request, lane))
    history = runs_of(context, request, lane)
    if request.action == "erase" and (holds := subject.effective.holds + subject.effective.possible_holds):
        stop(context, request, lane)
        return unfinished(Verdict("False", "LegalHold", f"The erasure waits until {holds[0]} says legalHold: false"))
    pods = context.world.workloads.live_pods(context.kube, subject.workload) if subject.workload else []
    if obstacle := _obstacle(context, subject, pods):
        stop(context, request, lane)
        return unfinished(obstacle)

    bucket_only = [Volume()] if (subject.effective.s3 or subject.earlier) and request.action == "erase" else []
    final = _HOPELESS + (() if request.namespace == subject.key.namespace else own_namespace.NO_ACCESS)
    done = []
    for volume in _volumes(request, subject) or bucket_only:
        last = next((run for run in reversed(history) if run.purpose.volume == volume.name), None)
        if last and last.result and (hopeless := [p for p in last.result.problems if p.reason in final]):
            return RequestStatus(phase="Failed"), Verdict("False", hopeless[0].reason, hopeless[0].message)
        if verdict := _work_on(context, request, subject, volume, pods, last, peers):
            lifecycle.tidy(context, history, 1)
            return unfinished(verdict)
        assert last
        done.append(last)
    if not done:
        verdict = conditions.no_volume(subject)
        return unfinished(verdict) if verdict.status == "Unknown" else (RequestStatus(phase="Failed"), verdict)
    if request.action == "erase" and request.namespace == subject.key.namespace:
        standing.keep(context.world, request, done, context.now)
        context.save(subject.key.namespace)
    results, left = [run.result for run in done if run.result], _out_of_reach(context, request, subject, done, peers)
    if not own_disks.may_hold_data(context, request, subject, pods, found_rows=any(each.erased for each in results)):
        left = [what for what in left if what != OWN_DISKS]
    return _outcome(request, left, results)


def _volumes(request: StoredRequest, subject: Subject) -> list[Volume]:
    """Nothing is restored to a claim that the agent no longer reads."""
    return [volume for volume in subject.storage.volumes if request.action == "erase" or not volume.retired]


def _obstacle(context: Context, subject: Subject, pods: Sequence[Pod]) -> Verdict | None:
    # Also those that are shutting down: stock PraisonAI saves from its cache, over whatever the Job has done.
    if lacking := [pod.name for pod in pods if not subject.has_library(pod)]:
        context.again_in(5)
        message = f"Pod {min(lacking)} lacks the library and could undo this from its cache; restart the workload"
        return Verdict("False", "PodsNotInjected", message)
    if lacking := [pod.name for pod in pods if not subject.has_mounts(pod)]:
        message = f"Pod {min(lacking)} lacks the mount of storage.claimName, so no Job reaches its data; replace it"
        return Verdict("False", "PodsNotInjected", message)
    return None


def _work_on(
    context: Context,
    request: StoredRequest,
    subject: Subject,
    volume: Volume,
    pods: Sequence[Pod],
    last: LaunchedJob | None,
    peers: Collection[Key],
) -> Verdict | None:
    """None once this volume is done."""
    revision = subject.effective.revision
    if last and last.output is None:
        if last.active and (last.purpose.revision != revision or launch.is_misplaced(context, last, pods)):
            lifecycle.remove(context, [last])
        return lifecycle.progress(context, last)
    if last and last.result and last.finished:
        setback = _setback(request, last.result, last.finished + RETRY_AFTER)
        if setback is None:
            return None
        if last.purpose.revision == revision and context.now < last.finished + RETRY_AFTER:
            context.again_at(last.finished + RETRY_AFTER)
            return setback
    selection = {name: value for name, value in request.spec.items() if name != "targetRef"}
    present = [each.name for each in _volumes(request, subject)] if request.action == "restore" else []
    name = request_name(request.name) if request.is_cluster_wide else request.name
    task = manifests.task_on(
        subject, volume, request.action, RequestOrders.model_validate(selection | {"name": name, "volumes": present})
    )
    task.standing = standing.for_an_erasure(context.world, request, volume) if request.action == "erase" else None
    task.spared = sorted(f"{peer.namespace}/{peer.slug}" for peer in peers)[:_MAX_PEERS]
    if request.is_cluster_wide and volume.claim:
        task.spared += found_by_a_search(context.world.catalog, context.world.locations, subject)
    if own_disks.may_hold_data(context, request, subject, pods, found_rows=False):
        task.out_of_reach = [*task.out_of_reach, OWN_DISKS]
    sequence = last.purpose.sequence + 1 if last else 0
    purpose = Purpose(
        action=request.action,
        workload=subject.key,
        lane=subject.lane.name,
        volume=volume.name,
        sequence=sequence,
        revision=revision,
        erasure=request.uid if request.action == "erase" else None,
    )
    if request.namespace != subject.key.namespace:
        return own_namespace.launch(context, subject.effective, purpose, task, request.reference, subject)
    return launch.launch(context, subject, volume, pods, purpose, task, [request.reference])


def _setback(request: StoredRequest, result: Result, retry_at: datetime) -> Verdict | None:
    if result.problems:
        return Verdict(
            "False",
            result.problems[0].reason,
            f"{result.problems[0].message}. It is tried again at {retry_at:%Y-%m-%dT%H:%M:%SZ}",
        )
    if result.held and request.action == "erase" and not result.already_done:
        advice = "apply a policy of the kind and name that the marker gives, with legalHold: false"
        return Verdict(
            "False", "LegalHold", f"A hold's marker is on the volume, in a database or in the bucket; {advice}"
        )
    return None


def _out_of_reach(
    context: Context, request: StoredRequest, subject: Subject, done: Sequence[LaunchedJob], peers: Collection[Key]
) -> list[str]:
    if request.action == "restore":
        named = [what for run in done if run.result for what in run.result.out_of_reach]
        return list(dict.fromkeys([*named, *subject.storage.left_behind, *_unshipped(context, subject)]))
    found, data = subject.out_of_reach(done), subject.storage
    if request.is_cluster_wide:
        found = [what for what in found if what not in data.counted_apart]
    is_unknown = not (data.volumes or request.is_cluster_wide or context.world.resolver.labels(subject.key) is not None)
    if not data.present if subject.workload else is_unknown:
        found.append(f"its volumes: {conditions.no_volume(subject).message}")
    ours = subject.storage.directories()
    for other in context.world.workloads.neighbours(subject.key):
        if (
            other.key not in peers
            and ours & context.world.resolver.subject(other.key, subject.lane).storage.directories()
        ):
            found.append(f"the caches and the archive of {other.key.described}, which shares the data directory")
    return found


def _unshipped(context: Context, subject: Subject) -> list[str]:
    """The claims of the past that may have archives of their own, which no Job can move to another claim."""
    emptied = {
        run.purpose.volume
        for run in context.world.jobs.last_prunes(subject)
        if run.succeeded and run.result and not run.result.archived
    }
    left = [volume.name for volume in subject.storage.volumes if volume.retired and volume.name not in emptied]
    return [f"the archives on the earlier claim {name}; set archive.s3, prune, and restore again" for name in left]


def without_id(request: StoredRequest, text: str) -> str:
    """Only where it stands as a word, since a short id would otherwise leave the advice unreadable."""
    return without(request.user_ids, text, whole_words=True)


def _outcome(request: StoredRequest, out_of_reach: list[str], results: list[Result]) -> tuple[RequestStatus, Verdict]:
    erasing = request.action == "erase"
    entries = sum(result.erased if erasing else result.restored for result in results)
    refused = sum(result.refused for result in results)
    document = RequestStatus(entries=entries, refused=refused or None, out_of_reach=out_of_reach[:MAX_LISTED] or None)
    did = f"{'Erased' if erasing else 'Restored'} {entries} {'entry' if entries == 1 else 'entries'}"
    document.unmatched = unmatched_in_all([result.unmatched for result in results]) or None
    did += nothing_matched(document.unmatched)
    if all(result.already_done for result in results):
        again = sum(result.erased_again for result in results)
        now = f"{again} entries that had come back were erased again" if again else "nothing was done now"
        # A restore from backup may have taken the receipt.
        did = f"A request of this name has run before, and {now}" + f". Its receipt says: {did.lower()}" * bool(entries)
    if erasing and (risk := verdicts.may_come_back(results)):
        did += f". {risk}"
    if out_of_reach or refused:
        document.phase = "Partial"
        # The message goes to Events, the log and the report, and a directory may be named after the person.
        out_of_reach = [without_id(request, what) for what in out_of_reach]
        left = [f"{refused} are past maxAgeDays"] * bool(refused) + [f"out of reach: {what}" for what in out_of_reach]
        return document, Verdict("False", "Partial", "; ".join([did, *left]))
    document.phase = "Completed"
    if all(result.not_found for result in results):
        return document, Verdict("True", "NothingFound", "Nothing matched; check the spelling of what was asked for")
    return document, Verdict("True", "Completed", did)
