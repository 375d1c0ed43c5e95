"""kopf's admission handlers. The URL's path picks one."""

import logging
from typing import Any

import kopf
from prometheus_client import Counter

from learnpolicy_operator.cluster.coverage.catalog import Catalog
from learnpolicy_operator.cluster.kube.client import Kube
from learnpolicy_operator.webhook.inject import admit
from learnpolicy_operator.webhook.server import PATCH

_LOG = logging.getLogger(__name__)
_ADMISSIONS = Counter("learnpolicy_admissions", "Pods reviewed, by what was done.", ["outcome"])


def register(registry: kopf.OperatorRegistry, catalog: Catalog, kube: Kube) -> None:
    async def handle(*, body: kopf.Body, warnings: list[str], param: Any = None, **given: Any) -> None:
        if given["operation"] != "CREATE":
            return
        try:
            patch = await admit(catalog, kube, body["metadata"]["namespace"], dict(body))
        except Exception as error:
            # kopf denies the pod on any exception, whatever the webhook's failure policy.
            _ADMISSIONS.labels("error").inc()
            _LOG.exception("Could not inject a pod")
            message = f"learnpolicy could not inject this pod ({type(error).__name__}); see its webhook's log"
            if param:
                raise kopf.AdmissionError(message) from None
            warnings.append(message)
        else:
            PATCH.get().extend(patch)
            _ADMISSIONS.labels("injected" if patch else "unchanged").inc()

    for path, fails_closed in (("inject", False), ("inject-strict", True)):
        kopf.on.mutate("", "v1", "pods", id=path, param=fails_closed, registry=registry)(handle)
