"""Tells the agents among the workloads that no policy is enforced on."""

from typing import Literal

from learnpolicy_operator.cluster.coverage.catalog import Catalog, Coverage
from learnpolicy_operator.cluster.mirrors.workloads import Workloads
from learnpolicy_operator.cluster.objects.workload import Key

Gap = Literal["Audit", "NotInForce", "NoLongerCovered", "NoPolicy"]
EXPLANATIONS: dict[Gap, str] = {
    "Audit": "Its policy is in Audit mode, and enforces nothing.",
    "NotInForce": "Its LearnPolicy is in conflict with another, or its namespace is excluded.",
    "NoLongerCovered": "It was covered until recently: its pods still have the library, and no policy matches it.",
    "NoPolicy": "Its spec mentions PraisonAI, and no policy matches it.",
}


def gap(catalog: Catalog, workloads: Workloads, key: Key, coverage: Coverage) -> Gap | None:
    """None if the workload is covered, or if nothing suggests that it runs an agent."""
    if coverage.enforced:
        return None
    if coverage.audits:
        return "Audit"
    if catalog.policies.group(key):
        return "NotInForce"
    if any(pod.injected for pod in workloads.watched_pods(key)):
        return "NoLongerCovered"
    workload = workloads.get(key)
    return "NoPolicy" if workload and "praison" in workload.template_text.lower() else None
