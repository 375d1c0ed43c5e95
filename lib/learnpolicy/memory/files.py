"""File memory: `<data>/memory/<user>/`, with one lock for the whole directory."""

from __future__ import annotations

import codecs
import contextlib
import json
import math
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from learnpolicy import durable, layout, report
from learnpolicy.memory import large
from learnpolicy.memory.limits import over_max_facts
from learnpolicy.retention import Limits, to_datetime
from learnpolicy.store import archive, reading, sidecar, streaming
from learnpolicy.store.errors import StoreError
from learnpolicy.store.records import Record, as_record, created, marked, unmarked
from learnpolicy.store.source import Pruned, Restored, Source, count_evictions, seconds

SCOPE = "memory"
EPISODIC = "episodic"
NAMES = ("entities", EPISODIC, "long_term", "short_term", "summaries")
LOCK = "memory"

_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_DAY_FILE = re.compile(rf"\.?{_DAY.pattern}\.json(\..+\.(tmp|corrupt))?")
_DAY_FIELD = "learnpolicy_day"
_OWN_LIMITS = {"short_term": 100, "long_term": 1000}


def directory_name(user: str) -> str:
    """The directory of a person's file memory. It is their id, unless FileMemory would refuse or alter that."""
    name = layout.directory_name(user)
    return layout.hashed_name(user) if ".." in name or "\\" in name or name != name.strip() else name


def directory_names(user: str) -> list[str]:
    """Older releases of PraisonAI refuse fewer ids."""
    return list(dict.fromkeys([directory_name(user), layout.directory_name(user)]))


def is_day_file(name: str) -> bool:
    return bool(_DAY_FILE.fullmatch(name))


def keyed(content: Any) -> dict[Any, Any]:
    return dict(content) if isinstance(content, dict) else dict(enumerate(content))


