"""Adds to a report what each workload's own receipts say."""

from collections.abc import Mapping

from learnpolicy_operator.cli.report import erasures
from learnpolicy_operator.cli.report.model import Findings, Verified
from learnpolicy_operator.job.actions.audit import Audit, Verification


def add(findings: Findings, audits: Mapping[str, Audit]) -> None:
    findings.verified = [_verified(workload, audit) for workload, audit in audits.items()]
    known, covered = list(findings.erasures), {each.workload: each for each in findings.covered}
    for each in findings.verified:
        audit = audits[each.workload]
        findings.erasures += erasures.in_receipts(each.workload, audit, known)
        findings.unread += [f"{each.workload}: receipts could not be read: {what}" for what in audit.out_of_reach]
        if workload := covered.get(each.workload):
            workload.problems += ["Its receipts or its archive have been tampered with or damaged"] * bool(each.faults)
            workload.unknown += ["Not all of its receipts could be read"] * bool(audit.out_of_reach)


def _verified(workload: str, audit: Audit) -> Verified:
    checked = audit.verification or Verification()
    faults = {
        "Removed receipt": checked.chain.removed,
        "Changed receipt": checked.chain.changed,
        "Inserted receipt": checked.chain.inserted,
        "Unlinked receipt, which alone explains a missing object": checked.chain.unlinked,
        "Unreadable receipt": audit.unreadable,
        "Missing object": checked.missing,
        "Changed object": checked.changed,
    }
    unrecorded = [f"objects that are in no receipt ({len(checked.unrecorded):,})"] * bool(checked.unrecorded)
    return Verified(
        workload=workload,
        receipts=checked.chain.confirmed,
        objects=checked.intact,
        faults=[f"{fault}: {name}" for fault, names in faults.items() for name in names],
        not_checked=[*audit.out_of_reach, *checked.chain.not_checked, *unrecorded],
    )
