"""Whether the workload's pods can mount the claim that a policy lends, and whether they have done so."""

from learnpolicy_operator.api.status import Lent, Verdict
from learnpolicy_operator.cluster.coverage.catalog import StoredPolicy
from learnpolicy_operator.cluster.coverage.subject import Subject
from learnpolicy_operator.cluster.world import World
from learnpolicy_operator.controller.loop.observation import Observation


def fault(world: World, subject: Subject) -> Verdict | None:
    name, workload, target = subject.effective.settings.storage.claim_name, subject.workload, subject.key.described
    if not (name and workload and subject.storage.lent):
        return None
    claim = world.workloads.claims.get(subject.key.namespace, name)
    if claim is None or claim.deleting:
        message = f"Claim {name} does not exist, so pods of {target} start without it"
        return Verdict("False", "ClaimNotFound", f"{message}; create it or fix spec.storage.claimName")
    modes = ", ".join(sorted(claim.access_modes))
    if claim.access_modes == {"ReadOnlyMany"}:
        return Verdict("False", "ClaimAccessMode", f"Claim {name} is {modes}; lend one that pods can write")
    if workload.desired > 1 and "ReadWriteMany" not in claim.access_modes:
        holder = "node" if "ReadWriteOnce" in claim.access_modes else "pod"
        message = (
            f"Claim {name} is {modes}, so only one {holder} can mount it, and {target} has {workload.desired} pods"
        )
        return Verdict("False", "ClaimAccessMode", f"{message}; lend a ReadWriteMany claim, or run one pod")
    return None


def lent(world: World, policy: StoredPolicy) -> Lent | None:
    """The mounts of the newest pod that has run with the policy's claim. The status keeps them once it is gone.

    Only these are given without the library. A first mount could break the agent: the kubelet would make its
    directory as root, and the claim may be the very reason that injection has stopped.
    """
    assert policy.target
    pods = [pod for pod in world.workloads.watched_pods(policy.target) if pod.has_run] if policy.claim_name else []
    for pod in sorted(pods, key=lambda pod: pod.created, reverse=True):
        paths: dict[str, list[str]] = {}
        for claim, container, path in sorted(pod.lent):
            if claim == policy.claim_name:
                paths.setdefault(container, []).append(path)
        if paths:
            return Lent(claim_name=policy.claim_name or "", paths=paths)
    return policy.lent


def explained(world: World, policy: StoredPolicy, seen: Observation | None, ready: Verdict) -> Verdict:
    """Adds what becomes of the claim, where the policy is not in force."""
    assert policy.target
    had = lent(world, policy)
    lapsed = seen is None or seen.lane.effective.audit or world.catalog.rollouts.block(policy.target)
    if world.installation.excludes(policy.target.namespace):
        return ready
    if had and (lapsed or ready.reason in ("InvalidSpec", "ContainerNotFound")):
        claim = world.workloads.claims.get(policy.namespace, had.claim_name)
        if claim and not claim.deleting:
            note = f"New pods keep the mounts of claim {had.claim_name} that earlier pods had"
        else:
            note = f"Claim {had.claim_name} is gone, so new pods start without it"
    elif lapsed and policy.claim_name:
        note = f"Claim {policy.claim_name} is not mounted by this policy yet, and no Job sees the pods' own disks"
    else:
        return ready
    return ready._replace(message=f"{ready.message}. {note}")
