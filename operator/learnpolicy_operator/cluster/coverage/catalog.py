"""The policies in the cluster, and which of them cover a workload."""

from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from learnpolicy_operator.api.base import API_VERSION
from learnpolicy_operator.api.kinds import PRUNE_ANNOTATION
from learnpolicy_operator.api.policy import ClusterLearnPolicySpec, LearnPolicySpec
from learnpolicy_operator.api.selector import LabelSelector
from learnpolicy_operator.api.status import Lent
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import CLUSTER_POLICIES, NAMESPACES, POLICIES, Json
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.mirrors.records import HoldRecord, HoldRecords, Rollouts
from learnpolicy_operator.cluster.objects.workload import Key, claim_family, digest
from learnpolicy_operator.resolve import Effective, PolicyObject, keep_for, resolve, resolve_audit

NAME_LABEL = "kubernetes.io/metadata.name"
_SCOPE = ("targetRef", "selector", "namespaceSelector", "legalHold")


@dataclass(frozen=True)
class StoredPolicy(PolicyObject):
    uid: str = ""
    generation: int = 0
    target: Key | None = None
    prune_request: str | None = None
    invalid: str | None = None
    """Why the spec cannot be read. Only its scope and its hold are then in `spec`."""
    status: Json = field(default_factory=dict, compare=False)

    @classmethod
    def parse(cls, body: Json) -> "StoredPolicy":
        metadata, namespace = body["metadata"], body["metadata"].get("namespace")
        model = LearnPolicySpec if namespace else ClusterLearnPolicySpec
        invalid = None
        try:
            # During an upgrade the CRD may be newer than this process.
            spec = model.model_validate(body["spec"], extra="ignore")
        except ValidationError as error:
            first = error.errors()[0]
            invalid = f"spec.{'.'.join(map(str, first['loc']))}: {first['msg']}"
            spec = model.model_validate({name: body["spec"].get(name) for name in _SCOPE}, extra="ignore")
        target = body["spec"].get("targetRef")
        return cls(
            name=metadata["name"],
            namespace=namespace,
            spec=spec,
            created=metadata["creationTimestamp"],
            uid=metadata["uid"],
            generation=metadata["generation"],
            target=Key.of(namespace, target["kind"], target["name"]) if namespace else None,
            prune_request=metadata.get("annotations", {}).get(PRUNE_ANNOTATION),
            invalid=invalid,
            status=body.get("status", {}),
        )

    @property
    def purge_days(self) -> int | None:
        """A policy whose spec cannot be read counts as keeping archives for good, which is the safe assumption."""
        return 0 if self.invalid else super().purge_days

    @property
    def claim_name(self) -> str | None:
        return self.spec.storage.claim_name if self.spec.storage else None

    @property
    def lent(self) -> Lent | None:
        """The mounts that pods were given of `storage.claimName`.

        They are dropped when the policy names another claim, but not when its spec cannot be read.
        """
        lent = Lent.model_validate(self.status["lent"], extra="ignore") if "lent" in self.status else None
        return lent if lent and (self.invalid or lent.claim_name == self.claim_name) else None

    @property
    def reference(self) -> Json:
        return {"apiVersion": API_VERSION, "kind": self.kind, "name": self.name, "uid": self.uid}

    @property
    def request_token(self) -> str | None:
        """A digest of the prune request, by which a Job records that it answers that request."""
        return digest(self.uid, self.prune_request) if self.prune_request else None

    @property
    def reports_directory_conflict(self) -> bool:
        return "sharesDirectoryWith" in self.status

    @property
    def is_in_force(self) -> bool:
        return "revision" in self.status

    @property
    def rank(self) -> float:
        """Only one of a workload's LearnPolicies is in force. All cluster policies are, so they are numbered."""
        return 0 if self.is_in_force else float(self.status.get("rank", super().rank))


@dataclass(frozen=True)
class Lane:
    """One set of settings that Jobs run under: what is enforced, or what one policy in Audit would enforce."""

    name: str
    """Empty for what is enforced."""
    effective: Effective
    policies: list[StoredPolicy]
    """Those that own its Jobs and whose status describes it. A LearnPolicy comes last."""

    @property
    def owners(self) -> list[Json]:
        return [policy.reference for policy in self.policies]


