"""Moves archived entries back: into the store first, then out of the archive, so that a kill loses nothing."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path

from learnpolicy.layout import STORE_NAMES, user_key
from learnpolicy.memory.walk import memory_at
from learnpolicy.retention import parse_time
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.source import Source
from learnpolicy.store.walk import shared_store_at, store_at
from learnpolicy_operator.api.task import Request
from learnpolicy_operator.job import archives, keys, volume
from learnpolicy_operator.job.batches import ENVELOPE, evicted_at, rows
from learnpolicy_operator.job.errors import Failure
from learnpolicy_operator.job.keys import ObjectKey
from learnpolicy_operator.job.owners import Record, is_sqlite, label, owner, store_name
from learnpolicy_operator.job.receipts import Ledger, Receipt
from learnpolicy_operator.job.run import Run
from learnpolicy_operator.job.ship import Shipper

MAX_ENTRIES = 50_000
"""Into one store at once. They are all in memory, as they will be in the agent's."""

_Identity = tuple[str, str, str]


@dataclass
class _Target:
    """A store, and where its archived entries are."""

    source: Source
    files: list[Path] = field(default_factory=list)
    objects: list[ObjectKey] = field(default_factory=list)


def restore(run: Run, ledger: Ledger, earlier: list[Receipt]) -> None:
    request = run.task.request
    assert request
    targets = _on_volume(run, ledger, request)
    if run.bucket_is_down:
        return
    _add_objects(run, request, targets)
    outcomes: Counter[str] = Counter()
    for target in targets.values():
        if run.bucket_is_down:
            return
        with run.attempt("restore", target.source):
            _restore_into(run, ledger, request, target, outcomes)
        run.progress(f"Restoring: {run.result.restored:,} entries")
    if outcomes["conflict"]:
        run.out_of_reach(f"Entries whose id another entry has taken stay archived ({outcomes['conflict']})")
    if outcomes["full"]:
        run.out_of_reach(f"Entries beyond what their store may hold stay archived ({outcomes['full']})")
    run.result.not_found = not (outcomes or earlier or run.result.problems)


def _on_volume(run: Run, ledger: Ledger, request: Request) -> dict[Path, _Target]:
    targets = {}
    shipper = Shipper(run, ledger)
    key = user_key(request.user_id) if request.user_id else None
    for directory, source in volume.sources(run, "restore"):
        if request.store not in (None, store_name(source)) or not (key in (None, source.user_key) or is_sqlite(source)):
            continue
        with run.attempt("restore", source):
            sealed = source.sealed()
            if run.bucket and not run.task.dry_run:
                # Part of a sealed file may be in the bucket already. Edited now, the rest of it would be stored twice.
                shipper.take(source, directory, sealed)
                sealed = []
            targets[source.path] = _Target(source, [source.archive, *sealed])
    shipper.settle()
    return targets


def _add_objects(run: Run, request: Request, targets: dict[Path, _Target]) -> None:
    if not ((bucket := run.bucket) and run.homes):
        return
    first_day = keys.day_of(request.evicted_after.timestamp()) if request.evicted_after else None
    for name in bucket.keys(f"{user_key(request.user_id)}/" if request.user_id else ""):
        key = ObjectKey.parse(name)
        if not key or key.volume != keys.segment(run.task.origin.volume):
            continue
        if request.store not in (None, key.store) or (first_day and key.day < first_day):
            continue
        run.progress("Searching the bucket")
        with run.attempt("restore", "An object"):
            record = next((record for _, record in _selected_rows(run, request, key)), None)
            if record and (source := _home_of(run, request, key, record[ENVELOPE])):
                targets.setdefault(source.path, _Target(source)).objects.append(key)
        if not run.bucket:
            return


def _selected_rows(run: Run, request: Request, key: ObjectKey) -> Iterator[tuple[bytes, Record]]:
    assert run.bucket
    return ((line, record) for line, record in rows(run.bucket.read(key) or b"") if _is_selected(request, record))


def _is_selected(request: Request, record: Record) -> bool:
    if request.entry_ids is not None and str(record.get("id")) not in request.entry_ids:
        return False
    return not request.evicted_after or (evicted_at(record) or 0) > request.evicted_after.timestamp()


