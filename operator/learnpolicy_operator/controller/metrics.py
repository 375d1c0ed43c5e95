"""Prometheus metrics, made from the latest observations when they are asked for, so that they go with their object.

This runs beside the worker thread, so each collection that the worker changes is first copied in one step.
"""

from collections import Counter as Counts
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import get_args

from prometheus_client import Counter
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from learnpolicy.flush.result import Reason
from learnpolicy_operator.api.request import DEFAULT_DEADLINE
from learnpolicy_operator.api.result import REFUSAL_REASONS, TOKEN_DIRECTIONS
from learnpolicy_operator.cluster.mirrors.requests import Requests
from learnpolicy_operator.cluster.objects.job import add_counts
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.loop.observation import Board, Observation
from learnpolicy_operator.controller.loop.tally import EVICTION_REASONS, POD_EVICTION_REASONS, Tally, Work, by_known
from learnpolicy_operator.verdicts import is_backlog_overdue, is_failing

RECONCILE_ERRORS = Counter("learnpolicy_reconcile_errors", "Reconciles that failed and will be tried again.")

_DAY = 86400
_RECALLS = ("recalled", "empty", "withheld", "failed")
# Not "namespace", which Prometheus sets to that of the pod that it scrapes.
_WORKLOAD = ("workload_namespace", "workload")
# No erasure's name, which may hold the user id, and which would make a series for each request.
_ERASURES = ("kind", "workload_namespace", "phase")
_METRICS = {
    "ready": (_WORKLOAD, "1 if Ready is True, 0 if it is False. Absent while it is Unknown."),
    "legal_hold": (_WORKLOAD, "1 under a legal hold."),
    "uninjected_pods": (_WORKLOAD, "Pods that lack the library."),
    "entries": (_WORKLOAD, "Entries in stores and memory after the last prune."),
    "waiting_messages": (_WORKLOAD, "Messages that waited on the volumes to be flushed, at the last prune."),
    "oldest_waiting_message_age_seconds": (_WORKLOAD, "How long the oldest of them had waited then. 0 with none."),
    "backlog_overdue": (_WORKLOAD, "1 if that is over ten times flush.idleSeconds and an hour."),
    "flush_failing": (_WORKLOAD, "1 while Flushing is False, unless the flush is turned off."),
    "unshipped_entries": (_WORKLOAD, "Archived entries that the last prune left on the volume, despite a bucket."),
    "last_success_timestamp_seconds": (_WORKLOAD, "When every volume had last been pruned with no problem."),
    "next_prune_timestamp_seconds": (_WORKLOAD, "When the next prune is due."),
    "prune_owed_since_timestamp_seconds": (_WORKLOAD, "When the prune that has yet to succeed became due."),
    "prune_overdue": (_WORKLOAD, "1 while a prune has not succeeded in time, or none can be scheduled."),
    "oldest_entry_timestamp_seconds": (_WORKLOAD, "When the oldest entry that the last prune left was created."),
    "max_age_seconds": (_WORKLOAD, "maxAgeDays, where it is set."),
    "oldest_archived_timestamp_seconds": (_WORKLOAD, "When the oldest entry left in the archive was evicted."),
    "purge_after_seconds": (_WORKLOAD, "archive.purgeAfterDays, where it is set."),
    "evictions_total": ((*_WORKLOAD, "by", "reason"), "Entries evicted."),
    "shipped_total": (_WORKLOAD, "Entries moved to the bucket."),
    "purged_total": (_WORKLOAD, "Archived entries destroyed."),
    "flushes_total": ((*_WORKLOAD, "outcome"), "The pods' flushes."),
    "flush_tokens_total": ((*_WORKLOAD, "direction"), "Tokens that the pods' flushes have used."),
    "facts_refused_total": ((*_WORKLOAD, "reason"), "What the pods' flushes have refused of their model's replies."),
    "recalls_total": ((*_WORKLOAD, "outcome"), "The pods' recalls."),
    "turns_given_up_total": (_WORKLOAD, "Messages never flushed."),
    "swept_total": (("policy",), "Archived entries destroyed by a cluster policy's sweeps of the bucket."),
    "sweep_overdue": (("policy",), "1 while a cluster policy's sweep of the bucket has not succeeded in time."),
    "uncovered_pods": (("policy",), "Pods that a cluster policy selects and cannot cover."),
    "uncovered_workloads": (("workload_namespace", "reason"), "Agents that no policy is enforced on."),
    "erasures": (_ERASURES, "Erasures that exist."),
    "erasure_deadline_timestamp_seconds": (_ERASURES, "The earliest deadline of those that are not Completed."),
    "erasure_workloads": (("state",), "The workloads of the ClusterLearnErasures that have not finished."),
    "controller_ready": ((), "1 while it reconciles."),
}
_Sample = tuple[str, tuple[str, ...], float | None]
"""A metric, its labels, and its value if it has one."""


