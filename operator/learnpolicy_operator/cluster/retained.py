"""Finds the PersistentVolumes that have outlived their claims."""

from collections.abc import Iterator

from learnpolicy_operator.cluster.coverage.storage import Claim
from learnpolicy_operator.cluster.kube.client import Json, Kube, Resource
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.mirrors.locations import Locations
from learnpolicy_operator.cluster.objects.location import Location

ADVICE = "It has outlived its claim, so no Job can mount it; bind it to a covered workload, or wipe and delete it"
VOLUMES = Resource("v1", "PersistentVolume", "persistentvolumes")


def has_lost_its_claim(location: Location, claims: Mirror[Claim]) -> bool:
    """Whether a Directory's claim has gone, or been replaced, since the controller last looked."""
    claim, known = claims.get(location.spec.namespace, location.spec.claim or ""), location.status.claim_uid
    return known is not None and known != (claim and claim.uid)


def volumes_of(kube: Kube, location: Location, locations: Locations, claims: Mirror[Claim]) -> list[str]:
    """For a Volume, or a Directory that has lost its claim: the volumes with its data that no Job can mount."""
    name, found = location.status.volume_name, []
    for body in kube.each(VOLUMES, None, fields=f"metadata.name={name}" if name else ""):
        is_ours = name or _claim_name(body) == (location.spec.namespace, location.spec.claim)
        policy, phase = body["spec"].get("persistentVolumeReclaimPolicy"), body.get("status", {}).get("phase")
        if is_ours and (policy == "Retain" or phase == "Failed") and not _is_reached(body, locations, claims):
            found.append(body["metadata"]["name"])
    return found


def everywhere(kube: Kube, locations: Locations, claims: Mirror[Claim]) -> Iterator[tuple[str, str]]:
    """Each as the namespace of its last claim, and its own name. No watch tells of them, so they are read afresh."""
    lost = [each for each in locations.of_type("Directory") if has_lost_its_claim(each, claims)]
    yield from dict.fromkeys(
        (location.spec.namespace, name)
        for location in (*locations.of_type("Volume"), *lost)
        for name in volumes_of(kube, location, locations, claims)
    )


def _claim_name(volume: Json) -> tuple[str, str]:
    reference = volume["spec"].get("claimRef") or {}
    return reference.get("namespace", ""), reference.get("name", "")


def _is_reached(volume: Json, locations: Locations, claims: Mirror[Claim]) -> bool:
    claim = claims.get(*_claim_name(volume))
    is_bound = claim and volume["spec"]["claimRef"].get("uid", claim.uid) == claim.uid
    return bool(is_bound and any(each.keeper for each in locations.on_claim(*_claim_name(volume))))