def _home_of(run: Run, request: Request, key: ObjectKey, envelope: Record) -> Source | None:
    """The store that an object came from. Its word is taken for a name, and never for a path."""
    name, user, scope = envelope["store"], envelope["user"] or request.user_id, keys.text_of(key.scope)
    is_shared = name in STORE_NAMES and key.user == keys.SHARED
    known = run.store_paths if is_shared else run.paths
    directory = next((path for path in known if str(path) == envelope["directory"]), None)
    directory = directory or (known[0] if len(known) == 1 else None)
    if directory is None:
        run.out_of_reach("Some objects came from a directory that is no longer among the storage paths")
    elif any("/" in part or not part.strip(".") for part in (name, scope)):
        run.out_of_reach("Some objects name a store that cannot exist")
    elif is_shared:
        return shared_store_at(directory, name)
    elif name not in STORE_NAMES and scope == "sqlite":
        return memory_at(directory, scope, None, name)
    elif not user or user_key(user) != key.user:
        run.out_of_reach("Some objects belong to a user whose id is too long to be kept; restore those by userId")
    else:
        return (store_at if name in STORE_NAMES else memory_at)(directory, scope, user, name)
    return None


def _identity(record: Record) -> _Identity:
    """An id may be used again, and an entry may be evicted again, so neither the id nor the time is enough."""
    return str(record.get("id")), str(record.get("evicted_at")), str(record.get("created_at"))


def _candidates(run: Run, request: Request, target: _Target) -> Iterator[tuple[Path | ObjectKey, Record]]:
    wanted = user_key(request.user_id) if request.user_id else None
    for file in target.files:
        try:
            records = (record for record in target.source.archived(file) if _is_selected(request, record))
            yield from ((file, record) for record in records if wanted in (None, owner(target.source, record)[0]))
        except DamagedArchive:
            archives.set_aside(run, target.source, file)
    for key in target.objects:
        for _, record in _selected_rows(run, request, key):
            del record[ENVELOPE]
            yield key, record


def _restore_into(run: Run, ledger: Ledger, request: Request, target: _Target, outcomes: Counter[str]) -> None:
    source, candidates = target.source, []
    for candidate in _candidates(run, request, target):
        candidates.append(candidate)
        if len(candidates) > MAX_ENTRIES:
            advice = "narrow the restore by entry ids or eviction time"
            raise Failure("TooManyEntries", f"{label(source)} has over {MAX_ENTRIES:,} matching entries; {advice}")
    if not candidates:
        return
    # Where not all fit, the latest to be evicted are the ones to come back.
    candidates.sort(key=lambda candidate: evicted_at(candidate[1]) or 0, reverse=True)
    records = [record for _, record in candidates]
    if run.task.dry_run:
        _foresee(run, records, outcomes)
        return
    ledger.begin()
    restored = source.restore(records, run.limits, now=run.now)
    outcomes.update(restored.outcomes)
    run.count_evicted("cap", restored.displaced)
    run.result.refused += restored.outcomes.count("too_old")
    back = [pair for pair, how in zip(candidates, restored.outcomes, strict=True) if how in ("restored", "present")]
    run.result.restored += len(back)
    for _, group in groupby(sorted(back, key=lambda pair: str(pair[0])), key=lambda pair: str(pair[0])):
        pairs = list(group)
        _take_out(run, ledger, source, pairs[0][0], {_identity(record) for _, record in pairs})


def _foresee(run: Run, records: list[Record], outcomes: Counter[str]) -> None:
    """Whether an id is taken or a store is full shows only under its lock, so a dry run gives an upper bound."""
    born_after = run.now.timestamp() - run.task.max_age_days * keys.DAY if run.task.max_age_days else float("-inf")
    births = (parse_time(record.get("created_at")) for record in records)
    too_old = sum(born is not None and born < born_after for born in births)
    outcomes.update(restored=len(records) - too_old, too_old=too_old)
    run.result.restored += len(records) - too_old
    run.result.refused += too_old


def _take_out(run: Run, ledger: Ledger, source: Source, place: Path | ObjectKey, moved: set[_Identity]) -> None:
    if isinstance(place, Path):
        source.rewrite_archive(lambda record: None if _identity(record) in moved else record, place)
        return
    bucket = run.bucket
    assert bucket
    old = list(bucket.versions(str(place)))
    head = bucket.head(keys.Version(str(place)))
    if not (head and head.locked):
        rest = b"".join(line for line, record in rows(bucket.read(place) or b"") if _identity(record) not in moved)
        successor = replace(place, digest=keys.digest(rest))
        if rest:
            bucket.ship(successor, rest)
        ledger.note(added=[str(successor)] if rest else [], removing=[str(place)])
        if not bucket.destroy(old):
            return
        ledger.kept.append(str(place))
        if rest:
            ledger.note(removing=[str(successor)])
            bucket.destroy(list(bucket.versions(str(successor))))
    run.out_of_reach("An object lock keeps copies of restored entries in the bucket")
