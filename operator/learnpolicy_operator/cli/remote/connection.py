"""Reaching a cluster as kubectl would."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import kubernetes.config
import yaml

from learnpolicy_operator.cli.terminal.errors import CommandError, UsageError
from learnpolicy_operator.cli.terminal.where import Where
from learnpolicy_operator.cluster.kube.client import POLICIES, ApiError, Json, Kube


@contextmanager
def connected(where: Where) -> Iterator[tuple[Kube, str]]:
    """The client, and the namespace to act in."""
    if where.namespace == "":
        raise UsageError("-n must not be empty")
    try:
        kube = Kube.connect(where.kubeconfig, where.context)
    except (kubernetes.config.ConfigException, OSError, yaml.YAMLError) as error:
        raise UsageError(f"no usable kubeconfig ({error}); set KUBECONFIG, --kubeconfig or --context") from None
    try:
        yield kube, where.namespace or _default_namespace(where)
    except ApiError as error:
        raise CommandError(
            "learnpolicy is not installed in this cluster" if error.status == 404 else str(error)
        ) from None


def _default_namespace(where: Where) -> str:
    file = str(where.kubeconfig) if where.kubeconfig else os.getenv("KUBECONFIG")
    try:
        contexts, current = kubernetes.config.list_kube_config_contexts(file)
    except kubernetes.config.ConfigException:
        return "default"
    chosen = next((context for context in contexts if context["name"] == where.context), current)
    return str(chosen["context"].get("namespace") or "default")


def learn_policy(kube: Kube, namespace: str, name: str) -> Json:
    if found := kube.get(POLICIES, namespace, name):
        return found
    raise CommandError(f"there is no LearnPolicy {name} in namespace {namespace}; `learnpolicy status -A` lists them")


def ready_of(resource: Json) -> Json:
    """The Ready condition, if it describes the present spec."""
    for condition in resource.get("status", {}).get("conditions", ()):
        if condition["type"] == "Ready" and condition["observedGeneration"] == resource["metadata"]["generation"]:
            return dict(condition)
    message = "The controller has not looked at this version yet; if that lasts, check that it is running"
    return {"type": "Ready", "status": "Unknown", "reason": "NotObserved", "message": message}
