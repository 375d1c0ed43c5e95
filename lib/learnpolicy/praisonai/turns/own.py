"""Where a person's own memory is, and the way there from their backlog."""

from __future__ import annotations

import importlib
import os
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from learnpolicy import owners, policy, report
from learnpolicy.flush import FlushConfig
from learnpolicy.memory.files import directory_name
from learnpolicy.praisonai.memories.backends import FactBackend, backend_of
from learnpolicy.praisonai.memories.backends.file import FileBackend
from learnpolicy.praisonai.turns.model import AgentsModel
from learnpolicy.praisonai.turns.people import given_id, report_shared, seen_of, under_way
from learnpolicy.turns import backlog_file, scope
from learnpolicy.turns.person import Person
from learnpolicy.turns.route import Route

MAX_OPEN_MEMORIES = 32


class Own(NamedTuple):
    memory: Any
    backend: FactBackend


def own_memory(agent: Any, who: Person) -> Own | None:
    """None if the agent has nowhere to keep facts or, which is reported, nowhere that is this person's alone."""
    memory, seen = getattr(agent, "_memory_instance", None), seen_of(agent)
    own = None if not who.id else _borrowed(agent, who) if memory is None else beside(agent, memory, who)
    if own and seen.obstacle and not owners.is_anonymous(who.id):
        seen.obstacle = ""
        report.note_agent(obstacle="", flush_enabled=False)
    # A bot's scheduled task names nobody, and is no customer.
    is_chore = not who.id and seen.serves_named and not (scope.current.get().request or seen.swaps_nameless)
    if not (own or is_chore) and (memory is not None or policy.current().identity.is_set):
        report_shared(agent)
    return own


def beside(agent: Any, memory: Any, who: Person) -> Own | None:
    shared = backend_of(agent, memory)
    if (who.id == shared.person or not (who.is_named or shared.person)) and shared.is_its_users:
        return Own(memory, shared)
    if type(shared) is FactBackend:
        return None  # The program's own class may encrypt what it stores, so nothing is put anywhere else.
    own = _opened.get((shared.key, who.id), lambda: shared.memory_for(memory, who.id), memory)
    return _in_files(who) if own is None else Own(own, type(shared)(own, {"user_id": who.id}))


def _borrowed(agent: Any, who: Person) -> Own | None:
    """For an agent with no memory: its caller's, its team's, or else file memory if the person is known for sure."""
    caller, run = under_way(), scope.current.get().run
    if caller and caller.own and caller.person == who:
        return caller.own  # type: ignore[no-any-return]
    if run and run.is_open and run.memory is not None:
        return beside(None, run.memory, who)
    is_teams = run and run.is_open and not owners.is_anonymous(given_id(agent))
    return _in_files(who) if policy.current().identity.is_set or is_teams else None


def _in_files(who: Person) -> Own:
    kind = importlib.import_module("praisonaiagents.memory.file_memory").FileMemory
    memory = _opened.get((os.getcwd(), who.id), lambda: kind(user_id=directory_name(who.id)))
    return Own(memory, FileBackend(memory, {"user_id": who.id}))


_routes: weakref.WeakValueDictionary[object, Route] = weakref.WeakValueDictionary()


def route_of(agent: Any, backend: FactBackend, config: FlushConfig) -> Route:
    """One for all the agents of a name that have the same memory and endpoint, however many people they serve."""
    model, name = AgentsModel(agent), str(agent.name or "")
    # An agent that is made for one customer may have that customer's key. Only such an agent may send their messages.
    if (seen_of(agent).is_made_in_request or policy.current().identity.memory_user_id) and model.account:
        name = f"{name}\0{model.account}"
    directory = backlog_file.directory_of(backend.data_directory, backend.family, name)
    route = _routes.setdefault((directory, model.key), Route(directory, model, backend.opener(), config))
    route.model, route.config = model, config
    return route


class _Opened:
    """The memories of the people who spoke last. Opening one reads it whole."""

    def __init__(self) -> None:
        self._memories: OrderedDict[Hashable, Any] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, open_it: Callable[[], Any], shared: Any = None) -> Any:
        with self._lock:
            own = self._memories.pop(key, None)
        if own is None:
            own = open_it()
        if own is not None and own is not shared:
            with self._lock:
                self._memories[key] = own
                oldest = self._memories.popitem(last=False) if len(self._memories) > MAX_OPEN_MEMORIES else None
            del oldest  # Outside the lock: a memory closes its connections as it goes.
        return own


_opened = _Opened()
os.register_at_fork(after_in_child=_opened.__init__)  # type: ignore[misc]
