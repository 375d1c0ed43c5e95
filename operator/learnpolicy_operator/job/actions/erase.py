"""Destroys one person's data in the stores and in the bucket."""

import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from learnpolicy import erasures
from learnpolicy.layout import user_key
from learnpolicy.retention import NEVER
from learnpolicy.store.records import created
from learnpolicy_operator.api.request import id_fields
from learnpolicy_operator.api.standing import CLOCK_SECONDS, Cutoff
from learnpolicy_operator.archive.destroy import Doomed, destroy, with_counts
from learnpolicy_operator.archive.receipts import Receipt
from learnpolicy_operator.archive.standing import Ledger
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.backends.protocols import AlwaysErased, OutOfReach, RecordStore
from learnpolicy_operator.backends.registry import visits
from learnpolicy_operator.job import search
from learnpolicy_operator.job.execution import Execution
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.outcome import Outcome

ROOM_BYTES = 64 << 10
"""Enough for the notice to running agents and a receipt."""


def erase(job: Execution, users: list[str], earlier: list[Receipt], *, unreachable: list[str]) -> None:
    orders, outcome, storage, result = job.orders, job.outcome, job.storage, job.outcome.result
    if not all(job.holds.may_destroy(each) for each in (storage, *storage.earlier())):
        return
    began = time.time()
    cutoff = Cutoff(at=began, through=began - CLOCK_SECONDS)
    result.erased = freed = sum(_make_room(job, user) for user in users)
    for user in users:
        _tell_running_agents(job, user)
    # Counted first and recorded, so that a run that finishes a killed one's work does not say that it found nothing.
    found, objects, matched = [], [], set()
    for user in users:
        for store in search.stores_of(user, orders, outcome, storage, unreachable=unreachable, asked=users):
            with outcome.attempt("erase", store.address.label):
                count, cutoff = _counted(store, user, cutoff)
                found.append((user, store, count))
                if count or not isinstance(store, AlwaysErased) or store.has_trace_of(user):
                    matched.add(user)
        if shipped := _objects_of(job, user):
            objects += shipped
            matched.add(user)
    total = sum(count for *_, count in found) + sum(doomed.records for _, each in objects for doomed in each)
    planned = max(total + freed, *(receipt.planned or 0 for receipt in earlier), 0)
    # If entries have gone already, it is not known whose they were.
    if len(users) > 1 and planned == total and not result.problems:
        result.unmatched = [field for field, user in id_fields(users).items() if user not in matched]
    cutoff = cutoff.including(at for each in earlier if each.result.cutoff for at in each.result.cutoff.recent)
    result.cutoff = None if orders.dry_run else cutoff
    if matched or freed:
        job.receipt.note(planned=planned)

    result.erased = planned - total
    for user, store, count in found:
        if not job.holds.may_destroy():
            return
        with outcome.attempt("erase", store.address.label):
            if not orders.dry_run:
                store.erase(user)
            result.erased += count
        outcome.progress(f"Erasing: {result.erased:,} of {planned:,} entries")
    for backend, at in () if orders.dry_run or result.problems else visits(orders):
        for left in (left for user in users for left in backend.finish_erasure(at, user)):
            outcome.out_of_reach(left.what)
    kept = 0

    def tally(erased: int) -> None:
        result.erased += erased
        outcome.progress(f"Erasing: {result.erased:,} of {planned:,} entries")

    for holder, doomed in objects:
        with outcome.attempt("erase", "The bucket"):
            kept += destroy(doomed, holder, job.holds, job.receipt, tally, dry_run=orders.dry_run)
    if kept:
        outcome.out_of_reach(f"An object lock keeps objects of this user ({kept}); erase again when it has ended")
    if not (orders.dry_run or result.problems or result.held):
        with outcome.attempt("erase", "The record of erasures"):
            Ledger(orders, storage).record(map(user_key, users), cutoff)
        # SQLite dates rows by the whole second, so a row from the rest of this one would pass for an erased one.
        if int(now := time.time()) in cutoff.recent:
            time.sleep(1 - now % 1)
    result.not_found = not (planned or matched or result.problems or result.out_of_reach)


def _counted(store: RecordStore, user: str, cutoff: Cutoff) -> tuple[int, Cutoff]:
    """How many records the person has there, and the cutoff with the times of the recent ones."""
    count, has_undated, key = 0, False, user_key(user)
    recent = set()
    for found in store.records_of(user):
        count += 1
        has_undated |= (at := created(found.record)) == NEVER
        recent.update([at] * (at > cutoff.through))
    if has_undated:  # Some kinds of record have their time in another field.
        recent.update(at for owner, at in store.dates({key}) if owner.key == key and at > cutoff.through)
    return count, cutoff.including(recent)


def _make_room(job: Execution, user: str) -> int:
    """On a full volume, erase what can be erased there before the notice and the receipt. Returns how many entries.

    The erasure proper then searches again, and reports whatever failed here.
    """
    if job.orders.dry_run or all(volume.has_room(home, ROOM_BYTES) for home in job.orders.homes):
        return 0
    orders = replace(job.orders, task=job.orders.task.model_copy(update={"databases": []}))
    unreported = Outcome(dry_run=False)

    def counted() -> Iterator[tuple[RecordStore, int]]:
        for store in search.stores(orders, unreported, "erase", user):
            if not isinstance(store, OutOfReach):
                with unreported.attempt("erase", store.address.label):
                    yield store, sum(1 for _ in store.records_of(user))

    before = list(counted())
    for store, _ in before:
        if job.holds.may_destroy():
            with unreported.attempt("erase", store.address.label):
                store.erase(user)
    return max(sum(count for _, count in before) - sum(count for _, count in counted()), 0)


def _objects_of(job: Execution, user: str) -> list[tuple[ObjectStorage, list[Doomed]]]:
    """An object counts once, though a bucket may have been copied, or be known under two endpoints."""
    found = []
    seen: set[str] = set()
    for storage in job.storage.everywhere():
        with job.outcome.attempt("erase", "The bucket"):
            if objects := list(with_counts(storage, storage.bucket.versions(f"{user_key(user)}/"))):
                found.append((storage, [replace(each, records=0) if each.key in seen else each for each in objects]))
                seen.update(each.key for each in objects)
    return found


def _tell_running_agents(job: Execution, user: str) -> None:
    """Before anything is looked for: an agent could otherwise save waiting turns behind the search."""
    # An agent that has stored nothing has made no directory, and may still have a history in RAM.
    directories = [*filter(Path.is_dir, job.orders.paths)] or job.orders.paths[:1]
    for data in () if job.orders.dry_run else directories:
        with job.outcome.attempt("erase", "The notice to running agents"):
            erasures.announce(volume.own_directory(data, erasures.DIRECTORY), user)
    if job.databases and not job.orders.dry_run:
        with job.outcome.attempt("erase", "The notice to running agents"):
            job.databases.announce_erasure(user)
