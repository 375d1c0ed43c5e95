"""The full-text index of saved sessions. It is a copy, and PraisonAI indexes again a session that it finds missing."""

from collections.abc import Callable
from pathlib import Path

from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.sqlite_files import Schema, has, opened, scrub

_LABEL = "The index of saved sessions"
_BY_SESSION = ("session_fts", "session_meta", "session_route")


def is_index(schema: Schema) -> bool:
    own = (*_BY_SESSION, "session_index_meta")
    return has(schema, {"session_fts": frozenset({"session_id", "content"})}) and all(
        table in own or table.startswith("session_fts_") for table in schema
    )


def forget(at: DataDirectory, index: Path, schema: Schema, session_id: str, *, is_gone: bool) -> None:
    with opened(at, index, label=_LABEL) as connection:
        connection.execute("BEGIN IMMEDIATE")
        for table in _BY_SESSION if is_gone else _BY_SESSION[:2]:
            if table in schema:
                connection.execute(f"DELETE FROM {table} WHERE session_id = ?", (session_id,))
        connection.execute("COMMIT")


def tidy(at: DataDirectory, index: Path, schema: Schema, exists: Callable[[str], bool], *, erased: bool) -> None:
    """Drop what outlived its session. A deleted row's words stay in the index's segments until they are merged."""
    with opened(at, index, label=_LABEL) as connection:
        indexed = [str(row[0]) for row in connection.execute("SELECT session_id FROM session_fts").fetchall()]
    for session_id in indexed if erased else ():
        if not exists(session_id):
            forget(at, index, schema, session_id, is_gone=True)
    with opened(at, index, label=_LABEL) as connection:
        if "session_fts_data" in schema:
            connection.execute(
                "INSERT INTO session_fts (session_fts) VALUES (?)", ("rebuild" if erased else "optimize",)
            )
        if erased:
            scrub(connection, _LABEL)
