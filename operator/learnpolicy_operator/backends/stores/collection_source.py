"""Ages a `Collection` into an archive on the volume, and restores from there.

A collection is locked and written in PraisonAI's own way, so an eviction is not one rename. Its steps are:

1. A pending file that lists the records' ids is synced, and the records are appended to the archive.
2. The records with those ids are dropped from the collection.
3. The pending file is removed.

An id is a digest of its record, so step 2 can be repeated, and never drops a record that has changed since step 1.
After a kill, the next run goes on from step 2 if the append was complete, and otherwise undoes the append.
"""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from itertools import islice
from urllib.parse import quote

from learnpolicy import durable
from learnpolicy.layout import OWN_DIRECTORY
from learnpolicy.retention import NEVER, Limits, to_datetime
from learnpolicy.store import archive
from learnpolicy.store.errors import DamagedArchive
from learnpolicy.store.records import Record, created, marked, unmarked
from learnpolicy.store.sidecar import PendingAppend
from learnpolicy.store.source import Pruned, Restored, Source, seconds
from learnpolicy_operator.backends.stores.collection import Collection, Item

ARCHIVES = "archives"


class CollectionSource(Source):
    def __init__(self, collection: Collection, scope: str) -> None:
        name = quote(collection.name, safe="")
        directory = collection.at.path / OWN_DIRECTORY / ARCHIVES / scope / name
        sidecar = directory / "records.archive.json"
        super().__init__(collection.path, scope=scope, name=name, archive=sidecar, lock=directory / "records")
        self.collection = collection
        self.unfinished = 0
        """How many records the last prune left although they are too old."""

    def records(self) -> Iterator[Record]:
        return (item.record for part in self.collection.parts() for item in self.collection.read(part))

    def prune(self, limits: Limits, *, now: datetime | None = None, dry_run: bool = False) -> Pruned:
        if not dry_run:
            self.settle()
        if not (limits.max_age_days and self.collection.at.terms.ages_all):
            return Pruned()
        moment, tally, failure = seconds(now), _Tally(), None
        cutoff = limits.created_before(moment)
        for part in self.collection.parts():
            try:
                due = self._due_in(part, cutoff, tally)
                if dry_run:
                    tally.evicted += sum(1 for _ in due)
                    continue
                while items := list(islice(due, self.collection.batch)):
                    tally.evicted += self._evict(part, items, moment)
            except OSError as error:  # One file that cannot be read must not keep the others from ageing.
                failure = failure or error
        if not dry_run:
            self.collection.tidy(erased=False)
        if failure and not tally.evicted:  # Otherwise the count would be lost. The next run reports the failure.
            raise failure
        self.unfinished = tally.unfinished
        oldest = None if tally.oldest == NEVER else to_datetime(tally.oldest)
        return Pruned({"age": tally.evicted} if tally.evicted else {}, tally.entries, oldest, tally.undated)

    def _due_in(self, part: str, cutoff: float, tally: "_Tally") -> Iterator[Item]:
        """The records to evict. The others are counted as they go by."""
        for item in self.collection.read(part):
            if item.time < cutoff and item.is_finished:
                yield item
            else:
                tally.keep(item, cutoff)

    def _evict(self, part: str, items: list[Item], now: float) -> int:
        ids = {item.id for item in items}
        with self.locked():
            listed = json.dumps({"part": part, "ids": sorted(ids)}).encode()
            records = [marked(item.record, "age", now) for item in items]
            pending, _ = self._sidecar.stage(listed, records, like=self.path)
            durable.sync_directory(self.archive.parent)
            self.collection.drop(part, lambda item: item.id in ids)
            durable.remove_file(pending)
        return len(items)

    def settle(self) -> None:
        """Finish or undo a killed run's eviction. Taking the lock does that, by calling `repair`."""
        if self.needs_repair():
            with self.locked():
                pass

    def repair(self) -> None:
        for step in self._sidecar.pending():
            if whole_step := self._listed_if_whole(step):
                part, ids = whole_step
                self.collection.drop(part, lambda item, ids=ids: item.id in ids)  # type: ignore[misc]
                durable.remove_file(step.path)
            else:
                self._sidecar.take_back(step)

    def _listed_if_whole(self, step: PendingAppend) -> tuple[str, set[str]] | None:
        """The part and the ids of an eviction whose records have all reached the archive. None if they have not."""
        try:
            listed = json.loads(step.path.read_bytes())
            with self._sidecar.opened() as descriptor:
                if self.archive.stat().st_size < step.end + step.length:
                    return None
                deque(archive.scan(descriptor, archive.find_end(descriptor), self.archive), maxlen=0)
        except (ValueError, FileNotFoundError, DamagedArchive):
            return None
        return listed["part"], set(listed["ids"])

    def _settled_end(self, descriptor: int) -> int | None:
        """Where readers stop. A complete pending append is included, as its records may have left the collection."""
        if any(map(self._listed_if_whole, self._sidecar.pending())) and self._sidecar.is_open_as(descriptor):
            return archive.find_end(descriptor)
        return super()._settled_end(descriptor)

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime | None = None) -> Restored:
        cutoff = limits.created_before(seconds(now)) if self.collection.at.terms.ages_all else -NEVER
        wanted = [unmarked(record) for record in records]
        outcomes = ["too_old"] * len(wanted)
        by_part: defaultdict[str, list[int]] = defaultdict(list)
        for position, record in enumerate(wanted):
            if created(record) >= cutoff:
                by_part[str(record.get("part"))].append(position)
        with self.locked():
            for part, positions in by_part.items():
                fates = self.collection.put(part, [wanted[position] for position in positions])
                for position, fate in zip(positions, fates, strict=True):
                    outcomes[position] = fate
        return Restored(outcomes)


@dataclass
class _Tally:
    evicted: int = 0
    entries: int = 0
    undated: int = 0
    unfinished: int = 0
    oldest: float = NEVER

    def keep(self, item: Item, cutoff: float) -> None:
        self.entries += 1
        self.undated += item.time == NEVER
        self.unfinished += item.time < cutoff
        self.oldest = min(self.oldest, item.time)
