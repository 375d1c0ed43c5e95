"""Saved sessions in sqlite, as the gateway keeps them: a row for each, which holds what a session's file would."""

import contextlib
import sqlite3
from collections.abc import Iterator
from functools import cached_property

from learnpolicy.store.records import Record, encode
from learnpolicy_operator.backends.json_object import Readable
from learnpolicy_operator.backends.sessions.agent_sessions import AgentSessions
from learnpolicy_operator.backends.sessions.document import Opener, Session, restored
from learnpolicy_operator.backends.stores.collection import Collection, Doomed, Item
from learnpolicy_operator.backends.stores.sqlite_files import Schema, has, insert, opened, scrub
from learnpolicy_operator.run.errors import Failure

_LABEL = "The database of saved sessions"
_COLUMNS = ("agent_name", "gateway_session_id", "agent_id", "updated_at")


def has_sessions(schema: Schema) -> bool:
    return has(schema, {"sessions": frozenset({"session_id", "data", *_COLUMNS})})


class SessionRows(Collection):
    def _connected(self) -> contextlib.AbstractContextManager[sqlite3.Connection]:
        return opened(self.at, self.path, label=_LABEL)

    @cached_property
    def _of_agents(self) -> AgentSessions:
        return AgentSessions(self.at)

    def parts(self) -> list[str]:
        if not self.path.is_file():
            return []
        with self._connected() as connection:
            return [str(row[0]) for row in connection.execute("SELECT session_id FROM sessions")]

    def read(self, part: str) -> Iterator[Item]:
        with self._connected() as connection:
            connection.execute("BEGIN")
            if opener := _opener(connection, part):
                yield from Session(part, opener, self._of_agents).items()

    def drop(self, part: str, doomed: Doomed) -> None:
        if not self.path.is_file():
            return
        with self._connected() as connection:
            connection.execute("BEGIN IMMEDIATE")
            if opener := _opener(connection, part):
                session = Session(part, opener, self._of_agents)
                any_doomed, left = session.fate(doomed)
                if any_doomed and left:
                    # sqlite takes a text only whole, so what stays of a session that people share is held in memory.
                    rest = b"".join(session.without(doomed, left)).decode()
                    connection.execute("UPDATE sessions SET data = ? WHERE session_id = ?", (rest, part))
                elif any_doomed:
                    connection.execute("DELETE FROM sessions WHERE session_id = ?", (part,))
            connection.execute("COMMIT")

    def put(self, part: str, records: list[Record]) -> list[str]:
        if not self.path.is_file():
            raise Failure("StoreFailed", f"{_LABEL} is gone; restore again once the agent has made it anew")
        with self._connected() as connection:
            connection.execute("BEGIN IMMEDIATE")
            document, outcomes = restored(_opener(connection, part), records)
            if document and "restored" in outcomes:
                data = encode(document).decode()
                row = {"session_id": part, "data": data} | {name: document.get(name) for name in _COLUMNS}
                if not insert(connection, "sessions", row):
                    connection.execute("UPDATE sessions SET data = ? WHERE session_id = ?", (data, part))
            connection.execute("COMMIT")
        return outcomes

    def tidy(self, *, erased: bool) -> None:
        if erased and self.path.is_file():
            self._of_agents.remember()
            with self._connected() as connection:
                scrub(connection, _LABEL)


def _opener(connection: sqlite3.Connection, session_id: str) -> Opener | None:
    rows = connection.execute("SELECT rowid FROM sessions WHERE session_id = ?", (session_id,)).fetchall()

    @contextlib.contextmanager
    def reading() -> Iterator[Readable]:
        with connection.blobopen("sessions", "data", rows[0][0], readonly=True) as blob:
            yield blob

    return reading if rows else None