class Metrics(Collector):
    def __init__(self, world: World, board: Board, tally: Tally, working: Callable[[], bool]) -> None:
        self._world, self._board, self._tally = world, board, tally
        self._working = working

    def collect(self) -> Iterator[Metric]:
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                f"learnpolicy_{name}", text, labels=labels
            )
            for name, (labels, text) in _METRICS.items()
        }
        for name, labels, value in self._samples():
            if value is not None:
                families[name].add_metric(labels, value)
        yield from families.values()

    def _samples(self) -> Iterator[_Sample]:
        world, board, tally = self._world, self._board, self._tally
        # First, so that a 1 is never beside what was read before the controller knew the cluster.
        yield "controller_ready", (), int(self._working())
        for key, (seen, *_) in board.observations.copy().items():
            if not seen.lane.effective.audit:
                labels = (key.namespace, key.slug)
                yield from ((name, labels, value) for name, value in _gauges(seen).items())
                yield "prune_owed_since_timestamp_seconds", labels, _seconds(board.behind.get(key))
                yield from _counters(labels, seen, tally.get(key, Work()))
        for policy in world.catalog.cluster_policies:
            census = board.censuses.get(policy.name)
            yield "uncovered_pods", (policy.name,), len(census.pods) if census else None
            swept = [each["reason"] for each in policy.status.get("conditions", ()) if each["type"] == "Swept"]
            yield "sweep_overdue", (policy.name,), int("Overdue" in swept) if swept else None
            yield "swept_total", (policy.name,), tally.get(Key("", policy.kind, policy.name), Work()).purged
        gaps = Counts((key.namespace, gap) for key, gap in board.gaps.copy().items())
        yield from (("uncovered_workloads", place, count) for place, count in gaps.items())
        yield from _erasures(world.requests)


def _seconds(time: datetime | None) -> float | None:
    return time.timestamp() if time else None


def _gauges(seen: Observation) -> dict[str, float | None]:
    effective, pruned, flushing = seen.lane.effective, seen.conditions.get("Pruned"), seen.conditions.get("Flushing")
    settings, results = effective.settings, [run.result for run in seen.runs if run.result]

    def earliest(times: Iterator[datetime | None]) -> float | None:
        return min((seconds for seconds in map(_seconds, times) if seconds is not None), default=None)

    return {
        "ready": {"True": 1, "False": 0}.get(seen.ready.status),
        "legal_hold": int(bool(effective.holds)),
        "uninjected_pods": seen.pods - seen.injected,
        "entries": sum(r.entries for r in results) if results else None,
        "waiting_messages": sum(r.waiting_messages for r in results) if results else None,
        "oldest_waiting_message_age_seconds": max((r.oldest_waiting_seconds for r in results), default=None),
        "backlog_overdue": int(is_backlog_overdue(settings.flush, results)) if results else None,
        "flush_failing": int(is_failing(flushing.status, flushing.reason)) if flushing else None,
        "unshipped_entries": sum(r.archived for r in results) if results and effective.s3 else None,
        "last_success_timestamp_seconds": _seconds(seen.last_success),
        "next_prune_timestamp_seconds": _seconds(seen.next_prune),
        # With no Pruned condition, the policy is invalid or the reconcile fails, and so no Job is started.
        "prune_overdue": int(pruned is None or pruned.reason in ("Overdue", "InvalidSchedule")),
        "oldest_entry_timestamp_seconds": earliest(result.oldest_entry for result in results),
        "max_age_seconds": settings.max_age_days * _DAY or None,
        "oldest_archived_timestamp_seconds": earliest(result.oldest_archived for result in results),
        "purge_after_seconds": settings.archive.purge_after_days * _DAY or None,
    }


def _counters(labels: tuple[str, ...], seen: Observation, work: Work) -> Iterator[_Sample]:
    # From zero, since Prometheus sees no increase in a series that begins with its first count.
    yield "shipped_total", labels, work.shipped
    yield "purged_total", labels, work.purged
    for reason in dict.fromkeys([*EVICTION_REASONS, *work.evicted]):
        yield "evictions_total", (*labels, "job", reason), work.evicted[reason]
    if (totals := seen.pod_totals) is None:
        return
    yield "turns_given_up_total", labels, sum(each.turns_given_up for each in totals)
    for name, more, counts, known in (
        ("evictions_total", ("pod",), [each.evicted for each in totals], POD_EVICTION_REASONS),
        ("flushes_total", (), [each.flushes for each in totals], get_args(Reason)),
        ("flush_tokens_total", (), [each.flush_tokens for each in totals], TOKEN_DIRECTIONS),
        ("facts_refused_total", (), [each.facts_refused for each in totals], REFUSAL_REASONS),
        ("recalls_total", (), [each.recalls for each in totals], _RECALLS),
    ):
        for word, count in by_known(add_counts(counts), known).items():
            yield name, (*labels, *more, word), count


def _erasures(requests: Requests) -> Iterator[_Sample]:
    deadlines = dict[tuple[str, ...], list[datetime]]()
    wide = list(requests.cluster_erasures)
    due = [(each.kind, each.namespace, each.status, each.created + DEFAULT_DEADLINE) for each in requests.erasures]
    due += [(each.kind, "", each.status, each.deadline) for each in wide]
    for kind, namespace, status, deadline in due:
        deadlines.setdefault((kind, namespace, status.get("phase", "Waiting")), []).append(deadline)
    for group, times in deadlines.items():
        yield "erasures", group, len(times)
        yield "erasure_deadline_timestamp_seconds", group, None if group[-1] == "Completed" else _seconds(min(times))
    counts = [each.status.get("workloads", {}) for each in wide if not each.finished]
    for state in ("completed", "partial", "waiting", "held"):
        yield "erasure_workloads", (state,), sum(count.get(state, 0) for count in counts)
