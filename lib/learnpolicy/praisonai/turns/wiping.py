"""A program that wipes a memory wipes what waits to go into it."""

from __future__ import annotations

from typing import Any

from learnpolicy import owners
from learnpolicy.patching import Stock
from learnpolicy.praisonai.memories.backends import FactBackend, backend_of
from learnpolicy.praisonai.turns import people
from learnpolicy.praisonai.turns.turn import keeps_people_apart, shielded
from learnpolicy.turns import backlog_file
from learnpolicy.turns.backlog import Backlog
from learnpolicy.turns.backlog_file import BacklogFile


def wipe(stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Stock would have kept the named person's turns in the agent's memory, so wiping that wipes theirs too."""
    own = None
    with shielded():
        backend, who = backend_of(None, memory), people.named()
        _wipe_backlogs(backend, backend.person or owners.DEFAULT_IDS[1])
        is_agents = who.id not in ("", backend.person) and people.is_shared_id(backend.person) and keeps_people_apart()
        if is_agents and (own := backend.memory_for(memory, who.id)) is not None:
            _wipe_backlogs(type(backend)(own, {"user_id": who.id}), who.id)
    if own is not None and own is not memory:
        stock(own, *arguments, **keywords)
    return stock(memory, *arguments, **keywords)


def _wipe_backlogs(backend: FactBackend, person: str) -> None:
    for directory in backlog_file.directories(backend.data_directory, backend.family):
        files = backlog_file.files_in(directory) if backend.is_one_store else [BacklogFile.of(directory, person)]
        for file in files:
            if not file.is_evicted:
                Backlog(file).wipe()
