"""An erasure of a workload with a database and no claim is Partial until the pods that served the person are gone."""

from collections.abc import Sequence

from learnpolicy_operator.api.result import nothing_matched
from learnpolicy_operator.api.status import RequestStatus, Verdict
from learnpolicy_operator.cluster.coverage.storage import OWN_DISKS
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.request import StoredRequest
from learnpolicy_operator.controller.loop import status
from learnpolicy_operator.controller.loop.context import Context

_LOOK_AGAIN_SECONDS = 10


def may_hold_data(
    context: Context, request: StoredRequest, subject: Subject, pods: Sequence[Pod], *, found_rows: bool
) -> bool:
    """A pod that was made after the person's last erasure has not served them, unless they have new rows."""
    if not (request.action == "erase" and subject.storage.has_only_databases):
        return False
    ids = set(request.user_ids)
    earlier = [
        other.finished
        for other in context.world.requests.erasures.group(request.target)
        if other.finished and other.status.get("phase") != "Failed" and ids.issubset(other.user_ids)
    ]
    earlier += [
        other.finished
        for other in context.world.requests.cluster_erasures
        if other.finished and ids.issubset(other.user_ids) and other.left_partial(request.target)
    ]
    return any(found_rows or not earlier or pod.created <= max(earlier) for pod in pods)


def complete_once_replaced(context: Context, request: StoredRequest) -> None:
    """For a finished request. The watch says when to look, and only the API server's own list is believed."""
    world, finished = context.world, request.finished
    if not finished or request.status.get("outOfReach") != [OWN_DISKS]:
        return
    workload = world.workloads.get(request.target)
    if any(pod.created <= finished and not pod.finished for pod in world.workloads.watched_pods(request.target)) or (
        workload and any(pod.created <= finished for pod in world.workloads.live_pods(context.kube, workload))
    ):
        context.again_in(_LOOK_AGAIN_SECONDS)
        return
    entries = request.status.get("entries", 0)
    document = RequestStatus(phase="Completed", entries=entries, completion_time=finished)
    document.unmatched = request.status.get("unmatched")
    message = f"Erased {entries} {'entry' if entries == 1 else 'entries'}, and the pods of that time have been replaced"
    message += nothing_matched(document.unmatched)
    status.write(context, world.requests.erasures, request, document, {"Ready": Verdict("True", "Completed", message)})
