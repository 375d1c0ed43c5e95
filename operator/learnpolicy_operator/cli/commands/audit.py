"""`learnpolicy audit`: lists receipts, and checks the bucket against them."""

from collections.abc import Iterator
from typing import Any

from learnpolicy_operator.api.task import Task
from learnpolicy_operator.archive.receipts import Receipt
from learnpolicy_operator.cli.terminal import output
from learnpolicy_operator.cli.terminal.errors import DONE, FAILED, CommandError
from learnpolicy_operator.job.actions import audit as receipts
from learnpolicy_operator.run.errors import Failure, explain

_HEADINGS = ("TIME (UTC)", "ACTION", "VOLUME", "POLICY", "REVISION", "OUTCOME", "CHANGES")
_MAX_UNCONFIRMED = 20
_LINKS = dict.fromkeys(("place", "previous", "heads", "series", "interrupted", "moved"), True)


def audit(task: Task, *, verify: bool, as_json: bool) -> int:
    try:
        with output.progress() as show:
            found = receipts.audit(task, verify=verify, progress=show)
    except (Failure, OSError) as error:
        raise CommandError(str(explain(error, "A receipt"))) from None
    if as_json:
        output.print_json(document(found))
    else:
        for line in lines(found, has_bucket=bool(task.s3 or task.earlier)):
            print(output.plain(line))
    return DONE if found.is_clean else FAILED


def document(found: receipts.Audit) -> dict[str, Any]:
    unused = {"receipts": {"__all__": {"result": {"reports"}, "part": True} | _LINKS}}
    return found.model_dump(mode="json", exclude_none=True, exclude=unused)  # type: ignore[arg-type]


def lines(found: receipts.Audit, *, has_bucket: bool) -> Iterator[str]:
    if found.receipts:
        yield from output.table([_HEADINGS, *map(_row, found.receipts)])
    else:
        yield "There are no receipts."
    yield from (f"Unreadable receipt: {name}" for name in found.unreadable)
    yield from (f"Out of reach: {what}" for what in found.out_of_reach)
    if not (checked := found.verification):
        return
    yield from (f"Changed: {key}" for key in checked.changed)
    yield from (f"Missing: {key}" for key in checked.missing)
    yield from (f"In no receipt: {key}" for key in checked.unrecorded)
    chain = checked.chain
    yield from (f"Changed receipt: {name}" for name in chain.changed)
    yield from (f"Removed receipt: {name}" for name in chain.removed)
    yield from (f"Inserted receipt: {name}" for name in chain.inserted)
    yield from (f"Unlinked receipt, which alone explains a missing object: {name}" for name in chain.unlinked)
    yield from (f"Unconfirmed receipt: {name}" for name in chain.unconfirmed[:_MAX_UNCONFIRMED])
    yield from (f"Not checked: {what}." for what in chain.not_checked)
    faults = f"{len(chain.changed):,} changed, {len(chain.removed):,} removed, {len(chain.inserted):,} inserted"
    yield f"Receipt files: {chain.confirmed:,} confirmed by the controller, {faults}."
    counts = f"{checked.intact:,} intact, {len(checked.changed):,} changed, {len(checked.missing):,} missing"
    yield (
        f"Objects: {counts}."
        if has_bucket or checked.intact
        else "The policy has no bucket, so there is no object to verify."
    )


def _row(receipt: Receipt) -> tuple[str, ...]:
    result = receipt.result
    counts = {f"evicted ({reason})": count for reason, count in sorted(result.evicted.items())}
    counts |= {name: getattr(result, name) for name in ("shipped", "purged", "erased", "restored", "refused")}
    counts["erased again"] = result.erased_again
    changes = [f"{count:,} {name}" for name, count in counts.items() if count]
    changes += [f"hold {change}" for change in receipt.holds.values()]
    changes += [f"user {key[:8]}" for key in (receipt.user_key, *(receipt.alias_keys or ())) if key]
    changes += [f"reference {receipt.reference!r}"] if receipt.reference else []
    partial = receipt.request and result.out_of_reach and not result.problems
    held = receipt.action == "erase" and result.held
    outcome = "Unfinished" if not receipt.last else "Held" if held else "Partial" if partial else result.outcome
    when = f"{receipt.at:%Y-%m-%d %H:%M:%S}"
    policies = ",".join(receipt.policies)
    return when, receipt.action, receipt.origin.volume or "-", policies, receipt.revision, outcome, ", ".join(changes)
