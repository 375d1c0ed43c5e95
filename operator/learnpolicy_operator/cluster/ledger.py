"""What the controller must remember and no resource holds. It is a ConfigMap, which the webhook reads too."""

from datetime import datetime
from typing import Literal, Self

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.selector import LabelSelector
from learnpolicy_operator.cluster.client import CONFIG_MAPS, Kube
from learnpolicy_operator.cluster.past import Past
from learnpolicy_operator.cluster.ties import Ties
from learnpolicy_operator.cluster.workload import Key

LEDGER = "learnpolicy-ledger"
_FILE = "ledger.json"


class Block(Model):
    """Injection has failed, so new pods are left alone."""

    reason: str
    message: str
    since: datetime


class Rollout(Model):
    """The effort to get the library into one workload's pods. It is dropped once they all have it."""

    fingerprint: str
    """Of the images and security settings. When it changes, the counts start again."""
    block: Block | None = None
    failures: int = 0
    restarts: int = 0
    restarted_at: datetime | None = None


class ClusterHold(Model):
    selector: LabelSelector
    namespace_selector: LabelSelector | None = None


class ControllerLedger(Model):
    format: Literal[1] = 1
    rollouts: dict[str, Rollout] = {}
    """By workload."""
    holds: dict[str, list[str]] = {}
    """By workload, the LearnPolicies whose hold has not been lifted, even if they are gone."""
    cluster_holds: dict[str, ClusterHold] = {}
    """Likewise, by ClusterLearnPolicy."""
    ties: Ties = Ties()
    past: Past = Past()

    def is_held_by(self, policy: str) -> bool:
        """Whether this policy, which may be gone, has a hold that was never lifted."""
        return policy in self.cluster_holds or any(policy in policies for policies in self.holds.values())

    def block(self, key: Key) -> Block | None:
        rollout = self.rollouts.get(str(key))
        return rollout.block if rollout else None

    @classmethod
    def load(cls, kube: Kube, namespace: str) -> Self:
        found = kube.get(CONFIG_MAPS, namespace, LEDGER)
        return cls.model_validate_json(found["data"][_FILE]) if found else cls()

    def save(self, kube: Kube, namespace: str) -> None:
        body = {"metadata": {"name": LEDGER}, "data": {_FILE: self.model_dump_json(exclude_none=True)}}
        if kube.merge(CONFIG_MAPS, namespace, LEDGER, body) is None:
            kube.create(CONFIG_MAPS, namespace, body)
