"""Gets the library into a workload's pods, and keeps it from ever taking the workload down."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from learnpolicy_operator.api.kinds import POLICY_ANNOTATION, RESTART_ANNOTATION
from learnpolicy_operator.api.status import MAX_MESSAGE, Verdict
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.kube.client import PODS, ApiError, Json
from learnpolicy_operator.cluster.mirrors.records import Block, Rollout
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.objects.pod import Fault, Pod
from learnpolicy_operator.cluster.objects.workload import Key, Workload
from learnpolicy_operator.controller.jobs import checks, launch
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.workload import lending, rehearsal

MAX_RESTARTS = 3
STALLED_SECONDS = 600
# Each webhook replica reads the rollouts every two seconds. A pod deleted sooner would be replaced by another like it.
_BLOCK_SPREADS_SECONDS = 5


def _backoff(attempts: int) -> timedelta:
    return timedelta(seconds=min(60 * 2 ** min(max(attempts - 1, 0), 6), 3600))


def hand_policy_to(context: Context, pods: Sequence[Pod], policy_file: str) -> list[Pod]:
    """Give the policy file to each injected pod. Returns the pods that had a different one."""
    stale = [pod for pod in pods if pod.injected and pod.policy_file != policy_file]
    for pod in stale:
        patch = {"metadata": {"uid": pod.uid, "annotations": {POLICY_ANNOTATION: policy_file}}}
        patched = context.kube.merge(PODS, pod.namespace, pod.name, patch)
        context.world.workloads.pods.put(patched if pod.watched else None)
    return stale


def forget(context: Context, key: Key) -> None:
    if state := context.world.catalog.rollouts.of(key):
        context.world.catalog.rollouts.discard(state)


def tend(context: Context, subject: Subject, workload: Workload, pods: Sequence[Pod]) -> Verdict:
    """The Injected condition, after doing whatever is due towards it."""
    hand_policy_to(context, pods, subject.policy_file)
    pods = [pod for pod in pods if not pod.terminating]
    lacking = [pod for pod in pods if not (subject.has_library(pod) and subject.has_mounts(pod))]
    fingerprint = checks.fingerprint(context, subject)
    known = context.world.catalog.rollouts.of(subject.key)
    state = known.model_copy() if known else None
    if state is None or state.fingerprint != fingerprint:
        forget(context, subject.key)
        state = Rollout(workload=subject.key, fingerprint=fingerprint)

    # Under restartPolicy: Never, a pod whose init container fails has ended, and the Job's next would fail as well.
    ended = [pod for pod in context.world.workloads.watched_pods(subject.key) if pod.job_uid and pod.finished]
    faulty = [pod for pod in (*pods, *ended) if pod.our_fault and not pod.terminating]
    if faulty and not state.block:
        assert faulty[0].our_fault
        _block(context, subject, state, faulty[0].our_fault)
    elif len(pods) < workload.desired and not state.block:
        context.again_in(30)
        if refusal := rehearsal.rehearse(context, subject, workload).refusal:
            _block(context, subject, state, refusal)
    if state.block and (verdict := _while_blocked(context, subject, workload, state, pods, faulty)):
        return verdict

    if unfit := lending.fault(context.world, subject):
        return unfit
    if not WORKLOAD_KINDS[workload.key.kind].restarts:
        return _uninterrupted(context, subject, workload, state, pods, lacking)
    if lacking:
        return _replace(context, subject, workload, state, pods, lacking)
    if starting := _starting(context, workload, pods):
        return starting
    if workload.desired and not pods:
        return Verdict("Unknown", "RollingOut", f"{workload.key.described} has no pod yet")
    if not workload.rolling:
        forget(context, subject.key)
    return _none_lacks(workload, pods)


def _starting(context: Context, workload: Workload, pods: Sequence[Pod]) -> Verdict | None:
    if waiting := [pod for pod in pods if not pod.installed]:
        return _under_way(context, workload, pods, f"Pod {waiting[0].name} has yet to run its init containers")
    return None


def _none_lacks(workload: Workload, pods: Sequence[Pod]) -> Verdict:
    if not pods:
        return Verdict("True", "NoPods", f"{workload.key.described} runs no pod now, so none lacks the library")
    return Verdict("True", "Injected", "Every pod has the library")


def _missing(subject: Subject, pods: Sequence[Pod], lacking: Sequence[Pod]) -> str:
    claim = subject.effective.settings.storage.claim_name
    what = "the library" if all(map(subject.has_mounts, lacking)) else f"the mount of claim {claim}"
    return f"{len(lacking)} of {len(pods)} pods lack {what}, such as {min(pod.name for pod in lacking)}"


def _uninterrupted(
    context: Context, subject: Subject, workload: Workload, state: Rollout, pods: Sequence[Pod], lacking: Sequence[Pod]
) -> Verdict:
    """For pods that run to their end. A run's start is no news, and its end does not make up for a missed injection."""
    target = workload.key.described
    if lacking:
        context.again_in(60)  # Such pods do not have our label, so no event tells of them.
        covered_since = datetime.fromisoformat(min(policy.created for policy in subject.lane.policies))
        missed = [pod.name for pod in lacking if pod.created > covered_since]
        if missed and not state.missed and WORKLOAD_KINDS[workload.key.kind].has_parts:
            state.missed = min(missed)
            _remember(context, subject, state)
        outlook = f"{target} is never interrupted; its next pods will get it"
        return Verdict("False", "PodsNotInjected", f"{_missing(subject, pods, lacking)}. {outlook}")
    if state.missed and not pods:
        advice = "check that the webhook runs. This shows until the next run"
        return Verdict("False", "PodsNotInjected", f"Pod {state.missed} of {target} ran without the library; {advice}")
    starting = _starting(context, workload, pods)
    if starting and starting.status == "False":
        return starting
    if pods and not starting:
        forget(context, subject.key)
    return _none_lacks(workload, pods)


