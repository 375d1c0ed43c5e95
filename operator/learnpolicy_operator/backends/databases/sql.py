"""What PostgreSQL and SQLite have in common. Queries are written once, with `?` for each value."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import cached_property
from itertools import chain
from typing import Any, ClassVar, NamedTuple

from learnpolicy import owners
from learnpolicy.databases import MARKS
from learnpolicy_operator.backends.databases import failures
from learnpolicy_operator.backends.databases.driver import DatabaseRoot

SESSION_COLUMNS = ("session_id", "user_id", "agent_id", "name", "state", "metadata", "created_at", "updated_at")
MESSAGE_COLUMNS = ("id", "session_id", "role", "content", "tool_calls", "tool_call_id", "metadata", "created_at")

Row = tuple[Any, ...]


def quoted(*parts: str) -> str:
    return ".".join('"' + part.replace('"', '""') + '"' for part in parts)


class TablePair(NamedTuple):
    """One pair of PraisonAI's conversation tables. The agent's code chooses their schema and prefix."""

    schema: str
    prefix: str

    @property
    def name(self) -> str:
        return f"{self.schema}.{self.prefix}"

    @property
    def sessions(self) -> str:
        return quoted(self.schema, f"{self.prefix}sessions")

    @property
    def messages(self) -> str:
        return quoted(self.schema, f"{self.prefix}messages")


class Connection(ABC):
    """Each statement commits by itself, outside `transaction`."""

    AMONG: ClassVar[str]
    """Follows a column, and takes the value that `list_of` makes."""
    IN_METADATA: ClassVar[str]
    """The field {} of the metadata of message `m`, as text. NULL if it is absent or empty."""
    MESSAGE_BYTES: ClassVar[str]
    IS_TIME: ClassVar[str]
    """Whether the column in {} holds a time."""
    FOR_UPDATE: ClassVar[str]
    COLUMNS: ClassVar[str]
    """Gives the schema, table and name of each column that the user may see."""

    @property
    def tag(self) -> str:
        """The user key that a pod has put on message `m`."""
        return self.IN_METADATA.format(owners.FIELD)

    @property
    def named(self) -> str:
        """The user that the agent's own code has put there."""
        return self.IN_METADATA.format("user_id")

    @abstractmethod
    def rows(self, query: str, *values: Any) -> list[Row]: ...

    @abstractmethod
    def stream(self, query: str, *values: Any) -> Iterator[Row]:
        """For a result of any size. Read it to its end before another statement."""

    @abstractmethod
    def change(self, statement: str, *values: Any) -> int:
        """Returns the number of rows changed."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[object]: ...

    @abstractmethod
    def list_of(self, items: Sequence[str]) -> Any: ...

    @abstractmethod
    def scrub(self) -> None:
        """Leave no bytes of deleted rows behind, as far as a client can see to that."""

    @abstractmethod
    def schemas_with_marks(self) -> list[str]:
        """Those whose table of marks bears on this user's conversation tables, the oldest first."""

    @cached_property
    def tables(self) -> list[TablePair]:
        """The conversation tables.

        They are recognised by their columns, so that an application's own `*_messages` is left alone.
        """
        columns: dict[tuple[str, str], set[str]] = {}
        for schema, table, column in self.rows(self.COLUMNS):
            columns.setdefault((schema, table), set()).add(column)
        pairs = (TablePair(schema, table[:-8]) for schema, table in sorted(columns) if table.endswith("sessions"))
        return [
            pair
            for pair in pairs
            # PraisonAI allows no other names, and a `?` or `%` in one would be read as a placeholder.
            if pair.name.replace(".", "_", 1).isidentifier()
            and columns[pair.schema, f"{pair.prefix}sessions"] >= set(SESSION_COLUMNS)
            and columns.get((pair.schema, f"{pair.prefix}messages"), set()) >= set(MESSAGE_COLUMNS)
        ]


class SqlMarks:
    """There is one table, unless the user can see the schemas of several teams that each have their own."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _tables(self) -> list[str]:
        return [quoted(schema, MARKS) for schema in self._connection.schemas_with_marks()]

    def read(self, prefix: str) -> dict[str, str]:
        rows = (self._connection.rows(f"SELECT name, value FROM {table}") for table in reversed(self._tables()))
        return {name: value for name, value in chain.from_iterable(rows) if name.startswith(prefix)}

    def add(self, name: str, value: str) -> bool:
        if not (tables := self._tables()):
            tables = [table := quoted(self._connection.tables[0].schema, MARKS)]
            self._connection.change(f"CREATE TABLE IF NOT EXISTS {table} (name TEXT PRIMARY KEY, value TEXT NOT NULL)")
        return self._change(tables, "INSERT INTO {} VALUES (?, ?) ON CONFLICT DO NOTHING", name, value)

    def remove(self, name: str) -> bool:
        return self._change(self._tables(), "DELETE FROM {} WHERE name = ?", name)

    def _change(self, tables: list[str], statement: str, *values: str) -> bool:
        return sum(self._connection.change(statement.format(table), *values) for table in tables) > 0


class SqlDatabase(DatabaseRoot):
    """A database with PraisonAI's conversation tables. Its driver gives a `Connection`, and the rest is shared."""

    @abstractmethod
    def connected(self) -> AbstractContextManager[Connection]: ...

    def has_remains_of(self, user: str) -> bool:
        """Whether deleted rows of this person's may have left bytes that `Connection.scrub` would remove."""
        return False

    def tables(self) -> list[TablePair]:
        with self.connected() as connection:
            if not connection.tables:
                raise failures.no_tables(self.subject, "conversation tables, such as praison_messages")
            return connection.tables

    def check(self) -> None:
        self.tables()

    @contextmanager
    def marks(self) -> Iterator[SqlMarks]:
        with self.connected() as connection:
            yield SqlMarks(connection)
