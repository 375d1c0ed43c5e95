"""Decides what to add to a pod, as a JSON patch. A pod that has it all gets an empty one."""

import asyncio
from collections.abc import Iterator
from typing import Any

from learnpolicy_operator.api.kinds import POLICY_ANNOTATION, ROLE_LABEL
from learnpolicy_operator.cluster import injection
from learnpolicy_operator.cluster.catalog import Catalog
from learnpolicy_operator.cluster.client import CLAIMS, Json, Kube
from learnpolicy_operator.cluster.injection import LENT_VOLUME, LIBRARY_VOLUME, POLICY_FILE, POLICY_VOLUME, SITE
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kinds import WORKLOAD_KINDS, whole_of, workload_of
from learnpolicy_operator.cluster.storage import lent_mounts, with_mounts
from learnpolicy_operator.cluster.workload import Key, agent_containers, claim_names
from learnpolicy_operator.cluster.world import policy_file
from learnpolicy_operator.resolve import Effective

# Without this, our emptyDir would keep the cluster autoscaler from ever draining the pod's node.
_EVICTABLE = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
_POLICY_SOURCE = {"apiVersion": "v1", "fieldPath": f"metadata.annotations['{POLICY_ANNOTATION}']"}
# Spelled out with the API server's defaults, so that a second admission finds them equal.
_VOLUMES: list[Json] = [
    {"name": LIBRARY_VOLUME, "emptyDir": {}},
    {
        "name": POLICY_VOLUME,
        "downwardAPI": {"defaultMode": 0o644, "items": [{"path": "policy.json", "fieldRef": _POLICY_SOURCE}]},
    },
]
_MOUNTS: list[Json] = [
    {"name": name, "mountPath": f"/{name}", "readOnly": True} for name in (LIBRARY_VOLUME, POLICY_VOLUME)
]


async def _workload(catalog: Catalog, kube: Kube, namespace: str, pod: Json) -> Key | None:
    key, labels = workload_of(pod, namespace), pod["metadata"].get("labels") or {}
    if key is None or not WORKLOAD_KINDS[key.kind].may_be_part:
        return key
    if labels.get(ROLE_LABEL) == "job" or not catalog.may_cover(key, labels):
        return None
    # Read live: a Job's first pod comes too soon after the Job for a watch.
    owner = await asyncio.to_thread(kube.get, WORKLOAD_KINDS[key.kind].resource, namespace, key.name)
    return (whole_of(owner) if owner else None) or key


async def admit(catalog: Catalog, kube: Kube, namespace: str, pod: Json) -> list[Json]:
    key = await _workload(catalog, kube, namespace, pod)
    if key is None or catalog.ledger.block(key) or pod["spec"].get("os", {}).get("name") == "windows":
        return []
    # Telling a conflict over a directory takes every workload and claim, so the controller's word is taken.
    barred = [policy.uid for policy in catalog.policies.group(key) if policy.reports_directory_conflict]
    lane = catalog.coverage(key, pod["metadata"].get("labels") or {}, barred).enforced
    if lane is None:
        return []
    claim = lane.effective.settings.storage.claim_name
    # A pod with a claim that does not exist would never start.
    found = await asyncio.to_thread(kube.get, CLAIMS, namespace, claim) if claim else None
    usable = bool(found and "deletionTimestamp" not in found["metadata"])
    return list(inject(pod, lane.effective, catalog.installation, claim if usable else None))


def inject(pod: Json, effective: Effective, installation: Installation, claim: str | None = None) -> Iterator[Json]:
    metadata, spec = pod["metadata"], pod["spec"]
    agents, _ = agent_containers(pod, effective)
    if not agents:
        return
    annotations = metadata.get("annotations") or {}
    evictable = dict.fromkeys([*filter(None, annotations.get(_EVICTABLE, "").split(",")), LIBRARY_VOLUME])
    ours = {POLICY_ANNOTATION: policy_file(effective, agents), _EVICTABLE: ",".join(evictable)}
    yield from _set("/metadata", metadata, "annotations", annotations | ours)
    yield from _set("/metadata", metadata, "labels", (metadata.get("labels") or {}) | {ROLE_LABEL: "agent"})
    lent = {agent["name"]: lent_mounts(agent, claim_names(spec), effective) if claim else [] for agent in agents}
    sub_paths = sorted({mount["subPath"] for mounts in lent.values() for mount in mounts})
    volume = [{"name": LENT_VOLUME, "persistentVolumeClaim": {"claimName": claim}}] if sub_paths else []
    yield from _set("/spec", spec, "volumes", _with(spec.get("volumes"), _VOLUMES + volume))

    present = {container["name"]: container for container in spec.get("initContainers") or ()}
    wanted = [injection.installer(installation, spec, agents[0]), *map(injection.probe, agents)]
    wanted += [injection.preparer(agents[0], sub_paths)] if sub_paths else []
    # One that is there is kept: a probe made now would record our own variables as the originals.
    missing = [new for new in wanted if present.get(new["name"], {}).get("command") != new["command"]]
    yield from _set("/spec", spec, "initContainers", _with(spec.get("initContainers"), missing))

    flush = injection.flush_variables(effective.flush)
    for index, container in enumerate(spec["containers"]):
        if any(container is agent for agent in agents):
            path = f"/spec/containers/{index}"
            yield from _set(path, container, "env", _with(container.get("env"), _variables(container, flush)))
            mounts = with_mounts(container, lent[container["name"]])
            yield from _set(path, container, "volumeMounts", _with(mounts, _MOUNTS))


def _variables(container: Json, flush: dict[str, str]) -> list[Json]:
    theirs = {variable["name"]: variable.get("value", "") for variable in container.get("env") or ()}
    # Ours goes first, also after another webhook's, since only the first sitecustomize runs and ours chains.
    # A value that is not written here reaches the library through the probe.
    entries = [entry for entry in theirs.get("PYTHONPATH", "").split(":") if entry not in (SITE, "$(PYTHONPATH)")]
    values = {
        "PYTHONPATH": ":".join([SITE, *entries] if entries != [""] else [SITE]),
        "LEARNPOLICY_FILE": POLICY_FILE,
        "LEARNPOLICY_ORIGINAL_ENV": injection.original_env_directory(container["name"]),
        **flush,
    }
    if flush:
        values["LEARNPOLICY_INJECTED"] = ",".join(flush)
    return [{"name": name, "value": value} for name, value in values.items()]


def _with(items: list[Json] | None, additions: list[Json]) -> list[Json]:
    """Each addition takes the place of any item of its name, since the order of variables matters, or goes last."""
    by_name = {addition["name"]: addition for addition in additions}
    names = {item["name"] for item in items or ()}
    kept = [by_name.get(item["name"], item) for item in items or ()]
    return kept + [addition for addition in additions if addition["name"] not in names]


def _set(path: str, parent: Json, field: str, value: Any) -> Iterator[Json]:
    if parent.get(field) != value:
        yield {"op": "add", "path": f"{path}/{field}", "value": value}
