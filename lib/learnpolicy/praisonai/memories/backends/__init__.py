"""PraisonAI's memory backends, as the flush and recall see them.

Each commits as nearly all-or-nothing as its store allows.
"""

from __future__ import annotations

from typing import Any

from learnpolicy import owners
from learnpolicy.praisonai.memories.backends.base import FactBackend
from learnpolicy.praisonai.memories.backends.chroma import ChromaBackend
from learnpolicy.praisonai.memories.backends.file import FileBackend
from learnpolicy.praisonai.memories.backends.mem0 import Mem0Backend
from learnpolicy.praisonai.memories.backends.mongodb import MongoBackend
from learnpolicy.praisonai.memories.backends.sqlite import SqliteBackend

__all__ = ["FactBackend", "backend_of", "kind_of", "user_of"]

_BY_ADAPTER: dict[str, type[FactBackend]] = {
    "SqliteMemoryAdapter": SqliteBackend,
    "ChromaMemoryAdapter": ChromaBackend,
    "MongoDBMemoryAdapter": MongoBackend,
    "Mem0MemoryAdapter": Mem0Backend,
}


def backend_of(agent: Any, memory: Any) -> FactBackend:
    """Does no I/O. A memory with `learn` keeps its facts in one of these too: sqlite, unless another is configured."""
    return kind_of(memory)(memory, _owner(agent, memory))


def user_of(agent: Any, memory: Any) -> str:
    return str(_owner(agent, memory).get("user_id", ""))


def kind_of(memory: Any) -> type[FactBackend]:
    adapter = getattr(memory, "memory_adapter", None)
    if hasattr(memory, "long_term_file") and _is_stock(memory, "add_long_term"):
        return FileBackend
    if _is_stock(memory, "store_long_term") and getattr(adapter, "long_db", "") != ":memory:":
        return _BY_ADAPTER.get(type(adapter).__name__, FactBackend)
    return FactBackend


def _is_stock(memory: Any, method: str) -> bool:
    """Whether the method is PraisonAI's own. If a subclass overrides it, say to encrypt, we must write through it."""
    module = getattr(getattr(memory, method, None), "__module__", None) or ""
    return module.startswith(("praisonaiagents.", "learnpolicy."))


def _owner(agent: Any, memory: Any) -> dict[str, Any]:
    """The metadata by which PraisonAI filters what it recalls."""
    config, options = getattr(agent, "_memory_config", None), getattr(memory, "cfg", None)
    user, own = getattr(config, "user_id", None), getattr(memory, "user_id", None)
    # The program may have given the agent another user's memory since it was made.
    if not user or (isinstance(own, str) and not owners.is_anonymous(own) and own != str(user).strip()):
        user = own
    if not user and isinstance(options, dict):
        user = options.get("user_id")
    owner = {"user_id": user, "session_id": getattr(config, "session_id", None)}
    # PraisonAI takes ids of any type. A number stays one, as in its own records; one such as a UUID is stored as text.
    return {key: value if isinstance(value, int) else str(value) for key, value in owner.items() if value}
