"""Records whose turns a session's summaries and metadata were made from, so that an erasure finds them later.

The pod lists the user keys in two fields of the session's metadata. NOBODY stands for turns that had no key.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from learnpolicy import owners

OF_SUMMARY = "learnpolicy_summary_sources"
OF_NOTES = "learnpolicy_metadata_sources"
NOBODY = ""

DERIVED = ("last_compaction", "runtime_state", "snapshot_storage", "snapshots", "title")
"""The fields of a session that PraisonAI makes from its messages."""

_STATISTICS = ("model", "llm", "total_tokens", "token_count", "cost", "source", "reasoning_effort")
_NOT_NOTES = frozenset((*_STATISTICS, "agent_id", "agent_name", "user_id", "title", OF_SUMMARY, OF_NOTES))


def notes_in(metadata: Mapping[str, Any]) -> dict[str, Any]:
    """The metadata that may hold what somebody said."""
    return {
        name: value
        for name, value in metadata.items()
        if name not in _NOT_NOTES and value and not isinstance(value, int | float)
    }


def listed(metadata: Mapping[str, Any], field: str) -> set[str]:
    keys = metadata.get(field)
    return {owners.key_in({owners.FIELD: key}) or NOBODY for key in keys} if isinstance(keys, list) else set()
