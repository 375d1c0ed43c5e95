"""Keeps the key that seals Jobs."""

import base64
import secrets

from learnpolicy_operator.cluster.kube.client import SECRETS
from learnpolicy_operator.cluster.objects.seal import Seal
from learnpolicy_operator.controller.loop.context import Context

SECRET = "learnpolicy-seal"


def load(context: Context) -> None:
    kube, namespace = context.kube, context.installation.namespace
    new = {"metadata": {"name": SECRET}, "data": {"key": base64.b64encode(secrets.token_bytes(32)).decode()}}
    data = (kube.get(SECRETS, namespace, SECRET) or kube.create(SECRETS, namespace, new))["data"]
    context.world.jobs.seal = Seal(base64.b64decode(data["key"]))
