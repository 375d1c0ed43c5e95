"""Puts the progress of a ClusterLearnErasure into words, for its status and its receipt."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import accumulate
from typing import Literal, NamedTuple

from learnpolicy_operator.api.result import nothing_matched, unmatched_in_all
from learnpolicy_operator.api.status import MAX_LISTED, ClusterErasureStatus, Incomplete, Verdict, WorkloadCounts
from learnpolicy_operator.api.summary import MAX_INCOMPLETE, SummaryReceipt
from learnpolicy_operator.controller.cluster_erasure.record import MAX_BYTES, Progress

UNDER_WAY = ("Running", "Queued", "Checking")
MAX_MESSAGE = 600


class Line(NamedTuple):
    """A workload, or something else that the erasure names."""

    namespace: str
    workload: str
    progress: Progress


def counts(lines: Sequence[Line]) -> WorkloadCounts:
    return WorkloadCounts(total=len(lines), **Counter(line.progress.state.lower() for line in lines))


def incomplete(lines: Sequence[Line]) -> list[Incomplete]:
    """Those that need someone to act come first, so that a long queue does not push them off the list."""
    ordered = sorted(lines, key=lambda line: (line.progress.reason in UNDER_WAY, line.namespace, line.workload))
    return [
        Incomplete(
            namespace=ns, workload=name, state=each.state, reason=each.reason, message=each.message[:MAX_MESSAGE]
        )
        for ns, name, each in ordered
        if each.state != "Completed"
    ]


def for_receipt(listed: Sequence[Incomplete]) -> list[Incomplete]:
    """As many as fit in a ConfigMap. Messages quote teams' file names, in which a character may take six bytes."""
    sizes = accumulate(len(each.model_dump_json().encode()) for each in listed[:MAX_INCOMPLETE])
    return list(listed[: sum(size <= MAX_BYTES for size in sizes)])


def status_of(lines: Sequence[Line], deadline: datetime) -> ClusterErasureStatus:
    listed = incomplete(lines)
    return ClusterErasureStatus(
        deadline=deadline,
        workloads=counts(lines),
        incomplete=listed[:MAX_LISTED] or None,
        incomplete_omitted=len(listed[MAX_LISTED:]) or None,
        entries=sum(line.progress.entries for line in lines),
    )


def _first(listed: Sequence[Incomplete]) -> str:
    return f"{'/'.join(filter(None, (listed[0].namespace, listed[0].workload)))}: {listed[0].message}"


def _time(time: datetime) -> str:
    return time.isoformat(timespec="seconds").replace("+00:00", "Z")


def unfinished(lines: Sequence[Line], deadline: datetime, now: datetime) -> Verdict:
    waiting = [each for each in incomplete(lines) if each.state != "Partial"]
    stopped = [each for each in waiting if each.reason not in UNDER_WAY]
    said = f"{len(lines) - len(waiting)} of {len(lines)} workloads are done" + (
        f". {_first(stopped)}" if stopped else ""
    )
    if now >= deadline:
        return Verdict("False", "Overdue", f"The deadline was {_time(deadline)}, and the work goes on. {said}")
    return Verdict("False", stopped[0].reason, said) if stopped else Verdict("Unknown", "Running", said)


def finished(lines: Sequence[Line]) -> tuple[Literal["Completed", "Partial", "Failed"], str, str]:
    """The phase, reason and message."""
    entries, left = sum(line.progress.entries for line in lines), incomplete(lines)
    searched, matched = sum(line.progress.searched for line in lines), any(line.progress.matched for line in lines)
    workloads = f"{searched} {'workload' if searched == 1 else 'workloads'}"
    did = f"Erased {entries} {'entry' if entries == 1 else 'entries'} in {workloads}"
    did += nothing_matched(unmatched_in_all([line.progress.unmatched for line in lines if line.progress.searched]))
    if not matched:
        advice = "check the spelling of userId, and give the next erasure a new name"
        did = f"Nothing matched in {workloads}, so nothing was erased; {advice}" if searched else "Nothing was searched"
    if left:
        return "Partial", "Partial", f"{did}. {len(left)} of {len(lines)} are not complete. {_first(left)}"
    return ("Completed", "Completed", did) if matched else ("Failed", "NothingFound", did)


def from_receipt(receipt: SummaryReceipt, *, repeated: bool) -> tuple[ClusterErasureStatus, Verdict]:
    status = ClusterErasureStatus(
        phase=receipt.phase,
        deadline=receipt.deadline,
        workloads=receipt.workloads,
        incomplete=receipt.incomplete[:MAX_LISTED] or None,
        incomplete_omitted=len(receipt.incomplete[MAX_LISTED:]) + receipt.incomplete_omitted or None,
        entries=receipt.entries,
        completion_time=receipt.completion_time,
    )
    message = receipt.message
    if repeated:
        before = f"An erasure of this name finished at {_time(receipt.completion_time)}, and nothing was done now"
        message = f"{before}. Its receipt says: {message}"
    return status, Verdict("True" if receipt.phase == "Completed" else "False", receipt.reason, message)
