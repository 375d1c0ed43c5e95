"""Reads a workload's receipts, checks their chain, and checks the bucket against them."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime

from learnpolicy_operator.api.base import Model
from learnpolicy_operator.api.task import Task
from learnpolicy_operator.archive import chain, receipts
from learnpolicy_operator.archive.chain_check import ChainCheck, check, links_in
from learnpolicy_operator.archive.keys import RECEIPTS, ObjectKey
from learnpolicy_operator.archive.receipts import Part, Receipt
from learnpolicy_operator.archive.storage import ObjectStorage, connected
from learnpolicy_operator.run.errors import BucketFailure, Failure
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome, Progress


class Verification(Model):
    intact: int = 0
    changed: list[str] = []
    missing: list[str] = []
    """Shipped, and gone with no purge, erasure or restore to explain it."""
    unrecorded: list[str] = []
    """In no receipt, as after a kill, until the next run."""
    chain: ChainCheck = ChainCheck()


class Audit(Model):
    receipts: list[Receipt]
    """One for each run, oldest first."""
    unreadable: list[str]
    verification: Verification | None = None
    out_of_reach: list[str] = []
    """Earlier archives that were not visited, and objects that could not be read."""

    @property
    def is_clean(self) -> bool:
        found = self.verification
        faults = found and (found.changed or found.missing or found.chain.is_broken)
        return not (self.unreadable or self.out_of_reach or faults)


def audit(task: Task, *, verify: bool = False, progress: Progress | None = None) -> Audit:
    """Changes nothing. Raises Failure if the present bucket cannot be read."""
    orders, outcome = Orders(task, datetime.now(UTC)), Outcome(dry_run=task.dry_run, progress=progress)
    verification = Verification() if verify else None
    notes: list[chain.Note] = []
    gone: set[str] = set()
    # The volume is read before the bucket that its receipts move to.
    on_volume, in_buckets = list(receipts.on_volume(orders)), list[Part]()
    with connected(orders, outcome) as storage:
        for each in storage.everywhere():
            with outcome.attempt("ship", "The bucket"):
                in_buckets += (own := _read(each, outcome))
                if verification:
                    gone |= _verify(each, outcome, own, verification)
                    notes += filter(None, [chain.note_in_bucket(each.bucket)])
        storage.name_the_rest()
        # Notes are read last, so that they know of every run whose receipts have been read.
        notes += [note for home in orders.homes if (note := chain.note_on_volume(orders, home))]
        if verification and not outcome.result.problems:
            with outcome.attempt("ship", "A receipt"):
                verification.chain = _check_chain(orders, outcome, storage, notes, on_volume, in_buckets, gone)
    if problems := outcome.result.problems:
        raise Failure(problems[0].reason, problems[0].message)
    parts = {part.name: part for part in (*on_volume, *in_buckets)}.values()
    return Audit(
        receipts=runs_in(parts),
        unreadable=[part.name for part in parts if part.receipt is None],
        verification=verification,
        out_of_reach=outcome.result.out_of_reach,
    )


def _read(storage: ObjectStorage, outcome: Outcome) -> list[Part]:
    parts: list[Part] = []
    outcome.progress("Listing receipts")
    names = list(storage.bucket.keys(RECEIPTS))
    for part in receipts.fetched(storage, names):
        parts.append(part)
        outcome.progress(f"Reading: {len(parts):,} of {len(names):,} receipts")
    return parts


def _check_chain(
    orders: Orders,
    outcome: Outcome,
    storage: ObjectStorage,
    notes: list[chain.Note],
    on_volume: list[Part],
    in_buckets: list[Part],
    gone: set[str],
) -> ChainCheck:
    """Adds to the two lists what a run has written meanwhile, since a listing may show a part and miss an older one."""
    heads, buckets = orders.task.heads, list(storage.everywhere())
    noted = [note.last for note in notes if note.last]
    asked: set[str] = set()
    while True:
        parts = [*on_volume, *in_buckets]
        asked.update(part.name for part in parts)
        if not (absent := {link.name for link in (*(heads or ()), *noted, *links_in(parts))} - asked):
            break
        asked |= absent
        on_volume += [part for part in receipts.on_volume(orders) if part.name in absent]
        for each in buckets:
            in_buckets += receipts.fetched(each, [RECEIPTS + name for name in absent])
    visited = {chain.place_of_bucket(each.bucket) for each in buckets}
    if orders.task.claim_uid:
        visited.update(filter(None, (chain.place_of_claim(orders, home) for home in orders.homes)))
    else:
        visited.update(note.place for note in notes if note.place)
        visited.update(part.receipt.place for part in on_volume if part.receipt and part.receipt.place)
    # A killed run's draft on the volume has the name of the part that replaced it in the bucket.
    replaced = {part.name for part in in_buckets}
    parts = [*(part for part in on_volume if part.name not in replaced), *in_buckets]
    found = check(parts, heads, notes, visited, gone)
    if found.removed and outcome.result.out_of_reach:
        found.not_checked += [f"receipt {name}, which may be in an archive out of reach" for name in found.removed]
        found.removed = []
    return found


def runs_in(parts: Iterable[Part]) -> list[Receipt]:
    """One receipt for each run, oldest first."""
    runs: dict[str, list[Receipt]] = defaultdict(list)
    for receipt in filter(None, (part.receipt for part in parts)):
        runs[receipt.run].append(receipt)
    return sorted(map(_joined, runs.values()), key=lambda receipt: receipt.at)


def _joined(parts: list[Receipt]) -> Receipt:
    if len(parts) == 1:
        return parts[0]
    parts = sorted(parts, key=lambda receipt: receipt.part)
    lists = {name: [key for part in parts for key in getattr(part, name)] for name in ("added", "removing", "kept")}
    return parts[-1].model_copy(update=lists)


def _removed(history: Iterable[Receipt]) -> set[str]:
    return {key for receipt in history for key in set(receipt.removing) - set(receipt.kept)}


def _verify(storage: ObjectStorage, outcome: Outcome, parts: list[Part], found: Verification) -> set[str]:
    """Returns the shipped objects that are gone, whether or not a receipt explains it."""
    bucket, history = storage.bucket, runs_in(parts)

    def read(key: ObjectKey) -> tuple[str, bool | Failure]:
        try:
            return str(key), bucket.read(key) is not None
        except BucketFailure:
            raise
        except Failure as failure:
            return str(key), failure

    shipped = {key for receipt in history for key in receipt.added}
    absent, gone = shipped - _removed(history), set(shipped)
    # What should be there is asked for by name: after a large delete, SeaweedFS's listings briefly leave objects out.
    wanted = list(filter(None, map(ObjectKey.parse, sorted(absent.union(bucket.keys())))))
    for done, (key, state) in enumerate(bucket.each(read, wanted), 1):
        outcome.progress(f"Verifying: {done:,} of {len(wanted):,} objects")
        if state is False:
            continue
        absent.discard(key)
        gone.discard(key)
        if isinstance(state, Failure) and state.reason != "ObjectChanged":
            outcome.out_of_reach(str(state))
        elif isinstance(state, Failure):
            found.changed.append(_named(storage, key))
        elif key in shipped:
            found.intact += 1
        else:
            found.unrecorded.append(_named(storage, key))
    if absent:  # A purge that ran while we were reading has left its receipt since.
        absent -= _removed(runs_in(_read(storage, outcome)))
    found.missing += [_named(storage, key) for key in sorted(absent)]
    return gone


def _named(storage: ObjectStorage, key: str) -> str:
    bucket = storage.bucket
    return f"s3://{bucket.spec.bucket}/{bucket.prefix}{key}" if bucket.earlier else key
