"""The cluster's workloads, with their pods and claims."""

from dataclasses import replace
from typing import Any

from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.coverage.storage import Claim
from learnpolicy_operator.cluster.kube import client
from learnpolicy_operator.cluster.kube.client import Kube
from learnpolicy_operator.cluster.kube.mirror import Mirror
from learnpolicy_operator.cluster.objects.kinds import WORKLOAD_KINDS, parse_workload
from learnpolicy_operator.cluster.objects.pod import Pod
from learnpolicy_operator.cluster.objects.workload import Key, Workload, claim_family

# Keys for groups of workloads. They are not strings, because namespaces' names are keys in the same index.
_WHOLE, _PART, _PARTS, _BUSY_PARTS, _CLAIM, _TEMPLATE = (object() for _ in range(6))


def _workload_groups(workload: Workload) -> list[Any]:
    if workload.part_of:
        busy = workload.desired or workload.current
        return [(_PART, workload.key), (_PARTS, workload.part_of), *([(_BUSY_PARTS, workload.part_of)] if busy else [])]
    namespace = workload.key.namespace
    return [
        *(_WHOLE, workload.key, namespace),
        *((_CLAIM, namespace, claim) for claim in workload.named_claims),
        *((_TEMPLATE, namespace, f"{name}-{workload.name}") for name in workload.claim_templates),
        *((namespace, family) for family in workload.claim_families),
    ]


class Workloads:
    def __init__(self, policies: Mirror[StoredPolicy]) -> None:
        """A LearnPolicy can name a workload that does not exist, and can lend a workload a claim."""
        self._policies = policies
        self.kinds = {
            name: Mirror(kind.resource, parse_workload, _workload_groups) for name, kind in WORKLOAD_KINDS.items()
        }
        self.claims = Mirror(client.CLAIMS, Claim.parse, lambda claim: [(claim.namespace, claim_family(claim.name))])
        self.pods = Mirror(client.PODS, Pod.parse, lambda pod: filter(None, (pod.workload, pod.job_uid)))

    def group(self, group: Any = _WHOLE) -> list[Workload]:
        """All of them, or those of a key, a namespace, or a namespace and claim family."""
        return [each for mirror in self.kinds.values() for each in mirror.group(group)]

    def targets(self, namespace: str | None = None) -> list[Key]:
        """The keys of all workloads, and of LearnPolicies' targets that are gone, in one namespace or in all."""
        policies = self._policies.group(namespace) if namespace else self._policies
        targets = [policy.target for policy in policies if policy.target]
        return list(dict.fromkeys([*(workload.key for workload in self.group(namespace or _WHOLE)), *targets]))

    def get(self, key: Key) -> Workload | None:
        found = next(iter(self.group(key)), None)
        if found and (parts := self.group((_BUSY_PARTS, key))):
            return replace(found, desired=sum(p.desired for p in parts), current=sum(p.current for p in parts))
        return found

    def whole(self, key: Key) -> Key:
        """The workload that a pod's controller is a part of, or else that controller."""
        return next((part.part_of for part in self.group((_PART, key)) if part.part_of), key)

    def _pod_owners(self, key: Key) -> list[Workload]:
        return self.group((_BUSY_PARTS, key) if WORKLOAD_KINDS[key.kind].has_parts else key)

    def watched_pods(self, key: Key) -> list[Pod]:
        """A workload's pods that have our label, also those that have ended."""
        keys = [key, *(part.key for part in self.group((_PARTS, key)))]
        return [pod for each in keys for pod in self.pods.group(each)]

    def users_of(self, namespace: str, family: str) -> list[Workload]:
        """The workloads that may mount a claim of this family, by their own spec or by a policy's claimName."""
        lenders = self._policies.group((namespace, family))
        return self.group((namespace, family)) + [each for p in lenders for each in self.group(p.target)]

    def mounting(self, namespace: str, claim: str) -> list[Workload]:
        """The workloads that mount this very claim."""
        family = claim_family(claim)
        named = self.group((_CLAIM, namespace, claim)) + self.group((_TEMPLATE, namespace, family)) * (family != claim)
        lenders = [policy for policy in self._policies.group((namespace, family)) if policy.claim_name == claim]
        return list({each.key: each for each in (*named, *(w for p in lenders for w in self.group(p.target)))}.values())

    def claims_of(self, key: Key) -> set[str]:
        """The claims that a workload may mount, by its own spec or by a policy's claimName."""
        if (workload := self.get(key)) is None:
            return set()
        families = (self.claims.group((key.namespace, f"{name}-{workload.name}")) for name in workload.claim_templates)
        return self._named_claims(key, workload).union(claim.name for family in families for claim in family)

    def claim_families(self, key: Key) -> set[str]:
        """The families of the claims that a workload may mount, by its own spec or by a policy's claimName."""
        families = set(workload.claim_families) if (workload := self.get(key)) else set()
        return families.union(claim_family(each.claim_name) for each in self._policies.group(key) if each.claim_name)

    def neighbours(self, key: Key) -> list[Workload]:
        """Other workloads that may mount one of this one's claims."""
        workload = self.get(key)
        found = [each for claim in self._named_claims(key, workload) for each in self.mounting(key.namespace, claim)]
        # Claims such as customer-1 and customer-2 are of one family, but only a template mounts a whole family.
        for name in workload.claim_templates if workload else ():
            found += self.users_of(key.namespace, f"{name}-{workload and workload.name}")
        return list({each.key: each for each in found if each.key != key}.values())

    def _named_claims(self, key: Key, workload: Workload | None) -> set[str]:
        lent = {policy.claim_name for policy in self._policies.group(key) if policy.claim_name}
        return lent.union(workload.named_claims if workload else ())

    def current_pods(self, kube: Kube, workload: Workload) -> list[Pod]:
        """A workload's pods.

        Only those with our label are watched, so the API is asked when the workload counts more pods than that.
        """
        watched = [pod for pod in self.watched_pods(workload.key) if not pod.finished]
        if max(workload.current, workload.desired) > sum(not pod.terminating for pod in watched):
            return self.live_pods(kube, workload)
        return watched

    def live_pods(self, kube: Kube, workload: Workload) -> list[Pod]:
        """Its pods, also those that lack our label and so are not watched."""
        return [
            pod
            for owner in self._pod_owners(workload.key)
            for pod in map(Pod.parse, kube.each(client.PODS, owner.key.namespace, owner.selector))
            if pod.workload == owner.key and not pod.finished
        ]
