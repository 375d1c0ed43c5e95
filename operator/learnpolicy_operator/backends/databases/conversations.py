"""PraisonAI's conversation tables, `praison_sessions` and `praison_messages`, in PostgreSQL or SQLite.

A message is the person's whose key or id its metadata has, and otherwise its session's user's.
Agents only ever add messages, so a batch is read and archived with no lock held, and then deleted in one short
transaction.
"""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

from learnpolicy.layout import user_key
from learnpolicy.retention import NEVER, Limits, parse_time, to_datetime
from learnpolicy.store.records import Record, created, marked, unmarked
from learnpolicy.store.source import Pruned, Restored
from learnpolicy_operator.archive.address import Address, Owner
from learnpolicy_operator.archive.keys import SHARED
from learnpolicy_operator.backends.databases.marks import eviction_time
from learnpolicy_operator.backends.databases.rows import OWNER_KEY, RowStore, unowned
from learnpolicy_operator.backends.databases.sql import (
    MESSAGE_COLUMNS,
    SESSION_COLUMNS,
    Connection,
    SqlDatabase,
    SqlMarks,
    TablePair,
)
from learnpolicy_operator.backends.databases.turns import Sized, expired_turns, planned, portions
from learnpolicy_operator.backends.protocols import (
    NO_SUCH_STORE,
    Backend,
    Found,
    IsErased,
    OutOfReach,
    RecordStore,
    Ship,
)

SCOPE = "database"
FILE_SCOPE = "database-file"
KIND = "conversations"
_HOLDER = "session_user_key"
_JSON_COLUMNS = ("state", "metadata", "tool_calls")


class SqlConversations(Backend[SqlDatabase]):
    looks_in = SqlDatabase

    def stores(self, at: SqlDatabase, user: str | None = None) -> Iterator[RecordStore | OutOfReach]:
        for tables in at.tables() if user is not None or at.tended else ():
            store = Conversations(at, tables)
            yield from [store] if user is None else store.search(user)

    def ids_like(self, at: SqlDatabase, user: str) -> Iterable[str]:
        return [each for tables in at.tables() for each in Conversations(at, tables).ids_like(user)]

    def kinds(self) -> Iterable[str]:
        return [KIND]

    def recognises(self, address: Address) -> bool:
        return (address.scope, address.kind) == (SCOPE, KIND)

    def store_at(self, at: SqlDatabase, address: Address) -> RecordStore | OutOfReach:
        found = (Conversations(at, tables) for tables in at.tables() if tables.name == address.name)
        return next(found, NO_SUCH_STORE)

    def unowned_keys(self, user: str) -> Iterable[str]:
        return [SHARED]


