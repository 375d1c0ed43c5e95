"""Upholds erasures: destroys the records of erased people that have come back, as with a restored backup."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from learnpolicy import erasures
from learnpolicy.retention import NEVER
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record, created
from learnpolicy_operator.api.result import MAX_STILL_BACK
from learnpolicy_operator.api.standing import DATA_BACK, PENDING, Cutoff
from learnpolicy_operator.archive.address import Owner
from learnpolicy_operator.archive.batches import rows
from learnpolicy_operator.archive.destroy import destroy, with_counts
from learnpolicy_operator.archive.keys import ObjectKey
from learnpolicy_operator.archive.prefixes import Trust
from learnpolicy_operator.archive.sidecars import VolumeArchive
from learnpolicy_operator.archive.standing import Ledger
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.backends.protocols import IsErased, OutOfReach, RecordStore
from learnpolicy_operator.backends.registry import visits
from learnpolicy_operator.job import search
from learnpolicy_operator.job.execution import Execution
from learnpolicy_operator.run import volume
from learnpolicy_operator.run.errors import Failure

_RECORD = "The record of erasures"


class Upholding:
    """Make it before the stores are pruned, `look` at each, and `finish` before the archives are shipped."""

    def __init__(self, job: Execution) -> None:
        self._job, self._ledger = job, Ledger(job.orders, job.storage)
        self._left: Counter[str] = Counter()
        """By user key, the records that stay though they are, or may be, from before the erasure."""
        self._users: set[str] = set()
        self._told: set[str] = set()
        self._confirmed: dict[str, list[Cutoff]] = {}
        self._is_held = False
        with job.outcome.attempt(job.orders.step, _RECORD):
            self._ledger.count_visit()
            self._ledger.learn_from_the_controller()

    def look(self, store: RecordStore) -> None:
        if self._may_concern(store):
            with self._job.outcome.attempt(self._job.orders.step, store.address.label):
                for owner, _ in self._suspects(store):
                    self._ledger.mark_due(owner.key)

    def finish(self, *, has_looked: bool = True) -> None:
        job, ledger, step = self._job, self._ledger, self._job.orders.step
        with job.outcome.attempt(job.orders.bucket_step, _RECORD):
            ledger.learn_from_the_bucket()
        unseen = chain(self._unpruned(), () if has_looked else self._pruned())
        for store in unseen if ledger.keys and not ledger.due else ():
            self.look(store)
        if ledger.due:
            problems = len(job.outcome.result.problems)
            for stores, is_counted in ((self._pruned(), True), (self._unpruned(), False)):
                for store in filter(self._may_concern, stores):
                    with job.outcome.attempt(step, store.address.label):
                        self._erase_in(store, is_counted=is_counted and store.address.kind != "backlog")
            self._tidy()
            for key in sorted(ledger.due):
                for storage in job.storage.everywhere(Trust.FULL):
                    with job.outcome.attempt(job.orders.bucket_step, "The bucket"):
                        self._erase_objects(storage, key)
                if not (self._left[key] or job.outcome.failed_buckets or job.outcome.result.problems[problems:]):
                    ledger.settle(key)
        self._report()

    def _pruned(self) -> Iterator[RecordStore]:
        found = search.stores(self._job.orders, self._job.outcome, self._job.orders.step)
        return (each for each in found if not isinstance(each, OutOfReach))

    def _unpruned(self) -> Iterator[RecordStore]:
        orders, outcome = self._job.orders, self._job.outcome
        for backend, at in visits(orders):
            if at.name not in outcome.left_alone:
                with outcome.attempt(orders.step, at.label):
                    yield from backend.unpruned(at, self._ledger.keys)

    def _may_concern(self, store: RecordStore) -> bool:
        erased = self._ledger.keys
        return bool(erased) and (store.address.mixed or store.address.user_key in erased)

    def _is_suspect(self, key: str, time: float) -> bool:
        if key not in self._ledger.keys:
            return False
        cutoff = self._ledger.cutoff(key)
        return time == NEVER or time <= cutoff.unsure_until or cutoff.dooms(time)

    def _suspects(self, store: RecordStore) -> Iterator[tuple[Owner, float]]:
        return chain(self._live_suspects(store), self._archived_suspects(store))

    def _live_suspects(self, store: RecordStore) -> Iterator[tuple[Owner, float]]:
        return (each for each in store.dates(self._ledger.keys) if self._is_suspect(each[0].key, each[1]))

    def _archived_suspects(self, store: RecordStore) -> Iterator[tuple[Owner, float]]:
        dates = _dates_in(store.archive, partial(self._is_doomed, on_volume=True)) if store.archive else ()
        return (each for each in dates if self._is_suspect(each[0].key, each[1]))

    def _is_doomed(self, key: str, time: float, *, on_volume: bool) -> bool:
        if key not in self._ledger.keys or not self._ledger.cutoff(key).dooms(time):
            return False
        if not on_volume and key not in self._confirmed:
            self._confirmed[key] = self._ledger.confirmed(key)
        return on_volume or any(cutoff.dooms(time) for cutoff in self._confirmed[key])

    def _may_destroy(self, at: ObjectStorage | None = None) -> bool:
        given = self._job.orders.task.standing
        may = not (given and given.held) and self._job.holds.may_destroy(at)
        self._is_held |= bool(given and given.held) or self._job.outcome.result.held
        return may

    def _erase_in(self, store: RecordStore, *, is_counted: bool) -> None:
        """`is_counted` says that the result has the store's records among its entries."""
        job, result = self._job, self._job.outcome.result
        on_volume = bool(store.archive) or Path(store.address.location) in job.orders.paths

        doomed = partial(self._is_doomed, on_volume=on_volume)
        live = list(self._live_suspects(store))
        found = [*live, *self._archived_suspects(store)]
        due = [owner for owner, time in found if doomed(owner.key, time)]
        for owner, _ in found:
            self._ledger.mark_due(owner.key)
        left = [owner.key for owner, _ in found]
        try:
            if due and self._may_destroy():
                if job.orders.dry_run:
                    left = [owner.key for owner, time in found if not doomed(owner.key, time)]
                else:
                    self._announce({owner.key for owner in due})
                    self._users.update(owner.user for owner in due if owner.user)
                    # The live records go first, or a pod could evict one into an archive that has been dealt with.
                    store.drop(doomed)
                    dropped = sum(doomed(owner.key, time) for owner, time in live)
                    result.entries -= min(dropped, result.entries) if is_counted else 0
                    if store.archive:
                        _drop_archived(store.archive, doomed)
                    left = [owner.key for owner, _ in self._suspects(store)]
                result.erased_again += max(len(found) - len(left), 0)
        finally:
            self._left.update(left)

    def _announce(self, keys: set[str]) -> None:
        """Nothing is destroyed for a person until a part of the receipt names them."""
        if new := sorted(keys - self._told):
            self._job.receipt.note(upheld=new)
            self._told.update(new)

    def _tidy(self) -> None:
        """Running agents may have loaded what came back. Directories that are now empty may be named after people."""
        orders, outcome = self._job.orders, self._job.outcome
        with outcome.attempt(orders.step, "The notice to running agents"):
            for data in filter(Path.is_dir, orders.paths if self._told else ()):
                for key in self._told:
                    erasures.announce_again(volume.own_directory(data, erasures.DIRECTORY), key)
        for backend, at in visits(orders) if self._users else ():
            with outcome.attempt(orders.step, at.label):
                for user in self._users:
                    list(backend.finish_erasure(at, user))  # What it names as left is what they have said since.

    def _erase_objects(self, storage: ObjectStorage, key: str) -> None:
        """An object cannot be edited, so one that also has later records is only named."""
        job, doomed = self._job, []
        for each in with_counts(storage, storage.bucket.versions(f"{key}/")):
            version = next((version for version in each.versions if not version.deleted), None)
            if version and (name := ObjectKey.parse(each.key)):
                times = [created(record) for _, record in rows(storage.bucket.read(name, version.id) or b"")]
                if count := sum(self._is_suspect(key, time) for time in times):
                    self._left[key] += count
                    if all(self._is_doomed(key, time, on_volume=False) for time in times):
                        doomed.append(replace(each, records=count))

        def tally(count: int) -> None:
            job.outcome.result.erased_again += count
            self._left[key] -= count

        if doomed and self._may_destroy(storage):
            self._announce({key})
            destroy(doomed, storage, job.holds, job.receipt, tally, dry_run=job.orders.dry_run)

    def _report(self) -> None:
        job, left = self._job, +self._left
        result = job.outcome.result
        result.volume = self._ledger.save()
        if left:
            result.still_back = [key[:8] for key in sorted(left)[:MAX_STILL_BACK]]
            whose = ", ".join(result.still_back[:3]) + ", ..." * (len(left) > 3)
            why = "They have no date, cannot be told from later records, or are out of reach"
            why += "; mend or remove any *.corrupt file of theirs, or erase again"
            why = "A legal hold keeps them, and the first prune after it erases them" if self._is_held else why
            what = f"{left.total()} entries may be from before their person's erasure (user {whose})"
            job.outcome.fail(job.orders.step, Failure(DATA_BACK, f"{what}. {why}"))
        if (given := job.orders.task.standing) and given.after and not job.orders.homes:
            count = len(given.orders)
            job.outcome.out_of_reach(
                f"With no claim, a restored database is checked against only the newest erasures ({count})"
            )
        if self._ledger.is_behind:
            message = "The volume has not been checked against all erasures yet; the next run goes on"
            job.outcome.fail(job.orders.step, Failure(PENDING, message, retry=True))


