"""The journal of durable runs: `<data>/runs/journal.db`. A run and all its events are one record."""

import sqlite3

from learnpolicy import owners
from learnpolicy.memory.sqlite import metadata_of
from learnpolicy.retention import NEVER, parse_time
from learnpolicy.store.records import Record, as_record
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.collection import Item
from learnpolicy_operator.backends.stores.directories import Parts
from learnpolicy_operator.backends.stores.sqlite_files import Tables, TablesBackend, insert

_FINISHED = ("done", "succeeded", "failed", "cancelled")


class _Runs(Tables):
    label = "The run journal"
    known = {
        "runs": frozenset({"run_id", "task", "status", "outcome", "checkpoint_id", "updated_at", "metadata"}),
        "journal": frozenset({"run_id", "seq", "kind", "payload", "created_at"}),
    }

    def item(self, connection: sqlite3.Connection, table: str, row: Record) -> Item | None:
        if table == "journal":
            # An event is a record of its own only if a run wrote it after the run's row had gone.
            is_orphan = not connection.execute("SELECT 1 FROM runs WHERE run_id = ?", (row["run_id"],)).fetchall()
            return Item(table, {"row": row}, parse_time(row["created_at"]) or NEVER, None) if is_orphan else None
        events = connection.execute("SELECT * FROM journal WHERE run_id = ? ORDER BY seq, kind", (row["run_id"],))
        data = {"row": row, "events": [dict(event) for event in events]}
        owner = owners.key_in(metadata_of(row["metadata"]))
        return Item(table, data, parse_time(row["updated_at"]) or NEVER, owner, is_finished=row["status"] in _FINISHED)

    def delete(self, connection: sqlite3.Connection, table: str, row_id: int, item: Item) -> None:
        super().delete(connection, table, row_id, item)
        if table == "runs":
            connection.execute("DELETE FROM journal WHERE run_id = ?", (item.data["row"]["run_id"],))

    def insert(self, connection: sqlite3.Connection, table: str, record: Record) -> bool:
        is_new = super().insert(connection, table, record)
        for event in record.get("events") or () if is_new else ():
            insert(connection, "journal", as_record(event))
        return is_new


class RunJournal(TablesBackend):
    scope = "runs"
    what = "Runs in the journal"
    tables = _Runs

    def directories(self, at: DataDirectory) -> list[Parts]:
        return [(), ("runs",)]
