"""One saved session, read as a stream from the JSON object that PraisonAI keeps in a file or in a row.

Each message is one record. Everything that PraisonAI has derived from the messages is one more, the *summary*, which is
removed when any message is. The free-form metadata is a record too, unless it and all the messages belong to the same
person.
"""

import codecs
import contextlib
import re
from array import array
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import cached_property
from itertools import chain
from typing import Any

from learnpolicy import owners, session_sources
from learnpolicy.layout import user_key
from learnpolicy.retention import NEVER, parse_time
from learnpolicy.session_sources import DERIVED, NOBODY, OF_NOTES, OF_SUMMARY
from learnpolicy.store.records import Record, as_record, encode
from learnpolicy.turns.ages import turn_times
from learnpolicy_operator.backends.json_object import NotAnObject, Readable, members
from learnpolicy_operator.backends.sessions.agent_sessions import AgentSessions
from learnpolicy_operator.backends.stores.collection import Doomed, Item, fields
from learnpolicy_operator.backends.user_ids import keys_mentioned

Opener = Callable[[], AbstractContextManager[Readable]]

SECTIONS = ("archived_messages", "messages")
_IMPERSONAL = ("session_id", "created_at", "updated_at", "agent_name", "agent_id", "gateway_session_id")
_PLATFORMS = "agentmail|discord|email|linear|signal|slack|telegram|whatsapp"
# A group's session has a route instead of the user, and a profile's has its name before it.
_BOTS = re.compile(rf"bot_({_PLATFORMS})_(?!\1:acct:|profile:)(.+)", re.DOTALL)
_PIECE = 1 << 20


