"""What a Job can do with anything that has an archive: a learn store, a memory file or a sqlite memory."""

from __future__ import annotations

import contextlib
import os
import re
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from learnpolicy import durable, layout, lock, report
from learnpolicy.retention import NEVER, Limits, parse_time, to_datetime
from learnpolicy.store import archive, errors, sidecar
from learnpolicy.store.errors import StoreError
from learnpolicy.store.records import Record, encode

_CORRUPT = re.compile(r"\.\d+\.(\d+)\.corrupt$")
_STOCK_TEMPORARY = re.compile(r"tmp\w{8}\.tmp")
_OWNED = re.compile(
    r"(?P<live>\w+)(\.archive)?\.json((\.\d+\.sealed)|(\.\d+\.\d+\.corrupt))?"
    r"|\.(?P<hidden>\w+)(\.archive)?\.json\..+\.(tmp|pending)"
)
_PROBE = 4096


@dataclass(frozen=True)
class Pruned:
    evicted: dict[str, int] = field(default_factory=dict)
    """Counts by reason."""
    entries: int = 0
    """How many remain."""
    oldest: datetime | None = None
    """When the oldest that remains was created."""
    undated: int = 0
    """How many remain whose creation time cannot be read."""
    damaged: bool = False
    idle_since: float = field(default=0, compare=False)
    """When the least recently active entry that remains was last active, if that is known."""

    @classmethod
    def of(cls, reasons: Iterable[str], remaining: Iterable[float], *, damaged: bool = False) -> Pruned:
        times = list(remaining)
        oldest = min(times, default=NEVER)
        return cls(
            dict(Counter(reasons)),
            len(times),
            None if oldest == NEVER else to_datetime(oldest),
            times.count(NEVER),
            damaged,
        )


@dataclass(frozen=True)
class Restored:
    outcomes: list[str]
    """For each record given: "restored", "present", "too_old", "conflict" or "full"."""
    displaced: int = 0


def quarantined_at(path: Path) -> datetime | None:
    match = _CORRUPT.search(path.name)
    seconds = parse_time(int(match[1])) if match else None
    return None if seconds is None else to_datetime(seconds)


def stem_of(file_name: str) -> str | None:
    """The name of the store that a file belongs to: its live file, an archive, a quarantined or a temporary file."""
    match = _OWNED.fullmatch(file_name)
    return match and (match["live"] or match["hidden"])


def is_stock_temporary(file_name: str) -> bool:
    return bool(_STOCK_TEMPORARY.fullmatch(file_name))


def refuse_symlinks(root: Path, path: Path) -> None:
    for step in (path, *path.parents):
        if step == root:
            return
        if os.path.islink(step):
            raise StoreError(f"{step} is a symbolic link, which is never followed; put the real thing there")


def seconds(now: datetime | None) -> float:
    return time.time() if now is None else now.timestamp()


def count_evictions(evicted: Iterable[Record]) -> None:
    for reason, count in Counter(record["reason"] for record in evicted).items():
        report.count_evictions(reason, count)


