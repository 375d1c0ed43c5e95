"""Starts, watches, stops and tidies Jobs, whatever they are for."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import timedelta

from learnpolicy_operator.api.kinds import RESULT_ANNOTATION, RUN_ANNOTATION
from learnpolicy_operator.api.result import Problem, Result
from learnpolicy_operator.api.status import Verdict
from learnpolicy_operator.cluster.kube.client import EVENTS, JOBS, PODS, ApiError, Json
from learnpolicy_operator.cluster.manifests import CONTAINER
from learnpolicy_operator.cluster.mirrors.jobs import FORGED
from learnpolicy_operator.cluster.objects.job import LaunchedJob, Purpose, over_attempts, parse_result
from learnpolicy_operator.cluster.objects.pod import Fault, Pod
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.recording import results

# How long a Job may take to get a running pod before its Events are looked at.
_SUSPECT_SECONDS = 5
_REFUSED_SECONDS = 30
_PULL_FOR = timedelta(minutes=5)


def start(context: Context, namespace: str, job: Json) -> Verdict:
    name, seal = job["metadata"]["name"], context.world.jobs.seal
    assert seal
    job["metadata"]["annotations"] = seal.on(namespace, name, job["metadata"]["annotations"])
    try:
        context.world.jobs.put(created := context.kube.create(JOBS, namespace, job))
    except ApiError as error:
        if error.status == 409:
            return _name_is_taken(context, namespace, name)
        if not error.is_refusal:
            raise
        context.again_in(_REFUSED_SECONDS)
        return Verdict("False", "JobCannotStart", f"Job {name} was refused: {error}")
    if (run := LaunchedJob.parse(created, seal)) and run.purpose.erasure:
        note(context, run, run.purpose.model_copy(update={"job": run.uid}), None)
    context.again_in(_SUSPECT_SECONDS)
    return Verdict("Unknown", "Running", f"Job {name} is running")


def _name_is_taken(context: Context, namespace: str, name: str) -> Verdict:
    """Handle a Job that already has the name.

    It is ours if the answer to its creation was lost. Any other has been edited or planted, and is deleted.
    """
    mirror, found = context.world.jobs, context.kube.get(JOBS, namespace, name)
    was_known = mirror.get(namespace, name) is not None
    mirror.put(found)
    run = mirror.get(namespace, name)
    context.again_in(_SUSPECT_SECONDS)
    if run and not run.forged and not was_known:
        return Verdict("Unknown", "Running", f"Job {name} is running")
    if found:
        context.kube.delete(JOBS, namespace, name, found["metadata"]["uid"], foreground=True)
    return Verdict("False", "JobCannotStart", f"Job {name} is not as the controller made it, and is being replaced")


def remove_forged(context: Context, namespace: str) -> None:
    remove(context, [run for run in context.world.jobs.group(FORGED) if run.namespace == namespace])


def note(context: Context, run: LaunchedJob, purpose: Purpose, output: str | None) -> None:
    assert context.world.jobs.seal
    notes = {RUN_ANNOTATION: purpose.model_dump_json(exclude_defaults=True)}
    notes |= {} if output is None else {RESULT_ANNOTATION: output}
    patch = {"metadata": {"uid": run.uid, "annotations": context.world.jobs.seal.on(run.namespace, run.name, notes)}}
    context.world.jobs.put(context.kube.merge(JOBS, run.namespace, run.name, patch))


def progress(context: Context, run: LaunchedJob) -> Verdict:
    """The verdict on an active Job. It is False if something keeps the Job from starting."""
    pods = [pod for pod in context.world.workloads.pods.group(run.uid) if not pod.finished]
    fault = None
    if not run.deleting and not any(pod.phase == "Running" for pod in pods):
        age = context.seconds_since(max([run.created, *(pod.created for pod in pods)]))
        context.again_in(min(max(age, _SUSPECT_SECONDS), 60))
        fault = next((pod.our_fault or pod.obstacle for pod in pods), None)
        if not fault and age >= _SUSPECT_SECONDS:
            fault = _warned_of(context, run.namespace, pods[0].uid if pods else run.uid)
    if fault and fault.reason == "ImagePullFailed":
        # A Job's image and pull secrets cannot be changed, so only a new Job gains from their being put right.
        replaced_at = run.created + _PULL_FOR
        if run.image != context.installation.image or context.now >= replaced_at:
            remove(context, [run])
        fault = fault._replace(message=f"{fault.message}. It is replaced by {replaced_at:%Y-%m-%dT%H:%M:%SZ}")
    if fault:
        return Verdict("False", fault.reason, f"Job {run.name} cannot start: {fault.message}")
    return Verdict("Unknown", "Running", f"Job {run.name} is running")


def _warned_of(context: Context, namespace: str, uid: str) -> Fault | None:
    """A quota, Pod Security or a failed mount shows only in Events."""
    events = list(context.kube.each(EVENTS, namespace, fields=f"involvedObject.uid={uid},type=Warning"))
    if not events:
        return None
    message = max(events, key=lambda event: event["metadata"]["creationTimestamp"]).get("message", "")
    # The pod's name is taken out. It differs on each attempt, and each new message would cost a status write.
    return Fault("JobCannotStart", re.sub(r'\(combined from similar events\): |pods "[^"]*" is ', "", message))


def collect(context: Context, runs: Iterable[LaunchedJob]) -> list[LaunchedJob]:
    """Copies each finished Job's result from its pods to the Job itself. Returns the Jobs that were new."""
    collected = []
    for run in runs:
        if run.active or run.output is not None:
            continue
        # The pods are listed from the API, since the watch may show the Job's end before its pod's.
        bodies = context.kube.each(PODS, run.namespace, f"batch.kubernetes.io/controller-uid={run.uid}")
        pods = sorted((pod for pod in map(Pod.parse, bodies) if pod.job_uid == run.uid), key=lambda pod: pod.created)
        if run.deleting and not pods:  # It ended just as it was stopped, and its result has gone with its pod.
            continue
        output = _check_output(run, pods) if run.purpose.action == "check" else _task_output(run, pods)
        results.take_in(context.world, replace(run, output=output), context.now)
        try:
            context.save(run.purpose.workload.namespace if run.purpose.workload else "")
        except ApiError:  # The caller may have a Job to stop. The save is tried again, and then this Job is read.
            context.again_in(_SUSPECT_SECONDS)
            continue
        note(context, run, run.purpose, output)
        if done := context.world.jobs.get(run.namespace, run.name):
            collected.append(done)
            context.tally.count(done.purpose.workload or context.key, done)
    return collected