class Session:
    def __init__(
        self, part: str, opener: Opener, of_agents: AgentSessions, of_session: Callable[[], str | None] = lambda: None
    ) -> None:
        """`of_session` gives the owner of the session that this is a spilled or a damaged copy of, if it is one."""
        self._part, self._open = part, opener
        self.header: Record = {}
        self.is_damaged = False
        self._summaries: list[Record] = []
        self._tags: set[str | None] = set()
        self._times: dict[str, list[float]] = {}
        try:
            self._survey()
        except NotAnObject:
            self.is_damaged, self.header = True, {}
            with opener() as stream:
                self._tags = set(keys_mentioned(stream))
        bots = _BOTS.fullmatch(str(self.header.get("session_id")))
        named = next(filter(None, (self.header.get("user_id"), fields(self.header, "metadata").get("user_id"))), None)
        user = f"{bots[1]}:{bots[2]}" if bots else None if named is None else str(named)
        self._under = (None if owners.is_generated(user) else user_key(user)) if user else of_session()
        # `user_id` is only the last user who opened the session. Once others have spoken in it, that does not tell
        # whose an untagged message is.
        self._default = self._under if bots or self._tags <= {None, self._under} else None
        if user and None in self._tags and of_agents.may_hold_others(str(self.header.get("session_id")), user):
            self._default = None
        self._owners = {tag or self._default for tag in self._tags} or {self._default}
        if self.is_damaged and owners.is_agents_session(part.split(".")[0]) and of_agents.has_several_people:
            self._owners = {None}
        self.sole_owner = next(iter(self._owners)) if len(self._owners) == 1 else None

    def _survey(self) -> None:
        is_user, stamps = {name: bytearray() for name in SECTIONS}, {name: array("d") for name in SECTIONS}
        with self._open() as stream:
            for key, value in members(stream, SECTIONS):
                if key not in SECTIONS:
                    self.header[key] = value
                elif _is_summary(message := as_record(value)):
                    self._summaries.append(message)
                else:
                    self._tags.add(owners.key_in(message.get("metadata")))
                    is_user[key].append(message.get("role") == "user")
                    seconds = parse_time(message.get("timestamp"))
                    stamps[key].append(NEVER if seconds is None else seconds)
        roles = ("user" if flag else "" for flag in chain(*is_user.values()))
        times, archived = turn_times(zip(roles, chain(*stamps.values()), strict=True)), len(stamps[SECTIONS[0]])
        self._times = dict(zip(SECTIONS, (times[:archived], times[archived:]), strict=True))

    def items(self) -> Iterator[Item]:
        if self.is_damaged:
            yield from self._pieces()
            return
        yield from filter(None, (self._summary(), self._notes))
        yield from self._messages()
        if not any(self._times.values()):
            time = parse_time(self.header.get("updated_at"))
            data = {"session": self._plain_header()}
            yield Item(self._part, data, NEVER if time is None else time, self._default, made_from=frozenset())

    def _pieces(self) -> Iterator[Item]:
        with self._open() as stream:
            texts = codecs.iterdecode(iter(lambda: stream.read(_PIECE), b""), "utf-8", "replace")
            for number, text in enumerate(texts):
                yield Item(self._part, {"piece": number, "text": text}, NEVER, self.sole_owner)

    def _summary(self) -> Item | None:
        made = {name: self.header[name] for name in DERIVED if self.header.get(name)}
        made |= {"messages": self._summaries} if self._summaries else {}
        metadata = fields(self.header, "metadata")
        if not (made or metadata.get("title")):
            return None
        if kept := {name: metadata[name] for name in ("title", OF_SUMMARY) if metadata.get(name)}:
            made["metadata"] = kept
        times = list(filter(None, self._times.values()))
        time = min(map(min, times)) if times else parse_time(self.header.get("updated_at")) or NEVER
        sources = self._owners_of(session_sources.listed(metadata, OF_SUMMARY) | self._keys_in_snapshots())
        return self._derived(made, time, sources | self._owners if times or not sources else sources)

    def _keys_in_snapshots(self) -> set[str]:
        copies = list(fields(fields(self.header, "snapshot_storage"), "records").values())
        for snapshot in _objects(self.header.get("snapshots")):
            copies += [each for name in SECTIONS for each in _objects(fields(snapshot, "transcript").get(name))]
        said = (each for each in _objects(copies) if "content" in each and not _is_summary(each))
        return {owners.key_in(message.get("metadata")) or NOBODY for message in said}

    @cached_property
    def _notes(self) -> Item | None:
        metadata = fields(self.header, "metadata")
        notes = session_sources.notes_in(metadata)
        sources = self._owners_of(session_sources.listed(metadata, OF_NOTES)) or self._owners
        if not notes or (len(sources) == 1 and sources == self._owners):
            return None
        notes |= {OF_NOTES: metadata[OF_NOTES]} if OF_NOTES in metadata else {}
        times = list(filter(None, self._times.values()))
        time = max(map(max, times)) if times else parse_time(self.header.get("updated_at")) or NEVER
        return self._derived({"metadata": notes}, time, sources)

    def _owners_of(self, keys: set[str]) -> set[str | None]:
        return {key or self._default for key in keys}

    def _derived(self, made: Record, time: float, sources: set[str | None]) -> Item:
        owner = next(iter(sources)) if len(sources) == 1 else None
        # An ownerless message that is still in the session is reported itself, so the summary need not be.
        is_lost = None in sources and not (None in self._owners and any(self._times.values()))
        made_from = frozenset(filter(None, sources)) | ({NOBODY} if is_lost else set())
        stands_alone = owner is not None and owner not in self._tags and not (owner == self._default and self._tags)
        context = {"session": self._impersonal_header()}
        return Item(
            self._part, {"summary": made}, time, owner, made_from=None if stands_alone else made_from, context=context
        )

    def _messages(self, sections: tuple[str, ...] = SECTIONS) -> Iterator[Item]:
        times = {section: iter(self._times[section]) for section in sections if self._times[section]}
        last = next((section for section in reversed(SECTIONS) if self._times[section]), None)
        left, brief = len(self._times[last]) if last else 0, self._impersonal_header()
        if not times:
            return
        with self._open() as stream:
            for section, value in members(stream, SECTIONS):
                if section in times and not _is_summary(message := as_record(value)):
                    left -= section == last
                    # The session's other fields are archived with its last message, but only if it has one owner.
                    # Otherwise an export would show one person another's data.
                    header = self._plain_header() if section == last and not left and self.sole_owner else brief
                    owner = owners.key_in(message.get("metadata")) or self._default
                    context = {"section": section, "session": header}
                    time = next(times[section])
                    yield Item(self._part, {"message": message}, time, owner, self._under, context=context)

    def _impersonal_header(self) -> Record:
        return {name: self.header[name] for name in _IMPERSONAL if name in self.header}

    def _plain_header(self) -> Record:
        header = {name: value for name, value in self.header.items() if name not in DERIVED}
        apart = {"title", OF_SUMMARY, *(self._notes.data["summary"]["metadata"] if self._notes else ())}
        if metadata := fields(header, "metadata"):
            header["metadata"] = {name: value for name, value in metadata.items() if name not in apart}
        return header

    def fate(self, doomed: Doomed) -> tuple[bool, set[str | None]]:
        """Whether anything is doomed, and the owners of what is not."""
        any_doomed, left = False, set()
        for item in self.items():
            if doomed(item):
                any_doomed = True
            else:
                left.add(item.owner)
        return any_doomed, left

    def without(self, doomed: Doomed, left: set[str | None]) -> Iterator[bytes]:
        """The session, less what is doomed. `left` is from `fate`."""
        summary = self._summary()
        keeps_summary = bool(summary and not doomed(summary))
        header = self._plain_header()
        if keeps_summary:
            header |= {name: self.header[name] for name in DERIVED if name in self.header}
        for item in (summary, self._notes):
            if item and not doomed(item):
                header["metadata"] = fields(header, "metadata") | fields(item.data["summary"], "metadata")
        if self._under not in left and "user_id" in header:
            header["user_id"] = None
            header["metadata"] = {name: each for name, each in fields(header, "metadata").items() if name != "user_id"}
        yield b"{" + b"".join(encode(name) + b": " + encode(value) + b",\n" for name, value in header.items())
        for section in SECTIONS:
            kept = (item.data["message"] for item in self._messages((section,)) if not doomed(item))
            first = self._summaries if keeps_summary and section == "messages" else []
            yield encode(section) + b": ["
            yield from ((b",\n" if at else b"\n") + encode(message) for at, message in enumerate(chain(first, kept)))
            yield b"]}\n" if section == SECTIONS[-1] else b"],\n"


