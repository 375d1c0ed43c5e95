"""A namespace of its own for each test, and the example agent in it."""

import secrets

from hack import images
from hack.cluster.base import LOCAL_VOLUMES, SHARED_VOLUMES, Cluster, answer
from hack.environment import NO_TELEMETRY
from hack.paths import BIN
from hack.waiting import until
from tests.support.example_agent import Agent
from tests.support.minio import S3Server
from tests.support.services import MODEL_URL, Bucket, variables
from tests.support.volume import Volume

API_VERSION = "learnpolicy.dev/v1alpha1"
NEVER = {"schedule": "0 0 29 2 *"}


def name_of(pod: dict | str) -> str:
    return pod if isinstance(pod, str) else pod["metadata"]["name"]


def is_ready(pod: dict) -> bool:
    return any(c["type"] == "Ready" and c["status"] == "True" for c in pod["status"].get("conditions", []))


class Namespace:
    def __init__(self, cluster: Cluster, labels: dict[str, str] | None = None, prefix: str = "test"):
        self.cluster, self.name = cluster, f"{prefix}-{secrets.token_hex(3)}"
        self._volumes: list[str] = []
        self._create("Namespace", {"metadata": {"name": self.name, "labels": labels or {}}})
        until(lambda: self.get("ServiceAccount", "default"), "the default ServiceAccount")

    def remove(self) -> None:
        self.cluster.delete("Namespace", self.name)
        for volume in self._volumes:
            self.cluster.delete("PersistentVolume", volume)

    def apply(self, *manifests: dict | str) -> str:
        return self.cluster.apply(*manifests, namespace=self.name)

    def get(self, kind: str, name: str) -> dict | None:
        return self.cluster.get(kind, name, self.name)

    def kubectl(self, *arguments, input: str | None = None) -> str:
        return self.cluster.kubectl(f"--namespace={self.name}", *arguments, input=input)

    def patch(self, kind: str, name: str, patch: dict) -> dict:
        path, headers = f"{self.cluster.path(kind, self.name)}/{name}", {"Content-Type": "application/merge-patch+json"}
        return answer(self.cluster.request("PATCH", path, json=patch, headers=headers))

    def delete(self, kind: str, name: dict | str, wait: bool = True) -> None:
        self.kubectl("delete", kind, name_of(name), f"--wait={wait}")

    def policy(self, name: str = "support", **spec) -> None:
        spec = {"targetRef": {"kind": "Deployment", "name": name}} | spec
        self.apply({"apiVersion": API_VERSION, "kind": "LearnPolicy", "metadata": {"name": name}, "spec": spec})

    def condition(self, kind, name, type, status="True", reason=None, timeout=90) -> dict:
        """Wait for a condition of the object's current generation."""
        namespace = None if kind.startswith("Cluster") else self.name

        def probe():
            found = self.cluster.get(kind, name, namespace)
            assert found, "it does not exist"
            conditions = found.get("status", {}).get("conditions", [])
            generation = found["metadata"]["generation"]
            for condition in conditions:
                current = condition.get("observedGeneration", generation) == generation
                matches = (condition["type"], condition["status"]) == (type, status)
                if current and matches and reason in (None, condition.get("reason")):
                    return condition
            raise AssertionError(conditions)

        return until(probe, f"{kind} {name} to have {type}={status} {reason or ''}", timeout)

    def ready(self, name: str = "support") -> dict:
        """Wait for a LearnPolicy to be Ready, and give its status."""
        self.condition("LearnPolicy", name, "Ready", timeout=150)
        return self.get("LearnPolicy", name)["status"]

    def jobs(self, action: str = "prune") -> "list[dict]":
        return [job for job in self.list("Job") if f"-{action}-" in name_of(job)]

    def scale(self, replicas: int, name: str = "support", kind: str = "Deployment") -> None:
        self.patch(kind, name, {"spec": {"replicas": replicas}})

    def pods(self, app: str = "support") -> list[dict]:
        return [pod for pod in self.list("Pod", f"app={app}") if "deletionTimestamp" not in pod["metadata"]]

    def rolled_out(self, name: str = "support", kind: str = "Deployment", timeout: float = 120) -> list[dict]:
        """Wait until the old pods are gone and the new ones ready."""

        def probe():
            workload = self.get(kind, name)
            status, wanted = workload["status"], workload["spec"]["replicas"]
            assert status.get("observedGeneration") == workload["metadata"]["generation"], "not yet observed"
            assert status.get("updatedReplicas", 0) == status.get("replicas", 0) == wanted, status
            labels = workload["spec"]["selector"]["matchLabels"]
            pods = self.list("Pod", ",".join(f"{key}={value}" for key, value in labels.items()))
            good = [pod for pod in pods if is_ready(pod) and "deletionTimestamp" not in pod["metadata"]]
            assert len(pods) == len(good) == wanted, f"{len(good)} of {len(pods)} pods are ready"
            return [pods]

        return until(probe, f"{kind} {name} to roll out", timeout)[0]

    def exec(self, pod: dict | str, *command: str, container: str | None = None, input: str | None = None) -> str:
        options = [*(["--container", container] if container else []), *(["--stdin"] if input is not None else [])]
        return self.kubectl("exec", name_of(pod), *options, "--", *command, input=input)

    def logs(self, pod: dict | str, container: str | None = None) -> str:
        return self.kubectl("logs", name_of(pod), *(["--container", container] if container else []))

    def volume(self, name="data", node=None, access="ReadWriteOnce", pinned=True, owner=1000) -> Volume:
        """A bound claim. One that is neither pinned nor ReadWriteMany looks empty from the other node."""
        node, shared, volume = node or self.cluster.nodes[0], access == "ReadWriteMany", f"{self.name}-{name}"
        directory = f"{SHARED_VOLUMES if shared else LOCAL_VOLUMES}/{volume}"
        self.cluster.on_node(node, f"install -d -o {owner} -g {owner} {directory}")
        source = {"hostPath": {"path": directory, "type": "DirectoryOrCreate"}}
        if pinned and not shared:
            term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": [node]}]}
            source = {"local": {"path": directory}, "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}
        size, both = {"storage": "1Gi"}, {"accessModes": [access], "storageClassName": ""}
        spec = both | source | {"capacity": size, "claimRef": {"namespace": self.name, "name": name}}
        self._create("PersistentVolume", {"metadata": {"name": volume}, "spec": spec})
        self._volumes.append(volume)
        # A claim that the binder sees before its volume waits for the binder's next round.
        until(lambda: self.cluster.get("PersistentVolume", volume)["status"]["phase"] != "Pending", f"volume {volume}")
        spec = both | {"resources": {"requests": size}, "volumeName": volume}
        self._create("PersistentVolumeClaim", {"metadata": {"name": name}, "spec": spec}, self.name)
        until(lambda: self.get("PersistentVolumeClaim", name)["status"]["phase"] == "Bound", f"claim {name} to bind")
        return Volume(self.cluster, name, node, directory, owner)

    def bucket(self, s3: S3Server, secret: str = "s3", name: str | None = None) -> Bucket:
        """A Secret with the server's credentials, and a fresh bucket unless one is named."""
        self.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": secret}, "stringData": s3.env})
        return Bucket(s3, name or s3.bucket(), secret)

    def workload(self, name="support", kind="Deployment", claim="data", replicas=1, node=None, env=None) -> dict:
        """The example agent's manifest, to edit and apply. Nothing in it mentions the operator."""
        model = {"OPENAI_BASE_URL": MODEL_URL, "OPENAI_API_KEY": "scripted"}
        container = {
            "name": "agent",
            "image": images.agent(),
            "workingDir": "/data",
            "env": variables(
                {"PRAISONAI_HOME": "/data/.praisonai", "HOME": "/tmp"} | model | NO_TELEMETRY | (env or {})
            ),
            "readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 1, "timeoutSeconds": 5},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}, {"name": "tmp", "mountPath": "/tmp"}],
            "securityContext": {
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
            },
        }
        user = {"runAsNonRoot": True, "runAsUser": 1000, "runAsGroup": 1000}
        pod = {
            "containers": [container],
            "volumes": [{"name": "tmp", "emptyDir": {}}],
            "securityContext": user | {"seccompProfile": {"type": "RuntimeDefault"}},
            "terminationGracePeriodSeconds": 2,
        }
        if node:
            pod["nodeSelector"] = {"kubernetes.io/hostname": node}
        template = {"metadata": {"labels": {"app": name}}, "spec": pod}
        spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
        if kind == "StatefulSet":
            spec |= {"serviceName": name, "podManagementPolicy": "Parallel"}
        if claim and kind == "StatefulSet":
            container["volumeMounts"][0]["name"] = claim
            size = {
                "accessModes": ["ReadWriteOnce"],
                "storageClassName": "",
                "resources": {"requests": {"storage": "1Gi"}},
            }
            spec["volumeClaimTemplates"] = [{"metadata": {"name": claim}, "spec": size}]
        else:
            source = {"persistentVolumeClaim": {"claimName": claim}} if claim else {"emptyDir": {}}
            pod["volumes"].insert(0, {"name": "data"} | source)
        return {
            "apiVersion": "apps/v1",
            "kind": kind,
            "metadata": {"name": name, "labels": {"app": name}},
            "spec": spec,
        }

    def agent(self, pod: dict | str | None = None, app: str = "support") -> Agent:
        pod = pod or until(lambda: next(filter(is_ready, self.pods(app)), None), f"a ready pod of {app}")
        target = f"pods/{name_of(pod)}:8080"
        return Agent(lambda path, request: answer(self.cluster.http(self.name, target, path, request)))

    def list(self, kind: str, selector: str = "") -> "list[dict]":
        return self.cluster.list(kind, self.name, selector)

    def _create(self, kind: str, body: dict, namespace: str | None = None) -> None:
        answer(self.cluster.request("POST", self.cluster.path(kind, namespace), json=body))


def describe(cluster: Cluster, namespace: str, tail: int = 40) -> str:
    """What somebody looking into a failure would ask for first."""
    commands = [
        "get pods,jobs,pvc --output=wide",
        "get learnpolicies,learnerasures,learnrestores --output=yaml",
        "events",
        f"logs --selector=!none --all-containers --prefix --ignore-errors --tail={tail}",
    ]
    results = [cluster.run(BIN / "kubectl", "-n", namespace, *command.split(), check=False) for command in commands]
    return "\n".join(
        f"$ kubectl -n {namespace} {c}\n{r.stdout}{r.stderr}" for c, r in zip(commands, results, strict=True)
    )


def pod_spec(workload: dict) -> dict:
    return workload["spec"]["template"]["spec"]


def idle(workload: dict) -> dict:
    """The same workload with a container that only sleeps, for tests that need no agent."""
    (container,) = pod_spec(workload)["containers"]
    container |= {"image": images.busybox(), "command": ["sleep", "86400"]}
    del container["readinessProbe"]
    pod_spec(workload)["terminationGracePeriodSeconds"] = 0
    return workload


def has_library(pod: dict) -> bool:
    return any(container["name"] == "learnpolicy-install" for container in pod["spec"].get("initContainers", ()))