class Document:
    """One live file: a list of items or, for entities, an object of them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._version, data = reading.read_if_changed(path, None)
        self._kind: type = dict if path.stem == "entities" else list
        content = (data or b"").removeprefix(codecs.BOM_UTF8).strip()
        try:
            parsed: Any = json.loads(content) if content else self._kind()
        except (ValueError, RecursionError):
            parsed = None
        self.damaged = not isinstance(parsed, self._kind)
        self.items = {} if self.damaged else keyed(parsed)

    def serialise(self) -> bytes:
        document = self.items if self._kind is dict else list(self.items.values())
        return json.dumps(document, indent=2, ensure_ascii=False).encode("utf-8", "backslashreplace")

    def check_unchanged(self) -> None:
        """Raise if the file has changed since it was read. Stock PraisonAI does not take our lock."""
        if reading.read_if_changed(self.path, self._version)[1] is not None:
            raise _written_meanwhile(self.path)


def _written_meanwhile(file: Path) -> StoreError:
    return StoreError(f"{file} was written meanwhile by a process without learnpolicy; try again")


class MemoryFile(Source):
    """One kind of a user's memory. The episodic kind is a directory, with a file for each day."""

    def __init__(self, directory: Path, name: str, user: str | None = None) -> None:
        """`user` is needed only where the directory is named by a hash."""
        owner, key = layout.owner(directory.name)
        super().__init__(
            directory / (name if name == EPISODIC else f"{name}.json"),
            scope=SCOPE,
            name=name,
            user=user or owner,
            user_key=key,
            archive=directory / f"{name}.archive.json",
            lock=directory / LOCK,
        )

    def _day_files(self) -> list[Path]:
        entries = [] if self.name != EPISODIC or self.path.is_symlink() else layout.listing(self.path)
        return [Path(e.path) for e in entries if _DAY_FILE.fullmatch(e.name) and e.is_file(follow_symlinks=False)]

    def _files(self, suffix: str = "") -> list[Path]:
        return super()._files(suffix) + [file for file in self._day_files() if file.name.endswith(suffix)]

    def _live_files(self) -> list[Path]:
        return [file for file in self._day_files() if file.suffix == ".json"] if self.name == EPISODIC else [self.path]

    def prune(self, limits: Limits, *, now: datetime | None = None, dry_run: bool = False) -> Pruned:
        moment = seconds(now)
        outcome = self._expire(limits, moment, write=False)
        if dry_run or not (outcome.evicted or outcome.damaged or self.needs_repair()):
            return outcome
        with self.locked():
            return self._expire(limits, moment, write=True)

    def _expire(self, limits: Limits, now: float, *, write: bool) -> Pruned:
        each = []
        for file in self._live_files():
            expire = self._expire_large if streaming.is_large(file) else self._expire_small
            pruned = expire(file, limits, now, write)
            # A damaged file is moved aside only under an age limit. Without one, we leave it as it is.
            if pruned is None and limits.max_age_days and write:
                sidecar.quarantine(file)
            each.append(pruned or Pruned(damaged=bool(limits.max_age_days)))
        return Pruned(
            dict(sum((Counter(pruned.evicted) for pruned in each), Counter[str]())),
            sum(pruned.entries for pruned in each),
            min((pruned.oldest for pruned in each if pruned.oldest), default=None),
            sum(pruned.undated for pruned in each),
            any(pruned.damaged for pruned in each),
        )

    def _expire_small(self, file: Path, limits: Limits, now: float, write: bool) -> Pruned | None:
        """None if the file is damaged."""
        document, cutoff = Document(file), limits.created_before(now)
        if document.damaged:
            return None
        items = document.items
        evicted = [(items.pop(key), "age") for key, item in list(items.items()) if created(item) < cutoff]
        evicted += [(items.pop(key), "cap") for key in over_max_facts(items, limits.max_facts, {})]
        if evicted and write:
            self.save(document, evicted, now=now)
        return Pruned.of((reason for _, reason in evicted), map(created, items.values()))

    def _expire_large(self, file: Path, limits: Limits, now: float, write: bool) -> Pruned | None:
        with open(archive.open_file(file), "rb") as stream:
            status = os.fstat(stream.fileno())
            if status.st_size > reading.MAX_FILE_BYTES:
                raise reading.too_large(file)
            try:
                plan = large.ItemFates(stream.fileno(), self._brackets, limits, now)
            except (ValueError, RecursionError):
                return None

            def check_unchanged() -> None:
                if reading.stamp(os.stat(file)) != reading.stamp(status):
                    raise _written_meanwhile(file)

            if plan.outcome.evicted and write:
                records = (self._archived_form(file, item, reason, now) for item, reason in plan.evicted())
                self._sidecar.replace_streaming(file, plan.next_file(), records, check_unchanged)
                for reason, count in plan.outcome.evicted.items():
                    report.count_evictions(reason, count)
            return plan.outcome

    @property
    def _brackets(self) -> str:
        return "{}" if self.name == "entities" else "[]"

    def _archived_form(self, file: Path, item: Any, reason: str, now: float) -> Record:
        day = {_DAY_FIELD: file.stem} if self.name == EPISODIC else {}
        return marked({**as_record(item), **day}, reason, now)

    @contextlib.contextmanager
    def editing(self, timeout: float) -> Iterator[Document]:
        """The live file, under the lock. A damaged one is kept aside, and its place taken by an empty one."""
        with self.locked(timeout):
            document = Document(self.path)
            if document.damaged:
                sidecar.quarantine(self.path)
            yield Document(self.path) if document.damaged else document

    def save(
        self,
        document: Document,
        evicted: Iterable[tuple[Any, str]] = (),
        *,
        now: float | None = None,
        guard: Callable[[], object] = bool,
    ) -> None:
        """Write a document and archive the items taken out of it, each with its reason. The caller holds the lock."""
        records = [self._archived_form(document.path, item, reason, now or seconds(None)) for item, reason in evicted]

        def last_check() -> None:
            document.check_unchanged()
            guard()

        self._sidecar.replace(document.path, document.serialise(), records, last_check)
        count_evictions(records)

    def records(self) -> Iterator[Record]:
        for file in self._live_files():
            if streaming.is_large(file):
                yield from (as_record(item) for _, item in streaming.read(file, self._brackets))
            else:
                yield from map(as_record, self._sound(file).items.values())

    def drop(self, doomed: Callable[[Record], bool]) -> None:
        with self.locked():
            for document in map(Document, self._live_files()):
                kept = {key: item for key, item in document.items.items() if not doomed(as_record(item))}
                if len(kept) < len(document.items):
                    document.items = kept
                    self.save(document)

    def _sound(self, file: Path) -> Document:
        document = Document(file)
        if document.damaged:
            raise StoreError(f"{file} is not valid JSON; mend it or move it away")
        return document

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime | None = None) -> Restored:
        cutoff = limits.created_before(seconds(now))
        outcomes, room = [], self._room()
        with self.locked():
            documents: dict[Path, tuple[Document, dict[str, Record]]] = {}
            for record in map(unmarked, records):
                if created(record) < cutoff:
                    outcomes.append("too_old")
                    continue
                file = self._home_of(record)
                if file not in documents:
                    document = self._sound(file)
                    documents[file] = document, {str(as_record(i).get("id")): i for i in document.items.values()}
                document, by_id = documents[file]
                key = str(record.get("id"))
                if key in by_id:
                    outcomes.append("present" if created(by_id[key]) == created(record) else "conflict")
                elif len(document.items) >= room:
                    outcomes.append("full")
                else:
                    document.items[key] = by_id[key] = record
                    outcomes.append("restored")
            for file, (document, _) in documents.items():
                if self.name == "short_term":  # PraisonAI drops from the front, so the oldest belong there.
                    document.items = dict(sorted(document.items.items(), key=lambda pair: created(pair[1])))
                durable.make_directories(file.parent)
                self._sidecar.replace(file, document.serialise(), [], document.check_unchanged)
        return Restored(outcomes)

    def _room(self) -> float:
        """How many items a restore may fill the file to. At FileMemory's own limit, the next write would drop one."""
        if self.name not in _OWN_LIMITS:
            return math.inf
        try:
            settings = json.loads(reading.read_if_changed(self.path.with_name("config.json"), None)[1] or b"")
            return int(settings[f"{self.name}_limit"]) - 1
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            return _OWN_LIMITS[self.name] - 1

    def _home_of(self, record: Record) -> Path:
        """The live file for a record. Removes our day field from it, since PraisonAI refuses unknown fields."""
        if self.name != EPISODIC:
            return self.path
        day = str(record.pop(_DAY_FIELD, ""))
        if not _DAY.fullmatch(day):
            day = to_datetime(min(created(record), seconds(None))).date().isoformat()
        return self.path / f"{day}.json"
