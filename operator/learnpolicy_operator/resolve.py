"""Turns the policies that cover a workload into the settings that apply to it."""

import hashlib
import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import getitem
from typing import Any, Literal

from learnpolicy_operator.api.applied import Applied, with_defaults
from learnpolicy_operator.api.databases import DatabaseSource
from learnpolicy_operator.api.policy import S3, Flush, Resources, Settings
from learnpolicy_operator.api.task import Destination, Origin, RequestOrders, Task

POLICY_FILE_FORMAT = 1
DEFAULT_ITEM = "(default)"
"""Stands in a list for whatever the list holds when it is not set."""
_LIMITS = ("maxEntries", "retentionDays", "maxAgeDays")
_PURGE = "archive.purgeAfterDays"
_FLUSH = ("enabled", "timeoutSeconds", "idleSeconds", "minTurnsToFlush", "maxFlushTokens", "llm", "onExit")
_REMEMBERING = ("identity", *(f"flush.{name}" for name in _FLUSH), "recall.enabled", "recall.maxTokens")
_ALWAYS_EXPLAINED = (
    *_LIMITS,
    "ageScope",
    "flush.idleSeconds",
    "flush.maxFacts",
    "flush.onExit",
    "recall.enabled",
    "recall.maxTokens",
    "prune.schedule",
    "prune.suspend",
    _PURGE,
    "legalHold",
)


@dataclass(frozen=True)
class PolicyObject:
    """A LearnPolicy, or with no namespace a ClusterLearnPolicy."""

    name: str
    namespace: str | None
    spec: Settings
    created: str = ""
    """RFC 3339 in UTC, which sorts as text."""

    @property
    def kind(self) -> str:
        return "LearnPolicy" if self.namespace else "ClusterLearnPolicy"

    @property
    def key(self) -> str:
        return "/".join(filter(None, (self.kind, self.namespace, self.name)))

    @property
    def rank(self) -> float:
        """Among policies created in the same second, the lowest comes first."""
        return math.inf

    @property
    def seniority(self) -> tuple[str, float, str]:
        """Orders policies oldest first.

        Creation times are in whole seconds, so on a tie the policy already in force comes first.
        """
        return self.created, self.rank, self.name

    @property
    def enforces(self) -> bool:
        return self.spec.mode != "Audit"

    @property
    def purge_days(self) -> int | None:
        return self.spec.archive.purge_after_days if self.spec.archive else None

    @property
    def rules_archive(self) -> bool:
        """Whether this is a cluster policy that decides the purge time, so that a LearnPolicy cannot."""
        return self.enforces and not self.namespace and (self.purge_days, self.get("archive.s3")) != (None, None)

    @property
    def keeps_days(self) -> float:
        return self.purge_days or math.inf

    @cached_property
    def _wire(self) -> dict[str, Any]:
        return self.spec.wire()

    def get(self, path: str) -> Any:
        """The value at a dotted path, or None where it is not set."""
        value: Any = self._wire
        for part in path.split("."):
            value = value.get(part) if value is not None else None
        if value is None and path == "flush.enabled" and self.spec.flush is not None:
            return True
        return value


