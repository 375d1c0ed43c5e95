"""Saved sessions: the files in `<data>/sessions/`, turns spilled to `state/session_spill/`, and their databases."""

import contextlib
import fcntl
import os
import re
import time
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import IO

from learnpolicy import durable
from learnpolicy.lock import LockTimeout
from learnpolicy.store.records import Record, encode
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.sessions import index as session_index
from learnpolicy_operator.backends.sessions.agent_sessions import AgentSessions
from learnpolicy_operator.backends.sessions.document import Opener, Session, restored
from learnpolicy_operator.backends.sessions.in_sqlite import SessionRows, has_sessions
from learnpolicy_operator.backends.stores import wal
from learnpolicy_operator.backends.stores.collection import Collection, Doomed, Item
from learnpolicy_operator.backends.stores.directories import Parts
from learnpolicy_operator.backends.stores.mixed import MixedBackend
from learnpolicy_operator.backends.stores.sqlite_files import Schema, database_of, databases, may_be_database, schema_of
from learnpolicy_operator.run import volume

LOCK_SECONDS = 30
_SESSIONS, _SPILL = "sessions", "state/session_spill"
_DATABASES: list[Parts] = [(), (_SESSIONS,)]
_FILE = re.compile(r"[^/\0]+\.json(\.corrupt-[\d-]+)?|tmp\w+\.tmp")
_OUR_TEMPORARY = re.compile(r"\..+\.json\.[0-9a-f]{12}\.tmp")


class SavedSessions(MixedBackend):
    scope = "sessions"
    what = "Saved sessions"

    def names(self, at: DataDirectory) -> Iterator[str]:
        # Spilled turns are erased first. Only their session says whose they are, so it must outlast them if the run is
        # killed.
        yield from (name for name in (_SPILL, _SESSIONS) if at.path.joinpath(name).is_dir())
        yield from (name for name, schema in databases(at, _DATABASES) if has_sessions(schema))

    def collection(self, at: DataDirectory, name: str) -> Collection | None:
        if name in (_SESSIONS, _SPILL):
            return _SessionFiles(at, name)
        return SessionRows(at, name) if may_be_database(tuple(name.split("/"))) else None

    def claims(self, at: DataDirectory, parts: Parts) -> bool:
        database = database_of(parts)
        if parts[:-1] in _DATABASES and may_be_database(database):
            schema = schema_of(at, at.path.joinpath(*database))
            is_ours = session_index.is_index(schema) and at.path.joinpath(_SESSIONS).is_dir()
            return is_ours or (has_sessions(schema) and len(schema) == 1)
        is_session = _FILE.fullmatch(parts[-1]) or _OUR_TEMPORARY.fullmatch(parts[-1])
        return "/".join(parts[:-1]) in (_SESSIONS, _SPILL) and bool(is_session)


