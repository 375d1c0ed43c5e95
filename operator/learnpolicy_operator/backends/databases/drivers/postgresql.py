"""PostgreSQL, through psycopg. Nothing here outlasts a transaction, so it works behind a pooler too."""

import ssl
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict

from learnpolicy.databases import MARKS, name_in, reported_as
from learnpolicy_operator.api.databases import POSTGRESQL_VARIABLES, DatabaseSource
from learnpolicy_operator.backends.databases import failures
from learnpolicy_operator.backends.databases.sql import Connection, Row, SqlDatabase
from learnpolicy_operator.backends.databases.urls import read_variable, with_plain_scheme
from learnpolicy_operator.run.errors import Failure

_RUN_LOCK = int.from_bytes(b"lrnp")
_FETCH = 5000
_KEEPALIVE = {"keepalives_idle": 30, "keepalives_interval": 10, "keepalives_count": 3}
# Not information_schema, which would hide from this user the holds that another has marked.
_MARKS = """
    SELECT nspname, c.oid, has_schema_privilege(n.oid, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE relname = ? AND relkind = 'r' ORDER BY c.oid
"""
_REACHES = """
    SELECT 1 FROM pg_class marks, pg_class ours JOIN pg_namespace n ON n.oid = ours.relnamespace
    WHERE marks.oid = ? AND nspname || '.' || ours.relname = ANY(?)
    AND (marks.relnamespace = n.oid OR has_table_privilege(marks.relowner, ours.oid, 'SELECT'))
"""


class Postgres(Connection):
    AMONG = "= ANY(?)"
    IN_METADATA = "NULLIF(m.metadata ->> '{}', '')"
    MESSAGE_BYTES = " + ".join(
        f"COALESCE(octet_length(CAST(m.{column} AS TEXT)), 0)" for column in ("content", "tool_calls", "metadata")
    )
    IS_TIME = "({} < 'Infinity')"
    FOR_UPDATE = "FOR UPDATE"
    COLUMNS = (
        "SELECT table_schema, table_name, column_name FROM information_schema.columns"
        " JOIN information_schema.tables USING (table_schema, table_name)"
        " WHERE table_type = 'BASE TABLE' AND right(table_name, 8) IN ('sessions', 'messages')"
    )

    def __init__(self, connection: psycopg.Connection[Row], *, read_only: bool) -> None:
        self._connection, self._read_only = connection, read_only

    @contextmanager
    def _bounded(self) -> Iterator[None]:
        if self._connection.info.transaction_status != psycopg.pq.TransactionStatus.IDLE:
            yield
            return
        with self._connection.transaction():
            self._connection.execute(
                f"SET LOCAL lock_timeout = '{failures.BUSY_SECONDS}s';"
                f" SET LOCAL statement_timeout = '{failures.STATEMENT_SECONDS}s';"
                # A query that row-level security would filter then fails. Otherwise hidden rows look like none.
                " SET LOCAL row_security = off;"
                " SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL extra_float_digits = 3;"
                + " SET TRANSACTION READ ONLY"
                * self._read_only
            )
            yield

    def rows(self, query: str, *values: Any) -> list[Row]:
        with self._bounded():
            return self._connection.execute(query.replace("?", "%s"), values).fetchall()

    def stream(self, query: str, *values: Any) -> Iterator[Row]:
        with self._bounded(), self._connection.cursor("learnpolicy") as cursor:
            self._connection.execute("SET LOCAL cursor_tuple_fraction = 1")
            cursor.itersize = _FETCH
            yield from cursor.execute(query.replace("?", "%s"), values)

    def change(self, statement: str, *values: Any) -> int:
        with self._bounded():
            return self._connection.execute(statement.replace("?", "%s"), values).rowcount

    def transaction(self) -> AbstractContextManager[object]:
        return self._bounded()

    def list_of(self, items: Sequence[str]) -> Any:
        return list(items)

    def schemas_with_marks(self) -> list[str]:
        """A table is another team's if this user cannot read it, and its owner cannot read this user's tables."""
        return [schema for schema, oid, is_readable in self.rows(_MARKS, MARKS) if is_readable or self._reaches(oid)]

    def _reaches(self, marks: int) -> bool:
        return bool(self.rows(_REACHES, marks, [f"{pair.name}messages" for pair in self.tables]))

    def scrub(self) -> None:
        """Does nothing: only the server can recycle dead rows and its write-ahead log."""