def _would_lose_data(subject: Subject) -> str | None:
    """Why we may not replace a pod that has run, and what to do about it. None if we may."""
    risk, effective = subject.storage.at_risk, subject.effective
    if risk and effective.holds:
        cause = f"{risk} and {effective.holds[0]} has a legal hold"
        return f"{cause}; copy the data out of the pods, and then mount a claim that holds it"
    if risk and (effective.settings.rollout != "Auto" or "rollout" not in effective.sources):
        return f"{risk}; copy the data to a claim and mount that, or set rollout: Auto to accept its loss"
    return None


def _may_act_on_the_watch(context: Context, subject: Subject) -> bool:
    """Replacing a pod destroys data that is on no claim, so the policies are first read afresh for a new hold."""
    return not subject.storage.at_risk or launch.policies_are_current(context, subject.key)


def _remember(context: Context, subject: Subject, state: Rollout) -> None:
    context.world.catalog.rollouts.write(state.model_copy())
    context.save(subject.key.namespace)


def about(policy: StoredPolicy, workload: Workload | None) -> Json:
    """What an Event is about. One about a cluster policy would be in `default`, where the team does not look."""
    return workload.reference if workload and not policy.namespace else policy.reference


def _announce(context: Context, subject: Subject, reason: str, message: str, *, warning: bool) -> None:
    context.event(
        about(subject.lane.policies[-1], subject.workload), subject.key.namespace, reason, message, warning=warning
    )


def _block(context: Context, subject: Subject, state: Rollout, fault: Fault) -> None:
    state.block, state.failures = (
        Block(reason=fault.reason, message=fault.message[:MAX_MESSAGE], since=context.now),
        state.failures + 1,
    )
    _remember(context, subject, state)
    _announce(context, subject, "InjectionStopped", f"{subject.key} gets no library: {fault.message}", warning=True)


def _while_blocked(
    context: Context, subject: Subject, workload: Workload, state: Rollout, pods: Sequence[Pod], faulty: Sequence[Pod]
) -> Verdict | None:
    """None once the block has been lifted."""
    block = state.block
    assert block
    loss = _would_lose_data(subject)
    spared = [pod for pod in faulty if pod.has_run and loss]
    for pod in (pod for pod in faulty if pod not in spared):
        if context.seconds_since(max(block.since, pod.created)) < _BLOCK_SPREADS_SECONDS:
            context.again_in(1)
        elif not pod.has_run or _may_act_on_the_watch(context, subject):
            context.kube.delete(PODS, pod.namespace, pod.name, pod.uid)
    if spared:
        return Verdict("False", block.reason, f"{block.message}. Pod {spared[0].name} is not deleted, because {loss}")
    retry_at = block.since + _backoff(state.failures)
    if state.restarts >= MAX_RESTARTS:
        outlook = "until its image or security settings, or the operator's image, change"
    elif context.now < retry_at or faulty:
        context.again_at(max(retry_at, context.now + timedelta(seconds=1)))
        outlook = "until a check Job succeeds"
    elif isinstance(checks.passed(context, subject, pods, since=block.since), Verdict):
        outlook = "until a check Job succeeds"
    else:
        state.block = None
        _remember(context, subject, state)
        context.again_in(_BLOCK_SPREADS_SECONDS)
        return Verdict("Unknown", "Checking", "The check Job has succeeded, so injection is tried again")
    message = f"{block.message}. New pods of {workload.key.described} run without the library {outlook}"
    return Verdict("False", block.reason, message)


