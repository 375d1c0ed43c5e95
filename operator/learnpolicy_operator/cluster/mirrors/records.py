"""What the controller must remember of a workload or a policy, whether or not it has data yet.

Each record is a ConfigMap of its own in the operator's namespace.
"""

import hashlib
from dataclasses import replace
from datetime import datetime
from typing import ClassVar, Self

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.api.selector import LabelSelector
from learnpolicy_operator.cluster.kube.client import CONFIG_MAPS, Json, Resource
from learnpolicy_operator.cluster.kube.owned import Owned
from learnpolicy_operator.cluster.objects.workload import Key

_FILE = "record.json"


class SavedRecord(Model):
    ROLE: ClassVar[str]

    workload: Key | None = None

    @classmethod
    def resource(cls) -> Resource:
        return replace(CONFIG_MAPS, watched=f"{ROLE_LABEL}={cls.ROLE}")

    @classmethod
    def parse(cls, body: Json) -> Self:
        return cls.model_validate_json(body["data"][_FILE])

    @property
    def identity(self) -> str:
        return str(self.workload)

    @property
    def namespace(self) -> str:
        return self.workload.namespace if self.workload else ""

    @property
    def name(self) -> str:
        return f"learnpolicy-{self.ROLE}.{hashlib.sha256(self.identity.encode()).hexdigest()[:32]}"

    @property
    def body(self) -> Json:
        metadata = {"name": self.name, "labels": {ROLE_LABEL: self.ROLE}}
        return {"metadata": metadata, "data": {_FILE: self.model_dump_json(exclude_none=True)}}


class HoldRecord(SavedRecord):
    """A legal hold that has not been lifted, even if its policy is gone. It names a workload, or has selectors."""

    ROLE = "hold"

    policy: str
    since: datetime | None = None
    """None for a hold of an earlier release, which kept no time."""
    selector: LabelSelector | None = None
    namespace_selector: LabelSelector | None = None

    @property
    def identity(self) -> str:
        return f"{self.policy} {self.workload}"


class Block(Model):
    """Injection has failed, so new pods are left alone."""

    reason: str
    message: str
    since: datetime


class Rollout(SavedRecord):
    """The effort to get the library into one workload's pods. It is dropped once they all have it."""

    ROLE = "rollout"

    fingerprint: str
    """A digest of the images and security settings. When it changes, the counts start again."""
    block: Block | None = None
    failures: int = 0
    restarts: int = 0
    restarted_at: datetime | None = None
    missed: str | None = None
    """A pod of a CronJob's last run that lacked the library. It may be gone long before the next run."""


class HoldRecords(Owned[HoldRecord]):
    """`group` takes a policy's key, a workload's key, or a namespace. Cluster policies' holds have the empty one."""

    def __init__(self, home: str) -> None:
        super().__init__(
            HoldRecord.resource(),
            home,
            HoldRecord.parse,
            lambda hold: hold.namespace,
            lambda hold: [hold.policy, hold.workload, hold.namespace],
        )

    @property
    def of_cluster_policies(self) -> list[HoldRecord]:
        return self.group("")


class Rollouts(Owned[Rollout]):
    def __init__(self, home: str) -> None:
        super().__init__(Rollout.resource(), home, Rollout.parse, lambda each: each.namespace, lambda e: [e.workload])

    def of(self, key: Key) -> Rollout | None:
        return self.first(key)

    def block(self, key: Key) -> Block | None:
        return rollout.block if (rollout := self.of(key)) else None
