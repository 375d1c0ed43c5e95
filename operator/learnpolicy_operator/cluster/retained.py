"""Finds the PersistentVolumes that have outlived their claims."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from learnpolicy_operator.cluster.departed import Departed
from learnpolicy_operator.cluster.kube.client import Kube, Resource
from learnpolicy_operator.cluster.world import World

ADVICE = "It has outlived its claim, so no Job can mount it; bind it to a covered workload, or wipe and delete it"
_VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes")


class RetainedVolume(NamedTuple):
    """A PersistentVolume that keeps its data without a claim, and that no covered workload's Job can mount."""

    name: str
    uid: str
    covered_in: str | None
    """The namespace of its last claim, if the ledger still has that claim."""


def volumes(kube: Kube, world: World) -> list[RetainedVolume]:
    found = []
    covered = {
        (namespace, volume.claim)
        for namespace, past in world.catalog.ledger.past.root.items()
        for used in past.workloads.values()
        for volume in used.volumes.values()
    }
    for body in kube.each(_VOLUMES, None):
        spec, phase = body["spec"], body.get("status", {}).get("phase")
        reference = spec.get("claimRef") or {}
        namespace, name = reference.get("namespace"), reference.get("name", "")
        claim, is_covered = world.workloads.claims.get(namespace, name), (namespace, name) in covered
        is_reached = is_covered and claim and not claim.deleting and reference.get("uid", claim.uid) == claim.uid
        if not is_reached and (spec.get("persistentVolumeReclaimPolicy") == "Retain" or phase == "Failed"):
            found.append(
                RetainedVolume(body["metadata"]["name"], body["metadata"]["uid"], namespace if is_covered else None)
            )
    return found


def once_covered(kube: Kube, world: World, departed: Mapping[str, Departed]) -> Iterator[tuple[str, str]]:
    """Those that a covered workload has used, each as the namespace of its last claim and its own name."""
    noted = {uid: namespace for namespace, past in departed.items() for uid in past.retained}
    for volume in volumes(kube, world):
        if namespace := volume.covered_in or noted.get(volume.uid):
            yield namespace, volume.name
