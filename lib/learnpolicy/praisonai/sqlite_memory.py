"""Hold sqlite memory to the age limit. It has no cache, and sqlite keeps writers apart, so that is all it needs."""

from __future__ import annotations

import contextlib
import functools
import time
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from learnpolicy import policy
from learnpolicy.memory.sqlite import Database, is_known
from learnpolicy.praisonai.fit import require
from learnpolicy.retention import Limits
from learnpolicy.store.records import created

# Finding the expired rows reads the whole table. Between two looks, they are kept out of the results.
LOOK_EVERY = 60.0

_METHODS = {f"{verb}_{tier}_term": f"{tier}_db" for verb in ("store", "search") for tier in ("short", "long")}


def attach(module: ModuleType) -> None:
    adapter = module.SqliteMemoryAdapter
    require(adapter, dict.fromkeys(_METHODS))
    for name, database in _METHODS.items():
        setattr(adapter, name, _within_age(getattr(adapter, name), database))


def _within_age(stock: Callable[..., Any], database: str) -> Callable[..., Any]:
    @functools.wraps(stock)
    def method(adapter: Any, *arguments: Any, **keywords: Any) -> Any:
        limits = Limits(max_age_days=policy.current().max_age_days)
        if not limits.max_age_days:
            return stock(adapter, *arguments, **keywords)
        path, looked = Path(getattr(adapter, database)), vars(adapter).setdefault("_learnpolicy_looked", {})
        if is_known(path) and time.monotonic() - looked.get((path, limits), -LOOK_EVERY) >= LOOK_EVERY:
            looked[path, limits] = time.monotonic()
            with contextlib.suppress(OSError):  # The next Job tries again, and reports it.
                Database(path).prune(limits)
        result = stock(adapter, *arguments, **keywords)
        if not isinstance(result, list):
            return result
        cutoff = limits.created_before(time.time())
        return [row for row in result if created({"created_at": row.get("timestamp")}) >= cutoff]

    return method