def _check_output(run: LaunchedJob, pods: Sequence[Pod]) -> str:
    fault = next((pod.our_fault for pod in pods if pod.our_fault), None)
    return json.dumps({"messages": pods[-1].messages if pods else {}, "fault": fault.message if fault else run.failure})


def _task_output(run: LaunchedJob, pods: Sequence[Pod]) -> str:
    attempts = [parse_result(pod.messages.get(CONTAINER)) for pod in pods]
    if attempts and attempts[-1]:
        return over_attempts(list(filter(None, attempts))).model_dump_json(exclude_defaults=True)
    if run.failure == "DeadlineExceeded":
        reason, cause = run.failure, "ran out of time or never started; see its Events, or raise jobs.deadlineSeconds"
    else:
        ending = pods[-1].ending if pods and pods[-1].ending else run.failure or "no pod"
        reason, cause = "JobFailed", f"left no result: {ending}; if it ran out of memory, raise prune.resources"
    problem = Problem(step="prune", reason=reason, message=f"Job {run.name} {cause}", retry=True)
    return Result(outcome="Failed", problems=[problem]).model_dump_json(exclude_defaults=True)


def remove(context: Context, runs: Iterable[LaunchedJob]) -> None:
    """An active Job stays until its pod has ended, so that the next cannot overlap it."""
    for run in runs:
        if not run.deleting:
            context.kube.delete(JOBS, run.namespace, run.name, run.uid, foreground=run.active)


def tidy(context: Context, history: Sequence[LaunchedJob], keep: int) -> None:
    """Keeps each volume's latest finished runs, and its latest success."""
    by_volume: dict[str, list[LaunchedJob]] = {}
    for run in history:
        if run.output is not None:
            by_volume.setdefault(run.purpose.volume, []).append(run)
    for finished in by_volume.values():
        success = next((run for run in reversed(finished) if run.succeeded), None)
        remove(context, [run for run in finished[:-keep] if run is not success])
