"""What the backends share, and how facts go into a memory of which we know only its public methods."""

from __future__ import annotations

import functools
import os
import re
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any, NamedTuple

from learnpolicy import erasures, owners, policy
from learnpolicy.fact import FORGOTTEN, Fact, is_fact, is_raw_turn, stored_fact
from learnpolicy.flush import CommitGuard
from learnpolicy.flush.result import FlushError
from learnpolicy.retention import Limits
from learnpolicy.store.public import is_held
from learnpolicy.turns import backlog_file
from learnpolicy.turns.backlog import Backlog

CANDIDATES = 50

_CITATION = re.compile(r" \(Memory record: [^()]*\)$")
_MAX_NAME_BYTES = 200


class SearchHit(NamedTuple):
    """What a store gave back. Each part may be anything."""

    text: Any
    metadata: Any
    key: Any = None
    created: Any = None


class FactBackend:
    """One person's facts in one memory."""

    is_one_store = False
    """Everybody's facts are in one store, which a wipe empties."""
    is_its_users = True
    """False if PraisonAI could not use the user's id, and has opened a memory that others share."""

    def __init__(self, memory: Any, owner: dict[str, Any]) -> None:
        self.memory = memory
        self.adapter: Any = getattr(memory, "memory_adapter", None)
        self.owner = owner

    @classmethod
    def memory_for(cls, memory: Any, person: str) -> Any:
        """Where a person's own data goes, beside a shared memory of this kind. None if people cannot be kept apart."""
        return None

    @property
    def name(self) -> str:
        """What the report calls it."""
        provider = getattr(self.memory, "provider", None)
        return provider if isinstance(provider, str) else "custom"

    @property
    def directory(self) -> str:
        """The data directory that holds it, or "" if none does."""
        return ""

    @property
    def data_directory(self) -> Path:
        """Where the person's backlog goes: beside their facts if a Job looks there, and otherwise wherever one does."""
        known = policy.current().data_paths
        beside = [each for each in known if self.directory and Path(self.directory).is_relative_to(each)]
        usual = self.directory or os.environ.get("PRAISONAI_HOME") or ".praisonai"
        return Path(os.path.abspath(next(iter([*beside, *known]), usual)))

    @property
    def person(self) -> str:
        return str(self.owner.get("user_id", ""))

    @property
    def key(self) -> Hashable:
        """Equal for two backends only if they hold the same person's facts in the same place."""
        settings = getattr(self.memory, "cfg", None)
        is_rebuilt_alike = type(self) is not FactBackend and isinstance(settings, dict)
        return hash(repr(settings)) if is_rebuilt_alike else id(self.memory), self._identity

    @property
    def family(self) -> str:
        """The same, in any process, for the backends of all the people whom `opener` can reach."""
        return f"{type(self.memory).__module__}.{type(self.memory).__qualname__}\0{self._identity}"

    def opener(self) -> Callable[[Mapping[str, Any]], FactBackend]:
        """Gives the backend of any person in the family, from the metadata of their facts."""
        return lambda owner: self._reopened()._for({**owner} if self.person else self.owner)

    def _for(self, owner: dict[str, Any]) -> FactBackend:
        return type(self)(self.memory, owner)

    def _reopened(self) -> FactBackend:
        """Closing an agent closes its memory's client."""
        if type(self) is not FactBackend and self.memory is not None and self.memory.memory_adapter is None:
            if (memory := like(self.memory)) is None:
                raise FlushError("the agent's memory was closed, and cannot be opened again")
            self.memory, self.adapter = memory, memory.memory_adapter
        return self

    def bookmarks(self) -> Collection[str]:
        return ()

    def note_recalled(self, facts: Iterable[Fact]) -> None:
        """Only the memories that we bound need to know."""

    @property
    def _identity(self) -> str:
        return self.person or f"\0{self.owner.get('session_id', '')}"

    def erasure_tokens(self) -> frozenset[bytes]:
        directories = {*policy.current().data_paths, self.directory} - {""}
        return erasures.tokens(directories, self.person) if self.person else frozenset()

    def search(self, query: str, limit: int) -> list[Fact]:
        """The person's facts, the best match first."""
        return list(dict.fromkeys(self.facts_among(self.find(query, max(limit, CANDIDATES)))))[:limit]

    def find(self, query: str, limit: int) -> Iterable[SearchHit]:
        search = getattr(self.memory, "search_long_term", None) or getattr(self.memory, "search", None)
        return map(row_of, (search(query, limit=limit) if search else None) or [])

    def facts_among(self, rows: Iterable[SearchHit]) -> list[Fact]:
        """Leave out other people's rows, expired facts, and all that the flush did not write.

        A memory that gives no metadata cannot say who wrote a row, so there only the verbatim turns are left out.
        """
        cutoff = Limits(max_age_days=policy.current().max_age_days).created_before(time.time())
        facts = [
            stored_fact(_CITATION.sub("", text), metadata, key=key, created=created)
            for text, metadata, key, created in rows
            if isinstance(text, str) and (not is_raw_turn(text) if metadata is None else self._owns(metadata))
        ]
        if hidden := {str(fact): fact.said_at for fact in sorted(facts, key=attrgetter("said_at")) if fact.hidden}:
            facts = [fact for fact in facts if fact.said_at > hidden.get(fact, -1)]
        return [fact for fact in facts if fact.said_at >= cutoff or not fact.said_at]

    def _owns(self, metadata: Any) -> bool:
        """Whether this is one of the person's facts, from any session. With no user id, the session must match."""
        by = "user_id" if self.person else "session_id"
        return is_fact(metadata) and all(
            metadata.get(key) is None or str(metadata[key]) == str(self.owner.get(key)) for key in {by, "user_id"}
        )

    def metadata(self, fact: Fact) -> dict[str, Any]:
        return {**self.owner, **fact.metadata()}

    def commit(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        store = getattr(self.memory, "store_long_term", None) or getattr(self.memory, "add_long_term", None)
        if store is None:
            raise FlushError(f"the agent's memory, a {type(self.memory).__name__}, has no store_long_term")
        for fact in facts:
            guard.check()
            identifier = store(str(fact), metadata=self.metadata(fact))
            if identifier and (delete := self._deleter()):
                guard.undo_with(functools.partial(delete, identifier))

    def renew(self, facts: Sequence[Fact], guard: CommitGuard) -> None:
        """Store the facts again with their new dates, and delete the old copies afterwards, except under a hold."""
        if delete := self._deleter():
            replaceable = [fact for fact in facts if fact.key is not None]
            self.commit(replaceable, guard)
            for fact in () if is_held(None) else replaceable:
                guard.after_completion(functools.partial(delete, fact.key))

    def revise(self, facts: Sequence[Fact], evictions: Sequence[tuple[Fact, str]], guard: CommitGuard) -> None:
        """Turns go before their facts, so that after a kill a fact is still there to be forgotten again."""
        if forgotten := [fact for fact, reason in evictions if reason == FORGOTTEN]:
            for directory in backlog_file.directories(self.data_directory, self.family):
                file = backlog_file.BacklogFile.of(directory, self.person or owners.DEFAULT_IDS[1])
                Backlog(file).forget(forgotten, guard.remaining())
        self._revise(facts, evictions, guard)

    def _revise(self, facts: Sequence[Fact], evictions: Sequence[tuple[Fact, str]], guard: CommitGuard) -> None:
        """There is no archive here, so a fact is hidden: in its place, or else by a hidden copy of it."""
        if facts:
            self.commit(facts, guard)
        hidden = [Fact(old, old.said_at, key=old.key, **{**old.notes, "hidden": why}) for old, why in evictions]
        is_replaceable = self._deleter() or type(self).renew is not FactBackend.renew
        guard.check()
        (self.renew if is_replaceable and all(old.key is not None for old in hidden) else self.commit)(hidden, guard)

    def _deleter(self) -> Callable[[Any], object] | None:
        return getattr(self.memory, "delete_long_term", None)


def row_of(hit: Any) -> SearchHit:
    """From any of the shapes in which PraisonAI's memories return a record."""
    record = hit.get("item", hit) if isinstance(hit, Mapping) else getattr(hit, "__dict__", {"text": hit})
    text = record.get("text") or record.get("content") or record.get("memory")
    return SearchHit(text, record.get("metadata"), record.get("id"), record.get("timestamp"))


def file_name_part(person: str) -> str | None:
    """What is left of an id in the names that PraisonAI gives to files. None if it is too long for one."""
    name = "".join(letter if letter.isalnum() or letter in "-_." else "_" for letter in person.strip())
    return name if name and ".." not in name and len(name.encode()) <= _MAX_NAME_BYTES else None


def like(memory: Any, **settings: Any) -> Any:
    """Another of PraisonAI's `Memory`, on the same provider. None if it has quietly fallen back to a different one."""
    other = type(memory)({**memory.cfg, "provider": memory.provider, "learn": None, **settings})
    return other if other.provider == memory.provider else None
