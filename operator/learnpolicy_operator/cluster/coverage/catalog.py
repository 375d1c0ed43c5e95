"""The policies in the cluster, and which of them cover a workload."""

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from learnpolicy_operator.api.base import API_VERSION
from learnpolicy_operator.api.kinds import PRUNE_ANNOTATION
from learnpolicy_operator.api.policy import ClusterLearnPolicySpec, LearnPolicySpec
from learnpolicy_operator.api.status import Lent
from learnpolicy_operator.cluster.installation import Installation
from learnpolicy_operator.cluster.kube.client import CLUSTER_POLICIES, NAMESPACES, POLICIES, Json
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.ledger import ClusterHold, ControllerLedger
from learnpolicy_operator.cluster.objects.workload import Key, claim_family, digest
from learnpolicy_operator.resolve import Effective, PolicyObject, keep_for_tied, keep_in_doubt, resolve, resolve_audit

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
    def __init__(self, installation: Installation) -> None:
        self.installation = installation
        self.policies = Mirror(POLICIES, StoredPolicy.parse, _policy_groups)
        self.cluster_policies = Mirror(CLUSTER_POLICIES, StoredPolicy.parse)
        self.namespaces = Mirror(NAMESPACES, Namespace.parse)
        self.ledger = ControllerLedger()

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
        self, key: Key, labels: Mapping[str, str] | None, barred: Container[str] = (), ties: Collection[str] = ()
    ) -> Coverage:
        """The policies that cover a workload, and the settings that result.

        `labels` are the pods', or None if the workload is gone. `barred` has the uids of LearnPolicies that do not
        apply because an older one covers their data directory. `ties` adds to those that the ledger has.
        """
        if self.installation.excludes(key.namespace):
            return Coverage()
        own = sorted(self.policies.group(key), key=lambda policy: policy.seniority)
        cluster = self.selecting(key, labels)
        ties = sorted(self.ledger.ties.of(key).union(ties))
        tied = [policy for policy in map(self.policy, ties) if policy and policy not in cluster + own]
        past_holds = sorted({*self.past_holds(key, labels), *filter(self.is_holding, ties)})
        governing = [policy for policy in cluster if policy.enforces]
        contenders = [policy for policy in own if policy.enforces or governing]
        ruling = next((policy for policy in contenders if policy.uid not in barred), None)
        enforcing = [*governing, ruling] if ruling else governing
        others = [policy for policy in cluster + own if policy not in enforcing]
        releasing = [policy for policy in tied if policy.spec.legal_hold is False and policy.key not in past_holds]
        effective = resolve(enforcing, past_holds, others + releasing)
        if effective:
            keep_for_tied(effective, tied)
            if labels is None:
                self._keep_in_doubt(effective, key, ties)
        holds = effective.holds if effective else past_holds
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

    def _keep_in_doubt(self, effective: Effective, key: Key, ties: Container[str]) -> None:
        untied = [policy for policy in self.cluster_policies if policy.rules_archive and policy.key not in ties]
        holds = [name for name, hold in self.ledger.cluster_holds.items() if self._selects_namespace(hold, key)]
        keep_in_doubt(effective, [policy for policy in untied if self._selects_namespace(policy.spec, key)], holds)

    def past_holds(self, key: Key, labels: Mapping[str, str] | None) -> list[str]:
        """The policies, which may be gone, whose hold on a workload was never lifted."""
        cluster = [name for name, hold in self.ledger.cluster_holds.items() if self.selects(hold, key, labels)]
        tied = filter(self.is_holding, sorted(self.ledger.ties.of(key)))
        return list(dict.fromkeys([*self.ledger.holds.get(str(key), ()), *cluster, *tied]))

    def own_ties(self, key: Key, labels: Mapping[str, str] | None) -> set[str]:
        """The policies tied to the workload itself, leaving out those that are tied only to its directories."""
        ruling = [policy.key for policy in self.selecting(key, labels) if policy.rules_archive]
        return self.ledger.ties.of(key).union(self.past_holds(key, labels), self.named_holds(key), ruling)

    def named_holds(self, key: Key) -> set[str]:
        """The LearnPolicies that hold a workload by its name, also those that the ledger had no room for."""
        present = (policy.key for policy in self.policies.group(key) if policy.spec.legal_hold)
        return {*self.ledger.holds.get(str(key), ()), *present}

    def is_holding(self, name: str) -> bool:
        """Whether this policy has a hold, or is gone and had one that was never lifted."""
        policy = self.policy(name)
        return bool(policy and policy.spec.legal_hold) or self.ledger.is_held_by(name)

    def may_hold_in(self, namespace: str) -> bool:
        """Whether any hold could apply to a workload of this namespace."""
        selecting = (
            self._selects_namespace(hold, Key(namespace, "", "")) for hold in self.ledger.cluster_holds.values()
        )
        return (
            any(selecting)
            or any(policy.spec.legal_hold for policy in self.policies.group(namespace))
            or any(workload.startswith(f"{namespace}/") for workload in self.ledger.holds)
            or any(map(self.is_holding, self.ledger.ties.in_namespace(namespace)))
        )

    def tie(self, namespace: str, marks: set[str], policies: Iterable[str]) -> bool:
        """Tie policies to these marks, and return whether any tie is new.

        Cluster policies and remembered holds are always tied. Other LearnPolicies are tied only while there is room,
        since a tenant can create any number of them.
        """
        return self.ledger.ties.add(
            namespace, marks, policies, lambda name: name.startswith("Cluster") or self.ledger.is_held_by(name)
        )

    def forget_spent_ties(self) -> bool:
        """Drop the ties of policies that neither hold nor rule an archive, and return whether there were any.

        A policy with `legalHold: false` stays tied, because Jobs still have to remove its markers.
        """
        unreadable = {f"{CLUSTER_POLICIES.kind}/{name}" for _, name in self.cluster_policies.unreadable}

        def lasts(namespace: str, name: str) -> bool:
            policy = self.policy(name)
            has_say = self.is_holding(name) or (policy and (policy.rules_archive or policy.spec.legal_hold is False))
            has_say = has_say or name in unreadable
            return bool(has_say and self.namespaces.get(None, namespace))

        return self.ledger.ties.keep(lasts)

    def selects(self, scope: object, key: Key, labels: Mapping[str, str] | None) -> bool:
        assert isinstance(scope, ClusterLearnPolicySpec | ClusterHold)
        return labels is not None and scope.selector.matches(labels) and self._selects_namespace(scope, key)

    def _selects_namespace(self, scope: object, key: Key) -> bool:
        assert isinstance(scope, ClusterLearnPolicySpec | ClusterHold)
        namespace = self.namespaces.get(None, key.namespace)
        known = namespace.labels if namespace else {"kubernetes.io/metadata.name": key.namespace}
        return scope.namespace_selector is None or scope.namespace_selector.matches(known)

    def remember_hold(self, policy: StoredPolicy) -> bool:
        """Record a policy's hold, or its lifting, and return whether the ledger changed.

        The policy may be deleted before any Job has written the hold's marker.
        """
        spec, ledger = policy.spec, self.ledger
        before = ledger.cluster_holds.get(policy.key), ledger.holds.get(str(policy.target))
        if isinstance(spec, ClusterLearnPolicySpec):
            if spec.legal_hold:
                hold = ClusterHold(selector=spec.selector, namespace_selector=spec.namespace_selector)
                ledger.cluster_holds[policy.key] = hold
            elif spec.legal_hold is False:
                ledger.cluster_holds.pop(policy.key, None)
        elif spec.legal_hold is False or (spec.legal_hold and ledger.has_room_for_a_hold(policy.namespace or "")):
            names = set(ledger.holds.pop(str(policy.target), ())) - {policy.key}
            if names := names | {policy.key} if spec.legal_hold else names:
                ledger.holds[str(policy.target)] = sorted(names)
        return before != (ledger.cluster_holds.get(policy.key), ledger.holds.get(str(policy.target)))
