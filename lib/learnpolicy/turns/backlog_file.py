"""One backlog on the volume, as pods and Jobs share it.

    <data>/.learnpolicy/backlog/<memory>.<agent>/<user key>.jsonl

`<memory>` and `<agent>` are digests of where the facts go and of the agent's name. Each line is one message:

    {"role": "user", "id": "<random>", "at": <seconds>, "user": "<id>", "erasures": [<token>], "text": "..."}

`erasures` are the person's erasure tokens when the turn began, so a message from before a later erasure is known as
one. A user's message may have `asked`, the question that it answers. What is left of a long message whose start has
been flushed has `part_of`, the digest of the whole. Every append begins with a line break, so a write that a full disk
cut short damages no other line.

Writers hold `<file>.lock`, only to append or to replace the file. A flush holds `<file>.flush.lock` throughout, which
keeps other replicas from flushing the same messages and stops no append. Readers take no lock.

Messages that are forgotten, and under a legal hold those that are given up or wiped, move to
`<user key>.evicted.jsonl`, with a `reason`. No pod reads that file, and a Job moves it to the archive.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from learnpolicy import durable, layout, lock
from learnpolicy.fact import digest_of
from learnpolicy.store.records import Record

DIRECTORY = f"{layout.OWN_DIRECTORY}/backlog"
WAITING, EVICTED = ".jsonl", ".evicted.jsonl"

_NAME = re.compile(r"([0-9a-f]{64})(\.evicted)?\.jsonl")
_TYPES: dict[str, type | tuple[type, ...]] = {
    "role": str,
    "id": str,
    "at": (int, float),
    "user": str,
    "erasures": list,
    "text": str,
}
_USERS_LINE = b'{"role":"user"'


def digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="surrogatepass")).hexdigest()[:16]


def turn_of(message: Record) -> str:
    """What a fact that rests on this message of the user's has in its `turn`."""
    return str(message.get("part_of") or digest_of(message["text"]))


def directory_of(data: Path, memory: str, agent: str) -> Path:
    return data / DIRECTORY / f"{digest(memory)}.{digest(agent)}"


def memory_of(directory: Path) -> str:
    """Equal for the directories of one memory."""
    return str(directory).rpartition(".")[0]


def directories(data: Path, memory: str | None = None) -> list[Path]:
    """The directory of each agent that has had a backlog, for one memory or for all."""
    prefix = "" if memory is None else f"{digest(memory)}."
    return [each for each in layout.subdirectories(data / DIRECTORY) if each.name.startswith(prefix)]


def files_in(directory: Path) -> Iterator[BacklogFile]:
    for entry in layout.listing(directory):
        if _NAME.fullmatch(entry.name) and entry.is_file(follow_symlinks=False):
            yield BacklogFile(Path(entry.path))


class BacklogFile:
    def __init__(self, path: Path) -> None:
        self.path = path

    @classmethod
    def of(cls, directory: Path, user: str) -> BacklogFile:
        return cls(directory / f"{layout.user_key(user)}{WAITING}")

    @property
    def data(self) -> Path:
        return self.path.parents[3]

    @property
    def user_key(self) -> str:
        return self.path.name.partition(".")[0]

    @property
    def is_evicted(self) -> bool:
        return self.path.name.endswith(EVICTED)

    @property
    def evicted(self) -> BacklogFile:
        return BacklogFile(self.path.with_name(self.user_key + EVICTED))

    def read(self) -> list[Record]:
        """Its messages, oldest first. A line that is not a message is passed over."""
        return list(_parse(self._bytes().split(b"\n")))

    def latest_said(self, count: int, within_bytes: int) -> list[Record]:
        """The user's last messages, at a cost that does not grow with the backlog."""
        lines = [line for line in self._bytes(within_bytes).split(b"\n") if line.startswith(_USERS_LINE)]
        return list(_parse(lines[-count:]))

    def _bytes(self, last: int = 0) -> bytes:
        try:
            with open(os.open(self.path, os.O_RDONLY | os.O_NOFOLLOW), "rb") as file:
                file.seek(max(0, os.fstat(file.fileno()).st_size - last) if last else 0)
                return file.read()
        except (FileNotFoundError, NotADirectoryError):
            return b""

    def append(self, messages: Sequence[Record], patience: float = lock.TIMEOUT, *, sync: bool = False) -> int:
        """Returns the file's new size. Unsynced, it outlives the process at once, and the node soon after."""
        if not self.path.parent.is_dir():
            durable.make_directories(self.path.parent)
        with lock.FileLock(self.path, patience):
            try:
                descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
            except FileNotFoundError:
                with durable.created(self.path, like=()):
                    descriptor = os.open(self.path, os.O_WRONLY | os.O_APPEND | os.O_NOFOLLOW)
            try:
                durable.write_all(descriptor, _encode(messages))
                if sync:
                    os.fsync(descriptor)
                return os.fstat(descriptor).st_size
            finally:
                os.close(descriptor)

    def edit(self, change: Callable[[list[Record]], list[Record]], patience: float = lock.TIMEOUT) -> None:
        """Replace the messages with what `change` makes of them. With none left, the file is removed."""
        if not self.path.exists():
            return
        with lock.FileLock(self.path, patience):
            if messages := change(self.read()):
                # One name, so that a copy which a kill has left is replaced or removed by the next edit.
                with contextlib.suppress(FileNotFoundError):
                    self._copy.unlink()
                with durable.created(self._copy, like=[self.path]) as descriptor:
                    durable.write_all(descriptor, _encode(messages))
                    os.fsync(descriptor)
                self._copy.replace(self.path)
            else:
                self._copy.unlink(missing_ok=True)
                self.path.unlink(missing_ok=True)
            durable.sync_directory(self.path.parent)

    @property
    def _copy(self) -> Path:
        return self.path.with_name(f"{self.path.name}.next")

    def flushing(self) -> lock.FileLock:
        """Raises LockTimeout at once if another process is flushing this backlog."""
        return lock.FileLock(self.path.with_name(f"{self.path.name}.flush"), 0)


def _encode(messages: Iterable[Record]) -> bytes:
    lines = (json.dumps({"role": each["role"], **each}, ensure_ascii=False, separators=(",", ":")) for each in messages)
    return "".join(f"\n{line}" for line in lines).encode(errors="replace")


def _parse(lines: Iterable[bytes]) -> Iterator[Record]:
    for line in filter(None, lines):
        try:
            message = json.loads(line)
        except (ValueError, RecursionError):
            continue
        if isinstance(message, dict) and all(isinstance(message.get(name), kind) for name, kind in _TYPES.items()):
            yield message
