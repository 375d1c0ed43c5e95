"""Answers one question in a reader pod or for the command line. `api/reading.py` has the protocol."""

import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

from learnpolicy_operator.api.chain import Head
from learnpolicy_operator.api.reading import HEARTBEAT_SECONDS, End, Question
from learnpolicy_operator.api.task import Origin, Task
from learnpolicy_operator.archive import keys, prefixes
from learnpolicy_operator.archive.storage import connected
from learnpolicy_operator.job.actions.audit import audit
from learnpolicy_operator.job.actions.export import export_all
from learnpolicy_operator.job.actions.facts import forget, remembered
from learnpolicy_operator.job.actions.status import read_status
from learnpolicy_operator.job.standby import IN_USE
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome, Progress

_PROGRESS_SECONDS = 0.2


def answer(question: Question, progress: Progress | None = None) -> Iterator[dict[str, Any]]:
    """Frames, as JSON. Never raises: whatever went wrong is named in a frame."""
    task = question.task if question.verb == "forget" else question.task.model_copy(update={"dry_run": True})
    whole, visited, rows = Outcome(dry_run=task.dry_run, progress=progress), set(question.visited), 0
    for own in [task] if task.origin.workload else _in_the_buckets(task, question.heads, whole, visited):
        whose = {} if own is task else {"origin": own.origin.wire()}
        outcome = whole if own is task else Outcome(dry_run=True, progress=progress)
        with outcome.attempt("erase", "The data directory"):
            for row in _rows(question, own, outcome, visited):
                rows += 1
                yield whose | {"row": row}
        if outcome is not whole:
            yield from (whose | {"unread": what} for what in outcome.unread)
    yield from ({"unread": what} for what in whole.unread)
    read = sorted(visited.difference(question.visited))
    directories = whole.result.reports.every_directory
    yield {"end": End(rows=rows, aliases=len(question.aliases), visited=read, directories=directories).wire()}


def _rows(question: Question, task: Task, outcome: Outcome, visited: set[str]) -> Iterator[dict[str, Any]]:
    orders = Orders(task, datetime.now(UTC))
    if question.verb == "export":
        yield from export_all([question.user, *question.aliases], orders, outcome, visited)
    elif question.verb in ("facts", "forget"):
        if question.verb == "forget":
            with outcome.attempt("prune", "The data directory"):
                forget(question.user, set(question.keys), orders, outcome)
            yield {"evicted": sum(outcome.result.evicted.values())}
        yield from (each.wire() for each in remembered(question.user, orders, outcome))
    elif question.verb == "status":
        read_status(orders, outcome)
        yield outcome.result.wire()
    else:
        yield audit(task, verify=question.verify, progress=outcome.progress).wire()
        visited.update(prefix.url for prefix in prefixes.given(task))


def _in_the_buckets(task: Task, heads: dict[str, list[Head]] | None, outcome: Outcome, visited: set[str]) -> list[Task]:
    """A task for each workload that has a prefix which nobody has read, or whose receipts should be under one."""
    unread: set[tuple[str, str]] = set()
    with connected(Orders(task, datetime.now(UTC)), outcome) as storage:
        for visiting in storage.everywhere():
            with outcome.attempt("erase", "The bucket"):
                cluster = visiting.bucket.of_the_cluster()
                for prefix in [each for namespace in cluster.directories() for each in cluster.directories(namespace)]:
                    namespace, workload, _ = map(keys.text_of, prefix.split("/"))
                    if prefixes.url_of(cluster.spec, cluster.prefix + prefix) not in visited:
                        unread.add((namespace, workload))
    # Listing alone would miss a workload whose every receipt has been removed.
    unread.update((name.partition("/")[0], name.partition("/")[2]) for name in heads or ())
    return [
        task.model_copy(
            update={
                "origin": Origin(cluster=task.origin.cluster, namespace=namespace, workload=workload, volume=""),
                "heads": (heads or {}).get(f"{namespace}/{workload}"),
            }
        )
        for namespace, workload in sorted(unread)
    ]


def main() -> None:
    # Other libraries' log lines may name a path, and so a user.
    logging.getLogger().addHandler(logging.NullHandler())
    question, writing, shown_at = Question.model_validate_json(sys.stdin.readline()), threading.Lock(), 0.0
    # The image turns buffering off, and a write for each record would be a network frame for each.
    stream = open(sys.stdout.fileno(), "wb", buffering=1 << 16, closefd=False)  # noqa: SIM115

    def send(frame: dict[str, Any]) -> None:
        with writing:
            stream.write(json.dumps(frame, default=repr).encode() + b"\n")
            if "row" not in frame:
                stream.flush()

    def progress(text: str) -> None:
        nonlocal shown_at
        if time.monotonic() - shown_at > _PROGRESS_SECONDS:
            shown_at = time.monotonic()
            send({"progress": text})

    def every_beat(act: Any, *arguments: Any) -> None:
        while True:
            act(*arguments)
            time.sleep(HEARTBEAT_SECONDS)

    def work() -> None:
        try:
            for frame in answer(question, progress):
                send(frame)
        except BaseException:
            os._exit(1)

    # Two threads, since a heartbeat waits for as long as the caller is slow to read.
    threading.Thread(target=every_beat, args=(IN_USE.touch,), daemon=True).start()
    threading.Thread(target=every_beat, args=(send, {}), daemon=True).start()
    threading.Thread(target=work, daemon=True).start()
    # Only the caller's hanging up ends this process: a container runtime may drop the output of one that has ended.
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    main()
