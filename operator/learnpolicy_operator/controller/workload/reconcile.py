"""Reconciles one workload with every policy that covers it."""

from collections.abc import Sequence
from datetime import timedelta

from learnpolicy_operator.api.status import MAX_LISTED, EarlierArchive, LearnPolicyStatus, Setting, Verdict
from learnpolicy_operator.cluster.coverage.catalog import Coverage, Lane, Protection, StoredPolicy
from learnpolicy_operator.cluster.coverage.gaps import gap
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.job import observed, summarize
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.workload import Key, Workload
from learnpolicy_operator.controller.jobs import lifecycle, overdue, prunes
from learnpolicy_operator.controller.location import left, states
from learnpolicy_operator.controller.loop import status, tally
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.loop.observation import Board, LeftBehind, Observation
from learnpolicy_operator.controller.recording import holds, tracking
from learnpolicy_operator.controller.recording.standing import newly_went_back
from learnpolicy_operator.controller.workload import conditions, lending, rollout
from learnpolicy_operator.resolve import no_limits
from learnpolicy_operator.verdicts import LOSS_SHOWN_FOR, recent_loss


def reconcile(context: Context, board: Board, key: Key) -> None:
    world = context.world
    namespace = world.catalog.namespaces.get(None, key.namespace)
    leaving = namespace is not None and namespace.terminating
    workload = world.workloads.get(key)
    standing = _track(context, key)
    coverage = Coverage() if leaving or world.is_left(key) else standing
    # Jobs go on where a workload has left data behind, but there is no workload to observe.
    left_lane = standing.enforced if world.is_left(key) and namespace and not leaving else None
    if reason := None if leaving else gap(world.catalog, world.workloads, key, coverage):
        board.gaps[key] = reason
    else:
        board.gaps.pop(key, None)
    _collect(context, key, [left_lane] if left_lane else coverage.lanes)
    pods = world.workloads.current_pods(context.kube, workload) if workload and coverage.lanes else []
    if not (coverage.enforced or leaving):
        _release(context, key, workload)
    elif workload is None or leaving:
        rollout.forget(context, key)

    overdue.hand_over(context, board, key)
    if not (coverage.enforced or left_lane):
        overdue.forget(context, board, key)

    observations = [_observe(context, board, world.resolver.subject(key, lane), pods) for lane in coverage.lanes]
    pending = [verdict for each in observations if each.lane is coverage.enforced for verdict in each.pending]
    if left_lane:
        pending = left.tend(context, board, world.resolver.subject(key, left_lane))
    _publish_left(context, board, key, states.note(world, key, standing.enforced, pending))
    # Only now, so that a failure to save cannot keep an outdated Job from being stopped.
    context.save(key.namespace)
    _publish(context, board, key, observations)
    for policy in () if leaving else world.catalog.policies.group(key):
        _write_status(context, policy, coverage, observations)


def report_failure(context: Context, board: Board, key: Key) -> None:
    """A workload that cannot be reconciled must not keep the status that it last had."""
    coverage = context.world.resolver.covering(key)
    verdict = Verdict("False", "ReconcileFailed", f"{key.described} cannot be reconciled; see the controller's log")
    observations = [Observation(key, lane, {"Ready": verdict}) for lane in coverage.lanes]
    _publish(context, board, key, observations)
    for policy in context.world.catalog.policies.group(key):
        _write_status(context, policy, coverage, observations)


def _track(context: Context, key: Key) -> Coverage:
    """Brings the workload's locations up to date, and returns what covers it."""
    world = context.world
    coverage = world.resolver.covering(key)
    before = world.locations.group(key)
    is_new = not any(each.is_used_by(key) and each.status.last_prune for each in before)
    runs = [run for run in world.jobs.group(key) if run.purpose.locations] if is_new else []
    # A location may have been lost. Its holds come back from their markers, and its keepers from its last Job.
    keepers = set(max(runs, key=lambda run: run.started).purpose.keepers) if runs else set()
    if before or not context.installation.excludes(key.namespace):
        pods = world.workloads.watched_pods(key)
        tracking.track(world, key, coverage.enforced, pods, context.now, Protection(keepers=keepers))
    after = world.locations.group(key)
    has_left_any = not all(each.is_used_by(key) for each in after)
    for each in (*before, *after) if after != before or has_left_any else ():
        context.agenda.add(each.key, context.now)
    return coverage if after == before else world.resolver.covering(key)


