"""The settings that apply to a workload once its policies are combined. Unlike a policy's spec, they have defaults."""

import json
from functools import lru_cache
from typing import Any, Literal

from learnpolicy.policy import DEFAULT_IDLE_SECONDS
from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.policy import S3, AgeScope, Database, Identity, Resources
from learnpolicy_operator.api.schedule import DEFAULT_SCHEDULE


class AppliedFlush(Model):
    """Where a field is None, the agent's code and environment decide."""

    enabled: bool | None = None
    timeout_seconds: float | None = None
    min_turns_to_flush: int | None = None
    max_flush_tokens: int | None = None
    llm: str | None = None
    idle_seconds: float = DEFAULT_IDLE_SECONDS
    max_facts: int = 0
    on_exit: bool = False
    instructions: str | None = None


class AppliedRecall(Model):
    enabled: bool = False
    max_tokens: int = 500


class AppliedStorage(Model):
    claim_name: str | None = None
    paths: list[str] | None = None
    store_paths: list[str] | None = None
    databases: list[Database] = []
    ignore: list[str] = []


class AppliedPrune(Model):
    schedule: str = DEFAULT_SCHEDULE
    time_zone: str | None = None
    suspend: bool = False
    service_account_name: str | None = None
    resources: Resources | None = None


class AppliedArchive(Model):
    purge_after_days: int = 0
    s3: S3 | None = None


class Applied(Model):
    containers: list[str] | None = None
    max_entries: int = 0
    retention_days: int = 0
    max_age_days: int = 0
    age_scope: AgeScope = "All"
    identity: Identity | None = None
    flush: AppliedFlush = AppliedFlush()
    recall: AppliedRecall = AppliedRecall()
    storage: AppliedStorage = AppliedStorage()
    prune: AppliedPrune = AppliedPrune()
    archive: AppliedArchive = AppliedArchive()
    legal_hold: bool = False
    rollout: Literal["Auto", "Manual"] = "Manual"


@lru_cache(maxsize=64)
def with_defaults(settings: str) -> Applied:
    """From JSON that has them by dotted path. A reconcile asks dozens of times, so callers share the result."""
    values = json.loads(settings)
    document: dict[str, Any] = {"recall": {"enabled": bool(values.get("flush.enabled"))}}
    for path, value in values.items():
        block, _, name = path.rpartition(".")
        (document.setdefault(block, {}) if block else document)[name] = value
    return Applied.model_validate(document)
