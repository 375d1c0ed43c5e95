"""Builds Jobs. Nothing here calls the API."""

import re
from collections.abc import Iterable, Sequence
from posixpath import normpath

from learnpolicy_operator.api.databases import DatabaseSource
from learnpolicy_operator.api.kinds import ROLE_LABEL, RUN_ANNOTATION
from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import CREDENTIAL_VARIABLES, TASK_VARIABLE, RequestOrders, Task, earlier_variable
from learnpolicy_operator.cluster import injection
from learnpolicy_operator.cluster.coverage.storage import Volume
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.injection import LIBRARY_VOLUME, RESTRICTED
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import Json
from learnpolicy_operator.cluster.objects.job import Purpose, TaskAction
from learnpolicy_operator.cluster.objects.pod import FileOwner, Pod
from learnpolicy_operator.cluster.objects.workload import digest
from learnpolicy_operator.resolve import Effective

CONTAINER = "learnpolicy"
MOUNT = "/volume"
RETRIES = 2
MAX_UNLISTED = 8
CHECK_SECONDS = 600

# A mesh's sidecar would never end, and so neither would the Job.
_NO_MESH = {"sidecar.istio.io/inject": "false", "kuma.io/sidecar-injection": "disabled"}
_NO_MESH_ANNOTATIONS = {"linkerd.io/inject": "disabled", "consul.hashicorp.com/connect-inject": "false"}


def job(purpose: Purpose, owners: Sequence[Json], pod: Json, deadline: int, retries: int = RETRIES) -> Json:
    """The name follows from the purpose, so a controller that forgot a Job cannot make a second."""
    stem = re.sub("[^a-z0-9]+", "-", (purpose.workload.name if purpose.workload else owners[0]["name"])[:36])
    uids = sorted(owner["uid"] for owner in owners)
    suffix = digest(uids, purpose.workload, purpose.volume, purpose.lane, purpose.sequence)
    return {
        "metadata": {
            "name": f"{stem.strip('-')}-{purpose.action}-{suffix}",
            "labels": {ROLE_LABEL: "job"},
            "annotations": {RUN_ANNOTATION: purpose.model_dump_json(exclude_defaults=True)},
            "ownerReferences": list(owners),
        },
        "spec": {
            "backoffLimit": retries,
            "activeDeadlineSeconds": deadline,
            "podReplacementPolicy": "Failed",
            "template": pod_template(pod),
        },
    }


def pod_template(spec: Json) -> Json:
    return {
        "metadata": {"labels": {ROLE_LABEL: "job"} | _NO_MESH, "annotations": _NO_MESH_ANNOTATIONS},
        "spec": {"enableServiceLinks": False}
        | spec
        | {"restartPolicy": "Never", "automountServiceAccountToken": False},
    }


def placement(subject: Subject, pods: Iterable[Pod], node: str | None = None) -> Json:
    """Where the agent may run and what it may pull. Pods have their ServiceAccount's pull secrets too."""
    spec = subject.template["spec"]
    placed = {name: spec[name] for name in ("tolerations", "nodeSelector", "runtimeClassName") if name in spec}
    secrets = [secret["name"] for secret in spec.get("imagePullSecrets") or () if "name" in secret]
    if names := dict.fromkeys([*secrets, *(name for pod in pods for name in pod.pull_secrets)]):
        placed["imagePullSecrets"] = [{"name": name} for name in names]
    if node:
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
        required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
        placed["affinity"] = {"nodeAffinity": required}
        placed.pop("nodeSelector", None)
        # A cordoned node still holds the volume.
        cordon = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists", "effect": "NoSchedule"}
        placed["tolerations"] = [*placed.get("tolerations", ()), cordon]
    elif affinity := (spec.get("affinity") or {}).get("nodeAffinity"):
        placed["affinity"] = {"nodeAffinity": affinity}
    return placed


def check_pod(installation: Installation, subject: Subject, pods: Iterable[Pod]) -> Json:
    """Runs our init containers as the workload's pods would, with none of its volumes or Secrets."""
    spec, resources = subject.template["spec"], {"resources": _resources(installation, subject.effective)}
    bare = [{key: value for key, value in c.items() if key not in ("env", "envFrom")} for c in subject.containers]
    return (
        placement(subject, pods)
        | {name: spec[name] for name in ("securityContext", "serviceAccountName", "hostUsers") if name in spec}
        | {
            "initContainers": [injection.installer(installation, spec, bare[0]) | resources],
            "containers": [injection.probe(container) | resources for container in bare],
            "volumes": [{"name": LIBRARY_VOLUME, "emptyDir": {}}],
        }
    )


def task_on(subject: Subject, volume: Volume, action: TaskAction, request: RequestOrders | None = None) -> Task:
    task = subject.effective.task(
        action,
        subject.origin.model_copy(update={"volume": volume.name}),
        paths=[normpath(f"{MOUNT}/{path}") for path in volume.paths],
        store_paths=[normpath(f"{MOUNT}/{path}") for path in volume.store_paths],
        request=request,
    )
    storage = subject.storage
    return task.model_copy(
        update={
            "earlier": subject.earlier,
            "volume_retired": volume.retired,
            "claim_uid": volume.claim.uid if volume.claim else None,
            "databases": [_seen_from(subject, volume, name, source) for name, source in storage.databases.sources],
            "tends_databases": volume in storage.volumes[:1],
            "agent_prefixes": storage.databases.prefixes,
            "out_of_reach": storage.databases.unlisted[:MAX_UNLISTED],
        }
    )


