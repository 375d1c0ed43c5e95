"""Finds the pods that a cluster policy selects and cannot cover, as they belong to no workload of a known kind."""

from datetime import timedelta

from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.api.policy import ClusterLearnPolicySpec
from learnpolicy_operator.api.reading import READER_LABEL
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.kube.client import PODS
from learnpolicy_operator.cluster.objects.kinds.base import query
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.controller.loop.context import Context
from learnpolicy_operator.controller.loop.observation import Board, Census

# They lack our label, so no watch tells of them.
LOOK_EVERY = timedelta(seconds=30)
# A pod may be listed before the watch has brought its workload, or the workload's new labels.
_SETTLED_SECONDS = 30


def pods(context: Context, board: Board, policy: StoredPolicy) -> list[str]:
    """Each as namespace/name, with the kind of its controller."""
    census = board.censuses.get(policy.name)
    if not census or census.of != (policy.uid, policy.generation) or context.now >= census.time + LOOK_EVERY:
        assert isinstance(policy.spec, ClusterLearnPolicySpec)
        unwatched = context.kube.each(PODS, None, f"{query(policy.spec.selector.wire())},!{ROLE_LABEL}")
        found = [
            pod
            for pod in (*map(Pod.parse, unwatched), *context.world.workloads.pods)
            if _is_missed(context, policy, pod)
        ]
        names = sorted({f"{pod.namespace}/{pod.name} ({pod.owner or 'no controller'})" for pod in found})
        census = board.censuses[policy.name] = Census((policy.uid, policy.generation), context.now, names)
    context.again_at(census.time + LOOK_EVERY)
    return census.pods


def _is_missed(context: Context, policy: StoredPolicy, pod: Pod) -> bool:
    world = context.world
    if pod.finished or pod.terminating or context.installation.excludes(pod.namespace):
        return False
    if READER_LABEL in pod.labels and pod.watched and not pod.owner:
        return False  # `readers` deletes such a pod at the Jobs' deadline, so no agent can stay behind the label.
    if pod.workload:
        is_our_job = pod.job_uid and world.jobs.get(pod.namespace, pod.workload.name)
        if is_our_job or context.seconds_since(pod.created) < _SETTLED_SECONDS:
            return False
        workload = world.workloads.get(world.workloads.whole(pod.workload))
        if workload and world.catalog.selects(policy.spec, workload.key, workload.labels):
            return False
    return world.catalog.selects(policy.spec, Key(pod.namespace, "Pod", pod.name), pod.labels)