def _dates_in(archive: VolumeArchive, doomed: IsErased) -> Iterator[tuple[Owner, float]]:
    """A quarantined or temporary file counts by its own time, if the store is one person's.

    A quarantined file with a later time has no date, since it may be a copy of an earlier one.
    """
    owner = archive.sole_owner
    for file in (archive.sidecar, *archive.sealed()):
        try:
            yield from ((archive.owner_of(record), created(record)) for record in file.records())
        except DamagedArchive:
            yield from [(owner, NEVER)] if owner else []
    if owner:
        for remnant in (*archive.quarantined(), *archive.leftovers()):
            with suppress(FileNotFoundError):
                time = remnant.written()
                yield owner, NEVER if remnant.is_quarantined and not doomed(owner.key, time) else time


def _drop_archived(archive: VolumeArchive, doomed: IsErased) -> None:
    def kept(record: Record) -> Record | None:
        return None if doomed(archive.owner_of(record).key, created(record)) else record

    for file in (archive.sidecar, *archive.sealed()):
        with suppress(DamagedArchive):
            file.rewrite(kept)
    if owner := archive.sole_owner:
        for remnant in (*archive.quarantined(), *archive.leftovers()):
            with suppress(FileNotFoundError):
                if doomed(owner.key, remnant.written()):
                    remnant.remove()
    if not archive.address.mixed:
        archive.remove_store_if_empty()