def _replace(
    context: Context, subject: Subject, workload: Workload, state: Rollout, pods: Sequence[Pod], lacking: Sequence[Pod]
) -> Verdict:
    target, missing = workload.key.described, _missing(subject, pods, lacking)
    by_hand = f"kubectl rollout restart -n {workload.key.namespace} {workload.key.kind.lower()}/{workload.name}"
    context.again_in(60)  # Such pods do not have our label, so no event tells of them.
    loss, risk = _would_lose_data(subject), subject.storage.at_risk
    if subject.effective.settings.rollout != "Auto" and not (risk and subject.effective.holds):
        warning = f". Either would lose the pods' data, because {risk}" if risk else ""
        return Verdict("False", "RestartNeeded", f"{missing}; set rollout: Auto, or run `{by_hand}`{warning}")
    if loss:
        return Verdict("False", "RestartWouldLoseData", f"{missing}. {target} is not restarted, because {loss}")
    if workload.hindrance:
        return Verdict("False", "RestartNeeded", f"{missing}, and {target} {workload.hindrance}; replace them by hand")
    if workload.rolling:
        return _under_way(context, workload, pods, f"{missing}, and {target} is rolling out")
    if state.restarts >= MAX_RESTARTS:
        return Verdict("False", "RestartsExhausted", f"{missing} after {MAX_RESTARTS} restarts; see the webhook's log")
    if state.restarted_at and context.now < (due := state.restarted_at + _backoff(state.restarts)):
        context.again_at(due)
        return Verdict("False", "PodsNotInjected", f"{missing} even after a restart, which will be tried again")
    if _restarts_under_way(context) >= context.installation.max_concurrent_restarts:
        context.again_in(5 + min(len(context.agenda) / 20, 55))
        return Verdict("Unknown", "Queued", f"{missing}; the restart waits for those of other workloads")

    check = checks.passed(context, subject, pods)
    if isinstance(check, Verdict):
        return check._replace(message=f"{missing}. Nothing is restarted until our image has run here. {check.message}")
    trial = rehearsal.rehearse(context, subject, workload)
    if trial.refusal:
        _block(context, subject, state, trial.refusal)
        context.again_in(0)
        return Verdict("False", *trial.refusal)
    if trial.obstacle:
        context.again_in(5)
        return Verdict("False", trial.obstacle.reason, f"{missing}. Nothing is restarted: {trial.obstacle.message}")
    if not _may_act_on_the_watch(context, subject):
        return launch.OUTDATED
    return _restart(context, subject, workload, state, missing)


def _restart(context: Context, subject: Subject, workload: Workload, state: Rollout, missing: str) -> Verdict:
    # The restart is counted before it is made. Otherwise a controller that kept dying in between would restart the
    # workload for ever.
    state.restarts, state.restarted_at = state.restarts + 1, context.now
    _remember(context, subject, state)
    annotations = {RESTART_ANNOTATION: context.now.isoformat(timespec="seconds")}
    patch = {"metadata": {"uid": workload.uid}, "spec": {"template": {"metadata": {"annotations": annotations}}}}
    key = workload.key
    try:
        mirror = context.world.workloads.kinds[key.kind]
        mirror.put(context.kube.merge(mirror.resource, key.namespace, workload.name, patch))
    except ApiError as error:
        if not error.is_refusal:
            raise
        return Verdict("False", "RestartNeeded", f"{missing}, and the restart was refused: {error}")
    _announce(context, subject, "Restarted", f"Restarted {key}: {missing}", warning=False)
    return Verdict("Unknown", "RollingOut", f"{missing}, and {key.described} is rolling out")


def _under_way(context: Context, workload: Workload, pods: Sequence[Pod], message: str) -> Verdict:
    waited = context.seconds_since(max(pod.created for pod in pods))
    restart = context.world.catalog.rollouts.of(workload.key)
    if restart and restart.restarted_at:
        waited = min(waited, context.seconds_since(restart.restarted_at))
    if waited < STALLED_SECONDS:
        context.again_in(STALLED_SECONDS - waited)
        return Verdict("Unknown", "RollingOut", message)
    return Verdict("False", "RolloutStalled", f"{message}; see `kubectl describe` on its newest pod")


def _restarts_under_way(context: Context) -> int:
    count = 0
    for state in context.world.catalog.rollouts:
        if state.workload and state.restarted_at and context.seconds_since(state.restarted_at) < STALLED_SECONDS:
            workload = context.world.workloads.get(state.workload)
            count += bool(workload and (workload.rolling or workload.available < workload.desired))
    return count
