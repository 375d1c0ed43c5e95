"""The Kubernetes API as plain JSON, without the client's models, which cost more than the requests do."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

import kubernetes.client
import kubernetes.config
import urllib3
from kubernetes.config.kube_config import KUBE_CONFIG_DEFAULT_LOCATION, KubeConfigMerger
from kubernetes.stream import ws_client

from learnpolicy_operator.api.base import API_VERSION
from learnpolicy_operator.api.kinds import KINDS, ROLE_LABEL

Json = dict[str, Any]
PAGE_SIZE = 250
_TIMEOUT = (5, 30)
_IMPERSONATION = ("as", "as-uid", "as-groups", "as-user-extra")


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    watched: str = ""
    """The label selector that narrows what is kept in memory."""

    def path(self, namespace: str | None, name: str = "") -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
        return f"{root}/{self.api_version}{scope}/{self.plural}/{quote(name, safe='')}".rstrip("/")


POLICIES, CLUSTER_POLICIES, ERASURES, RESTORES, CLUSTER_ERASURES, LOCATIONS = (
    Resource(API_VERSION, kind.name, kind.plural) for kind in KINDS
)
NAMESPACES = Resource("v1", "Namespace", "namespaces")
PODS = Resource("v1", "Pod", "pods", ROLE_LABEL)
CLAIMS = Resource("v1", "PersistentVolumeClaim", "persistentvolumeclaims")
EVENTS = Resource("v1", "Event", "events")
SECRETS = Resource("v1", "Secret", "secrets")
CONFIG_MAPS = Resource("v1", "ConfigMap", "configmaps")
JOBS = Resource("batch/v1", "Job", "jobs")
DEPLOYMENTS = Resource("apps/v1", "Deployment", "deployments")
WEBHOOKS = Resource("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations")
BY_KIND = {r.kind: r for r in (POLICIES, CLUSTER_POLICIES, ERASURES, RESTORES, CLUSTER_ERASURES, DEPLOYMENTS)}


class ApiError(Exception):
    """A refusal, or with status 0 no answer."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_refusal(self) -> bool:
        """Whether the object itself was turned down, so that asking again at once will not help."""
        return self.status in (400, 403, 422)


class _Retry(urllib3.Retry):
    """A request that was answered with 429 was not carried out, so it is safe to repeat with any method."""

    def is_retry(self, method: str, status_code: int, has_retry_after: bool = False) -> bool:
        return status_code == 429 or super().is_retry(method, status_code, has_retry_after)

    def parse_retry_after(self, retry_after: str) -> float:
        """The controller has one worker, which must not sleep for long."""
        return min(super().parse_retry_after(retry_after), 5)


_RETRIES = _Retry(total=4, connect=1, read=1, other=0, redirect=1, backoff_factor=0.25, raise_on_status=False)


def _refuse_impersonation(file: str | None, context: str | None) -> None:
    """The client library ignores these fields, and would act as the kubeconfig's own user, who may be allowed more."""
    config = KubeConfigMerger(file or KUBE_CONFIG_DEFAULT_LOCATION).config
    name = config["contexts"].get_with_name(context or config["current-context"])["context"].safe_get("user")
    user = config["users"].get_with_name(name, safe=True) if name and config.safe_get("users") else None
    if user and user.safe_get("user") and (found := next(filter(user["user"].safe_get, _IMPERSONATION), None)):
        message = f"its user {name} has `{found}:`, and impersonation is not supported, so nothing was done"
        raise kubernetes.config.ConfigException(message)


