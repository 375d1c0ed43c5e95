"""How the chart was installed. It passes this to both Deployments as JSON."""

import os
from typing import Any, Self

from learnpolicy_operator.api.base import Model


class JobSettings(Model):
    max_concurrent: int = 10
    deadline_seconds: int = 3600
    history: int = 3
    resources: dict[str, Any] = {}


class Installation(Model):
    namespace: str
    image: str
    pull_policy: str = "IfNotPresent"
    pull_secrets: list[str] = []
    cluster_name: str = "default"
    excluded_namespaces: list[str] = []
    jobs: JobSettings = JobSettings()
    max_concurrent_restarts: int = 3
    certificate_seconds: int = 0
    """0 where something else issues the certificate."""
    address: str | None = None
    """Every address by default."""
    health_port: int = 8080
    webhook_port: int = 9443

    @classmethod
    def from_environment(cls) -> Self:
        return cls.model_validate_json(os.environ["LEARNPOLICY_INSTALLATION"])

    def excludes(self, namespace: str) -> bool:
        return namespace in (self.namespace, "kube-system", *self.excluded_namespaces)


MIGRATION = "learnpolicy-migration"
"""The ConfigMap whose existence says that the LearnLocations have all that an earlier release remembered."""
DROPPED_ERASURES = "droppedErasures"
"""Its key for how many LearnErasures the earlier release had dropped for lack of room, by namespace."""
CERTIFICATE_SECRET = "learnpolicy-webhook-tls"
WEBHOOK_SERVICE = "learnpolicy-webhook"
WEBHOOK_CONFIGURATION = "learnpolicy"
