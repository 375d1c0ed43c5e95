"""Prometheus metrics, made from the latest observations when they are asked for."""

from collections.abc import Callable, Iterator

from prometheus_client import Counter
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from learnpolicy_operator.cluster.run import summarize
from learnpolicy_operator.controller.context import Context

RECONCILE_ERRORS = Counter("learnpolicy_reconcile_errors", "Reconciles that failed and will be tried again.")

# Not "namespace", which Prometheus sets to that of the pod that it scrapes.
_LABELS = ["workload_namespace", "workload"]
_GAUGES = {
    "ready": "1 if Ready is True, 0 if it is False. Absent while it is Unknown.",
    "legal_hold": "1 under a legal hold.",
    "uninjected_pods": "Pods that lack the library.",
    "entries": "Entries in stores and memory after the last prune.",
    "unshipped_entries": "Archived entries that the last prune left on the volume, though there is a bucket.",
    "last_success_timestamp_seconds": "When every volume had last been pruned with no problem.",
    "next_prune_timestamp_seconds": "When the next prune is due.",
}


class Workloads(Collector):
    def __init__(self, context: Context, working: Callable[[], bool]) -> None:
        self._context = context
        self._working = working

    def collect(self) -> Iterator[Metric]:
        gauges = {
            name: GaugeMetricFamily(f"learnpolicy_{name}", text, labels=_LABELS) for name, text in _GAUGES.items()
        }
        evictions = CounterMetricFamily("learnpolicy_evictions", "Entries evicted.", labels=[*_LABELS, "by", "reason"])
        flushes = CounterMetricFamily("learnpolicy_flushes", "The pods' flushes.", labels=[*_LABELS, "outcome"])
        recalls = CounterMetricFamily("learnpolicy_recalls", "The pods' recalls.", labels=[*_LABELS, "outcome"])
        given_up = CounterMetricFamily("learnpolicy_turns_given_up", "Messages never flushed.", labels=_LABELS)
        # Copied in one step each, since the worker thread goes on changing them.
        for key, (seen, *_) in self._context.observations.copy().items():
            effective, summary, labels = seen.lane.effective, summarize(seen.runs), [key.namespace, key.slug]
            if effective.audit:
                continue
            values = {
                "ready": {"True": 1, "False": 0}.get(seen.ready.status),
                "legal_hold": int(bool(effective.holds)),
                "uninjected_pods": seen.pods - seen.injected,
                "entries": summary.entries if summary else None,
                "unshipped_entries": summary.archived if summary and effective.s3 else None,
                "last_success_timestamp_seconds": seen.last_success.timestamp() if seen.last_success else None,
                "next_prune_timestamp_seconds": seen.next_prune.timestamp() if seen.next_prune else None,
            }
            for name, value in values.items():
                if value is not None:
                    gauges[name].add_metric(labels, value)
            by_jobs = dict(self._context.evicted_by_jobs.get(key, {}))
            for by, counts in (("job", by_jobs), ("pod", summary.evicted_by_pods if summary else {})):
                for reason, count in counts.items():
                    evictions.add_metric([*labels, by, reason], count)
            if summary:
                given_up.add_metric(labels, summary.turns_given_up)
                for family, outcomes in ((flushes, summary.flushes), (recalls, summary.recalls)):
                    for outcome, count in outcomes.items():
                        family.add_metric([*labels, outcome], count)
        running = GaugeMetricFamily("learnpolicy_controller_ready", "1 while it reconciles.", int(self._working()))
        yield from (*gauges.values(), evictions, flushes, recalls, given_up, running)
