"""Whether the claim that a policy lends can be mounted by the workload's pods."""

from learnpolicy_operator.cluster.world import Subject, World
from learnpolicy_operator.controller.observation import Verdict


def fault(world: World, subject: Subject) -> Verdict | None:
    name, workload, target = subject.effective.settings.storage.claim_name, subject.workload, subject.key.described
    if not (name and workload and subject.storage.lent):
        return None
    claim = world.claims.get(subject.key.namespace, name)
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
