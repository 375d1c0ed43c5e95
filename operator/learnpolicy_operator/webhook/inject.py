"""Decides what to add to a pod, as a JSON patch. A pod that has it all gets an empty one."""

import asyncio
import copy
from collections.abc import Iterator

from learnpolicy_operator.api.kinds import POLICY_ANNOTATION, ROLE_LABEL
from learnpolicy_operator.cluster import injection
from learnpolicy_operator.cluster.coverage.catalog import Catalog
from learnpolicy_operator.cluster.coverage.subject import policy_file
from learnpolicy_operator.cluster.injection import LIBRARY_VOLUME, POLICY_FILE, POLICY_VOLUME, SITE
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import CLAIMS, Json, Kube
from learnpolicy_operator.cluster.objects.job import claims_to_be_ours
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS, whole_of, workload_of
from learnpolicy_operator.cluster.objects.workload import Key, agent_containers
from learnpolicy_operator.resolve import Effective
from learnpolicy_operator.webhook import lending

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
    if not catalog.may_cover(key, labels):
        return None
    # Read live: a Job's first pod comes too soon after the Job for a watch.
    owner = await asyncio.to_thread(kube.get, WORKLOAD_KINDS[key.kind].resource, namespace, key.name)
    if owner and claims_to_be_ours(owner):
        return None
    return (whole_of(owner) if owner else None) or key


async def admit(catalog: Catalog, kube: Kube, namespace: str, pod: Json) -> list[Json]:
    key = await _workload(catalog, kube, namespace, pod)
    if key is None or pod["spec"].get("os", {}).get("name") == "windows":
        return []
    # Finding a conflict over a data directory needs every workload and claim, which the webhook does not watch. So it
    # reads the conflict from the policy's status.
    barred = [policy.uid for policy in catalog.policies.group(key) if policy.reports_directory_conflict]
    labels = pod["metadata"].get("labels") or {}
    # Likewise it knows only the holds of policies that exist. The controller gives the pod the others a moment later,
    # and until then their markers on the volume stop the library from destroying.
    coverage = catalog.coverage(key, catalog.selecting(key, labels), barred, catalog.protection(key, labels))
    lane = None if catalog.rollouts.block(key) else coverage.enforced
    loan = lending.loan_for(catalog, key, lane, pod)
    if not (lane or loan):
        return []
    changed = copy.deepcopy({part: pod[part] for part in ("metadata", "spec")})
    lent = lending.mount(changed["spec"], loan) if loan and await _exists(kube, namespace, loan.claim) else []
    if lane:
        _inject(changed, lane.effective, catalog.installation, lent)
    return list(_patch(pod, changed))


async def _exists(kube: Kube, namespace: str, claim: str) -> bool:
    """A pod with a claim that does not exist would never start."""
    found = await asyncio.to_thread(kube.get, CLAIMS, namespace, claim)
    return bool(found and "deletionTimestamp" not in found["metadata"])


def _inject(pod: Json, effective: Effective, installation: Installation, lent: list[Json]) -> None:
    metadata, spec = pod["metadata"], pod["spec"]
    agents, _ = agent_containers(pod, effective)
    if not agents:
        return
    annotations = metadata.get("annotations") or {}
    evictable = dict.fromkeys([*filter(None, annotations.get(_EVICTABLE, "").split(",")), LIBRARY_VOLUME])
    ours = {POLICY_ANNOTATION: policy_file(effective, agents), _EVICTABLE: ",".join(evictable)}
    metadata["annotations"] = annotations | ours
    # An existing value is kept, since a selector may depend on it. The controller watches the pod whatever the value.
    metadata["labels"] = {ROLE_LABEL: "agent"} | (metadata.get("labels") or {})
    spec["volumes"] = _with(spec.get("volumes"), _VOLUMES)

    present = {container["name"]: container for container in spec.get("initContainers") or ()}
    wanted = [injection.installer(installation, spec, agents[0]), *map(injection.probe, agents)]
    if lent:
        wanted.append(injection.preparer(agents[0], lent[0]["name"], sorted({mount["subPath"] for mount in lent})))
    # Init containers that the pod already has are kept. A probe rebuilt on a second admission would record the
    # variables that we injected as the container's own.
    missing = [new for new in wanted if present.get(new["name"], {}).get("command") != new["command"]]
    spec["initContainers"] = _with(spec.get("initContainers"), missing)

    flush = injection.flush_variables(effective.flush)
    for agent in agents:
        agent["env"] = _with(agent.get("env"), _variables(agent, flush))
        agent["volumeMounts"] = _with(agent.get("volumeMounts"), _MOUNTS)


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
    """Merge by name. An addition replaces its namesake in place, since the order of variables matters, or goes last."""
    by_name = {addition["name"]: addition for addition in additions}
    names = {item["name"] for item in items or ()}
    kept = [by_name.get(item["name"], item) for item in items or ()]
    return kept + [addition for addition in additions if addition["name"] not in names]


def _patch(pod: Json, changed: Json) -> Iterator[Json]:
    parts = [(f"/{part}", pod[part], changed[part]) for part in ("metadata", "spec")]
    containers = zip(pod["spec"]["containers"], changed["spec"]["containers"], strict=True)
    parts += [(f"/spec/containers/{index}", old, new) for index, (old, new) in enumerate(containers)]
    for path, old, new in parts:
        for field, value in new.items():
            if field != "containers" and old.get(field) != value:
                yield {"op": "add", "path": f"{path}/{field}", "value": value}
