"""Who has a volume: the node that it is attached to, and the user who owns its files."""

from collections.abc import Iterable

from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.pod import FileOwner, Pod


def holder_of(claim: str, pods: Iterable[Pod]) -> Pod | None:
    """The pod on whose node the claim is attached. In a rollout that is the one that runs, not the one that waits."""
    using = [pod for pod in pods if claim in pod.claims and pod.node]
    return min(using, key=lambda pod: (pod.phase != "Running", pod.terminating, pod.created), default=None)


def is_on_several_nodes(claim: str, pods: Iterable[Pod]) -> bool:
    return len({pod.node for pod in pods if claim in pod.claims and pod.node}) > 1


def evident_identity(subject: Subject, container: str, pods: Iterable[Pod]) -> FileOwner | None:
    """The agent's user and groups, if its pods or its spec show them."""
    for pod in sorted(pods, key=lambda pod: pod.created, reverse=True):
        if found := pod.identity(container):
            return found
    agent = next((each for each in subject.containers if each["name"] == container), {})
    stated = (subject.template["spec"].get("securityContext") or {}) | (agent.get("securityContext") or {})
    if "runAsUser" in stated and "runAsGroup" in stated:
        groups = [*stated.get("supplementalGroups", ()), *([stated["fsGroup"]] if "fsGroup" in stated else ())]
        return FileOwner(stated["runAsUser"], stated["runAsGroup"], tuple(groups))
    return None
