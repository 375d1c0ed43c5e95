"""The summary receipt of a ClusterLearnErasure.

It is the file `receipt.json` of an immutable ConfigMap in the operator's namespace. That has no owner, so it outlives
the erasure and the namespaces, and needs no bucket. `SELECTOR` lists them all.
"""

import hashlib
from typing import Any, Literal, Self

from pydantic import AwareDatetime

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.kinds import ROLE_LABEL
from learnpolicy_operator.api.status import Incomplete, WorkloadCounts

_ROLE = "erasure-receipt"
_FILE = "receipt.json"
_REQUEST_STEM = "ClusterLearnErasure/"
SELECTOR = f"{ROLE_LABEL}={_ROLE}"
PREFIX = "learnpolicy-erasure."
MAX_INCOMPLETE = 500


def name_digest(erasure: str) -> str:
    """A hash of an erasure's name, for use in other names. The name itself may be too long, or hold the user id."""
    return hashlib.sha256(erasure.encode()).hexdigest()[:32]


def config_map_name(erasure: str) -> str:
    return PREFIX + name_digest(erasure)


def request_name(erasure: str) -> str:
    """What the receipts of each location call the erasure. No LearnErasure can have a name with a slash."""
    return _REQUEST_STEM + erasure


def is_cluster_wide(request: str) -> bool:
    return request.startswith(_REQUEST_STEM)


class Asked(Model):
    """What is kept of an erasure's name and spec. The name and the reference have `*` in place of each id."""

    name: str
    user_key: str
    """The SHA-256 of the user id."""
    alias_keys: list[str] = []
    reference: str | None = None

    @property
    def user_keys(self) -> frozenset[str]:
        return frozenset([self.user_key, *self.alias_keys])


class SummaryReceipt(Asked):
    format: Literal[1] = 1
    cluster: str
    namespace_selector: dict[str, Any] | None = None
    created: AwareDatetime
    deadline: AwareDatetime
    completion_time: AwareDatetime
    phase: Literal["Completed", "Partial", "Failed"]
    """Failed if all was searched and nothing matched the user id."""
    reason: str
    """That of the Ready condition: Completed, Partial or NothingFound."""
    message: str
    entries: int
    workloads: WorkloadCounts
    incomplete: list[Incomplete] = []
    """The first MAX_INCOMPLETE, or as many as fit."""
    incomplete_omitted: int = 0

    def config_map(self, erasure: str) -> dict[str, Any]:
        return {
            "metadata": {"name": config_map_name(erasure), "labels": {ROLE_LABEL: _ROLE}},
            "immutable": True,
            "data": {_FILE: self.model_dump_json(exclude_none=True)},
        }

    @classmethod
    def from_config_map(cls, body: dict[str, Any]) -> Self:
        return cls.model_validate_json(body["data"][_FILE])
