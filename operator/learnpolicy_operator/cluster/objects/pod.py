"""Agents' pods and Jobs' pods, as far as they matter here."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from learnpolicy_operator.api.kinds import POLICY_ANNOTATION, ROLE_LABEL
from learnpolicy_operator.cluster.injection import INSTALLER, POLICY_FILE, PREPARER, probe_name
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.kinds import workload_of
from learnpolicy_operator.cluster.objects.workload import Key, claim_names

_PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError")
_NORMAL_WAITS = ("ContainerCreating", "PodInitializing")


class Fault(NamedTuple):
    reason: str
    message: str


@dataclass(frozen=True)
class FileOwner:
    user: int
    group: int
    groups: tuple[int, ...] = ()

    @classmethod
    def parse(cls, probe_message: str) -> "FileOwner | None":
        try:
            user, group, *groups = map(int, probe_message.split())
        except ValueError:
            return None
        return cls(user, group, tuple(groups))


@dataclass(frozen=True)
class Pod:
    namespace: str
    name: str
    uid: str
    created: datetime
    workload: Key | None
    """For a CronJob's pod, its Job."""
    owner: str | None
    """The kind of its controller."""
    labels: dict[str, str]
    job_uid: str | None
    node: str | None
    phase: str
    terminating: bool
    claims: frozenset[str]
    lent: frozenset[tuple[str, str, str]]
    """Each mount of a lent claim: the claim, the container and the directory."""
    pull_secrets: tuple[str, ...]
    watched: bool
    policy_file: str | None
    injected: frozenset[str]
    """The containers that were given the library. It is read from the spec, which cannot be edited afterwards."""
    library_image: str | None
    messages: dict[str, str]
    """The termination message of each container that has ended."""
    installed: bool
    """Our init containers have succeeded."""
    has_run: bool
    """One of its own containers has started at some time, so its disks may hold data."""
    our_fault: Fault | None
    """Our init containers keep it from starting."""
    obstacle: Fault | None
    """Whatever keeps it from starting."""
    ending: str | None
    """How its first container ended."""

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    def identity(self, container: str) -> FileOwner | None:
        return FileOwner.parse(self.messages.get(probe_name(container), ""))

    @classmethod
    def parse(cls, body: Json) -> "Pod":
        metadata, spec, status = body["metadata"], body["spec"], body.get("status", {})
        inits = {container["name"]: container for container in spec.get("initContainers") or ()}
        injected = [c["name"] for c in spec["containers"] if probe_name(c["name"]) in inits and _reads_policy(c)]
        states = {s["name"]: s for s in status.get("initContainerStatuses", []) + status.get("containerStatuses", [])}
        ours = [
            states.get(name, {}) for name in (INSTALLER, PREPARER, *(probe_name(c["name"]) for c in spec["containers"]))
        ]
        ended = {name: s["state"]["terminated"] for name, s in states.items() if "terminated" in s.get("state", {})}
        first = ended.get(spec["containers"][0]["name"])
        owners = metadata.get("ownerReferences") or ()
        job_uid = next((owner["uid"] for owner in owners if owner["kind"] == "Job"), None)
        if _is_check(spec):
            ours.append(states.get(spec["containers"][0]["name"], {}))
        return cls(
            namespace=metadata["namespace"],
            name=metadata["name"],
            uid=metadata["uid"],
            created=datetime.fromisoformat(metadata["creationTimestamp"]),
            workload=workload_of(body, metadata["namespace"]),
            owner=next((owner["kind"] for owner in owners if owner.get("controller")), None),
            labels=metadata.get("labels", {}),
            job_uid=job_uid,
            node=spec.get("nodeName"),
            phase=status.get("phase", "Pending"),
            terminating="deletionTimestamp" in metadata,
            claims=frozenset(claim_names(spec).values()),
            lent=_lent(spec),
            pull_secrets=tuple(s["name"] for s in spec.get("imagePullSecrets") or () if "name" in s),
            watched=ROLE_LABEL in metadata.get("labels", {}),
            policy_file=metadata.get("annotations", {}).get(POLICY_ANNOTATION),
            injected=frozenset(injected if INSTALLER in inits else ()),
            library_image=inits.get(INSTALLER, {}).get("image"),
            messages={name: end.get("message", "") for name, end in ended.items() if name.startswith("learnpolicy")},
            installed=all(ended.get(n, {}).get("exitCode") == 0 for n in (INSTALLER, *map(probe_name, injected))),
            has_run=any(map(_has_run, status.get("containerStatuses", ()))),
            our_fault=next(filter(None, map(_our_fault, ours)), None),
            obstacle=_obstacle(status, states),
            ending=f"{first.get('reason', 'Error')} (exit code {first['exitCode']})" if first else None,
        )


def _lent(spec: Json) -> frozenset[tuple[str, str, str]]:
    """Told by their form: a claim that the pod had already is lent under the pod's own name for the volume."""
    claims = claim_names(spec)
    mounts = ((c["name"], mount) for c in spec["containers"] for mount in c.get("volumeMounts") or ())
    return frozenset(
        (claims[mount["name"]], name, mount["mountPath"])
        for name, mount in mounts
        if mount["name"] in claims and mount.get("subPath") == mount["mountPath"].lstrip("/")
    )


def _is_check(spec: Json) -> bool:
    """In a check Job's pod the probe is the main container. In an agent's own Job, that is not ours to answer for."""
    return bool(spec["containers"][0]["name"].startswith(probe_name("")))


def _reads_policy(container: Json) -> bool:
    return {"name": "LEARNPOLICY_FILE", "value": POLICY_FILE} in (container.get("env") or ())


def _has_run(container: Json) -> bool:
    started = container.get("state", {}).keys() - {"waiting"}
    return bool(started or container.get("lastState") or container.get("restartCount"))


def _our_fault(container: Json) -> Fault | None:
    state = container.get("state", {})
    waiting = state.get("waiting")
    end = state.get("terminated") or (container.get("lastState", {}).get("terminated") if waiting else None)
    # ContainerStatusUnknown is the kubelet losing track of it, as when the node restarts.
    if end and end["exitCode"] != 0 and end.get("reason") != "ContainerStatusUnknown":
        cause = end.get("message", "").strip()[:300] or end.get("reason", "")
        return Fault("InitContainerFailed", f"{container['name']} ended with exit code {end['exitCode']}: {cause}")
    # A probe waits only for the agent's own image or Secrets, which the agent would wait for as well.
    if waiting and container["name"] == INSTALLER and waiting.get("reason") not in _NORMAL_WAITS:
        return _waiting_fault(container, "InitContainerFailed")
    return None


def _waiting_fault(container: Json, otherwise: str) -> Fault:
    waiting = container["state"]["waiting"]
    if waiting.get("reason") in _PULL_FAILURES:
        # The kubelet's own words alternate between the failure and the back-off, and each change would be a write.
        return Fault("ImagePullFailed", f"image {container['image']} cannot be pulled")
    return Fault(otherwise, waiting.get("message") or waiting.get("reason", ""))


def _obstacle(status: Json, states: dict[str, Json]) -> Fault | None:
    for condition in status.get("conditions", ()):
        if condition["type"] == "PodScheduled" and condition["status"] == "False":
            return Fault("Unschedulable", condition.get("message", ""))
    for container in states.values():
        waiting = container.get("state", {}).get("waiting")
        if waiting and waiting.get("reason") not in _NORMAL_WAITS:
            return _waiting_fault(container, "JobCannotStart")
    return None
