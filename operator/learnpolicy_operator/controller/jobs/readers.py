"""Deletes the reader pods that a command line has left behind, as when it was killed."""

from contextlib import suppress

from learnpolicy_operator.api.reading import READER_LABEL
from learnpolicy_operator.cluster.kube.client import PODS, ApiError
from learnpolicy_operator.controller.loop.context import Context


def remove_ended(context: Context) -> None:
    """A reader ends by itself, but for as long as its pod exists, the claim that it mounted cannot be deleted."""
    for pod in context.world.workloads.pods:
        if READER_LABEL in pod.labels and pod.watched and not pod.owner and not pod.terminating:
            overdue = context.seconds_since(pod.created) > context.installation.jobs.deadline_seconds
            if pod.finished or overdue:
                with suppress(ApiError):  # One namespace's admission rules must not stop the controller's start.
                    context.kube.delete(PODS, pod.namespace, pod.name, pod.uid)