class Conversations(RowStore):
    at: SqlDatabase

    def __init__(self, at: SqlDatabase, tables: TablePair, *, inside: tuple[Path, str] | None = None) -> None:
        """`inside` is the data directory and the path in it, for a file that the policy does not list."""
        location, scope, name = at.name, SCOPE, tables.name
        if inside:
            location, scope, name = str(inside[0]), FILE_SCOPE, f"{tables.name}:{quote(inside[1], safe='')}"
        super().__init__(
            at, Address(location=location, scope=scope, name=name, kind=KIND, label=at.subject, mixed=True)
        )
        self._sessions, self._messages = tables.sessions, tables.messages
        self._joined = f"{tables.messages} m LEFT JOIN {tables.sessions} s ON s.session_id = m.session_id"
        self._is_empty = f"NOT EXISTS (SELECT 1 FROM {tables.messages} m WHERE m.session_id = s.session_id)"

    def prune_into(self, ship: Ship, limits: Limits, *, now: datetime, dry_run: bool) -> Pruned:
        cutoff = limits.created_before(now.timestamp())
        evicted = 0
        with self.at.connected() as db:
            if limits.max_age_days and dry_run:
                evicted = sum(map(len, self._expired(db, cutoff))) + self._count_sessions_to_go(db, cutoff)
            elif limits.max_age_days:
                evicted = self._evict(db, ship, cutoff, now.timestamp())
            time = f"CASE WHEN {db.IS_TIME.format('created_at')} THEN created_at END"
            left = f"{self._messages}" + " WHERE NOT COALESCE(created_at < ?, FALSE)" * dry_run
            ((oldest,),) = db.rows(f"SELECT MIN({time}) FROM {left}", *[cutoff] * dry_run)
            ((messages, dated),) = db.rows(f"SELECT COUNT(*), COUNT({time}) FROM {self._messages}")
            ((sessions,),) = db.rows(f"SELECT COUNT(*) FROM {self._sessions}")
        seconds = parse_time(oldest)
        return Pruned(
            {"age": evicted} if evicted else {},
            messages + sessions - evicted * dry_run,
            None if seconds is None else to_datetime(seconds),
            messages - dated,
        )

    def _expired(self, db: Connection, cutoff: float) -> Iterator[list[Sized]]:
        owner = f"COALESCE({db.tag}, {db.named})"
        touched = f"SELECT COALESCE(session_id, '') FROM {self._messages} WHERE created_at < ?"
        query = (
            f"SELECT m.session_id, {owner}, m.role, m.created_at < ?, m.id, {db.MESSAGE_BYTES} FROM {self._messages} m"
            f" WHERE {db.IS_TIME.format('m.created_at')} AND COALESCE(m.session_id, '') IN ({touched})"
            " ORDER BY 1, 2, m.created_at, m.role <> 'user', m.id"
        )
        return expired_turns(db.stream(query, cutoff, cutoff))

    _IS_OLD = "s.created_at < ? AND COALESCE(s.updated_at, s.created_at) < ?"

    def _count_sessions_to_go(self, db: Connection, cutoff: float) -> int:
        stays = f"SELECT 1 FROM {self._messages} m WHERE m.session_id = s.session_id"
        stays += " AND NOT COALESCE(m.created_at < ?, FALSE)"
        query = f"SELECT COUNT(*) FROM {self._sessions} s WHERE {self._IS_OLD} AND NOT EXISTS ({stays})"
        return int(db.rows(query, cutoff, cutoff, cutoff)[0][0])

    def _evict(self, db: Connection, ship: Ship, cutoff: float, now: float) -> int:
        def steps() -> Iterator[tuple[bool, list[Sized]]]:
            yield from ((True, batch) for batch in planned(self._expired(db, cutoff)))
            spent = self._sessions_where(db, f"{self._IS_OLD} AND {self._is_empty}", cutoff, cutoff)
            yield from ((False, batch) for batch in spent)

        remaining, evicted = steps(), 0
        if (first := next(remaining, None)) is None:
            return 0
        with eviction_time(SqlMarks(db), self.address.name, now) as at:
            for are_messages, batch in chain([first], remaining):
                for keys in portions(batch):
                    records = self._read_messages(db, keys) if are_messages else self._read_sessions(db, keys)
                    if records:
                        ship([marked(record, "age", at) for record in records])
                with db.transaction():
                    for keys in portions(batch):
                        if are_messages:
                            evicted += self._delete_messages(db, keys)
                        else:
                            evicted += self._delete_empty_sessions(db, keys, self._IS_OLD, cutoff, cutoff)
        return evicted

    def _sessions_where(self, db: Connection, condition: str, *values: Any) -> Iterator[list[Sized]]:
        size = " + ".join(f"COALESCE(length(CAST(s.{column} AS TEXT)), 0)" for column in ("state", "metadata"))
        query = f"SELECT s.session_id, {size} FROM {self._sessions} s WHERE {condition} ORDER BY s.user_id, 1"
        return planned([Sized(*row)] for row in db.stream(query, *values))

    def _read_messages(self, db: Connection, keys: list[str]) -> list[Record]:
        """A message keeps its session's user as a key only, since that may be somebody else."""
        query = f"SELECT {_selected('m', MESSAGE_COLUMNS)}, {db.tag}, {db.named}, s.user_id FROM {self._joined}"
        found = {}
        for *row, tag, named, holder in db.rows(f"{query} WHERE m.id {db.AMONG}", db.list_of(keys)):
            user = named or holder
            found[row[0]] = dict(zip(MESSAGE_COLUMNS, row, strict=True)) | {
                "table": "messages",
                "user_id": user if user and tag in (None, user_key(user)) else None,
                OWNER_KEY: tag,
                _HOLDER: holder and user_key(holder),
            }
        return [found[key] for key in keys if key in found]

    def _read_sessions(self, db: Connection, keys: list[str]) -> list[Record]:
        query = f"SELECT {_selected('s', SESSION_COLUMNS)} FROM {self._sessions} s WHERE s.session_id {db.AMONG}"
        rows = db.rows(f"{query} ORDER BY 1", db.list_of(keys))
        return [{"id": row[0], **dict(zip(SESSION_COLUMNS, row, strict=True)), "table": "sessions"} for row in rows]

    def _delete_messages(self, db: Connection, keys: list[str]) -> int:
        return db.change(f"DELETE FROM {self._messages} WHERE id {db.AMONG}", db.list_of(keys))

    def _delete_empty_sessions(self, db: Connection, keys: list[str], condition: str, *values: Any) -> int:
        """In a transaction. They are locked first, or the delete would cascade to a message that is being added."""
        chosen = f"{self._sessions} AS s WHERE s.session_id {db.AMONG}"
        db.rows(f"SELECT 1 FROM {chosen} {db.FOR_UPDATE}", db.list_of(keys))
        return db.change(f"DELETE FROM {chosen} AND {condition} AND {self._is_empty}", db.list_of(keys), *values)

    def _messages_of(self, db: Connection, user: str) -> Iterator[list[Sized]]:
        query = f"SELECT m.id, {db.MESSAGE_BYTES} FROM {self._joined} WHERE {_is_theirs(db)}"
        found = db.stream(f"{query} ORDER BY m.session_id, m.created_at, 1", user_key(user), user)
        return planned([Sized(*row)] for row in found)

    def _has_rows_of(self, db: Connection, user: str) -> bool:
        return bool(
            db.rows(f"SELECT 1 FROM {self._sessions} WHERE user_id = ? LIMIT 1", user)
            or db.rows(f"SELECT 1 FROM {self._joined} WHERE {_is_theirs(db)} LIMIT 1", user_key(user), user)
        )

    def _has_unowned(self, db: Connection, user: str) -> bool:
        """Whether messages with no tag are kept under an id that names nobody, or under one that others have used."""
        query = f"SELECT COALESCE({db.named}, s.user_id, ''), MIN({db.tag}), MAX({db.tag}) FROM {self._joined}"
        return bool(
            sum(
                holder != user and (self.at.is_shared(holder) or bool({*tags} - {None, user_key(holder)}))
                for holder, *tags in db.stream(f"{query} GROUP BY 1 HAVING COUNT({db.tag}) < COUNT(*)")
            )
        )

    def ids_like(self, user: str) -> list[str]:
        if not _fits_a_column(user):
            return []
        with self.at.connected() as db:
            ids = f"SELECT user_id AS id FROM {self._sessions} UNION SELECT {db.named} FROM {self._messages} m"
            return [row[0] for row in db.rows(f"SELECT id FROM ({ids}) ids WHERE lower(id) = lower(?)", user)]

    def search(self, user: str) -> Iterator[RecordStore | OutOfReach]:
        if not _fits_a_column(user):
            return
        with self.at.connected() as db:
            doubtful, has_rows = self._has_unowned(db, user), self._has_rows_of(db, user)
        if doubtful:
            yield OutOfReach(unowned(self.at.subject, "messages"))
        if has_rows or self.at.has_remains_of(user):
            yield self

    def records_of(self, user: str) -> Iterator[Found]:
        with self.at.connected() as db:
            for batch in self._sessions_where(db, "s.user_id = ?", user):
                yield from self._found(self._read_sessions(db, [row.id for row in batch]))
            for batch in self._messages_of(db, user):
                yield from self._found(self._read_messages(db, [row.id for row in batch]))

    def _found(self, records: list[Record]) -> Iterator[Found]:
        for record in records:
            yield Found("live", self.at.subject, {name: value for name, value in record.items() if name != _HOLDER})

    def erase(self, user: str) -> None:
        """A session that holds other people's messages stays, with nothing of this person's in its row."""
        with self.at.connected() as db:
            for batch in self._messages_of(db, user):
                self._delete_messages(db, [row.id for row in batch])
            for batch in self._sessions_where(db, "s.user_id = ?", user):
                self._erase_sessions(db, [row.id for row in batch], user)
            if self._has_rows_of(db, user):
                raise self.left_behind()
            db.scrub()

    def _erase_sessions(self, db: Connection, keys: list[str], user: str) -> None:
        with db.transaction():
            self._delete_empty_sessions(db, keys, "s.user_id = ?", user)
            theirs = f"m.session_id = s.session_id AND {_is_theirs(db)}"
            db.change(
                f"UPDATE {self._sessions} AS s SET user_id = NULL, name = NULL, state = NULL, metadata = NULL"
                f" WHERE s.session_id {db.AMONG} AND s.user_id = ?"
                f" AND NOT EXISTS (SELECT 1 FROM {self._messages} m WHERE {theirs})",
                *(db.list_of(keys), user, user_key(user), user),
            )

    def _dated(self, db: Connection) -> Iterator[tuple[bool, str, Owner, float]]:
        """Whether each row is a message, and its id, owner and time. A session is as new as its user's last message."""
        latest: dict[tuple[str, str], float] = {}
        holder = f"COALESCE({db.named}, s.user_id)"
        query = f"SELECT m.id, m.session_id, {db.tag}, {holder}, m.created_at FROM {self._joined}"
        for key, session, tag, user, at in db.stream(query):
            owner, time = Owner(tag or user_key(str(user or "")), None), parse_time(at) or NEVER
            latest[session, owner.key] = max(time, latest.get((session, owner.key), 0))
            yield True, key, owner, time
        query = f"SELECT session_id, user_id, created_at FROM {self._sessions} WHERE user_id IS NOT NULL"
        for session, user, at in db.stream(query):
            owner = Owner(user_key(str(user)), str(user))
            yield False, session, owner, max(parse_time(at) or NEVER, latest.get((session, owner.key), 0))

    def dates(self, keys: Container[str]) -> Iterator[tuple[Owner, float]]:
        with self.at.connected() as db:
            yield from ((owner, time) for _, _, owner, time in self._dated(db))

    def drop(self, doomed: IsErased) -> None:
        with self.at.connected() as db:
            messages: list[Sized] = []
            sessions: defaultdict[str, list[Sized]] = defaultdict(list)
            for is_message, key, owner, time in self._dated(db):
                if doomed(owner.key, time):
                    (messages if is_message else sessions[owner.user or ""]).append(Sized(key, 0))
            for keys in portions(messages):
                self._delete_messages(db, keys)
            for user, theirs in sessions.items():
                for keys in portions(theirs):
                    self._erase_sessions(db, keys, user)
            db.scrub()

    def restore(self, records: Iterable[Record], limits: Limits, *, now: datetime) -> Restored:
        rows, cutoff = list(map(unmarked, records)), limits.created_before(now.timestamp())
        outcomes = ["too_old"] * len(rows)
        fresh = {str(row.get("session_id")) for row in rows if created(row) >= cutoff}
        due = [
            at
            for at, row in enumerate(rows)
            if created(row) >= cutoff or (row.get("table") == "sessions" and str(row.get("session_id")) in fresh)
        ]
        due.sort(key=lambda at: rows[at].get("table") != "sessions")
        with self.at.connected() as db:
            for start in range(0, len(due), 200):
                with db.transaction():
                    for at in due[start : start + 200]:
                        is_session = rows[at].get("table") == "sessions"
                        outcomes[at] = (self._put_session if is_session else self._put_message)(db, rows[at])
        return Restored(outcomes)

    def _put_session(self, db: Connection, record: Record) -> str:
        if _insert(db, self._sessions, SESSION_COLUMNS, record):
            return "restored"
        # A row with no agent is the stand-in that `_put_message` makes.
        settings = ", ".join(f"{column} = ?" for column in SESSION_COLUMNS[1:])
        user, key = record.get("user_id") or "", record.get("session_id")
        same = "session_id = ? AND COALESCE(user_id, '') = ?"
        values = [record.get(column) for column in SESSION_COLUMNS[1:]]
        blank = "agent_id IS NULL AND name IS NULL AND state IS NULL AND metadata IS NULL"
        if db.change(f"UPDATE {self._sessions} SET {settings} WHERE {same} AND {blank}", *values, key, user):
            return "restored"
        # A session that was made again does not have the archived one's state, which must then stay archived.
        live = db.rows(f"SELECT CAST(state AS TEXT) FROM {self._sessions} WHERE {same}", key, user)
        return "present" if live and record.get("state") in (None, "{}", live[0][0]) else "conflict"

    def _put_message(self, db: Connection, record: Record) -> str:
        session, holder, owner = record.get("session_id"), record.get(_HOLDER), record.get("user_id")
        if session is not None:
            is_theirs = bool(owner) and user_key(str(owner)) == holder
            time = record.get("created_at")
            stand_in = {"session_id": session, "user_id": owner if is_theirs else None}
            _insert(db, self._sessions, SESSION_COLUMNS, stand_in | {"created_at": time, "updated_at": time})
            ((user,),) = db.rows(f"SELECT user_id FROM {self._sessions} WHERE session_id = ?", session)
            # The session's id has since been given to somebody else, whose prompt the message would reach.
            if user_key(user) != holder if user else is_theirs:
                return "conflict"
        if _insert(db, self._messages, MESSAGE_COLUMNS, record):
            return "restored"
        live = db.rows(f"SELECT session_id, content FROM {self._messages} WHERE id = ?", record.get("id"))
        return "present" if live == [(session, record.get("content"))] else "conflict"


def _fits_a_column(user: str) -> bool:
    return "\0" not in user and user == user.encode(errors="replace").decode()


def _is_theirs(db: Connection) -> str:
    """The SQL condition for one person's messages. Its parameters are the user key, and then the user id."""
    return f"({db.tag} = ? OR ({db.tag} IS NULL AND COALESCE({db.named}, s.user_id) = ?))"


def _selected(alias: str, columns: tuple[str, ...]) -> str:
    """JSON is kept as its text, which goes back into either database unchanged."""
    return ", ".join(f"CAST({alias}.{c} AS TEXT)" if c in _JSON_COLUMNS else f"{alias}.{c}" for c in columns)


def _insert(db: Connection, table: str, columns: tuple[str, ...], record: Record) -> int:
    statement = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
    return db.change(f"{statement} ON CONFLICT DO NOTHING", *map(record.get, columns))