def _seen_from(subject: Subject, volume: Volume, name: str, source: DatabaseSource) -> DatabaseSource:
    """The URL may be a SQLite file's path, which only the Job gets to see."""
    container = next((each for each in subject.containers if each["name"] == name), {})
    mounts: dict[str, str | None] = {mount["mountPath"]: None for mount in container.get("volumeMounts") or ()}
    for each in (*subject.storage.volumes, volume):
        mounts |= {
            path: normpath(f"{MOUNT}/{inside}") if each is volume else ""
            for user, path, inside in each.mounts
            if user == name
        }
    return source.model_copy(update={"mounts": mounts, "working_directory": container.get("workingDir")})


def volume_pod(
    installation: Installation, subject: Subject, volume: Volume, identity: FileOwner | None, task: Task
) -> Json:
    """Has the agent's user and groups. It never has an fsGroup, which would make the kubelet change the files."""
    pod = bucket_pod(installation, subject.effective, task, identity)
    (container,), databases = pod["containers"], subject.storage.databases
    container["env"] += databases.env
    if env_from := databases.env_from + databases.other_env_from * (task.action == "erase"):
        container["envFrom"] = env_from
    pod["enableServiceLinks"] = databases.service_links
    if volume.claim is None or identity is None:
        return pod
    theirs = subject.security_of(volume)
    if "seLinuxOptions" in theirs:
        pod["securityContext"]["seLinuxOptions"] = theirs["seLinuxOptions"]
    if identity.user == 0 and "ALL" not in (theirs.get("capabilities") or {}).get("drop", ()):
        powers = {"drop": ["ALL"], "add": ["CHOWN", "DAC_OVERRIDE", "FOWNER"]}
        container["securityContext"] = RESTRICTED | {"capabilities": powers}
    mount = {"name": "volume", "mountPath": MOUNT, "subPath": volume.sub_path, "readOnly": task.dry_run}
    container["volumeMounts"].append(mount)
    pod["volumes"].append({"name": "volume", "persistentVolumeClaim": {"claimName": volume.claim.name}})
    return pod


def bucket_pod(installation: Installation, effective: Effective, task: Task, identity: FileOwner | None = None) -> Json:
    # The kubelet would expand $(NAME) in a user's text, perhaps to a credential.
    env: list[Json] = [
        {"name": TASK_VARIABLE, "value": task.model_dump_json(exclude_none=True).replace("$", r"\u0024")}
    ]
    volumes: list[Json] = [{"name": "tmp", "emptyDir": {}}]
    accesses = [_access(task.s3)] if task.s3 else []
    for variables, trust in accesses + [_access(each.s3, number) for number, each in enumerate(task.earlier)]:
        env += variables
        volumes += trust
    if not effective.settings.prune.service_account_name:
        # Otherwise whoever may write a policy could borrow the node's own cloud identity.
        env.append({"name": "AWS_EC2_METADATA_DISABLED", "value": "true"})
    container = {
        "name": CONTAINER,
        "image": installation.image,
        "imagePullPolicy": installation.pull_policy,
        "command": ["python", "-m", "learnpolicy_operator.job"],
        "env": env,
        "volumeMounts": [{"name": volume["name"], "mountPath": f"/{volume['name']}"} for volume in volumes],
        "resources": _resources(installation, effective),
        "securityContext": RESTRICTED,
    }
    return {
        "containers": [container],
        "volumes": volumes,
        "serviceAccountName": effective.settings.prune.service_account_name or "default",
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}} | _run_as(identity),
    }


def _run_as(identity: FileOwner | None) -> Json:
    """With no volume any user will do: the image's, or the one that OpenShift assigns, which refuses any other."""
    if identity is None:
        return {"runAsNonRoot": True}
    return {
        "runAsUser": identity.user,
        "runAsGroup": identity.group,
        "supplementalGroups": sorted(set(identity.groups) - {identity.group}),
        "runAsNonRoot": identity.user != 0,
    }


def _access(s3: S3, earlier: int | None = None) -> tuple[list[Json], list[Json]]:
    """The variables and volumes with which a Job reaches a bucket. It also starts without them, and says so."""
    stem, trust = ("", "trust") if earlier is None else (earlier_variable(earlier, ""), f"trust-{earlier}")
    env: list[Json] = []
    for name in CREDENTIAL_VARIABLES if s3.secret_name else ():
        key = {"name": s3.secret_name, "key": name, "optional": True}
        env.append({"name": stem + name, "valueFrom": {"secretKeyRef": key}})
    if not (bundle := s3.ca_bundle):
        return env, []
    source: Json = {"name": bundle.config_map_name, "items": [{"key": bundle.key or "ca.crt", "path": "ca.crt"}]}
    env.append({"name": f"{stem}AWS_CA_BUNDLE", "value": f"/{trust}/ca.crt"})
    return env, [{"name": trust, "configMap": source | {"optional": True}}]


def _resources(installation: Installation, effective: Effective) -> Json:
    return effective.resources.wire() if effective.resources else installation.jobs.resources
