"""The controller and the webhook as local processes, against a real API server with no nodes."""

import base64
import http.client
import json
import os
import re
import ssl
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import quantiles

from benchmarks.figures import Figure, memory, none, within
from hack.cluster.base import Cluster
from hack.cluster.control_plane import control_plane
from hack.paths import ROOT
from hack.shell import free_port
from hack.waiting import answers, until
from learnpolicy_operator.cluster.installation import CERTIFICATE_SECRET
from learnpolicy_operator.cluster.kube.client import JOBS, PODS, POLICIES, Json, Kube
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS
from learnpolicy_operator.controller.certificates import issue

IDLE_SECONDS = 60
WRITES = "POST|PUT|PATCH|APPLY|DELETE"
ADMISSIONS = 5000
POD = {"containers": [{"name": "agent", "image": "agent", "env": [{"name": "PRAISONAI_HOME", "value": "/data"}]}]}


def measure(directory: Path) -> Iterator[Figure]:
    with control_plane(directory) as cluster:
        kube = Kube.connect(cluster.kubeconfig)
        cluster.kubectl("apply", "--server-side", "-f", ROOT / "crds")
        cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
        for namespace in ("operator", "few", "many"):
            cluster.kubectl("create", "namespace", namespace)
        for n in range(5000):
            kube.create(PODS, "default", {"metadata": {"name": f"unrelated-{n}"}, "spec": POD})
            job = {"suspend": True, "template": {"spec": POD | {"restartPolicy": "Never"}}}
            kube.create(JOBS, "default", {"metadata": {"name": f"unrelated-{n}"}, "spec": job})
        with component(cluster, "controller") as (controller, _):
            few, many = settle(kube, "few", 100), settle(kube, "many", 1000)
            before = calls(cluster, WRITES)
            time.sleep(IDLE_SECONDS)
            writes = calls(cluster, WRITES) - before
            peak = peak_memory(controller)
        yield within("1,000 policies settle, against a bare client", many, write_statuses(kube, "many"), 3)
        yield within("1,000 policies settle, against 100", many, few, 11)
        yield none("API writes when idle", f"over {IDLE_SECONDS} s", writes)
        yield memory("The controller, with 1,100 policies and 5,000 each of unrelated pods and Jobs", peak, 250)
        yield from admission(cluster, directory)


@contextmanager
def process(cluster: Cluster, *arguments: str, **env: str) -> Iterator[subprocess.Popen]:
    command, env = [sys.executable, "-m", *arguments], {**os.environ, **cluster.env, **env}
    with subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL) as started:
        try:
            yield started
        finally:
            started.kill()


@contextmanager
def component(cluster: Cluster, name: str) -> Iterator[tuple[subprocess.Popen, int]]:
    ports = {"healthPort": free_port(), "webhookPort": free_port()}
    installation = json.dumps({"namespace": "operator", "image": "learnpolicy", "address": "127.0.0.1", **ports})
    with process(cluster, f"learnpolicy_operator.{name}", LEARNPOLICY_INSTALLATION=installation) as started:
        until(lambda: answers(f"http://127.0.0.1:{ports['healthPort']}/readyz"), f"the {name}")
        yield started, ports["webhookPort"]


def peak_memory(of: subprocess.Popen) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{of.pid}/status").read_text())[0])


def kind_of(number: int) -> str:
    return list(WORKLOAD_KINDS)[number % len(WORKLOAD_KINDS)]


def without_pods(kind: str, name: str) -> Json:
    template = {"metadata": {"labels": {"app": name}}, "spec": POD}
    selecting = {"selector": {"matchLabels": {"app": name}}, "template": template}
    job = {"suspend": True, "template": template | {"spec": POD | {"restartPolicy": "Never"}}}
    specs = {
        "Deployment": selecting | {"replicas": 0},
        "StatefulSet": selecting | {"replicas": 0},
        "DaemonSet": selecting,
        "CronJob": {"schedule": "@yearly", "suspend": True, "jobTemplate": {"spec": job}},
        "Job": job,
    }
    return {"metadata": {"name": name}, "spec": specs[kind]}


def has_been_seen(workload: Json) -> bool:
    """By its own controller, which writes nothing on a suspended CronJob."""
    status = workload["status"]
    return "jobTemplate" in workload["spec"] or "observedGeneration" in status or "conditions" in status