class _SessionFiles(Collection):
    def _files(self) -> list[Path]:
        return volume.files(self.at.path, *self.name.split("/"))

    @cached_property
    def _of_agents(self) -> AgentSessions:
        return AgentSessions(self.at)

    def parts(self) -> list[str]:
        """Damaged copies come first, because only the intact session may say whose they are."""
        return sorted((file.name for file in self._files() if _FILE.fullmatch(file.name)), key=_is_session)

    def read(self, part: str) -> Iterator[Item]:
        with _reading(self.path / part) as opener:
            yield from self._session(part, opener).items() if opener else ()

    def _session(self, part: str, opener: Opener) -> Session:
        def of_session() -> str | None:
            """A spilled turn or a damaged copy names no user, but its name starts with its session's."""
            session = self.at.path / _SESSIONS / f"{part.split('.')[0]}.json"
            if session == self.path / part or volume.linked(self.at.path, _SESSIONS, session.name):
                return None
            with _reading(session) as other:
                return Session(session.name, other, self._of_agents).sole_owner if other else None

        return Session(part, opener, self._of_agents, of_session)

    def drop(self, part: str, doomed: Doomed) -> None:
        file = self.path / part
        if not file.exists():
            return
        with _locked(file), _reading(file) as opener:
            if not opener:
                return
            session = self._session(part, opener)
            any_doomed, left = session.fate(doomed)
            if not any_doomed:
                return
            for index, schema in self._indexes:
                session_id = str(session.header.get("session_id") or file.stem)
                session_index.forget(self.at, index, schema, session_id, is_gone=not left)
            if left:
                durable.write_atomic(file, _in_chunks(session.without(doomed, left)))
            else:
                durable.remove_file(file)

    def put(self, part: str, records: list[Record]) -> list[str]:
        file = self.path / part
        if not (_FILE.fullmatch(part) and part.endswith(".json")) or file.is_symlink():
            return ["conflict"] * len(records)
        durable.make_directories(self.path)
        with _locked(file), _reading(file) as opener:
            document, outcomes = restored(opener, records)
            if document and "restored" in outcomes:
                durable.write_atomic(file, encode(document))
        return outcomes

    @cached_property
    def _indexes(self) -> list[tuple[Path, Schema]]:
        """It raises if a file that may be one must be left alone, since that would keep the words of what we drop."""
        for file in self._files():
            if may_be_database((_SESSIONS, file.name)):
                wal.refuse(self.at, file, "A file that may index the saved sessions")
        found = databases(self.at, _DATABASES) if self.name == _SESSIONS else ()
        return [(self.at.path / name, schema) for name, schema in found if session_index.is_index(schema)]

    def tidy(self, *, erased: bool) -> None:
        if erased:
            self._of_agents.remember()
        for file in self._files():
            if _OUR_TEMPORARY.fullmatch(file.name):  # A copy that a killed run left.
                durable.remove_file(file)
            elif erased and file.name.endswith(".json.lock") and not file.with_suffix("").exists():
                with contextlib.suppress(LockTimeout), _locked(file.with_suffix(""), seconds=0):
                    pass  # Releasing the lock removes its file, whose name may hold an id.
        for index, schema in self._indexes:
            session_index.tidy(self.at, index, schema, self._exists, erased=erased)

    def _exists(self, session_id: str) -> bool:
        name = "".join(letter if letter.isalnum() or letter in "-_" else "_" for letter in session_id)
        return os.path.lexists(self.path / f"{name}.json")


def _is_session(name: str) -> bool:
    return name.endswith(".json") and name.count(".") == 1


def _in_chunks(pieces: Iterator[bytes]) -> Iterator[bytes]:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        if len(chunk) > 1 << 16:
            yield bytes(chunk)
            chunk.clear()
    yield bytes(chunk)


@contextlib.contextmanager
def _reading(file: Path) -> Iterator[Opener | None]:
    """Lets the file be read several times, in the same version even if it is replaced. None if there is no file."""
    try:
        descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    except FileNotFoundError:
        yield None
        return
    with open(descriptor, "rb") as stream:

        def from_the_start() -> contextlib.nullcontext[IO[bytes]]:
            stream.seek(0)
            return contextlib.nullcontext(stream)

        yield from_the_start


@contextlib.contextmanager
def _locked(file: Path, seconds: float = LOCK_SECONDS) -> Iterator[None]:
    """PraisonAI's lock. Without it, a writer that has read the session would put back what we take out."""
    if not _is_session(file.name):
        yield
        return
    lock, deadline = file.with_name(f"{file.name}.lock"), time.monotonic() + seconds
    with contextlib.suppress(FileExistsError), durable.created(lock, like=[file], mode=0o666):
        pass
    with open(os.open(lock, os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "wb") as stream:
        while True:
            try:
                fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                if time.monotonic() >= deadline:
                    raise LockTimeout from None
                time.sleep(0.05)
        yield
        if not file.exists():
            durable.remove_file(lock)