def _objects(value: Any) -> list[Record]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _is_summary(message: Record) -> bool:
    return bool(fields(message, "metadata").get("compaction"))


def restored(opener: Opener | None, records: list[Record]) -> tuple[Record | None, list[str]]:
    """The session with these records back in it, and an outcome for each. There is no session if it is damaged."""
    document: dict[str, Any] = {section: [] for section in SECTIONS}
    try:
        with opener() if opener else contextlib.nullcontext() as stream:
            for key, value in members(stream, SECTIONS) if stream else ():
                if key in SECTIONS:
                    document[key].append(as_record(value))
                else:
                    document[key] = value
    except NotAnObject:
        return None, ["conflict"] * len(records)
    present = {encode(message) for section in SECTIONS for message in document[section]}
    outcomes, added = [], {section: list[Record]() for section in SECTIONS}
    for record in records:
        for name, value in fields(record, "session").items():
            if name not in SECTIONS and not document.get(name):
                document[name] = value
        message = fields(record, "message")
        is_new = bool(message) and encode(message) not in present
        outcomes.append("conflict" if "piece" in record else "restored" if is_new or not message else "present")
        if is_new:
            # The session may since have become somebody else's, so a message that named nobody gets its owner.
            if owner := owners.key_in(record):
                message = message | {"metadata": fields(message, "metadata") | {owners.FIELD: owner}}
            if encode(message) not in present:
                added[SECTIONS[0] if record.get("section") == SECTIONS[0] else SECTIONS[1]].append(message)
    if isinstance(fields(document, "last_compaction").get("message_index"), int):
        document["last_compaction"]["message_index"] += len(added["messages"])
    for section in SECTIONS:
        start = sum(map(_is_summary, document[section][:1]))
        document[section][start:start] = sorted(added[section], key=lambda each: parse_time(each.get("timestamp")) or 0)
    for position, record in enumerate(records):
        if summary := fields(record, "summary"):
            outcomes[position] = _put_summary(document, summary)
    return document, outcomes


def _put_summary(document: Record, summary: Record) -> str:
    """Put a summary back, unless the session has a newer one. Returns the outcome."""
    live = {name: document.get(name) for name in DERIVED} | {
        "messages": list(filter(_is_summary, document["messages"]))
    }
    if any(live[name] not in (None, "", [], {}, summary[name]) for name in live if name in summary):
        return "conflict"
    document.update({name: summary[name] for name in DERIVED if name in summary})
    document["metadata"] = fields(summary, "metadata") | fields(document, "metadata")
    if not live["messages"] and isinstance(summary.get("messages"), list):
        document["messages"][:0] = summary["messages"]
    return "restored"