@dataclass(frozen=True)
class Coverage:
    enforced: Lane | None = None
    audits: list[Lane] = field(default_factory=list)
    ruling: StoredPolicy | None = None
    """The one LearnPolicy that is enforced."""
    overruled: list[StoredPolicy] = field(default_factory=list)

    @property
    def lanes(self) -> list[Lane]:
        return [self.enforced, *self.audits] if self.enforced else self.audits


@dataclass
class Protection:
    """The policies that keep data from being destroyed, whether or not they cover its workload any longer."""

    holds: set[str] = field(default_factory=set)
    keepers: set[str] = field(default_factory=set)
    """Cluster policies that have set the bucket or the purge time."""
    lifted: set[str] = field(default_factory=set)
    """Those that have held it and say legalHold: false, so that Jobs remove their markers."""

    def add(self, other: "Protection") -> None:
        self.holds |= other.holds
        self.keepers |= other.keepers
        self.lifted |= other.lifted

    def includes(self, other: "Protection") -> bool:
        return other.holds <= self.holds and other.keepers <= self.keepers


@dataclass(frozen=True)
class Namespace:
    name: str
    labels: dict[str, str]
    terminating: bool = False

    @classmethod
    def parse(cls, body: Json) -> "Namespace":
        metadata = body["metadata"]
        return cls(metadata["name"], metadata.get("labels", {}), "deletionTimestamp" in metadata)


def _policy_groups(policy: StoredPolicy) -> list[Any]:
    lends = [(policy.namespace, claim_family(policy.claim_name))] if policy.claim_name else []
    return [policy.target, policy.namespace, *lends]


