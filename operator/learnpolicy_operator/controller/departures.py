"""Notes what a deleted namespace or claim leaves behind, before the ledger forgets it."""

from collections import defaultdict
from typing import NamedTuple

from learnpolicy_operator.cluster import departed
from learnpolicy_operator.cluster.client import Resource
from learnpolicy_operator.controller.context import Context

_VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes")


class Retained(NamedTuple):
    """A PersistentVolume that keeps its data without a claim, and that no covered workload's Job can mount."""

    name: str
    uid: str
    covered_in: str | None
    """The namespace of its last claim, if the ledger still has that claim."""


def retained(context: Context) -> list[Retained]:
    world, found = context.world, []
    covered = {
        (namespace, volume.claim)
        for namespace, past in world.ledger.past.root.items()
        for used in past.workloads.values()
        for volume in used.volumes.values()
    }
    for body in context.kube.each(_VOLUMES, None):
        spec, phase = body["spec"], body.get("status", {}).get("phase")
        reference = spec.get("claimRef") or {}
        namespace, name = reference.get("namespace"), reference.get("name", "")
        claim, is_covered = world.claims.get(namespace, name), (namespace, name) in covered
        is_reached = is_covered and claim and not claim.deleting and reference.get("uid", claim.uid) == claim.uid
        if not is_reached and (spec.get("persistentVolumeReclaimPolicy") == "Retain" or phase == "Failed"):
            found.append(Retained(body["metadata"]["name"], body["metadata"]["uid"], namespace if is_covered else None))
    return found


def note(context: Context) -> None:
    world, kube, home = context.world, context.kube, context.installation.namespace
    volumes, by_namespace = retained(context), defaultdict(list)
    for volume in volumes:
        if volume.covered_in:
            by_namespace[volume.covered_in].append(volume.uid)
    existing = {volume.uid for volume in volumes}
    for name, uids in by_namespace.items():
        departed.note_retained(kube, home, name, uids, existing)
    for name, past in world.ledger.past.root.items():
        if name and world.namespaces.get(None, name) is None:
            departed.note(kube, home, name, past, context.last_labels.get(name))
    context.last_labels.clear()
