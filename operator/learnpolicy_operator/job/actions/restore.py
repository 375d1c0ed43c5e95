"""Moves archived entries back: into the store first, then out of the archive, so that a kill loses nothing."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from learnpolicy.fact import FORGOTTEN
from learnpolicy.layout import user_key
from learnpolicy.retention import parse_time
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record
from learnpolicy_operator.api.task import Origin, RequestOrders
from learnpolicy_operator.archive import keys
from learnpolicy_operator.archive.address import Address
from learnpolicy_operator.archive.batches import ENVELOPE, address_of, evicted_at, rows
from learnpolicy_operator.archive.keys import ObjectKey
from learnpolicy_operator.archive.receipts import Receipt
from learnpolicy_operator.archive.shipping import Shipper
from learnpolicy_operator.archive.sidecars import ArchiveFile
from learnpolicy_operator.archive.storage import ObjectStorage
from learnpolicy_operator.backends.protocols import NO_SUCH_STORE, OutOfReach, RecordStore
from learnpolicy_operator.backends.registry import BACKENDS, visits
from learnpolicy_operator.job import search
from learnpolicy_operator.job.execution import Execution
from learnpolicy_operator.run.errors import Failure
from learnpolicy_operator.run.orders import Orders

MAX_ENTRIES = 50_000
"""The most entries restored into one store at once. They are all held in memory, as they will be in the agent."""

_OTHER_REPLICA = OutOfReach("Some objects came from another replica's volume; restore those with its --volume")

_Identity = tuple[str, str, str]


@dataclass(frozen=True)
class _Object:
    key: ObjectKey
    storage: ObjectStorage = field(compare=False)
    url: str
    """Tells apart the same key in two buckets."""

    def __str__(self) -> str:
        return self.url


_Container = ArchiveFile | _Object


@dataclass
class _Target:
    """A store, and where its archived entries are."""

    store: RecordStore
    files: list[ArchiveFile] = field(default_factory=list)
    objects: list[_Object] = field(default_factory=list)


def restore(job: Execution, request: RequestOrders, earlier: list[Receipt]) -> None:
    outcome = job.outcome
    targets = _on_volume(job, request)
    if job.storage.has_failed:
        return
    for storage in job.storage.everywhere() if job.orders.homes or job.orders.task.databases else ():
        with outcome.attempt("restore", "The bucket"):
            _add_objects(job, storage, request, targets)
    job.storage.name_the_rest(holding=_prefix(request))
    fates: Counter[str] = Counter()
    for target in targets.values():
        if job.storage.has_failed:
            return
        with outcome.attempt("restore", target.store.address.label):
            _restore_into(job, request, target, fates)
        outcome.progress(f"Restoring: {outcome.result.restored:,} entries")
    if fates["conflict"]:
        outcome.out_of_reach(f"Entries whose id another entry has taken stay archived ({fates['conflict']})")
    if fates["full"]:
        outcome.out_of_reach(f"Entries beyond what their store may hold stay archived ({fates['full']})")
    outcome.result.not_found = not (fates or earlier or outcome.result.problems)


def _on_volume(job: Execution, request: RequestOrders) -> dict[Address, _Target]:
    targets = {}
    shipper = Shipper(job.orders, job.outcome, job.storage, job.receipt)
    key = user_key(request.user_id) if request.user_id else None
    for store in search.stores(job.orders, job.outcome, "restore"):
        if isinstance(store, OutOfReach) or not store.archive:
            continue
        address = store.address
        if request.store not in (None, address.kind) or not (address.mixed or key in (None, address.user_key)):
            continue
        with job.outcome.attempt("restore", address.label):
            if job.storage.is_usable and not job.orders.dry_run:
                # Part of a sealed file may be in the bucket already. Edited now, the rest of it would be stored twice.
                shipper.take(store.archive)
                sealed = []
            else:
                sealed = store.archive.sealed()
            targets[address] = _Target(store, [store.archive.sidecar, *sealed])
    shipper.settle()
    return targets


def _prefix(request: RequestOrders) -> str:
    return f"{user_key(request.user_id)}/" if request.user_id else ""


def _add_objects(
    job: Execution, storage: ObjectStorage, request: RequestOrders, targets: dict[Address, _Target]
) -> None:
    first_day = keys.day_of(request.evicted_after.timestamp()) if request.evicted_after else None
    bucket, origin = storage.bucket, job.orders.task.origin
    for name in bucket.keys(_prefix(request)):
        key = ObjectKey.parse(name)
        if not key or request.store not in (None, key.store) or (first_day and key.day < first_day):
            continue
        heir = _heir(keys.text_of(key.volume), origin, request.volumes)
        if heir not in (None, origin.volume):
            continue
        job.outcome.progress("Searching the bucket")
        shipped = _Object(key, storage, f"{bucket.earlier or ''}{key}")
        with job.outcome.attempt("restore", "An object"):
            if record := next(_selected_in(request, shipped), None):
                store = _store_at(job.orders, address_of(key, record, request.user_id)) if heir else _OTHER_REPLICA
                if isinstance(store, OutOfReach):
                    job.outcome.out_of_reach(store.what)
                else:
                    targets.setdefault(store.address, _Target(store)).objects.append(shipped)
        if storage.has_failed:
            return


def _heir(volume: str, origin: Origin, present: list[str]) -> str | None:
    """The volume that takes back what this one shipped: itself if it is still in use. None if that cannot be told."""
    if volume == origin.volume or volume in present:
        return volume
    if not present:
        return None if origin.workload.startswith("statefulset.") else origin.volume
    # A StatefulSet's claims end in the ordinal of their pod.
    return next((name for name in present if name.rpartition("-")[2] == volume.rpartition("-")[2]), present[0])


def _selected_in(request: RequestOrders, shipped: _Object) -> Iterator[Record]:
    content = shipped.storage.bucket.read(shipped.key) if shipped.storage.is_usable else None
    return (record for _, record in rows(content or b"") if _is_selected(request, record))


def _is_selected(request: RequestOrders, record: Record) -> bool:
    if request.entry_ids is not None and str(record.get("id")) not in request.entry_ids:
        return False
    if request.entry_ids is None and record.get("reason") == FORGOTTEN:
        return False  # Its person has asked for it to go, so it comes back only by its id.
    return not request.evicted_after or (evicted_at(record) or 0) > request.evicted_after.timestamp()


def _store_at(orders: Orders, address: Address) -> RecordStore | OutOfReach:
    """The address comes from the bucket, so its names are checked before a backend makes a path of them."""
    unsafe = any("/" in part or not part.strip(".") for part in (address.name, address.scope))
    if unsafe or not any(backend.recognises(address) for backend in BACKENDS):
        return NO_SUCH_STORE
    possible = [(backend, at) for backend, at in visits(orders) if backend.recognises(address)]
    # If only one root can hold such a store, use it, even if it had another name when the object was shipped.
    homes = [(backend, at) for backend, at in possible if at.name == address.location or len(possible) == 1]
    if not homes:
        return OutOfReach("Some objects came from a directory that is no longer among the storage paths")
    backend, at = homes[0]
    return backend.store_at(at, address)


def _identity(record: Record) -> _Identity:
    """An id may be used again, and an entry may be evicted again, so neither the id nor the time is enough."""
    return str(record.get("id")), str(record.get("evicted_at")), str(record.get("created_at"))


def _candidates(job: Execution, request: RequestOrders, target: _Target) -> Iterator[tuple[_Container, Record]]:
    wanted = user_key(request.user_id) if request.user_id else None
    for file in target.files:
        try:
            for record in file.records():
                if _is_selected(request, record) and wanted in (None, file.archive.owner_of(record).key):
                    yield file, record
        except DamagedArchive:
            file.set_aside(job.outcome)
    for shipped in target.objects:
        for record in _selected_in(request, shipped):
            del record[ENVELOPE]
            yield shipped, record


def _restore_into(job: Execution, request: RequestOrders, target: _Target, fates: Counter[str]) -> None:
    store, result, candidates = target.store, job.outcome.result, []
    for candidate in _candidates(job, request, target):
        candidates.append(candidate)
        if len(candidates) > MAX_ENTRIES:
            message = f"{store.address.label} has over {MAX_ENTRIES:,} matching entries"
            raise Failure("TooManyEntries", f"{message}; narrow the restore by entry ids or eviction time")
    if not candidates:
        return
    # Where not all fit, the latest to be evicted are the ones to come back.
    candidates.sort(key=lambda candidate: evicted_at(candidate[1]) or 0, reverse=True)
    records = [record for _, record in candidates]
    if job.orders.dry_run:
        _foresee(job, records, fates)
        return
    job.receipt.begin()
    restored = store.restore(records, job.orders.limits, now=job.orders.now)
    fates.update(restored.outcomes)
    job.outcome.count_evicted("cap", restored.displaced)
    result.refused += restored.outcomes.count("too_old")
    moved: dict[_Container, set[_Identity]] = defaultdict(set)
    for (container, record), fate in zip(candidates, restored.outcomes, strict=True):
        if fate in ("restored", "present"):
            result.restored += 1
            moved[container].add(_identity(record))
    for container in sorted(moved, key=str):
        _take_out(job, container, moved[container])


def _foresee(job: Execution, records: list[Record], fates: Counter[str]) -> None:
    """Whether an id is taken or a store is full shows only under its lock, so a dry run gives an upper bound."""
    born_after = job.orders.limits.created_before(job.orders.now.timestamp())
    births = (parse_time(record.get("created_at")) for record in records)
    too_old = sum(born is not None and born < born_after for born in births)
    fates.update(restored=len(records) - too_old, too_old=too_old)
    job.outcome.result.restored += len(records) - too_old
    job.outcome.result.refused += too_old


def _take_out(job: Execution, container: _Container, moved: set[_Identity]) -> None:
    if isinstance(container, ArchiveFile):
        container.rewrite(lambda record: None if _identity(record) in moved else record)
        return
    if not container.storage.is_usable:
        return
    key, at, bucket, receipt = container.key, container.storage, container.storage.bucket, job.receipt
    old = list(bucket.versions(str(key)))
    head = bucket.head(keys.ObjectVersion(str(key)))
    if not (head and head.locked):
        rest = b"".join(line for line, record in rows(bucket.read(key) or b"") if _identity(record) not in moved)
        successor = replace(key, digest=keys.digest(rest))
        if rest:
            bucket.ship(successor, rest)
        receipt.note(added=[str(successor)] if rest else [], removing=[str(key)], at=at)
        if not bucket.destroy(old):
            return
        receipt.note(kept=[str(key)], removing=[str(successor)] if rest else [], at=at)
        if rest:
            bucket.destroy(list(bucket.versions(str(successor))))
    job.outcome.out_of_reach("An object lock keeps copies of restored entries in the bucket")
