"""What the controller must remember and no resource holds. `ledger_store` keeps it, and the webhook reads it too."""

from datetime import datetime

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.selector import LabelSelector
from learnpolicy_operator.cluster.objects.workload import Key
from learnpolicy_operator.cluster.past import Past
from learnpolicy_operator.cluster.ties import Ties

MAX_HOLD_BYTES = 192 << 10
"""The most room that one namespace's holds may take, as the names of the workloads and their policies."""


class Block(Model):
    """Injection has failed, so new pods are left alone."""

    reason: str
    message: str
    since: datetime


class Rollout(Model):
    """The effort to get the library into one workload's pods. It is dropped once they all have it."""

    fingerprint: str
    """A digest of the images and security settings. When it changes, the counts start again."""
    block: Block | None = None
    failures: int = 0
    restarts: int = 0
    restarted_at: datetime | None = None
    missed: str | None = None
    """A pod of a CronJob's last run that lacked the library. It may be gone long before the next run."""


class ClusterHold(Model):
    selector: LabelSelector
    namespace_selector: LabelSelector | None = None


class ControllerLedger(Model):
    rollouts: dict[str, Rollout] = {}
    """By workload."""
    holds: dict[str, list[str]] = {}
    """By workload, the LearnPolicies whose hold has not been lifted, even if they are gone."""
    cluster_holds: dict[str, ClusterHold] = {}
    """The holds of ClusterLearnPolicies that have not been lifted, by policy."""
    behind: dict[str, datetime] = {}
    """By workload or cluster policy, since when a prune or sweep has been due and has not succeeded."""
    ties: Ties = Ties()
    past: Past = Past()

    def is_held_by(self, policy: str) -> bool:
        """Whether this policy, which may be gone, has a hold that was never lifted."""
        return policy in self.cluster_holds or any(policy in policies for policies in self.holds.values())

    def block(self, key: Key) -> Block | None:
        rollout = self.rollouts.get(str(key))
        return rollout.block if rollout else None

    def has_room_for_a_hold(self, namespace: str) -> bool:
        held = (item for item in self.holds.items() if item[0].startswith(f"{namespace}/"))
        return sum(len(name) + 4 for workload, policies in held for name in (workload, *policies)) < MAX_HOLD_BYTES
