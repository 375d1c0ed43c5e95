"""Hooks for an Agent's `db=`: report the database, tag each message with its owner, and recreate an erased session."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from learnpolicy import databases, owners, policy, report
from learnpolicy.patching import Stock
from learnpolicy.praisonai.turns.people import owner, untied_on_failure
from learnpolicy.praisonai.turns.standing_in import StandIn

_WRITES = ("on_user_message", "on_agent_message", "on_assistant_message", "on_tool_message")


def _is_stock(adapter: Any) -> bool:
    return any(kind.__module__ == "praisonai.db.adapter" for kind in type(adapter).__mro__)


def report_adapter(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> None:
    stock(agent, *arguments, **keywords)
    with untied_on_failure():
        adapter = getattr(agent, "_db", None)
        for name in [] if adapter is None else _stores_of(adapter):
            report.note_place("database", name)


def _stores_of(adapter: Any) -> list[str]:
    """What the report calls each. No part of a URL is in it."""
    if not _is_stock(adapter):
        return ["custom database"]
    parts = {"database": "conversation", "state": "state", "knowledge": "knowledge"}
    used = [
        part
        for part, store in parts.items()
        if any(getattr(adapter, name, None) for name in (f"_{part}_url", f"_{part}_backend", f"_{store}_store"))
    ]
    names = (_conversation_store(adapter) if part == "database" else f"{part} store" for part in used)
    return list(filter(None, names))


def _conversation_store(adapter: Any) -> str | None:
    """None for a SQLite file in a data directory, which a Job finds by itself."""
    url = str(adapter._database_url or "")
    kind = "sqlite" if url and type(adapter).__name__ == "SQLiteDB" else databases.kind_of(url)
    if kind == "postgresql":
        return databases.reported_as(kind, databases.name_in(url))
    if kind != "sqlite":
        return "conversation store"
    file = Path(os.path.abspath(databases.name_in(url)))
    data = policy.current().data_paths or (os.environ.get("PRAISONAI_HOME") or ".praisonai", ".praisonai")
    return None if any(map(file.is_relative_to, map(os.path.abspath, data))) else databases.reported_as(kind, str(file))


def persist_message(stock: Stock, agent: Any, /, *arguments: Any, **keywords: Any) -> Any:
    is_ours = _is_stock(getattr(agent, "_db", None))
    return stock(StandIn(agent, _db=_Tagging(agent)) if is_ours else agent, *arguments, **keywords)


class _Tagging:
    def __init__(self, agent: Any) -> None:
        self._agent = agent

    def __getattr__(self, name: str) -> Any:
        agent = self._agent
        found = getattr(agent._db, name)

        def write(session_id: str, *arguments: Any, **keywords: Any) -> Any:
            with untied_on_failure():
                keywords["metadata"] = owners.tagged(keywords.get("metadata"), owner())
            try:
                return found(session_id, *arguments, **keywords)
            except Exception as error:
                if not any(kind.__name__ == "IntegrityError" for kind in type(error).__mro__):
                    raise
            # The session's row was erased or aged out. PraisonAI makes it only once, and would lose every later turn.
            agent._db.on_agent_start(agent_name=agent.name, session_id=session_id, user_id=agent.user_id)
            return found(session_id, *arguments, **keywords)

        return write if name in _WRITES else found
