"""Puts a question at each location of a plan, in a pod that is made for it, and streams the answers.

The pod is built like a Job's, with its volume read-only unless the plan is writable. The caller makes it and reads from
it over `exec` with their own credentials, so it gives them nothing that they could not take already, and no row passes
through a log or etcd.
"""

import queue
import threading
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any, Literal, NamedTuple

from learnpolicy_operator.api.reading import End, Frame, Question
from learnpolicy_operator.archive import prefixes
from learnpolicy_operator.cli.remote import permissions, pods
from learnpolicy_operator.cli.remote.pods import Unread
from learnpolicy_operator.cli.remote.sources import Plan, Reader, ReaderGroup
from learnpolicy_operator.cli.remote.view import workload_named
from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.kube.client import ApiError, Json, Kube

AT_ONCE = 4
_BUFFERED = 16


class Answer(NamedTuple):
    """A row, or else something that could not be read."""

    workload: str
    """As namespace/Kind/name. For a failure of a cluster policy's bucket as a whole, that policy."""
    volume: str = ""
    row: Json | None = None
    unread: str | None = None


class _Stopped(BaseException):
    """The caller has stopped reading."""


def read(
    kube: Kube,
    plan: Plan,
    *,
    verb: Literal["export", "audit", "facts", "forget", "status"],
    progress: Callable[[str], None] = lambda _: None,
    **asking: Any,
) -> Generator[Answer]:
    """`asking` are further fields of the `Question`. Close the generator if you leave it early: that removes the pods.

    Whatever is not read whole is named in an answer with `unread`. Workloads' answers are interleaved.
    Raises CommandError, before any pod is made, if the caller may use none of the plan's namespaces.
    """
    reading = _Reading(kube, {"verb": verb, **asking})
    reading.check_permissions(plan)
    yield from (Answer(it.name, unread=it.what) for it in plan.out_of_reach if it.has_receipts or verb == "export")
    total, done = len(plan.workloads) + len(plan.buckets), 0
    pool = ThreadPoolExecutor(AT_ONCE)
    try:
        # Each bucket waits for all before it, so that it leaves out the prefixes that they have read.
        for sources in (plan.workloads, *([each] for each in plan.buckets)):
            for each in reading.of(sources, pool):
                if isinstance(each, Answer):
                    yield each
                    continue
                done += each is None
                progress(f"Read {done:,} of {total:,}. " * (total > 1) + (each or ""))
    finally:
        reading.stopped.set()
        pool.shutdown(wait=False, cancel_futures=True)
        reading.pods.remove_all()


class _Reading:
    def __init__(self, kube: Kube, asking: Json) -> None:
        self._kube, self._asking = kube, asking
        self.stopped = threading.Event()
        self.pods = pods.ReaderPods(kube, self.stopped)
        self._answers: queue.Queue[Answer | str | None] = queue.Queue(_BUFFERED)
        self._refusals: dict[str, str] = {}
        self._visited: set[str] = set()

    def check_permissions(self, plan: Plan) -> None:
        namespaces = {at.namespace for source in (*plan.workloads, *plan.buckets) for at in source.readers}
        if len(namespaces) > 1 and not permissions.missing(self._kube, pods.needs(None)):
            return
        for namespace in sorted(namespaces):
            if lacking := permissions.missing(self._kube, pods.needs(namespace)):
                self._refusals[namespace] = permissions.refusal(lacking)
        if namespaces and namespaces == self._refusals.keys():
            raise CommandError("\n".join(f"{each}; nothing was read" for each in self._refusals.values()))

    def of(self, sources: list[ReaderGroup], pool: ThreadPoolExecutor) -> Iterator[Answer | str | None]:
        """Answers, lines of progress, and None as each source ends."""
        work = [pool.submit(self._read, source) for source in sources]
        for _ in sources:
            while (each := self._answers.get()) is not None:
                yield each
            yield None
        for each_one in work:
            each_one.result()

    def _put(self, each: Answer | str | None) -> None:
        """Waits while the caller is behind, which is what keeps memory flat."""
        while not self.stopped.is_set():
            try:
                return self._answers.put(each, timeout=0.1)
            except queue.Full:
                continue
        raise _Stopped

    def _read(self, source: ReaderGroup) -> None:
        try:
            named: set[str] = set()
            for each in self._answers_of(source):
                if isinstance(each, Answer) and each.unread:
                    if f"{each.workload} {each.unread}" in named:
                        continue
                    named.add(f"{each.workload} {each.unread}")
                self._put(each)
        finally:
            self._put(None)

    def _answers_of(self, source: ReaderGroup) -> Iterator[Answer | str]:
        """A workload's bucket and database servers are read with the first of its volumes that answers."""
        yield from (Answer(source.name, unread=what) for what in source.unread if self._asking["verb"] != "audit")
        yield from (Answer(source.name, unread=what) for what in source.unvisited)
        visited: list[str] = [] if source.is_workload else sorted(self._visited)
        answered = False
        for at in source.readers:
            if at.is_spare and answered:
                continue
            task = at.task.model_copy(update={"tends_databases": not answered})
            question = Question(task=task, visited=visited, **self._asking)
            question.heads = source.heads if question.verify else None
            try:
                end = yield from self._ask(source, at, question)
            except (Unread, ApiError) as error:
                yield Answer(source.name, at.task.origin.volume, unread=f"{at.described}: {error}")
                continue
            answered, visited = True, [*visited, *end.visited]
            # A tenant can tamper with its reader, and must not be able to have another's prefix left out.
            own = {place.url for place in prefixes.given(task)}
            self._visited.update(own.intersection(end.visited) if source.is_workload else end.visited)
            for path in end.directories if source.reached is not None else ():
                if path not in (source.reached or ()):
                    yield Answer(source.name, unread=f"{path}, where a pod keeps data")

    def _ask(self, source: ReaderGroup, at: Reader, question: Question) -> Generator[Answer | str, None, End]:
        yield f"Starting a reader for {source.name}"
        if refusal := self._refusals.get(at.namespace) or at.obstacle:
            raise Unread(refusal)
        pod = self.pods.start(at)
        try:
            with closing(pods.ask(self._kube, pod, question)) as frames:
                end = yield from _taken(source, at, frames)
        finally:
            self.pods.remove(pod)
        if end.aliases != len(question.aliases):
            raise Unread("only the first id was searched for; upgrade the operator")
        return end


def _taken(source: ReaderGroup, at: Reader, frames: Iterable[Json]) -> Generator[Answer | str, None, End]:
    """A workload's reader runs in a tenant's namespace, so it is not believed about whose rows it sends."""
    rows = 0
    for each in frames:
        try:
            frame = Frame.model_validate(each)
        except ValueError:
            raise Unread("the reader's answer cannot be understood") from None
        origin = None if source.is_workload else frame.origin
        name = workload_named(origin.namespace, origin.workload) if origin else source.name
        if frame.row is not None:
            rows += 1
            yield Answer(name, at.task.origin.volume, row=frame.row)
        elif frame.unread:
            yield Answer(name, at.task.origin.volume, unread=frame.unread)
        elif frame.progress:
            yield frame.progress
        elif frame.end and frame.end.rows == rows:
            return frame.end
        elif frame.end:
            break
    raise Unread(f"the answer was cut short after {rows:,} rows; run the command again")
