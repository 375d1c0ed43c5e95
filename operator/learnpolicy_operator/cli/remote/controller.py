"""Finds the controller, and with it how the chart was installed."""

from learnpolicy_operator.cli.terminal.errors import CommandError
from learnpolicy_operator.cluster.installation import WEBHOOK_CONFIGURATION, Installation
from learnpolicy_operator.cluster.kube.client import DEPLOYMENTS, WEBHOOKS, ApiError, Json, Kube

NAME = "learnpolicy-controller"


def installation(kube: Kube) -> Installation:
    if (found := _deployment(kube)) is None:
        raise CommandError(f"learnpolicy is not installed in this cluster: there is no Deployment {NAME}")
    env = found["spec"]["template"]["spec"]["containers"][0]["env"]
    return Installation.model_validate_json(next(v["value"] for v in env if v["name"] == "LEARNPOLICY_INSTALLATION"))


def why_not_running(kube: Kube) -> str | None:
    """None if it runs. Raises ApiError if the caller may not look."""
    if (found := _deployment(kube)) is None:
        return f"no controller is running: there is no Deployment {NAME}; install the chart"
    if found.get("status", {}).get("readyReplicas") and found["spec"].get("replicas"):
        return None
    cause = "has no pod that is ready" if found["spec"].get("replicas") else "is scaled to zero"
    return f"no controller is running: Deployment {NAME} in namespace {found['metadata']['namespace']} {cause}"


def known_not_to_run(kube: Kube) -> str | None:
    """A caller who may not look finds out by waiting."""
    try:
        return why_not_running(kube)
    except ApiError as error:
        if error.status != 403:
            raise
        return None


def require_running(kube: Kube) -> None:
    """Before a request is made that nobody would answer."""
    if fault := known_not_to_run(kube):
        raise CommandError(f"{fault}; nothing was changed")


def _deployment(kube: Kube) -> Json | None:
    """A tenant can make a Deployment of this name, with an image of their own. Only an admin can make the webhook."""
    hooks = (kube.get(WEBHOOKS, None, WEBHOOK_CONFIGURATION) or {}).get("webhooks", ())
    namespace = next((hook["clientConfig"].get("service", {}).get("namespace") for hook in hooks), None)
    return kube.get(DEPLOYMENTS, namespace, NAME) if namespace else None
