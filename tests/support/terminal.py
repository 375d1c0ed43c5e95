"""The command line's view of the cluster in memory. A reader is the real program, in a process instead of a pod."""

import json
import subprocess
import sys
from pathlib import Path

from learnpolicy_operator.api.reading import READER_LABEL
from learnpolicy_operator.cluster.kube.client import ApiError
from learnpolicy_operator.cluster.manifests import MOUNT
from tests.support.controller import INSTALLATION, Controller


class Exec:
    """The WebSocket of an exec. The connection ends after `limit` bytes."""

    def __init__(self, command: list[str], volume: Path, limit: int):
        self._volume, self._left = volume, limit
        self._process = subprocess.Popen([sys.executable, *command[1:]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def settimeout(self, seconds):
        pass

    def send_binary(self, message):
        self._process.stdin.write(message[1:].replace(f'"{MOUNT}'.encode(), f'"{self._volume}'.encode()))
        self._process.stdin.flush()

    def recv(self):
        data = self._process.stdout.read1(min(100, self._left))
        self._left -= len(data)
        return data and b"\x01" + data

    def close(self):
        with self._process:
            self._process.kill()


class Caller:
    """The methods of `Kube` that the command line calls, for someone with the rights that `may` grants."""

    def __init__(self, cluster: Controller, volumes: Path):
        self._cluster, self._api, self._volumes = cluster, cluster.api, volumes
        self.may = lambda verb, resource, namespace: True
        self.answer_limit = sys.maxsize
        self.created = []
        service = {"namespace": INSTALLATION.namespace}
        self._api.put(
            "MutatingWebhookConfiguration", None, "learnpolicy", webhooks=[{"clientConfig": {"service": service}}]
        )
        self.scale_controller(1)

    def scale_controller(self, replicas):
        env = [{"name": "LEARNPOLICY_INSTALLATION", "value": INSTALLATION.model_dump_json()}]
        name, home = "learnpolicy-controller", INSTALLATION.namespace
        self._cluster.deployment(name, {}, None, replicas, home, env=env)
        self._api.objects["Deployment", home, name]["status"]["readyReplicas"] = replicas

    def volume(self, namespace, claim="data") -> Path:
        return self._volumes / namespace / claim

    def readers(self):
        return [pod for pod in self._api.all("Pod") if READER_LABEL in pod["metadata"].get("labels", {})]

    def __getattr__(self, method):
        verb = {"get": "get", "each": "list", "pages": "list", "merge": "patch", "delete": "delete"}[method]

        def call(resource, namespace, *arguments, **options):
            self._check(verb, resource, namespace)
            return getattr(self._api, method)(resource, namespace, *arguments, **options)

        return call

    def create(self, resource, namespace, body):
        if resource.kind == "SelfSubjectAccessReview":
            asked = body["spec"]["resourceAttributes"]
            name = "/".join(filter(None, (asked["resource"], asked["subresource"])))
            return {"status": {"allowed": self.may(asked["verb"], name, asked["namespace"] or None)}}
        self._check("create", resource, namespace)
        self.created.append(json.dumps(body))
        started = {"status": {"phase": "Running"}} if resource.kind == "Pod" else {}
        now = {"creationTimestamp": self._api.now().isoformat()}
        return self._api.create(resource, namespace, body | started | {"metadata": body["metadata"] | now})

    def execute(self, namespace, pod, container, command):
        volumes = self._api.objects["Pod", namespace, pod]["spec"]["volumes"]
        claim = next((v["persistentVolumeClaim"]["claimName"] for v in volumes if "persistentVolumeClaim" in v), "")
        return Exec(command, self.volume(namespace, claim), self.answer_limit)

    def _check(self, verb, resource, namespace):
        if not self.may(verb, resource.plural, namespace):
            raise ApiError(403, f"you cannot {verb} {resource.plural}")
