"""Saved sessions: `<data>/sessions/`, where only a file's content says whose it is. They do not age."""

import fcntl
import json
import time
from collections.abc import Iterator
from pathlib import Path

from learnpolicy.durable import remove_file
from learnpolicy.lock import LockTimeout
from learnpolicy_operator.backends.file_stores import WholeFile
from learnpolicy_operator.backends.locations import DataDirectory
from learnpolicy_operator.backends.protocols import Backend, OutOfReach, Store
from learnpolicy_operator.backends.user_ids import mentions
from learnpolicy_operator.run import volume

LOCK_SECONDS = 30
MAX_PARSED_BYTES = 16 << 20
_NOBODY = (None, "", "praison")  # The last is the id of an Agent that was given none.


class SavedSessions(Backend[DataDirectory]):
    looks_in = DataDirectory

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[Store | OutOfReach]:
        if user is not None:
            yield from _sessions_of(at, user)
        elif _may_have_sessions(at.path):
            yield OutOfReach("Saved sessions are not covered by maxAgeDays")


def _may_have_sessions(data: Path) -> bool:
    try:
        return bool(volume.entries(data, "sessions"))
    except OSError:  # A prune has no work in this directory, so it does not fail over it.
        return True


def _sessions_of(at: DataDirectory, user: str) -> Iterator[Store | OutOfReach]:
    data = at.path
    if volume.linked(data, "sessions"):
        yield OutOfReach("A symbolic link at sessions/ was not followed")
    found = volume.entries(data, "sessions")
    if any(not entry.is_file(follow_symlinks=False) or entry.name.endswith(".db") for entry in found):
        yield OutOfReach("Session databases, directories or links in sessions/ were not searched")
    files = [*volume.files(data, "sessions"), *volume.files(data, "state", "session_spill")]
    owners = {file: _owner(file, user) for file in files if ".json" in file.name or file.suffix == ".tmp"}
    owners = {file: owner for file, owner in owners.items() if file.suffix != ".lock"}
    # A spilled turn or a quarantined copy names no user, but its name starts with its session's.
    sessions = {file.stem: owner for file, owner in owners.items() if owner and file.parent.name == "sessions"}
    unknown = 0
    # Files that name the user go last: a kill must not leave the others with nothing to say whose they are.
    for file in sorted(owners, key=lambda file: owners[file] is not None):
        owner = owners[file] or sessions.get(file.name.split(".")[0])
        unknown += owner is None
        if owner == user:
            yield WholeFile(at, file, user, "A saved session", _remove)
    if unknown:
        yield OutOfReach(f"Saved sessions that name no user cannot be told apart ({unknown} in sessions/)")


def _owner(file: Path, user: str) -> str | None:
    try:
        with file.open("rb") as stream:
            session = json.loads(stream.read(MAX_PARSED_BYTES))
        named = (session.get("user_id"), (session.get("metadata") or {}).get("user_id"))
    except FileNotFoundError:
        return None
    except (ValueError, AttributeError, RecursionError):
        return user if mentions(file, user) else None
    return next((str(name) for name in named if name not in _NOBODY), None)


def _remove(file: Path) -> None:
    """Under PraisonAI's lock, or a writer that has read the session would put it back."""
    lock = file.with_name(f"{file.name}.lock")
    if lock.is_symlink() or not lock.exists():
        remove_file(file)
        return
    deadline = time.monotonic() + LOCK_SECONDS
    with lock.open("ab") as stream:
        while True:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() > deadline:
                    raise LockTimeout from None
                time.sleep(0.05)
        remove_file(file)
        remove_file(lock)
