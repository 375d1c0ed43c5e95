"""Pods and their admission, on the controller in memory."""

import asyncio
import copy

from learnpolicy_operator.webhook.inject import admit
from tests.support.controller import NAMESPACE

LABELS = {"governed": "yes"}
TEMPLATE = {
    "metadata": {"labels": LABELS},
    "spec": {
        "containers": [
            {
                "name": "agent",
                "image": "a",
                "workingDir": "/data",
                "volumeMounts": [{"name": "d", "mountPath": "/data"}],
            }
        ],
        "volumes": [{"name": "d", "persistentVolumeClaim": {"claimName": "data"}}],
        "securityContext": {"runAsUser": 1, "runAsGroup": 1},
    },
}


def owned_by(kind, name, group="batch"):
    owner = {"apiVersion": f"{group}/v1", "kind": kind, "name": name, "uid": name, "controller": True}
    return {"labels": LABELS, "ownerReferences": [owner]}


METADATA = owned_by("ReplicaSet", "support-1", "apps") | {"labels": {"pod-template-hash": "1"}}


def patch_for(cluster, metadata, spec=TEMPLATE["spec"]):
    pod = {"metadata": metadata, "spec": spec}
    return {
        s["path"]: s["value"] for s in asyncio.run(admit(cluster.worker.world.catalog, cluster.api, NAMESPACE, pod))
    }


def running(cluster, status=None, **deployment):
    cluster.deployment(replicas=1, **deployment)
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "support-1", "controller": True}
    metadata = {"labels": {"pod-template-hash": "1"}, "ownerReferences": [owner]}
    cluster.apply("Pod", "pod", metadata=metadata, spec={"containers": [{"name": "agent"}]}, status=status or {})


def restarted(cluster):
    cluster.run_jobs()
    return cluster.api.objects["Deployment", NAMESPACE, "support"]["metadata"]["generation"] > 1


def admitted(cluster, pod=None):
    template = cluster.api.all("Deployment")[0]["spec"]["template"]
    pod = copy.deepcopy(pod or {"metadata": METADATA, "spec": template["spec"]})
    for path, value in patch_for(cluster, pod["metadata"], pod["spec"]).items():
        *steps, last = path.split("/")[1:]
        parent = pod
        for step in steps:
            parent = parent[int(step) if step.isdigit() else step]
        parent[last] = value
    return pod