class Source(ABC):
    """Every method that writes takes the lock itself, and first repairs what a crash left."""

    def __init__(
        self,
        path: Path,
        *,
        scope: str,
        name: str,
        user: str | None = None,
        user_key: str | None = None,
        archive: Path | None = None,
        lock: Path | None = None,
    ) -> None:
        self.path = path
        self.archive = archive or path.with_suffix(".archive.json")
        self.scope = scope
        self.name = name
        self.user = user
        self.user_key = user_key or (None if user is None else layout.user_key(user))
        self._lock_path = lock or path
        self._sidecar = sidecar.Sidecar(self.archive)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({str(self.path)!r})"

    @abstractmethod
    def prune(self, limits: Limits, *, now: datetime | None = None, dry_run: bool = False) -> Pruned:
        """Evict what the limits do not allow. With nothing to do, or in a dry run, no lock is taken."""

    @abstractmethod
    def records(self) -> Iterator[Record]:
        """The live records, expired or not. No use is counted."""

    @abstractmethod
    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime | None = None) -> Restored:
        """Make archived records live again. Their copies in the archive are the caller's to drop afterwards."""

    def drop(self, doomed: Callable[[Record], bool]) -> None:
        """Destroy some of the live records. Holds are the caller's to check."""
        raise StoreError(f"{self.path} cannot be erased in part")

    @contextlib.contextmanager
    def locked(self, timeout: float = lock.TIMEOUT) -> Iterator[None]:
        """Hold the lock. The other methods must not be called meanwhile."""
        with errors.writing(self.path), contextlib.ExitStack() as stack:
            try:
                stack.enter_context(lock.FileLock(self._lock_path, timeout))
            except FileNotFoundError:
                durable.make_directories(self._lock_path.parent)
                stack.enter_context(lock.FileLock(self._lock_path, timeout))
            self.repair()
            yield

    def repair(self) -> None:
        """Undo an eviction that a crash cut short. The caller holds the lock."""
        for step in self._sidecar.pending():
            self._sidecar.take_back(step)

    def stamp(self) -> str | None:
        """A value that changes with every write. None if the source may also have an archive or other files."""
        return None

    def release(self) -> None:  # noqa: B027
        """Let go of what is cached. A Job keeps thousands of sources until their archives are shipped."""

    def needs_repair(self) -> bool:
        return bool(self._sidecar.pending())

    def archived(self, file: Path | None = None) -> Iterator[Record]:
        """Stream the sidecar or a sealed file, taking no lock. Raises DamagedArchive on reaching a tear."""
        with contextlib.suppress(FileNotFoundError), self._sidecar.opened(file=file) as descriptor:
            yield from archive.scan(descriptor, self._settled_end(descriptor), file or self.archive)

    def _settled_end(self, descriptor: int) -> int | None:
        return self._sidecar.settled_end(descriptor)

    def seal(self) -> Path | None:
        """Set the sidecar aside for shipping, so that evictions start a new one. None if there is none."""
        if not self._has_sidecar():
            return None
        with self.locked():
            if not self._has_sidecar():
                return None
            # After the newest, even if the clock has been set back.
            number = max([time.time_ns(), *(_seal_number(file) + 1 for file in self.sealed())])
            target = Path(f"{self.archive}.{number}.sealed")
            os.replace(self.archive, target)
            durable.sync_directory(target.parent)
            return target

    def _has_sidecar(self) -> bool:
        return not self.archive.is_symlink() and self.archive.is_file()

    def sealed(self) -> list[Path]:
        """Oldest first."""
        return sorted(self._files(".sealed"), key=_seal_number)

    def quarantined(self) -> list[Path]:
        return self._files(".corrupt")

    def leftovers(self) -> list[Path]:
        """Temporary files, ours and stock PraisonAI's. A young one may be in use."""
        return self._files(".tmp")

    def _files(self, suffix: str = "") -> list[Path]:
        """The files of this source whose names end in `suffix`."""
        # PraisonAI's own temporary files do not say which store in the directory they were for.
        stem = self.archive.name.removesuffix(".archive.json")
        return [
            Path(entry.path)
            for entry in layout.listing(self.archive.parent)
            if entry.name.endswith(suffix)
            and entry.is_file(follow_symlinks=False)
            and (stem_of(entry.name) == stem or is_stock_temporary(entry.name))
        ]

    def quarantine(self, file: Path | None = None) -> Path:
        """Move the sidecar or a sealed file to `*.corrupt`."""
        with self.locked():
            return sidecar.quarantine(file or self.archive, self.archive)

    def remove(self) -> int:
        """Remove every file of this source, and say how many. Holds are the caller's to check."""
        if not self._files():
            return 0
        with self.locked():
            return sum(map(durable.remove_file, self._files()))

    def remove_if_empty(self) -> None:
        """Remove the live files if they hold no record, and the source has no other files."""
        if self._files():
            with self.locked():
                others = self._has_sidecar() or self.sealed() or self.quarantined() or self.leftovers()
                for file in self._files() if not others and next(self.records(), None) is None else ():
                    durable.remove_file(file)

    def rewrite_archive(self, edit: Callable[[Record], Record | None], file: Path | None = None) -> int:
        """Pass each record through `edit`, which returns it, a new record or None; say how many it did not return.

        The lock is held only for the final swap. Records appended meanwhile are kept, and `edit` does not see them.
        """
        file = file or self.archive
        if self.needs_repair():
            with self.locked():
                pass
        if not os.path.lexists(file):
            return 0
        temporary = durable.temporary_name(self.archive)
        with errors.writing(file), self._sidecar.opened(file=file) as old:
            end = self._settled_end(old)
            probe = _before(old, end or 0)
            try:
                with durable.created(temporary, like=[file]) as new, open(new, "wb", closefd=False) as output:
                    kept = edited = 0
                    for record in archive.scan(old, end, file):
                        result = edit(record)
                        edited += result is not record
                        if result is not None:
                            output.write((b",\n" if kept else b"[\n") + encode(result))
                            kept += 1
                    if not edited:
                        return 0
                    output.flush()
                    os.fsync(new)
                    with self.locked():
                        late = self._appended_since(old, file, end or 0, probe)
                        if not (kept or late):
                            durable.remove_file(file)
                            return edited
                        output.write((late if kept else b"[" + late.removeprefix(b",")) + archive.CLOSING)
                        output.flush()
                        os.fsync(new)
                        os.replace(temporary, file)
                        durable.sync_directory(file.parent)
                    return edited
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(temporary)

    def _appended_since(self, descriptor: int, file: Path, end: int, probe: bytes) -> bytes:
        now = archive.find_end(descriptor)
        if (
            now is None
            or now < end
            or _before(descriptor, end) != probe
            or not self._sidecar.is_open_as(descriptor, file)
        ):
            raise StoreError(f"{file} was rewritten by another process meanwhile; nothing was changed, so try again")
        return b"".join(archive.chunks(descriptor, end, now)).lstrip(b" \t\r\n")


def _before(descriptor: int, end: int) -> bytes:
    return os.pread(descriptor, min(end, _PROBE), max(0, end - _PROBE))


def _seal_number(file: Path) -> int:
    return int(file.suffixes[-2][1:])
