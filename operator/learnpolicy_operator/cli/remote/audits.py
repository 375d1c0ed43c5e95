"""Reads receipts through the cluster, and joins what a workload's readers have found."""

from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from learnpolicy_operator.archive import chain_check
from learnpolicy_operator.cli.remote import readers
from learnpolicy_operator.cli.remote.sources import Plan
from learnpolicy_operator.cluster.kube.client import Kube
from learnpolicy_operator.job.actions.audit import Audit, Verification

M = TypeVar("M", bound=BaseModel)


def gather(
    kube: Kube, plan: Plan, *, verify: bool = False, progress: Callable[[str], None] = lambda _: None
) -> dict[str, Audit]:
    """By workload, as namespace/Kind/name. What could not be read is in that workload's `out_of_reach`."""
    parts: dict[str, list[Audit]] = defaultdict(list, {source.name: [] for source in plan.workloads})
    with closing(readers.read(kube, plan, verb="audit", verify=verify, progress=progress)) as answers:
        for answer in answers:
            try:
                part = _unread(answer.unread) if answer.unread else Audit.model_validate(answer.row)
            except ValidationError:
                part = _unread("the reader's answer cannot be understood")
            parts[answer.workload].append(part)
    for own in parts.values():
        if verify and not own:
            nowhere = chain_check.ChainCheck(not_checked=["anything, since it has no bound claim or bucket"])
            own.append(Audit(receipts=[], unreadable=[], verification=Verification(chain=nowhere)))
    return {name: _joined(parts[name], has_bucket=plan.has_bucket(name)) for name in sorted(parts)}


def _unread(what: str) -> Audit:
    return Audit(receipts=[], unreadable=[], out_of_reach=[what])


def _joined(parts: list[Audit], *, has_bucket: bool) -> Audit:
    """Each reader has seen its own volume and the whole bucket."""
    found = _united(parts) if parts else Audit(receipts=[], unreadable=[])
    runs = {each.run: each for each in sorted(found.receipts, key=lambda receipt: receipt.part)}
    found.receipts = sorted(runs.values(), key=lambda receipt: receipt.at)
    if checked := found.verification:
        # The receipt that explains an object's absence may be on another volume.
        removed = {key for receipt in found.receipts for key in set(receipt.removing) - set(receipt.kept)}
        checked.missing = [key for key in checked.missing if key not in removed]
        chains = [part.verification.chain for part in parts if part.verification]
        checked.chain = chain_check.joined(chains, share_a_bucket=has_bucket)
    return found


def _united(parts: list[M]) -> M:
    """Lists are joined without repeats. Of counts, which each reader made of the same bucket, the highest stays."""
    fields: dict[str, Any] = {}
    for name in type(parts[0]).model_fields:
        values = [value for part in parts if (value := getattr(part, name)) is not None]
        if values and isinstance(values[0], list):
            fields[name] = list({repr(item): item for value in values for item in value}.values())
        elif values:
            fields[name] = _united(values) if isinstance(values[0], BaseModel) else max(values)
    return parts[0].model_copy(update=fields)
