"""The controller as a local process, with thousands of locations of which most have no workload."""

import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, memory, none, within
from benchmarks.scale import IDLE_SECONDS, WRITES, calls, component, peak_memory
from hack.cluster.control_plane import control_plane
from hack.paths import ROOT
from hack.waiting import until
from learnpolicy_operator.cluster.kube.client import CLAIMS, CLUSTER_POLICIES, LOCATIONS, Json, Kube
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.cluster.retained import VOLUMES

CRON_JOBS = WORKLOAD_KINDS["CronJob"].resource
ON_A_CLAIM = 5
"""Workloads, each with a directory of its own. All but the first are deleted."""


def measure(directory: Path) -> Iterator[Figure]:
    with control_plane(directory) as cluster:
        kube = Kube.connect(cluster.kubeconfig)
        cluster.kubectl("apply", "--server-side", "-f", ROOT / "crds")
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        for namespace in ("operator", "few", "many"):
            cluster.kubectl("create", "namespace", namespace)
        with component(cluster, "controller") as (controller, _):
            few = settle(kube, "few", 500)
            cluster.kubectl("delete", "--raw", CLUSTER_POLICIES.path(None, "few"))
            many, running = settle(kube, "many", 5000), peak_memory(controller)
        before = calls(cluster, WRITES)
        with component(cluster, "controller") as (controller, _):
            time.sleep(IDLE_SECONDS)
            writes, restarted = calls(cluster, WRITES) - before, peak_memory(controller)
    yield within("5,000 locations settle, against 500", many, few, 11)
    yield none("API writes when idle", f"over a restart and {IDLE_SECONDS} s", writes)
    yield memory("The controller, with 5,500 locations of which 4,400 have no workload", max(running, restarted), 250)


def bound_claim(kube: Kube, namespace: str, name: str) -> None:
    both, size = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}, {"storage": "1Gi"}
    source = {"hostPath": {"path": "/none"}, "capacity": size, "claimRef": {"namespace": namespace, "name": name}}
    kube.create(VOLUMES, None, {"metadata": {"name": f"{namespace}-{name}"}, "spec": both | source})
    wanted = {"resources": {"requests": size}, "volumeName": f"{namespace}-{name}"}
    kube.create(CLAIMS, namespace, {"metadata": {"name": name}, "spec": both | wanted})


def cron_job(number: int) -> Json:
    mount = {"name": "data", "mountPath": "/data"}
    pod = {
        "containers": [{"name": "agent", "image": "agent", "workingDir": f"/data/{number}", "volumeMounts": [mount]}],
        "volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{number // ON_A_CLAIM}"}}],
        "securityContext": {"runAsUser": 1, "runAsGroup": 1},
        "restartPolicy": "Never",
    }
    job = {"spec": {"template": {"metadata": {"labels": {"app": f"agent-{number}"}}, "spec": pod}}}
    return {
        "metadata": {"name": f"agent-{number}"},
        "spec": {"schedule": "@yearly", "suspend": True, "jobTemplate": job},
    }


def settle(kube: Kube, namespace: str, count: int) -> float:
    """From the cluster policy's creation, through the deletions, to the status that counts what was left."""

    def has(field: str, wanted: int) -> bool:
        return (kube.get(CLUSTER_POLICIES, None, namespace) or {}).get("status", {}).get(field) == wanted

    for number in range(count // ON_A_CLAIM):
        bound_claim(kube, namespace, f"data-{number}")
    for number in range(count):
        kube.create(CRON_JOBS, namespace, cron_job(number))
    until(lambda: all(each["status"]["phase"] == "Bound" for each in kube.each(CLAIMS, namespace)), "the claims", 900)
    time.sleep(5)
    started, gone = time.perf_counter(), [number for number in range(count) if number % ON_A_CLAIM]
    scope = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace}},
        "selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]},
    }
    settings = {"maxAgeDays": 30, "archive": {"purgeAfterDays": 30}, "prune": {"suspend": True}}
    kube.create(CLUSTER_POLICIES, None, {"metadata": {"name": namespace}, "spec": scope | settings})
    until(lambda: has("covered", count), "the workloads to be covered", 1800)
    for number in gone:
        kube.delete(CRON_JOBS, namespace, f"agent-{number}", None)
    until(lambda: has("left", len(gone)), "the locations to be left", 1800)
    took = time.perf_counter() - started
    own = kube.each(LOCATIONS, "operator", fields=f"spec.namespace={namespace}")
    assert Counter(each["status"]["state"] for each in own) == {"InUse": count - len(gone), "Left": len(gone)}
    return took