@dataclass
class Effective:
    """The settings of one workload, and the policy that each came from. Read them through `settings`."""

    policies: Sequence[PolicyObject]
    """Those that took part, the governing one first."""
    audit: bool
    holds: list[str]
    releases: list[str]
    values: dict[str, Any] = field(default_factory=dict)
    """What the policies set, by dotted path and with no defaults. The revision is made from it."""
    sources: dict[str, str] = field(default_factory=dict)
    purge_conflict: str | None = None
    kept: str | None = None
    """Why a cluster policy that does not cover the workload overrules its purge time."""
    possible_holds: list[str] = field(default_factory=list)
    """Cluster policies whose hold may cover a workload that is gone. They stop destruction, and get no marker."""

    @property
    def settings(self) -> Applied:
        return with_defaults(json.dumps(self.values))

    def __getitem__(self, path: str) -> Any:
        """A setting as a policy would spell it, for showing beside its dotted path."""
        if path in self.values:
            return self.values[path]
        return reduce(getitem, path.split("."), self.settings.model_dump(by_alias=True))

    def take(self, path: str, policy: PolicyObject | None) -> None:
        if policy is not None and (value := policy.get(path)) is not None:
            self.values[path], self.sources[path] = value, policy.key

    def explained(self) -> dict[str, tuple[Any, str]]:
        """Every setting, defaults included, with its source."""
        return {path: (self[path], self.sources.get(path, "default")) for path in (*_ALWAYS_EXPLAINED, *self.values)}

    @property
    def limits(self) -> str:
        """The limits in a few words."""
        words = zip(_LIMITS, ("{} entries", "{}d idle", "{}d old"), strict=True)
        return (
            ", ".join(pattern.format(self.values[path]) for path, pattern in words if self.values.get(path)) or "none"
        )

    @property
    def s3(self) -> S3 | None:
        return self.settings.archive.s3

    @property
    def resources(self) -> Resources | None:
        return self.settings.prune.resources if self.values.get("prune.resources") else None

    @property
    def flush(self) -> Flush:
        block = self._block("flush")
        # Joined, the policies' instructions may be longer than one policy's can be.
        joined = {"instructions": block.pop("instructions")} if "instructions" in block else {}
        return Flush.model_validate(block).model_copy(update=joined)

    def _block(self, name: str) -> dict[str, Any]:
        """What the policies set under this field, with no defaults."""
        return {path.partition(".")[2]: value for path, value in self.values.items() if path.startswith(f"{name}.")}

    @cached_property
    def revision(self) -> str:
        """Changes whenever a setting does."""
        content = json.dumps([self.values, self.audit, self.holds, self.releases], sort_keys=True)
        return hashlib.sha256(content.encode()).hexdigest()[:10]

    def policy_file(self, data_paths: Iterable[str] = ()) -> str:
        """The policy file, which the library in the pods reads."""
        document: dict[str, Any] = {"format": POLICY_FILE_FORMAT, "revision": self.revision}
        names = (*_LIMITS, "legalHold", "identity", "ageScope")
        document |= {name: self.values[name] for name in names if self.values.get(name)}
        if flush := self.flush.wire():
            document["flush"] = flush
        if recall := self._block("recall"):
            document["recall"] = recall
        if paths := list(data_paths):
            document["dataPaths"] = paths
        return json.dumps(document, separators=(",", ":"))

    def task(
        self,
        action: Literal["prune", "erase", "restore", "sweep"],
        origin: Origin,
        *,
        paths: Iterable[str] = (),
        store_paths: Iterable[str] = (),
        request: RequestOrders | None = None,
    ) -> Task:
        """The orders for one run under these settings."""
        settings = self.settings
        return Task(
            action=action,
            origin=origin,
            policies=[policy.key for policy in self.policies],
            revision=self.revision,
            paths=list(paths),
            store_paths=list(store_paths),
            databases=[DatabaseSource.of(database) for database in settings.storage.databases],
            ignore=settings.storage.ignore,
            max_entries=settings.max_entries,
            retention_days=settings.retention_days,
            max_age_days=settings.max_age_days,
            age_scope=settings.age_scope,
            max_facts=settings.flush.max_facts,
            memory_user_id=bool(settings.identity and settings.identity.memory_user_id),
            purge_after_days=settings.archive.purge_after_days,
            purge_policy=self.sources.get("archive.purgeAfterDays"),
            s3=settings.archive.s3,
            holds=self.holds,
            releases=self.releases,
            dry_run=self.audit,
            request=request,
        )


def no_limits(*, held: bool) -> str:
    """The policy file of a pod that no policy covers any longer."""
    return json.dumps({"format": POLICY_FILE_FORMAT} | ({"legalHold": True} if held else {}))


def resolve_alone(policy: PolicyObject) -> Effective:
    """One policy's own settings, in its own mode."""
    return resolve([policy]) or resolve_audit([policy])


