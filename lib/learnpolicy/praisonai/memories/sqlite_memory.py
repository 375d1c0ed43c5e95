"""Hold sqlite memory to the age limit and to a legal hold. It has no cache, and sqlite keeps writers apart."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from learnpolicy import policy
from learnpolicy.memory.sqlite import MemoryDatabase, is_known, tables_in
from learnpolicy.retention import Limits
from learnpolicy.store.public import is_held
from learnpolicy.store.records import created

# Finding the expired rows reads the whole table. Between two looks, they are kept out of the results.
LOOK_EVERY = 60.0


def archiving_if_held(stock: Callable[..., Any]) -> Callable[..., Any]:
    """Under a hold, the rows that `stock` would delete are evicted in its place. If that fails, nothing is deleted."""
    whole_tier = {"reset_short_term": "short", "reset_long_term": "long"}.get(stock.__name__)

    @functools.wraps(stock)
    def method(adapter: Any, *arguments: Any, **keywords: Any) -> Any:
        given = dict(zip(("memory_id", "tier"), arguments, strict=False)) | keywords
        wanted = [tier for tier in ("short", "long") if (whole_tier or given.get("tier")) in (None, tier)]
        paths = {tier: Path(getattr(adapter, f"{tier}_db")) for tier in wanted}
        if not any(path.is_file() and is_held(path.parent) for path in paths.values()):
            return stock(adapter, *arguments, **keywords)
        count = 0
        for tier, path in paths.items():
            database, table = MemoryDatabase(path), f"{tier}_term_memory"
            if path.is_file():
                with database.connected(write=False) as connection:
                    query = f"SELECT rowid FROM {table} WHERE ? OR id = ?", (bool(whole_tier), given.get("memory_id"))
                    rows = [row[0] for row in connection.execute(*query)] if table in tables_in(connection) else []
                count += database.evict(table, rows, "deleted", time.time())
        return None if whole_tier else bool(count)

    return method


def within_age(stock: Callable[..., Any]) -> Callable[..., Any]:
    database = "short_db" if "short" in stock.__name__ else "long_db"

    @functools.wraps(stock)
    def method(adapter: Any, *arguments: Any, **keywords: Any) -> Any:
        limits = Limits(max_age_days=policy.current().max_age_days)
        if not limits.max_age_days:
            return stock(adapter, *arguments, **keywords)
        path, looked = Path(getattr(adapter, database)), vars(adapter).setdefault("_learnpolicy_looked", {})
        if is_known(path) and time.monotonic() - looked.get((path, limits), -LOOK_EVERY) >= LOOK_EVERY:
            looked[path, limits] = time.monotonic()
            with contextlib.suppress(OSError):  # The next Job tries again, and reports it.
                MemoryDatabase(path).prune(limits)
        result = stock(adapter, *arguments, **keywords)
        if not isinstance(result, list):
            return result
        cutoff = limits.created_before(time.time())
        return [row for row in result if created({"created_at": row.get("timestamp")}) >= cutoff]

    return method