def settle(kube: Kube, namespace: str, count: int) -> float:
    """From the first policy's creation to the last one's status."""
    names = [f"agent-{n}" for n in range(count)]
    for n, name in enumerate(names):
        kube.create(WORKLOAD_KINDS[kind_of(n)].resource, namespace, without_pods(kind_of(n), name))
    resources = [kind.resource for kind in WORKLOAD_KINDS.values()]
    until(lambda: all(has_been_seen(w) for each in resources for w in kube.each(each, namespace)), "the workloads", 900)
    time.sleep(10)
    started = time.perf_counter()
    for n, name in enumerate(names):
        spec = {"targetRef": {"kind": kind_of(n), "name": name}, "maxEntries": 1000, "flush": {}}
        kind = {"apiVersion": POLICIES.api_version, "kind": POLICIES.kind}
        kube.create(POLICIES, namespace, {**kind, "metadata": {"name": name}, "spec": spec})
    while "status" not in (kube.get(POLICIES, namespace, names[-1]) or {}):
        time.sleep(0.05)
    took = time.perf_counter() - started
    assert {each["status"]["conditions"][0]["reason"] for each in kube.each(POLICIES, namespace)} == {"NoVolume"}
    return took


def write_statuses(kube: Kube, namespace: str) -> float:
    policies = list(kube.each(POLICIES, namespace))
    started = time.perf_counter()
    for policy in policies:
        metadata = policy["metadata"]
        kube.set_status(POLICIES, namespace, metadata["name"], metadata["uid"], policy["status"] | {"pods": "1/1"})
    return time.perf_counter() - started


def calls(cluster: Cluster, verbs: str) -> int:
    """As the API server counts them, without its own leases."""
    pattern = rf'^apiserver_request_total{{.*,resource="(?!leases|")[^"]*".*verb="(?:{verbs})".*}} (\d+)$'
    return sum(map(int, re.findall(pattern, cluster.request("GET", "/metrics").text, re.MULTILINE)))


def review(number: int) -> bytes:
    name, kind = f"agent-{number}", kind_of(number)
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": "1", "controller": True}
    if kind == "Deployment":
        owner |= {"kind": "ReplicaSet", "name": f"{name}-abc"}
    metadata = {"namespace": "many", "labels": {"app": name, "pod-template-hash": "abc"}, "ownerReferences": [owner]}
    request: Json = {
        "uid": "1",
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "operation": "CREATE",
        "namespace": "many",
        "userInfo": {"username": "benchmark"},
        "object": {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": POD},
    }
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).encode()


def admission(cluster: Cluster, directory: Path) -> Iterator[Figure]:
    files = dict(zip(("tls.crt", "tls.key"), issue("operator", datetime.now(UTC), timedelta(days=1)), strict=True))
    for name, content in files.items():
        (directory / name).write_bytes(content)
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": CERTIFICATE_SECRET}, "data": data}
    cluster.apply(secret, namespace="operator")
    trust = ssl.create_default_context(cadata=files["tls.crt"].decode())
    trust.check_hostname = False
    idle_port, paths = free_port(), [str(directory / name) for name in files]
    with (
        process(cluster, "benchmarks.idle_webhook", str(idle_port), *paths),
        component(cluster, "webhook") as (_, port),
    ):
        time.sleep(10)  # For kopf's first listing to pass.
        ours, idle = (http.client.HTTPSConnection("127.0.0.1", each, context=trust) for each in (port, idle_port))
        took: dict[http.client.HTTPSConnection, list[float]] = {ours: [], idle: []}
        before, began = calls(cluster, "[A-Z]+"), time.perf_counter()
        # A Job's pod is left out: it costs one read of the Job, to learn whether a CronJob made it.
        numbers = [n for n in range(1000) if WORKLOAD_KINDS[kind_of(n)].restarts]
        for n in range(ADMISSIONS):
            body = review(numbers[n % len(numbers)])
            for connection, times in took.items():
                started = time.perf_counter()
                connection.request("POST", "/inject", body, {"Content-Type": "application/json"})
                answer = connection.getresponse().read()
                times.append(time.perf_counter() - started)
                response = json.loads(answer)["response"]
                assert response["allowed"] and ("patch" in response) == (connection is ours), response
        made, seconds = calls(cluster, "[A-Z]+") - before, time.perf_counter() - began
    ours_p99, idle_p99 = (quantiles(times, n=100)[98] for times in took.values())
    yield within("Admission's p99, against a kopf webhook that does nothing", ours_p99, idle_p99, 1.5)
    measured = f"{made} in {seconds:.0f} s, for {ADMISSIONS:,} admissions"
    yield Figure("API calls for each admission", measured, f"{made / ADMISSIONS:.2f}", "0", made < ADMISSIONS / 100)
