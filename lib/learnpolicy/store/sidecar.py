"""An archive on the volume, and the one step that moves records into it from a live file.

The step, all under the lock:

1. The next live file is written and synced as `.<archive>.<end>.<length>.pending`.
2. The records are appended to the archive at <end>, and synced.
3. The pending file is renamed over the live one.

The rename commits the step and removes its trace at once. So a pending file means that the live file still holds
the records, and its name says which bytes of the archive to take back.
"""

from __future__ import annotations

import contextlib
import errno
import logging
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from learnpolicy import durable, report
from learnpolicy.store import archive, reading
from learnpolicy.store.errors import DamagedArchive, StoreError
from learnpolicy.store.records import Record

# Stock PraisonAI rewrites an archive in place and unlocked, so one that is still changing may only look torn.
_STILL_FOR = 0.3
_PATIENCE = 20.0
_CHECKED_WHOLE_BELOW = 1 << 16
_PENDING = re.compile(r"(\d+)\.(\d+)\.pending")

log = logging.getLogger("learnpolicy")


class PendingAppend(NamedTuple):
    path: Path
    end: int
    length: int


class Sidecar:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._directory = path.parent
        self._prefix = f".{path.name}."
        self._checked = False

    def pending(self) -> list[PendingAppend]:
        """The pending files. If the caller holds the lock, each is from a step that a crash cut short."""
        try:
            names = os.listdir(self._directory)
        except FileNotFoundError:
            return []
        matches = (_PENDING.fullmatch(name, len(self._prefix)) for name in names if name.startswith(self._prefix))
        return [
            PendingAppend(self._directory / match.string, int(match[1]), int(match[2])) for match in matches if match
        ]

    def take_back(self, step: PendingAppend) -> None:
        """Undo a step that was not committed."""
        if step.length:
            with contextlib.suppress(FileNotFoundError), self.opened(os.O_RDWR) as descriptor:
                if archive.is_our_append(descriptor, step.end):
                    if step.end:
                        archive.cut_back(descriptor, step.end)
                    else:
                        durable.remove_file(self.path)
        durable.remove_file(step.path)

    def replace(
        self, live: Path, data: bytes, evicted: Sequence[Record], guard: Callable[[], object] | None = None
    ) -> reading.Version:
        """Archive `evicted` and replace the live file, both or neither. `guard` may raise at the last moment."""
        with self._step(live):
            pending, version = self.stage(data, evicted, like=live)
            if guard:
                guard()
            os.replace(pending, live)
        return version

    def replace_streaming(
        self, live: Path, data: Iterable[bytes], evicted: Iterable[Record], guard: Callable[[], object]
    ) -> None:
        """The same step, for more than fits in memory. <length> then says only that there is an append."""
        with self._step(live), self._appendable(time.monotonic() + _PATIENCE) as (old, end, seen):
            pending = self._directory / f"{self._prefix}{end}.1.pending"
            with durable.created(pending, like=[live]) as new, open(new, "wb", closefd=False) as output:
                output.writelines(data)
                output.flush()
                os.fsync(new)
            if old is not None and reading.stamp(os.fstat(old)) != seen:
                raise self._never_still()
            with durable.created(self.path, like=[live]) if old is None else contextlib.nullcontext(old) as descriptor:
                archive.stream_at(descriptor, end, evicted)
            durable.sync_directory(self._directory)
            guard()
            os.replace(pending, live)

    @contextlib.contextmanager
    def _step(self, live: Path) -> Iterator[None]:
        try:
            yield
        except BaseException:
            with contextlib.suppress(OSError):  # What cannot be taken back now is taken back by the next writer.
                for step in self.pending():
                    self.take_back(step)
            raise
        durable.sync_directory(live.parent)
        if live.parent != self._directory:
            durable.sync_directory(self._directory)

    def stage(self, data: bytes, evicted: Sequence[Record], *, like: Path) -> tuple[Path, reading.Version]:
        """Steps 1 and 2."""
        if not evicted:
            return self._write_pending(data, 0, 0, like)
        deadline = time.monotonic() + _PATIENCE
        while time.monotonic() < deadline:
            with self._appendable(deadline) as (descriptor, end, seen):
                addition = archive.addition(descriptor, end, evicted)
                pending, version = self._write_pending(data, end, len(addition), like)
                if self._append(descriptor, end, addition, seen, like):
                    return pending, version
            durable.remove_file(pending)
        raise self._never_still()

    def _write_pending(self, data: bytes, end: int, length: int, like: Path) -> tuple[Path, reading.Version]:
        path = self._directory / f"{self._prefix}{end}.{length}.pending"
        with durable.created(path, like=[like]) as descriptor:
            durable.write_all(descriptor, data)
            version = reading.seal_version(descriptor, data)
            os.fsync(descriptor)
        return path, version

    def _append(self, descriptor: int | None, end: int, addition: bytes, seen: tuple[int, ...], like: Path) -> bool:
        """False, with nothing written, if stock PraisonAI has written the archive since its end was found."""
        if descriptor is not None:
            if reading.stamp(os.fstat(descriptor)) != seen:
                return False
            archive.write_at(descriptor, end, addition)
            return True
        try:
            with durable.created(self.path, like=[like]) as descriptor:
                archive.write_at(descriptor, 0, addition)
        except FileExistsError:
            return False
        durable.sync_directory(self._directory)
        return True

    @contextlib.contextmanager
    def _appendable(self, deadline: float) -> Iterator[tuple[int | None, int, tuple[int, ...]]]:
        """The open archive, its end and its stamp; no descriptor if it is absent, or was damaged and has been moved."""
        with contextlib.ExitStack() as stack:
            try:
                descriptor = stack.enter_context(self.opened(os.O_RDWR))
                found: tuple[int | None, int, tuple[int, ...]] = (descriptor, *self._sound_end(descriptor, deadline))
            except OSError as error:
                if isinstance(error, DamagedArchive) or error.errno in (errno.ELOOP, errno.EISDIR, errno.ESPIPE):
                    quarantine(self.path)
                elif error.errno != errno.ENOENT:
                    raise
                found = (None, 0, ())
            yield found

    def _sound_end(self, descriptor: int, deadline: float) -> tuple[int, tuple[int, ...]]:
        while True:
            status = os.fstat(descriptor)
            end = archive.find_end(descriptor)
            if end and self._is_sound(descriptor, end):
                return end, reading.stamp(status)
            if not _wait_if_changing(descriptor, status):
                if end == 0:
                    return end, reading.stamp(status)
                raise DamagedArchive(f"{self.path} is not a whole JSON array")
            if time.monotonic() > deadline:
                raise self._never_still()

    def _is_sound(self, descriptor: int, end: int) -> bool:
        """Whether the archive is valid.

        It is parsed whole if another program wrote it last, or if it is small and not yet checked. Otherwise only its
        two ends are checked.
        """
        if not archive.ends_as_we_left_it(descriptor, end) or (not self._checked and end < _CHECKED_WHOLE_BELOW):
            try:
                deque(archive.scan(descriptor, end, self.path), maxlen=0)
            except DamagedArchive:
                return False
        self._checked = True
        return True

    def settled_end(self, descriptor: int) -> int | None:
        """Without the lock: the end of what has been committed. No byte before it will be changed by us."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            status = os.fstat(descriptor)
            end = archive.find_end(descriptor)
            for step in self.pending():
                if step.length and self.is_open_as(descriptor) and archive.is_our_append(descriptor, step.end):
                    return step.end
            if end and reading.stamp(os.fstat(descriptor)) == reading.stamp(status):
                return end
            if not _wait_if_changing(descriptor, status):
                return end
            if time.monotonic() > deadline:
                raise self._never_still()

    def _never_still(self) -> StoreError:
        return StoreError(f"{self.path} keeps being rewritten by a process without learnpolicy; try again later")

    def is_open_as(self, descriptor: int, file: Path | None = None) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), os.lstat(file or self.path))
        except FileNotFoundError:
            return False

    @contextlib.contextmanager
    def opened(self, flags: int = os.O_RDONLY, file: Path | None = None) -> Iterator[int]:
        descriptor = archive.open_file(file or self.path, flags)
        try:
            yield descriptor
        finally:
            os.close(descriptor)


def _wait_if_changing(descriptor: int, seen: os.stat_result) -> bool:
    if reading.stamp(os.fstat(descriptor)) != reading.stamp(seen) or abs(time.time() - seen.st_mtime) < _STILL_FOR:
        time.sleep(0.002)
        return True
    return False


def quarantine(file: Path, named_for: Path | None = None) -> Path:
    """Move a damaged file to `<file>.<pid>.<time>.corrupt`. The caller holds the lock."""
    seconds = int(time.time())
    while os.path.lexists(target := Path(f"{named_for or file}.{os.getpid()}.{seconds}.corrupt")):
        seconds += 1
    os.replace(file, target)
    durable.sync_directory(target.parent)
    report.note("damagedFiles")
    # The name alone: the directory's is a user id.
    log.warning("learnpolicy found %s damaged, and has kept it as %s", file.name, target.name)
    return target
