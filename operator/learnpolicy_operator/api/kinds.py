"""The kinds, and the labels and annotations that go with them."""

from dataclasses import dataclass

from learnpolicy_operator.api.base import GROUP, Model
from learnpolicy_operator.api.location import LearnLocationSpec, LearnLocationStatus
from learnpolicy_operator.api.policy import ClusterLearnPolicySpec, LearnPolicySpec
from learnpolicy_operator.api.request import ClusterLearnErasureSpec, LearnErasureSpec, LearnRestoreSpec
from learnpolicy_operator.api.status import (
    ClusterErasureStatus,
    ClusterLearnPolicyStatus,
    LearnPolicyStatus,
    RequestStatus,
    Status,
)

ROLE_LABEL = f"{GROUP}/role"
"""On our Jobs, and on the only pods that are watched: `agent` or `job`."""
POLICY_ANNOTATION = f"{GROUP}/policy"
PRUNE_ANNOTATION = f"{GROUP}/prune-requested"
RESTART_ANNOTATION = f"{GROUP}/restartedAt"
RUN_ANNOTATION = f"{GROUP}/run"
RESULT_ANNOTATION = f"{GROUP}/result"
SETTINGS_ANNOTATION = f"{GROUP}/settings"
SEAL_ANNOTATION = f"{GROUP}/seal"


@dataclass(frozen=True)
class Kind:
    name: str
    plural: str
    spec: type[Model]
    status: type[Model]
    columns: tuple[tuple[str, str, str], ...]
    """What `kubectl get` shows before Ready: heading, type and path."""
    short_name: str | None = None
    namespaced: bool = True
    selectable: tuple[str, ...] = (".spec.targetRef.name",)

    @property
    def is_applied_by_users(self) -> bool:
        """If not, the controller writes the spec and the status together, and there are no conditions."""
        return issubclass(self.status, Status)


_TARGET = ("Target", "string", ".spec.targetRef.name")
_MODE = ("Mode", "string", ".status.mode")
_FLUSH = ("Flush", "string", '.status.conditions[?(@.type=="Flushing")].reason')
_LIMITS = ("Limits", "string", ".status.limits")
_HOLD = ("Hold", "boolean", ".status.legalHold")
_LAST_PRUNE = ("Last prune", "date", ".status.lastPrune.time")
_PROGRESS = (_TARGET, ("Phase", "string", ".status.phase"), ("Entries", "integer", ".status.entries"))

KINDS = (
    Kind(
        "LearnPolicy",
        "learnpolicies",
        LearnPolicySpec,
        LearnPolicyStatus,
        (
            _TARGET,
            _MODE,
            _LIMITS,
            _HOLD,
            ("Pods", "string", ".status.pods"),
            ("Entries", "integer", ".status.lastPrune.entries"),
            _LAST_PRUNE,
            _FLUSH,
        ),
        short_name="lp",
        selectable=(".spec.targetRef.name", ".spec.legalHold"),
    ),
    Kind(
        "ClusterLearnPolicy",
        "clusterlearnpolicies",
        ClusterLearnPolicySpec,
        ClusterLearnPolicyStatus,
        (
            _MODE,
            _LIMITS,
            _HOLD,
            *((name.title(), "integer", f".status.{name}") for name in ("covered", "held", "failing")),
            _LAST_PRUNE,
            _FLUSH,
        ),
        short_name="clp",
        namespaced=False,
        selectable=(),
    ),
    Kind("LearnErasure", "learnerasures", LearnErasureSpec, RequestStatus, _PROGRESS),
    Kind("LearnRestore", "learnrestores", LearnRestoreSpec, RequestStatus, _PROGRESS),
    Kind(
        "ClusterLearnErasure",
        "clusterlearnerasures",
        ClusterLearnErasureSpec,
        ClusterErasureStatus,
        (
            ("Phase", "string", ".status.phase"),
            ("Workloads", "integer", ".status.workloads.total"),
            *((name.title(), "integer", f".status.workloads.{name}") for name in ("completed", "held")),
            ("Entries", "integer", ".status.entries"),
            # A column of type date shows an age, and so nothing for a time to come.
            ("Deadline", "string", ".status.deadline"),
        ),
        namespaced=False,
        selectable=(),
    ),
    Kind(
        "LearnLocation",
        "learnlocations",
        LearnLocationSpec,
        LearnLocationStatus,
        (
            ("Tenant", "string", ".spec.namespace"),
            ("Address", "string", ".spec.address"),
            ("User", "string", ".status.users[0].workload"),
            ("State", "string", ".status.state"),
            _HOLD,
            _LAST_PRUNE,
            ("Outcome", "string", ".status.lastPrune.result.outcome"),
        ),
        selectable=(".spec.namespace", ".spec.type", ".status.state"),
    ),
)