def resolve(
    policies: Iterable[PolicyObject], past_holds: Iterable[str] = (), overruled: Iterable[PolicyObject] = ()
) -> Effective | None:
    """What is enforced on a workload that these policies cover, or None where none of them enforces.

    At most one may be a LearnPolicy. `past_holds` names policies whose hold was never lifted.
    Of the `overruled`, which are in conflict, only the hold counts.
    """
    ordered = _in_order(policies)
    governed = any(policy.enforces and not policy.namespace for policy in ordered)
    # A team's `mode: Audit` must not be a way out from under a cluster policy.
    enforcing = [policy for policy in ordered if policy.enforces or (governed and policy.namespace)]
    return _merge(enforcing, [*ordered, *overruled], past_holds, audit=False) if enforcing else None


def resolve_audit(policies: Iterable[PolicyObject], past_holds: Iterable[str] = ()) -> Effective:
    """What would apply if every one of these policies enforced."""
    ordered = _in_order(policies)
    return _merge(ordered, ordered, past_holds, audit=True)


def for_a_search(policies: Iterable[PolicyObject], destination: Destination | None) -> Effective:
    """Of the policies' settings, only those that a Job needs in order to run and to look for a person's data."""
    effective = Effective(list(policies), audit=False, holds=[], releases=[])
    for policy in reversed(effective.policies):
        for path in ("prune.serviceAccountName", "prune.resources", "storage.ignore"):
            effective.take(path, policy)
    if destination:
        effective.values["archive.s3"] = destination.s3.wire()
    return effective


def longest_keeper(policies: Iterable[PolicyObject]) -> PolicyObject | None:
    """The cluster policy with the longest purge time. One that sets only the bucket counts if none sets a time."""
    ruling = [policy for policy in policies if policy.rules_archive]
    timed = [policy for policy in ruling if policy.purge_days is not None]
    return max(timed or ruling, key=lambda policy: policy.keeps_days, default=None)


def keep_for(effective: Effective, keepers: Sequence[PolicyObject]) -> None:
    """Cluster policies that have ruled the archive and no longer cover the workload can lengthen its purge time."""
    keeper, days = longest_keeper(keepers), effective.settings.archive.purge_after_days
    if keeper is None or not days or keeper.keeps_days < days:
        return
    # The source is replaced even if the times are equal. The bucket records the source, and only a cluster policy's
    # sweep goes on purging after the namespace is deleted.
    effective.values[_PURGE], effective.sources[_PURGE] = keeper.purge_days or 0, keeper.key
    if keeper.keeps_days > days:
        outcome = f"it is purged after {keeper.purge_days} days" if keeper.purge_days else "nothing is purged"
        effective.kept = (
            f"{keeper.key} has ruled this archive, so {outcome} and purgeAfterDays: {days} does not apply;"
            " only a change to that policy shortens it"
        )


def keep_in_doubt(effective: Effective, possible: Sequence[PolicyObject], possible_holds: Iterable[str]) -> None:
    """Suspend the purge of a deleted workload if one of the `possible` policies would keep its archive longer.

    They are for a workload whose labels are not known. A hold may cover it whatever its last labels were.
    """
    days = effective.settings.archive.purge_after_days
    effective.possible_holds = sorted(set(possible_holds) - set(effective.holds))
    causes = [f"{name}, which has a legal hold," for name in effective.possible_holds]
    causes += [f"{policy.key}, which keeps archives longer," for policy in possible if policy.keeps_days > days]
    if days and causes:
        del effective.values[_PURGE], effective.sources[_PURGE]
        effective.kept = (
            f"Nothing is purged: the workload is gone, and {causes[0]} may have covered it;"
            " create the workload again, even with no replicas, so that its labels can tell"
        )


def _in_order(policies: Iterable[PolicyObject]) -> list[PolicyObject]:
    return sorted(policies, key=lambda policy: (bool(policy.namespace), policy.seniority))


def _first(policies: Iterable[PolicyObject], path: str) -> PolicyObject | None:
    return next((policy for policy in policies if policy.get(path) is not None), None)


