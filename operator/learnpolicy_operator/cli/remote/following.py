"""Waits for the controller to answer a request."""

import time
from collections.abc import Callable, Iterator

from learnpolicy_operator.cli.remote import controller
from learnpolicy_operator.cli.remote.connection import ready_of
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.kube.client import Json, Kube, Resource

UNANSWERED_SECONDS = 60
STUCK_SECONDS = 10
"""A fault that lasts this long is not waited out."""
KEEP_SECONDS = 30 * 86_400
"""A finished request holds a user id, and its receipt outlasts it."""
POLL_SECONDS = 0.5
_POLLS_BETWEEN_CHECKS = 20


def polls(kube: Kube) -> Iterator[float]:
    """The seconds waited so far, twice a second. It fails if the controller stays away."""
    began, count, absent = time.monotonic(), 0, 0
    while True:
        time.sleep(POLL_SECONDS)
        if (count := count + 1) % _POLLS_BETWEEN_CHECKS == 0:
            fault = controller.known_not_to_run(kube)
            absent = absent + 1 if fault else 0
            if absent * _POLLS_BETWEEN_CHECKS * POLL_SECONDS >= UNANSWERED_SECONDS:
                raise CommandError(f"{fault}; the request stays, and goes on when one is")
        yield time.monotonic() - began


def follow(kube: Kube, resource: Resource, start: Json, is_done: Callable[[Json, float], bool]) -> Json:
    """`is_done` is given each status, with the seconds waited."""
    namespace, name = start["metadata"].get("namespace"), start["metadata"]["name"]
    for waited in polls(kube):
        if (found := kube.get(resource, namespace, name)) is None:
            raise CommandError(f"{resource.kind} {name} has been deleted")
        if is_done(found.get("status", {}), waited):
            return found
        if not found.get("status") and waited > UNANSWERED_SECONDS:
            raise CommandError(f"{resource.kind} {name}: {ready_of(found)['message']}")
    raise AssertionError("polls never ends")