class Kube:
    def __init__(self, client: kubernetes.client.ApiClient) -> None:
        self._client = client

    @classmethod
    def connect(cls, kubeconfig: Path | None = None, context: str | None = None) -> Self:
        """As kubectl does: by a kubeconfig if there is one, else by the pod's ServiceAccount."""
        configuration = kubernetes.client.Configuration()
        if "KUBERNETES_SERVICE_HOST" in os.environ and not (kubeconfig or context or os.getenv("KUBECONFIG")):
            kubernetes.config.load_incluster_config(configuration)
        else:
            file = str(kubeconfig) if kubeconfig else os.getenv("KUBECONFIG")
            kubernetes.config.load_kube_config(file, context, configuration, persist_config=False)
            _refuse_impersonation(file, context)
        configuration.retries = _RETRIES
        return cls(kubernetes.client.ApiClient(configuration))

    def get(self, resource: Resource, namespace: str | None, name: str) -> Json | None:
        return self._unless_absent("GET", resource.path(namespace, name))

    def serves(self, resource: Resource) -> bool:
        """Whether discovery lists it, which may be a moment after it can be read."""
        version = self._unless_absent("GET", resource.path(None).rpartition("/")[0]) or {}
        return any(each["name"] == resource.plural for each in version.get("resources", ()))

    def pages(self, resource: Resource, namespace: str | None, labels: str = "", fields: str = "") -> Iterator[Json]:
        query = {"limit": str(PAGE_SIZE), "labelSelector": labels, "fieldSelector": fields}
        while True:
            page = self._call("GET", resource.path(namespace), query=query)
            for item in page["items"]:
                item["kind"] = resource.kind
            yield page
            query["continue"] = page["metadata"].get("continue")
            if not query["continue"]:
                return

    def each(self, resource: Resource, namespace: str | None, labels: str = "", fields: str = "") -> Iterator[Json]:
        for page in self.pages(resource, namespace, labels, fields):
            yield from page["items"]

    def create(self, resource: Resource, namespace: str | None, body: Json, *, dry_run: bool = False) -> Json:
        body = {"apiVersion": resource.api_version, "kind": resource.kind} | body
        return self._call("POST", resource.path(namespace), body, query={"dryRun": "All" * dry_run})

    def merge(self, resource: Resource, namespace: str | None, name: str, patch: Json) -> Json | None:
        return self._unless_absent("PATCH", resource.path(namespace, name), patch, "application/merge-patch+json")

    def edit(self, resource: Resource, namespace: str | None, name: str, steps: list[Json]) -> Json | None:
        return self._unless_absent("PATCH", resource.path(namespace, name), steps, "application/json-patch+json")

    def set_status(self, resource: Resource, namespace: str | None, name: str, uid: str, status: Json) -> Json | None:
        steps = [
            {"op": "test", "path": "/metadata/uid", "value": uid},
            {"op": "add", "path": "/status", "value": status},
        ]
        path = f"{resource.path(namespace, name)}/status"
        return self._unless_absent("PATCH", path, steps, "application/json-patch+json")

    def delete(
        self, resource: Resource, namespace: str | None, name: str, uid: str | None, *, foreground: bool = False
    ) -> None:
        options: Json = {"propagationPolicy": "Foreground" if foreground else "Background"}
        options |= {"preconditions": {"uid": uid}} if uid else {}
        self._unless_absent("DELETE", resource.path(namespace, name), options)

    def execute(self, namespace: str, pod: str, container: str, command: list[str]) -> Any:
        """A WebSocket to a new process in a pod. The first byte of each message names its stream."""
        streams = [(name, "true") for name in ("stdin", "stdout", "stderr")]
        _, url, headers, _, _ = self._client.param_serialize(
            "GET",
            f"{PODS.path(namespace, pod)}/exec",
            query_params=[("container", container), *streams, *(("command", word) for word in command)],
            auth_settings=["BearerToken"],
        )
        try:
            return ws_client.create_websocket(self._client.configuration, ws_client.get_websocket_url(url), headers)
        except Exception as error:
            # The library's message goes on to quote every header of the response.
            cause = str(error).partition(" -+-+- ")[0]
            raise ApiError(getattr(error, "status_code", 0), f"exec in pod {pod} failed: {cause}") from error

    def _unless_absent(self, method: str, path: str, body: Any = None, kind: str = "application/json") -> Json | None:
        try:
            return self._call(method, path, body, kind)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def _call(
        self,
        method: str,
        path: str,
        body: Any = None,
        kind: str = "application/json",
        *,
        query: Mapping[str, str] | None = None,
    ) -> Json:
        method, url, headers, _, _ = self._client.param_serialize(
            method,
            path,
            query_params=[(name, value) for name, value in (query or {}).items() if value],
            header_params={"Accept": "application/json", "Content-Type": kind},
            auth_settings=["BearerToken"],
        )
        try:
            response = self._client.call_api(method, url, headers, body, _request_timeout=_TIMEOUT)
            data = response.read()
        except (urllib3.exceptions.HTTPError, kubernetes.client.ApiException) as error:
            raise ApiError(0, f"The API server did not answer: {error}") from error
        if response.status >= 400:
            in_json = data.startswith(b"{")
            raise ApiError(response.status, json.loads(data)["message"] if in_json else data.decode(errors="replace"))
        answer: Json = json.loads(data)
        return answer