def _collect(context: Context, key: Key, lanes: Sequence[Lane]) -> None:
    """Reads the Jobs that have finished, and stops those of policies that no longer cover the workload."""
    own = [r for r in context.world.jobs.group(key) if r.purpose.action in ("check", "prune") and r.namespace == key[0]]
    owners = {lane.name: {policy.uid: policy for policy in lane.policies} for lane in lanes}
    believed = [run for run in own if run.owners & owners.get(run.purpose.lane, {}).keys()]
    # Not left to the garbage collector: it may lag, and it spares the Jobs of a policy deleted with --cascade=orphan.
    lifecycle.remove(context, [run for run in own if run not in believed])
    for run in lifecycle.collect(context, believed):
        result, policy = run.result, [*owners[run.purpose.lane].values()][-1]
        about = rollout.about(policy, context.world.workloads.get(key))
        home = None if about["kind"] == "ClusterLearnPolicy" else key.namespace
        if went_back := newly_went_back(run, believed):
            context.event(about, home, went_back.reason, f"{key}: {went_back.described}", warning=True)
        if run.purpose.action == "prune" and result and not result.dry_run and result.changes:
            context.event(about, home, "Pruned", f"{key}: Job {run.name} {result.changes}")
    # A claim stays for as long as a pod has it, even one that has ended.
    claims = ((run, context.world.workloads.claims.get(key.namespace, run.purpose.claim or "")) for run in believed)
    lifecycle.remove(context, [run for run, claim in claims if claim and claim.deleting])


def _release(context: Context, key: Key, workload: Workload | None) -> None:
    pods = [pod for pod in context.world.workloads.watched_pods(key) if not (pod.finished or pod.terminating)]
    held = pods and context.world.resolver.protection(key).holds
    if rollout.hand_policy_to(context, pods, no_limits(held=bool(held))) and workload:
        message = "No policy enforces limits on it any longer. Its pods keep the library until they are replaced"
        context.event(workload.reference, key.namespace, "NoLongerCovered", message)
    rollout.forget(context, key)


def _observe(context: Context, board: Board, subject: Subject, pods: Sequence[Pod]) -> Observation:
    if invalid := next((policy for policy in subject.lane.policies if policy.invalid), None):
        # The edit may have added a hold or lengthened the purge time, and the Job has the orders from before it.
        lifecycle.remove(context, [run for run in context.world.jobs.history(subject, "prune") if run.active])
        message = f"{invalid.key} cannot be read ({invalid.invalid}); no Job runs until it is corrected"
        verdict = Verdict("False", "InvalidSpec", message)
        return Observation(subject.key, subject.lane, {"Ready": verdict}, pending=[verdict])

    injected = _injected(context, subject, pods)
    pruning = prunes.tend(context, subject, pods, wait_for_pods=injected.status == "Unknown" and bool(pods))
    last = context.world.jobs.last_prunes(subject)
    present = [pod for pod in pods if not pod.terminating]
    parts = {
        "Injected": conditions.attached(injected, subject, present, last),
        "Pruned": overdue.judge(
            context, board, subject, pruning.owed_since, conditions.pruned(subject, pruning.pending, last)
        ),
        "Archived": conditions.archived(subject, pruning.pending, last),
    }
    for name in ("Pruned", "Archived") if pruning.next_time and not pruning.pending else ():
        if parts[name].status == "False" and not all(run.succeeded for run in last):
            outlook = f"The next run is at {pruning.next_time:%Y-%m-%dT%H:%M:%SZ}; `learnpolicy prune` starts one now"
            parts[name] = parts[name]._replace(message=f"{parts[name].message}. {outlook}")
    if loss := recent_loss(observed(last), context.now):
        context.again_at(loss + LOSS_SHOWN_FOR)
    flushing = subject.flushing(observed(last), context.now)
    counted = [verdict for name, verdict in parts.items() if not (subject.effective.audit and name == "Injected")]
    history = context.world.jobs.history(subject, "prune")
    successes = {run.purpose.volume: run.finished for run in history if run.succeeded}
    times = [successes.get(run.purpose.volume) for run in last]
    return Observation(
        subject.key,
        subject.lane,
        {"Ready": conditions.ready(subject, counted, last), **parts, "Flushing": flushing},
        pods=len(present),
        injected=sum(map(subject.has_library, present)),
        runs=last,
        pod_totals=tally.pod_totals(history, [volume.name for volume in subject.storage.volumes]),
        last_success=min(filter(None, times), default=None) if all(times) else None,
        next_prune=pruning.next_time,
        pending=[parts["Pruned"]] if parts["Pruned"].reason == "Overdue" else pruning.pending,
        unanswered=pruning.unanswered,
        out_of_reach=subject.out_of_reach(last),
        earlier=subject.earlier,
    )


