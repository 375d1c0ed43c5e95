"""The counts behind the metrics that are counters.

A Job's result comes from a tenant's pod. So its words become labels only if they are known.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from learnpolicy.fact import FORGOTTEN, REPLACED
from learnpolicy_operator.api.result import PodReports, Result
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.workload import Key

EVICTION_REASONS = ("cap", "idle", "age")
POD_EVICTION_REASONS = (*EVICTION_REASONS, REPLACED, FORGOTTEN)


def by_known(counts: Mapping[str, int], known: Collection[str]) -> Counter[str]:
    total: Counter[str] = Counter()
    for name, count in counts.items():
        total[name if name in known else "other"] += count
    return total


@dataclass(frozen=True)
class Work:
    """What the Jobs that this process has collected did. A Job is collected once, so a restart starts from zero."""

    shipped: int = 0
    purged: int = 0
    evicted: Counter[str] = field(default_factory=Counter)

    def plus(self, result: Result) -> "Work":
        return Work(
            self.shipped + result.shipped,
            self.purged + result.purged,
            self.evicted + by_known(result.evicted, EVICTION_REASONS),
        )


class Tally(dict[Key, Work]):
    """By workload, and for sweeps by cluster policy. A key is here for as long as it has series in the metrics."""

    def count(self, key: Key, run: LaunchedJob) -> None:
        """A request's Job counts only if its workload has series."""
        if run.result and not run.result.dry_run and (key in self or run.purpose.action in ("prune", "sweep")):
            self[key] = self.get(key, Work()).plus(run.result)


def pod_totals(history: Sequence[LaunchedJob], volumes: Collection[str]) -> list[PodReports] | None:
    """The pods' running totals, from each volume. None until every present volume has had a prune.

    Prometheus takes a sum that falls for a reset, and then counts all of it again. So a Job that brought no totals
    leaves those of the one before, and a volume that is gone still counts.
    """
    results = [(run.purpose.volume, run.result.reports) for run in history if run.result]
    if not results or set(volumes) - {volume for volume, _ in results}:
        return None
    return list({volume: reports for volume, reports in results if _has_totals(reports)}.values())


def _has_totals(of: PodReports) -> bool:
    return any((of.evicted, of.flushes, of.flush_tokens, of.facts_refused, of.recalls, of.turns_given_up))
