"""What Prometheus would read from the controller that runs in memory."""

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from learnpolicy_operator.controller.metrics import RECONCILE_ERRORS, Metrics


def page(cluster) -> str:
    registry = CollectorRegistry()
    worker = cluster.worker
    registry.register(Metrics(worker.world, worker.board, worker.tally, lambda: worker.ready))
    registry.register(RECONCILE_ERRORS)
    return generate_latest(registry).decode()


def samples(cluster) -> list:
    return [sample for family in text_string_to_metric_families(page(cluster)) for sample in family.samples]


def metric(cluster, name, **labels) -> float | None:
    """The sum of the series that have these labels, or None if there is none."""
    found = [
        s.value for s in samples(cluster) if s.name == f"learnpolicy_{name}" and labels.items() <= s.labels.items()
    ]
    return sum(found) if found else None