def _injected(context: Context, subject: Subject, pods: Sequence[Pod]) -> Verdict:
    if (subject.key.namespace, subject.key.name) in context.world.workloads.kinds[subject.key.kind].unreadable:
        advice = "look for a field that is left out, such as a claim template's name"
        return Verdict("False", "TargetUnreadable", f"{subject.key.described} cannot be read, and is skipped; {advice}")
    if subject.workload is None:
        return conditions.target_not_found(subject)
    if not subject.containers:
        return conditions.container_not_found(subject, subject.missing_containers)
    if subject.effective.audit:
        return Verdict("False", "Audited", "mode: Audit changes no pod")
    verdict = rollout.tend(context, subject, subject.workload, pods)
    # A cluster policy may list the names that different teams use. A team's own list is meant for this workload.
    named = {name for policy in subject.lane.policies if policy.namespace for name in policy.spec.containers or ()}
    if verdict.status == "True" and (missing := [name for name in subject.missing_containers if name in named]):
        return conditions.container_not_found(subject, missing)
    return verdict


def _publish(context: Context, board: Board, key: Key, observations: list[Observation]) -> None:
    before = board.observations.pop(key, [])
    if observations:
        board.observations[key] = observations
        context.tally.setdefault(key, tally.Work())
    else:
        context.tally.pop(key, None)
    _sum_up(context, board, {policy.uid for each in before + observations for policy in each.lane.policies})


def _publish_left(context: Context, board: Board, key: Key, found: LeftBehind | None) -> None:
    before = board.left.pop(key, None)
    if found:
        board.left[key] = found
    if found != before:
        _sum_up(context, board, {uid for each in (before, found) if each for uid in each.policies})


def _sum_up(context: Context, board: Board, policies: set[str]) -> None:
    """A cluster policy's status waits, so that a burst of workloads makes one write and the whole work stays linear."""
    delay = timedelta(seconds=1 + (len(board.observations) + len(board.left)) / 1000)
    for policy in context.world.catalog.cluster_policies:
        if policy.uid in policies:
            context.agenda.add(Key("", policy.kind, policy.name), context.now + delay)


def _write_status(context: Context, policy: StoredPolicy, coverage: Coverage, observations: list[Observation]) -> None:
    document = LearnPolicyStatus(
        observed_prune_request=policy.prune_request,
        legal_hold=_is_held(context, policy, coverage),
        lent=lending.lent(context.world, policy),
    )
    seen = next((each for each in observations if any(p.uid == policy.uid for p in each.lane.policies)), None)
    if seen is None:
        verdicts = {"Ready": _not_in_force(context, policy, coverage)}
        document.shares_directory_with = (
            rival.name if (rival := context.world.resolver.directory_rival(policy)) else None
        )
    else:
        effective, verdicts = seen.lane.effective, seen.conditions
        explained = effective.explained()
        document.effective = {path: Setting(value=value, source=source) for path, (value, source) in explained.items()}
        document.revision, document.limits = effective.revision, effective.limits
        document.mode = "Audit" if effective.audit else "Enforce"
        document.cluster = context.installation.cluster_name
        document.earlier_archives = [
            EarlierArchive(s3=each.s3.wire(), cluster=each.cluster) for each in seen.earlier
        ] or None
        document.pods = f"{seen.injected}/{seen.pods}"
        document.last_prune, document.next_prune_time = summarize(seen.runs), seen.next_prune
        document.out_of_reach = seen.out_of_reach[:MAX_LISTED] or None
        if policy.request_token in seen.unanswered:
            document.observed_prune_request = policy.status.get("observedPruneRequest")
    verdicts = verdicts | {"Ready": lending.explained(context.world, policy, seen, verdicts["Ready"])}
    status.write(context, context.world.catalog.policies, policy, document, verdicts | _refused_hold(context, policy))


def _is_held(context: Context, policy: StoredPolicy, coverage: Coverage) -> bool:
    assert policy.target
    if coverage.lanes:
        return any(lane.effective.holds for lane in coverage.lanes)
    return bool(context.world.resolver.protection(policy.target).holds)


def _refused_hold(context: Context, policy: StoredPolicy) -> dict[str, Verdict]:
    if not policy.spec.legal_hold or holds.place(context.world.catalog.holds, policy, context.now):
        return {}
    context.again_in(60)
    cause = "This namespace has too many holds to remember another, so deleting this policy may end its hold"
    advice = "lift those of deleted policies with legalHold: false; `learnpolicy report` lists them"
    return {"Ready": Verdict("False", "TooManyHolds", f"{cause}; {advice}")}


def _not_in_force(context: Context, policy: StoredPolicy, coverage: Coverage) -> Verdict:
    assert policy.target
    if context.installation.excludes(policy.target.namespace):
        return Verdict("False", "NamespaceExcluded", "The operator leaves this namespace alone; move the workload")
    if rival := context.world.resolver.directory_rival(policy):
        cause = (
            f"{policy.target.described} shares a data directory with the target of the older LearnPolicy {rival.name}"
        )
        return Verdict("False", "Conflict", f"{cause}; give each workload a directory of its own")
    ruler = coverage.ruling.name if coverage.ruling else "another"
    return Verdict("False", "Conflict", f"The older LearnPolicy {ruler} rules {policy.target.described}; delete one")
