"""Keeps the key that seals Jobs, and takes over the Jobs from before there was one."""

import base64
import secrets

from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.cluster.kube.client import JOBS, SECRETS, ApiError
from learnpolicy_operator.cluster.objects.job import LaunchedJob
from learnpolicy_operator.cluster.objects.seal import Seal
from learnpolicy_operator.controller.jobs import lifecycle
from learnpolicy_operator.controller.loop.context import Context, log

SECRET = "learnpolicy-seal"
_ADOPTED = "adopted"


def load(context: Context) -> None:
    kube, namespace = context.kube, context.installation.namespace
    new = {"metadata": {"name": SECRET}, "data": {"key": base64.b64encode(secrets.token_bytes(32)).decode()}}
    data = (kube.get(SECRETS, namespace, SECRET) or kube.create(SECRETS, namespace, new))["data"]
    context.world.jobs.seal = Seal(base64.b64decode(data["key"]))
    if _ADOPTED not in data:
        for body in kube.each(JOBS, None, ROLE_LABEL):
            if (run := LaunchedJob.parse(body)) and not run.forged:
                _adopt(context, run)
        kube.merge(SECRETS, namespace, SECRET, {"data": {_ADOPTED: base64.b64encode(b"true").decode()}})


def _adopt(context: Context, run: LaunchedJob) -> None:
    """Seal a Job from before there were seals.

    A tenant may have edited it, so a time in the future, which would put off every later run, is dropped.
    """
    at = run.purpose.at
    purpose = run.purpose if at and at.tzinfo and at <= context.now else run.purpose.model_copy(update={"at": None})
    try:
        lifecycle.note(context, run, purpose, run.output)
    except ApiError as error:
        if not error.status:
            raise
        log.warning("Job %s/%s cannot be sealed (HTTP %s), so it is run again", run.namespace, run.name, error.status)