@dataclass(frozen=True, kw_only=True)
class PostgresDatabase(SqlDatabase):
    defaults: Mapping[str, str] = field(repr=False)
    """Connection settings for what the URL leaves out."""

    @classmethod
    def from_url(cls, url: str, source: DatabaseSource, *, read_only: bool) -> Self:
        variables = {key: read_variable(source.prefix, name) for name, key in POSTGRESQL_VARIABLES.items()}
        return cls(
            listed_as=source.name,
            url=with_plain_scheme(url),
            reported_as=reported_as("postgresql", name_in(url)),
            read_only=read_only,
            defaults={key: value for key, value in variables.items() if value},
        )

    @contextmanager
    def connected(self) -> Iterator[Postgres]:
        try:
            given = conninfo_to_dict(self.url)
        except (psycopg.Error, ValueError):
            raise failures.bad_url(self.subject) from None
        ours = {"connect_timeout": failures.CONNECT_SECONDS, "application_name": "learnpolicy", **_KEEPALIVE}
        settings: dict[str, Any] = {**ours, **self.defaults, **given, "client_encoding": "UTF8"}
        settings |= _system_trust(settings)
        try:
            connection = psycopg.connect(autocommit=True, prepare_threshold=None, **settings)
        except (psycopg.Error, ValueError) as error:
            raise _refusal(self.subject, error) from None
        try:
            with closing(connection):
                connection.isolation_level = psycopg.IsolationLevel.READ_COMMITTED
                yield Postgres(connection, read_only=self.read_only)
        except psycopg.Error as error:
            raise _failure(self.subject, error) from None

    @contextmanager
    def run_lock(self, locked: Sequence[Path]) -> Iterator[None]:
        """One for each schema, held by a transaction that does nothing else. The server lets go if the process dies."""
        with self.connected() as connection, connection.transaction():
            # A replica may lack the newest rows and holds, so even a run with nothing to write must not pass.
            if connection.rows("SHOW transaction_read_only") == [("on",)]:
                raise failures.read_only(self.subject)
            for key in sorted({zlib.crc32(pair.schema.encode()) for pair in connection.tables}):
                connection.rows("SELECT pg_advisory_xact_lock(?)", _RUN_LOCK << 32 | key)
            yield


DRIVER = PostgresDatabase


def _system_trust(settings: Mapping[str, Any]) -> dict[str, str]:
    """For `sslrootcert=system`, psycopg's own OpenSSL looks in a directory of the machine that built it.

    `system` implies `verify-full`, and libpq refuses it with any other mode.
    """
    is_system = settings.get("sslrootcert") == "system" and settings.get("sslmode", "verify-full") == "verify-full"
    bundle = ssl.get_default_verify_paths().cafile if is_system else None
    return {"sslrootcert": bundle, "sslmode": "verify-full"} if bundle else {}


def _refusal(subject: str, error: Exception) -> Failure:
    """libpq gives no code for a failed connection, only the server's words."""
    words, attempt = str(error), getattr(error, "pgconn", None)
    if 'database "' in words and "does not exist" in words:
        return failures.no_such_database(subject)
    if "permission denied for database" in words:
        return failures.denied(subject)
    if "too many" in words or "connection slots" in words:
        return failures.unreachable(subject)
    asked_for_password = attempt is not None and (attempt.needs_password or attempt.used_password)
    if asked_for_password or any(sign in words for sign in ("authentication failed", "pg_hba.conf", 'role "')):
        return failures.login_refused(subject)
    return failures.unreachable(subject) if isinstance(error, psycopg.OperationalError) else failures.bad_url(subject)


def _failure(subject: str, error: psycopg.Error) -> Failure:
    state = error.sqlstate or ""
    # The name of the server's function, because its message may be in any language.
    if state == "42501" and error.diag.source_function == "check_enable_rls":
        return failures.rows_hidden(subject)
    if state == "42501":
        return failures.denied(subject)
    if state == "25006":
        return failures.read_only(subject)
    if state in ("55P03", "40P01", "40001"):
        return failures.busy(subject)
    if state.startswith(("08", "57P")) or (not state and isinstance(error, psycopg.OperationalError)):
        return failures.unreachable(subject)
    return failures.failed(subject, state or type(error).__name__)
