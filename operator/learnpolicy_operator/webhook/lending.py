"""Mounts `storage.claimName` in a pod. That does not depend on the library, which a pod may have to go without."""

from collections.abc import Mapping
from typing import NamedTuple

from learnpolicy_operator.cluster.coverage.catalog import Catalog, Lane
from learnpolicy_operator.cluster.coverage.storage import data_paths, mounts_at, with_mounts
from learnpolicy_operator.cluster.injection import LENT_VOLUME
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.workload import Key, agent_containers, claim_names


class Loan(NamedTuple):
    claim: str
    paths: Mapping[str, list[str]]
    """The data directories, by container."""


def loan_for(catalog: Catalog, key: Key, lane: Lane | None, pod: Json) -> Loan | None:
    """The claim to mount. If the policies in force name none, it is the one that earlier pods had, with their data.

    `lane` is None if the pod gets no library.
    """
    if lane and not any(policy.invalid for policy in lane.policies):
        claim, (agents, _) = lane.effective.settings.storage.claim_name, agent_containers(pod, lane.effective)
        if claim and agents:
            return Loan(claim, {agent["name"]: data_paths(agent, lane.effective) for agent in agents})
    policies = sorted(catalog.policies.group(key), key=lambda policy: policy.seniority)
    return next((Loan(policy.lent.claim_name, policy.lent.paths) for policy in policies if policy.lent), None)


def mount(spec: Json, loan: Loan) -> list[Json]:
    """Changes the pod's spec, and returns the mounts that the loan needs."""
    claims = claim_names(spec)
    # The kubelet mounts a claim once for a pod, and would wait for ever for a second volume of the same claim.
    volume = next((name for name, claim in claims.items() if claim == loan.claim), LENT_VOLUME)
    wanted = [(each, mounts_at(each, claims, loan.paths.get(each["name"], []))) for each in spec["containers"]]
    wanted = [(container, [m | {"name": volume} for m in mounts]) for container, mounts in wanted if mounts]
    if wanted and volume in claims:
        _make_writable(spec, volume)
    elif wanted:
        others = [each for each in spec.get("volumes") or () if each["name"] != volume]
        spec["volumes"] = [*others, {"name": volume, "persistentVolumeClaim": {"claimName": loan.claim}}]
    for container, mounts in wanted:
        container["volumeMounts"] = with_mounts(container, mounts)
    return [each for _, mounts in wanted for each in mounts]


def _make_writable(spec: Json, volume: str) -> None:
    """Make the volume writable for our mounts. The pod's existing mounts of it stay read-only."""
    (source,) = (each["persistentVolumeClaim"] for each in spec["volumes"] if each["name"] == volume)
    if source.get("readOnly"):
        source["readOnly"] = False
        for container in (*(spec.get("initContainers") or ()), *spec["containers"]):
            for own in container.get("volumeMounts") or ():
                if own["name"] == volume:
                    own["readOnly"] = True
