"""Turns the rows of an export into what a person can read.

A field is left out only if it is listed here as bookkeeping. Any other is shown beside the text as a detail, so a field
that a new PraisonAI or the agent's own code adds is not lost.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from learnpolicy import fact
from learnpolicy.retention import parse_time

Section = Literal["facts", "preferences", "conversations", "other"]

_TIMES = ("timestamp", "at", "ts", "created_at", "saved_at")
"""The first that a record has says when it was said or saved."""
_TEXTS = {"content": "", "text": "", "prompt": "user", "task": "user", "reply_text": "assistant"}
"""The fields that hold a record's text, each with the role that it implies."""
_SPEAKERS = {"user": "You", "assistant": "Assistant", "tool": "Tool", "system": "Note"}
_LABELS = {"threads": "Summary", "summaries": "Summary", "tool_outputs": "Output of a tool"}
_WRAPPERS = {"message", "row", "payload", "summary", "snapshot_storage", "transcript", "memory_export"}
"""Objects whose fields count as those of the record itself."""
_COPIES_OF_STORES = ("short_term", "long_term", "long_term_snapshot", "entities", "summaries")
"""In the saved sessions and checkpoints of file memory."""
_COLLECTIONS = {
    *("messages", "archived_messages", "records", "snapshots", "events", "conversation_history"),
    *("last_compaction", "session", *_COPIES_OF_STORES),
}
"""Fields that hold further records."""
_IDENTIFIERS = {"user_id", "agent_id", "session_id", "run_id", "thread_id"}
_BOOKKEEPING = _IDENTIFIERS | {
    *_TIMES,
    *("id", "_id", "user", "owner_key", "session_user_key", "erasures", "part", "section", "table", "collection"),
    *("memory_type", "size", "is_shared", "saved_at_iso", "created_at_iso", "exported_at", "entity_ids", "config"),
    *("updated_at", "last_used", "use_count", "access_count", "importance", "evicted_at", "reason", "restored_at"),
    *("agent", "agent_name", "gateway_session_id", "tool_call_id", "checkpoint_id", "status", "outcome", "seq"),
    *("account", "channel_id", "chat_id", "message_id", "correlation_id", "claimed_at", "completed_at", "attempts"),
    *("version", "message_index", "transcript_refs", "invalidated", "transcript_invalidated", "embedding"),
}
_IN_METADATA = _IDENTIFIERS | {
    *("said_at", "recalled_at", "through", "turn", "hidden"),
    *("compaction", "compacted_count", "version", "explicit_resume"),
}
_SAY_NOTHING = (("source", fact.SOURCE), ("category", "general"), ("type", "preference"), ("piece", 0))
_OURS = "learnpolicy_"
_OUR_KEYS = re.compile(rf'\\?"{_OURS}\w+\\?": ?\\?"[0-9a-f]{{64}}\\?"')
_REPLY = "\nAssistant: "


class NotText(Exception):
    """The row is a piece of a binary file."""


@dataclass(frozen=True)
class Passage:
    section: Section
    label: str
    """Who speaks, or what it is."""
    text: str
    details: list[str]
    time: float | None
    in_use: bool
    within: str = ""
    """The field of another record in which it was found. A record may hold one turn in several fields."""


@dataclass
class _Fields:
    """A record with its wrappers taken off."""

    text: str = ""
    role: str = ""
    time: float | None = None
    is_hidden: bool = False
    details: list[str] = field(default_factory=list)
    records: list[tuple[str, Any]] = field(default_factory=list)

    def take(self, record: dict[str, Any]) -> None:
        self.time = next(filter(None, (parse_time(record.get(name)) for name in _TIMES)), self.time)
        for name, value in record.items():
            inner = _decoded(value) if name in _WRAPPERS or name == "metadata" else value
            if name in _BOOKKEEPING or (name, value) == ("name", f"Session {record.get('session_id')}"):
                continue
            if name in _TEXTS and isinstance(value, str) and not self.text:
                self.text, self.role = value, self.role or _TEXTS[name]
            elif name == "role" and isinstance(value, str):
                self.role = value
            elif name == "metadata" and isinstance(inner, dict):
                self.is_hidden |= fact.is_fact(inner) and bool(inner.get("hidden"))
                for key in (key for key in inner if key not in _IN_METADATA):
                    self._note(key, inner[key])
            elif name in _WRAPPERS and isinstance(inner, dict):
                self.take(inner)
            elif name in _COLLECTIONS and isinstance(value, list | dict):
                self.records += [(name, each) for each in _records_in(value)]
            else:
                self._note(name, value)

    def _note(self, name: str, value: Any) -> None:
        if not (name.startswith(_OURS) or value in (None, "", [], {}) or (name, value) in _SAY_NOTHING):
            self.details.append(f"{name.replace('_', ' ').capitalize()}: {_in_words(value)}")


def _records_in(value: list[Any] | dict[str, Any]) -> list[Any]:
    if isinstance(value, list):
        return value
    return list(value.values()) if all(isinstance(each, dict | None) for each in value.values()) else [value]


def _decoded(value: Any) -> Any:
    """Databases keep objects as JSON text."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value


def _in_words(value: Any) -> str:
    if isinstance(value, dict):
        return "(" + "; ".join(f"{name}: {_in_words(each)}" for name, each in value.items()) + ")"
    return ", ".join(map(_in_words, value)) if isinstance(value, list) else str(value)


def passages(row: dict[str, Any]) -> Iterator[Passage]:
    store, record, in_use = str(row.get("store")), row.get("record"), row.get("state") in ("live", "file")
    if row.get("state") == "file" and isinstance(record, dict):
        text = str(record.get("text", ""))
        if "\0" in text:
            raise NotText
        if not isinstance(record := _decoded(text), dict | list):
            yield Passage("other", "A file, as it is kept", _OUR_KEYS.sub("…", text), [], None, in_use)
            return
    for each in record if isinstance(record, list) else [record]:
        yield from _of_record(store, each, None, in_use)


def _of_record(store: str, record: Any, time: float | None, in_use: bool) -> Iterator[Passage]:
    found = _Fields(time=time)
    if record is not None:
        found.take(record if isinstance(record, dict) else {"content": record})
    label = _SPEAKERS.get(found.role, found.role.capitalize()) or _LABELS.get(store, "")
    passage = Passage(
        _section(store, found), label, found.text, found.details, found.time, in_use and not found.is_hidden
    )
    # If the marker of the reply is there twice, one was typed, and it cannot be told who said what.
    if fact.is_raw_turn(found.text) and found.text.count(_REPLY) == 1:
        said, _, reply = found.text.removeprefix("User: ").partition(_REPLY)
        yield replace(passage, label=_SPEAKERS["user"], text=said)
        yield replace(passage, label=_SPEAKERS["assistant"], text=reply, details=[])
    elif found.text or found.details:
        yield passage
    for name, each in found.records:
        inner = _of_record(name if name in _COPIES_OF_STORES else store, each, found.time, in_use)
        yield from (replace(passage, within=passage.within or name) for passage in inner)


def _section(store: str, found: _Fields) -> Section:
    if found.role or fact.is_raw_turn(found.text) or store in ("threads", "summaries"):
        return "conversations"
    if store == "persona":
        return "preferences"
    is_operational = store in ("sessions", "conversations", "runs", "bots", "tool_outputs")
    return "other" if is_operational or (store == "file" and not found.text) else "facts"
