"""Bots' queues, in sqlite files below `<data>/state/`: messages received, dead letters and the outbox.

A row names its sender or its chat as the platform does. The owners' index says who that is, where a pod has seen it.
"""

import sqlite3

from learnpolicy import owners
from learnpolicy.layout import user_key
from learnpolicy.memory.sqlite import metadata_of
from learnpolicy.retention import NEVER, parse_time
from learnpolicy.store.records import Record
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores.collection import Item
from learnpolicy_operator.backends.stores.directories import Parts
from learnpolicy_operator.backends.stores.sqlite_files import Tables, TablesBackend
from learnpolicy_operator.run import volume

_DELIVERED = ("completed", "sent")


class _Queues(Tables):
    label = "A bot's queue"
    known = {
        "ingress_journal": frozenset({"ts", "platform", "payload", "status"}),
        "entries": frozenset({"ts", "platform", "user_id", "prompt"}),
        "outbound_entries": frozenset({"ts", "platform", "channel_id", "reply_text"}),
        "outbound_queue": frozenset({"ts", "target", "payload", "status"}),
    }

    def item(self, connection: sqlite3.Connection, table: str, row: Record) -> Item:
        time, is_finished = parse_time(row["ts"]) or NEVER, row.get("status") in _DELIVERED
        return Item(table, {"row": row}, time, self._owner(table, row), is_finished=is_finished)

    def _owner(self, table: str, row: Record) -> str | None:
        if table.startswith("outbound"):
            chat = row["target"] if table == "outbound_queue" else f"{row['platform']}:{row['channel_id']}"
            return owners.Index(self.at.path, owners.CHATS).key_of(str(chat))
        sender = (row if table == "entries" else metadata_of(row["payload"])).get("user_id")
        if sender in (None, ""):
            return None
        name = str(sender) if row["platform"] in ("", "unknown") else f"{row['platform']}:{sender}"
        return owners.Index(self.at.path, owners.SPEAKERS).key_of(name) or user_key(name)


class BotState(TablesBackend):
    scope = "bots"
    what = "Messages in bots' queues"
    tables = _Queues

    def directories(self, at: DataDirectory) -> list[Parts]:
        return [(), ("state",), *(("state", entry.name) for entry in volume.entries(at.path, "state"))]