class Catalog:
    def __init__(
        self, installation: Installation, last_labels: Callable[[str], Mapping[str, str] | None] = lambda _: None
    ) -> None:
        """`last_labels` gives those of a namespace that is gone."""
        self._last_labels = last_labels
        self.installation = installation
        self.policies = Mirror(POLICIES, StoredPolicy.parse, _policy_groups)
        self.cluster_policies = Mirror(CLUSTER_POLICIES, StoredPolicy.parse)
        self.namespaces = Mirror(NAMESPACES, Namespace.parse)
        self.holds, self.rollouts = HoldRecords(installation.namespace), Rollouts(installation.namespace)

    @property
    def mirrors(self) -> list[Mirror[Any]]:
        return [self.namespaces, self.cluster_policies, self.policies]

    def policy(self, key: str) -> StoredPolicy | None:
        _, *namespace, name = key.split("/")
        return self.policies.get(namespace[0], name) if namespace else self.cluster_policies.get(None, name)

    def selecting(self, key: Key, labels: Mapping[str, str] | None) -> list[StoredPolicy]:
        return [policy for policy in self.cluster_policies if self.selects(policy.spec, key, labels)]

    def may_cover(self, key: Key, labels: Mapping[str, str]) -> bool:
        """Whether any policy could cover a pod of this controller, whatever workload that is a part of."""
        return bool(self.policies.group(key.namespace) or self.selecting(key, labels))

    def coverage(
        self, key: Key, cluster: list[StoredPolicy], barred: Container[str], protection: Protection
    ) -> Coverage:
        """The settings that result from a workload's LearnPolicies and these cluster policies.

        `barred` has the uids of LearnPolicies that do not apply because an older one covers their data directory.
        """
        if self.installation.excludes(key.namespace):
            return Coverage()
        own = sorted(self.policies.group(key), key=lambda policy: policy.seniority)
        governing = [policy for policy in cluster if policy.enforces]
        contenders = [policy for policy in own if policy.enforces or governing]
        ruling = next((policy for policy in contenders if policy.uid not in barred), None)
        enforcing = [*governing, ruling] if ruling else governing
        others = [policy for policy in cluster + own if policy not in enforcing]
        releasing = [policy for policy in self._present(protection.lifted) if policy not in cluster + own]
        effective = resolve(enforcing, protection.holds, others + releasing)
        if effective:
            keep_for(effective, [policy for policy in self._present(protection.keepers) if policy not in cluster])
        holds = effective.holds if effective else protection.holds
        return Coverage(
            enforced=Lane("", effective, enforcing) if effective else None,
            audits=[
                Lane(policy.key, resolve_audit([policy] if policy.namespace else [policy, *enforcing], holds), [policy])
                for policy in others
                if policy not in contenders
            ],
            ruling=ruling,
            overruled=[policy for policy in contenders if policy is not ruling],
        )

    def _present(self, names: set[str]) -> list[StoredPolicy]:
        return list(filter(None, map(self.policy, sorted(names))))

    def protection(self, key: Key, labels: Mapping[str, str] | None) -> Protection:
        """What names or selects the workload itself. Its locations may have more."""
        keepers = {policy.key for policy in self.selecting(key, labels) if policy.rules_archive}
        return Protection(self.holds_on(key, labels), keepers)

    def holds_on(self, key: Key, labels: Mapping[str, str] | None) -> set[str]:
        """The holds that name or select a workload, also those that there was no room to record."""
        selecting = (hold for hold in self.holds.of_cluster_policies if self.selects(hold, key, labels))
        present = [policy for policy in self.policies.group(key) if policy.spec.legal_hold]
        present += [
            each for each in self.cluster_policies if each.spec.legal_hold and self.selects(each.spec, key, labels)
        ]
        return {*(hold.policy for hold in (*selecting, *self.holds.group(key))), *(policy.key for policy in present)}

    def as_it_stands(self, protection: Protection) -> Protection:
        """Without the holds that are being lifted, and the policies that are gone or no longer rule an archive."""
        lifting = {
            each.key for each in self._present(protection.holds | protection.lifted) if each.spec.legal_hold is False
        }
        unreadable = {f"{CLUSTER_POLICIES.kind}/{name}" for _, name in self.cluster_policies.unreadable}
        ruling = {policy.key for policy in self._present(protection.keepers) if policy.rules_archive}
        return Protection(protection.holds - lifting, ruling | (protection.keepers & unreadable), lifting)

    def around(self, namespace: str) -> list[StoredPolicy]:
        """The cluster policies that may select workloads in a namespace."""
        return [
            policy for policy in self.cluster_policies if self._selects_namespace(policy.spec, namespace) is not False
        ]

    def holds_around(self, namespace: str) -> list[str]:
        """Likewise their holds, also those of policies that are gone."""
        holds = self.holds.of_cluster_policies
        return sorted(hold.policy for hold in holds if self._selects_namespace(hold, namespace) is not False)

    def may_hold_in(self, namespace: str) -> bool:
        """Whether any hold names or may select a workload of this namespace."""
        return bool(
            self.holds_around(namespace)
            or self.holds.size(namespace)
            or any(policy.spec.legal_hold for policy in self.policies.group(namespace))
        )

    def namespace_labels(self, name: str) -> Mapping[str, str] | None:
        """A namespace's, or its last. None if they went with it."""
        present = self.namespaces.get(None, name)
        labels = present.labels if present else self._last_labels(name)
        return None if labels is None else {NAME_LABEL: name, **labels}

    def selects(self, scope: object, key: Key, labels: Mapping[str, str] | None) -> bool:
        assert isinstance(scope, ClusterLearnPolicySpec | HoldRecord) and scope.selector
        return labels is not None and scope.selector.matches(labels) and bool(self._selects_namespace(scope, key[0]))

    def _selects_namespace(self, scope: object, name: str) -> bool | None:
        assert isinstance(scope, ClusterLearnPolicySpec | HoldRecord)
        return self.matches_namespace(scope.namespace_selector, name)

    def matches_namespace(self, selector: LabelSelector | None, name: str) -> bool | None:
        """None if only labels that are lost could tell."""
        if selector is None:
            return True
        labels = self.namespace_labels(name)
        if labels is None and selector.keys - {NAME_LABEL}:
            return None
        return selector.matches(labels or {NAME_LABEL: name})
