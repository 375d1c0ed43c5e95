"""Makes reader pods, talks to them over `exec`, and removes them."""

import json
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from typing import Any

from learnpolicy_operator.api.reading import HEARTBEAT_SECONDS, Question
from learnpolicy_operator.cli.remote.permissions import Need
from learnpolicy_operator.cli.remote.sources import Reader
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cluster import manifests
from learnpolicy_operator.cluster.kube.client import EVENTS, PODS, ApiError, Json, Kube
from learnpolicy_operator.cluster.objects.pod import Pod

START_SECONDS = 180
OBSTACLE_SECONDS = 10
"""An obstacle that lasts this long is not waited out."""
MAX_LINE_BYTES = 512 << 20
_POLL_SECONDS = 0.25
_COMMAND = ["python", "-m", "learnpolicy_operator.job.answer"]
_STDIN, _STDOUT, _STDERR, _STATUS = (bytes([channel]) for channel in range(4))


class Unread(Exception):
    """Why a location could not be read, or not to its end."""


def needs(namespace: str | None) -> list[Need]:
    # `exec` over a WebSocket is checked as get, and since Kubernetes 1.35 as create too.
    of_exec = [Need(verb, PODS, namespace, subresource="exec") for verb in ("create", "get")]
    return [*(Need(verb, PODS, namespace) for verb in ("create", "get", "delete")), *of_exec]


class ReaderPods:
    """The pods of one command. Several threads may use it."""

    def __init__(self, kube: Kube, stopped: threading.Event) -> None:
        self._kube, self._stopped = kube, stopped
        self._made: dict[str, Pod] = {}
        self._making = threading.Lock()

    def start(self, at: Reader) -> Pod:
        """Returns once it runs."""
        with self._making:
            if self._stopped.is_set():
                raise Unread("stopped")
            pod = Pod.parse(self._kube.create(PODS, at.namespace, at.pod))
            self._made[pod.uid] = pod
        try:
            self._until_running(pod)
        except BaseException:
            self.remove(pod)
            raise
        return pod

    def _until_running(self, made: Pod) -> None:
        began = unhindered = time.monotonic()
        while not self._stopped.wait(_POLL_SECONDS):
            if (body := self._kube.get(PODS, made.namespace, made.name)) is None:
                raise Unread(f"pod {made.name} has been deleted")
            pod, now = Pod.parse(body), time.monotonic()
            if pod.phase == "Running":
                return
            if pod.finished:
                cause = pod.ending or body["status"].get("message")
                raise Unread(f"pod {pod.name} ended with {cause}; the operator must be of this command's release")
            unhindered = unhindered if pod.obstacle else now
            if now - unhindered > OBSTACLE_SECONDS or now - began > START_SECONDS:
                cause = pod.obstacle.message if pod.obstacle else self._warning_about(pod)
                raise Unread(f"pod {pod.name} cannot start: {cause}")
        raise Unread("stopped")

    def _warning_about(self, pod: Pod) -> str:
        """A failed mount shows only in Events."""
        with suppress(ApiError):
            for event in self._kube.each(EVENTS, pod.namespace, fields=f"involvedObject.uid={pod.uid},type=Warning"):
                return str(event.get("message"))
        return f"it was still {pod.phase} after {START_SECONDS} s"

    def remove(self, pod: Pod) -> None:
        try:
            if pod.uid in self._made:
                self._kube.delete(PODS, pod.namespace, pod.name, pod.uid)
        except ApiError as error:
            output.warn(f"pod {pod.namespace}/{pod.name} could not be deleted, and will end by itself: {error}")
        self._made.pop(pod.uid, None)

    def remove_all(self) -> None:
        """Call once `stopped` is set, after which no more are made."""
        with self._making:
            left = list(self._made.values())
        for pod in left:
            self.remove(pod)


def ask(kube: Kube, pod: Pod, question: Question) -> Generator[Json]:
    """The frames of the answer, until the reader or the connection ends."""
    line, complaint = bytearray(), b""
    with closing(kube.execute(pod.namespace, pod.name, manifests.CONTAINER, _COMMAND)) as socket:
        for channel, data in _messages(socket, question.model_dump_json().encode() + b"\n"):
            if channel == _STDOUT:
                *ends, rest = data.split(b"\n")
                for end in ends:
                    yield _frame(line + end)
                    line.clear()
                line += rest
                if len(line) > MAX_LINE_BYTES:
                    raise Unread(f"one record is over the limit of {MAX_LINE_BYTES >> 20} MiB")
            elif channel == _STATUS and data:
                complaint = data
    if b"137" in complaint:
        raise Unread("the reader was killed, and its answer cut short; if it ran out of memory, raise prune.resources")


def _frame(line: bytearray) -> Json:
    try:
        frame: Json = json.loads(line)
    except (ValueError, RecursionError):
        raise Unread("the reader's answer cannot be understood") from None
    return frame


def _messages(socket: Any, question: bytes) -> Iterator[tuple[bytes, bytes]]:
    """One at a time. The client's own reader takes in all that has arrived, which is all of a fast answer."""
    try:
        socket.settimeout(6 * HEARTBEAT_SECONDS)
        socket.send_binary(_STDIN + question)
        while message := socket.recv():
            yield message[:1], message[1:]
    except Exception as error:
        raise Unread(f"the connection was lost ({type(error).__name__}), and the answer cut short") from None