def _merge(
    policies: list[PolicyObject], covering: list[PolicyObject], past_holds: Iterable[str], *, audit: bool
) -> Effective:
    # A hold counts in Audit mode too: in doubt, destroy nothing.
    releases = sorted(policy.key for policy in covering if policy.spec.legal_hold is False)
    holds = sorted({policy.key for policy in covering if policy.spec.legal_hold}.union(past_holds) - set(releases))
    effective = Effective(policies, audit, holds, releases)
    if holds:
        effective.values["legalHold"], effective.sources["legalHold"] = True, holds[0]
    cluster = [policy for policy in policies if not policy.namespace]

    for path in (*_LIMITS, "flush.maxFacts"):
        limiting = [policy for policy in policies if policy.get(path)]
        effective.take(path, min(limiting, key=lambda policy: policy.get(path), default=None))
    for path in (*_REMEMBERING, "prune.serviceAccountName", "prune.resources", "archive.s3", "storage.claimName"):
        effective.take(path, _first(policies, path))
    _merge_age_scope(effective, cluster)
    effective.take("storage.ignore", _first(cluster or policies, "storage.ignore"))

    scheduling = cluster or policies
    effective.take("prune.suspend", _first(scheduling, "prune.suspend"))
    effective.take("prune.schedule", author := _first(scheduling, "prune.schedule"))
    effective.take("prune.timeZone", author or _first(scheduling, "prune.timeZone"))

    effective.take("rollout", _first(policies, "rollout"))
    effective.values.setdefault("rollout", "Auto" if len(cluster) < len(policies) else "Manual")

    for path in ("containers", "storage.paths", "storage.storePaths"):
        _merge_list(effective, path, cluster)
    _merge_databases(effective)
    _merge_instructions(effective)
    _merge_purge(effective, cluster)
    return effective


def _merge_age_scope(effective: Effective, cluster: list[PolicyObject]) -> None:
    """Any policy can say All. Under a cluster policy's maxAgeDays, only a cluster policy can say Memory."""
    widening = [policy for policy in effective.policies if policy.spec.age_scope == "All"]
    narrowing = cluster if any(policy.spec.max_age_days for policy in cluster) else effective.policies
    effective.take("ageScope", _first(widening or narrowing, "ageScope"))
    if effective.values.get("maxAgeDays"):
        # Memory was the default in 0.1.0, so its pods need All spelled out, and its prunes must be done again.
        effective.values.setdefault("ageScope", "All")


def _merge_list(effective: Effective, path: str, cluster: list[PolicyObject]) -> None:
    ruling = _first(cluster, path)
    adding = [policy for policy in effective.policies if policy.get(path) and (policy.namespace or policy is ruling)]
    if not adding:
        return
    # Under a cluster policy, a LearnPolicy's list is added to the default. Otherwise a team could hide its real
    # container or directory by naming another one.
    keeps_default = bool(cluster) and ruling not in adding and path != "storage.storePaths"
    items = [DEFAULT_ITEM] * keeps_default + [item for policy in adding for item in policy.get(path)]
    effective.values[path] = list(dict.fromkeys(items))
    effective.sources[path] = ", ".join(policy.key for policy in adding)


def _merge_databases(effective: Effective) -> None:
    """The lists of all policies are joined, so that one policy cannot hide another's database from an erasure."""
    path = "storage.databases"
    if listing := [policy for policy in effective.policies if policy.get(path)]:
        items = [item for policy in listing for item in policy.get(path)]
        effective.values[path] = [item for position, item in enumerate(items) if item not in items[:position]]
        effective.sources[path] = ", ".join(policy.key for policy in listing)


def _merge_instructions(effective: Effective) -> None:
    path = "flush.instructions"
    if giving := [policy for policy in effective.policies if policy.get(path)]:
        effective.values[path] = "\n".join(policy.get(path) for policy in giving)
        effective.sources[path] = ", ".join(policy.key for policy in giving)


def _merge_purge(effective: Effective, cluster: list[PolicyObject]) -> None:
    path = _PURGE
    setting = [policy for policy in cluster if policy.get(path) is not None]
    if len({policy.get(path) for policy in setting}) > 1:
        views = ", ".join(f"{policy.name} says {policy.get(path)}" for policy in setting)
        effective.purge_conflict = f"Cluster policies disagree on {path} ({views}); nothing is purged until they agree"
    elif setting:
        effective.take(path, setting[0])
    elif not _first(cluster, "archive.s3"):
        effective.take(path, _first(effective.policies, path))
