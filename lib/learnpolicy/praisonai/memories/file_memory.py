"""Keep FileMemory from losing data to a concurrent Job, to its own limit, to a damaged file, or under a hold."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import json
import os
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from learnpolicy import durable, report
from learnpolicy.fact import is_fact
from learnpolicy.memory import recalls
from learnpolicy.memory.files import EPISODIC, NAMES, Document, MemoryFile, keyed
from learnpolicy.memory.limits import over_file_limit
from learnpolicy.patching import Stock
from learnpolicy.praisonai.memories.file_lock import MemoryLock, age_limit
from learnpolicy.store import sidecar
from learnpolicy.store.public import is_held
from learnpolicy.store.records import as_record, created, encode


class _State:
    """Our state for one FileMemory. It is read and changed under the lock."""

    def __init__(self) -> None:
        self.limit: int | None = None
        """`long_term_limit`, while we apply it in stock's place."""
        self.unread: set[Path] = set()
        """Files that are there and could not be read. Writing one would replace what it holds."""
        self.written: tuple[int | None, list[Any]] = (None, [])
        """The hash of long_term.json as last written, and its items. Each turn writes it, and the next recalls."""


def data_directory(memory: Any) -> str:
    base = Path(memory.base_path)
    return os.path.abspath(base.parent if base.name == "memory" else base)


def long_term_items(path: Path, state: _State | None) -> Iterable[Any]:
    """What the file holds now. It is parsed unless these very bytes are what that memory last wrote."""
    digest, items = state.written if state else (None, [])
    with contextlib.suppress(OSError):
        if digest is not None and digest == hash(path.read_bytes()):
            return items
    return Document(path).items.values()


def _held(memory: Any) -> bool:
    return is_held(Path(data_directory(memory)))


def initialise(stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> None:
    memory._learnpolicy = _State()
    stock(memory, *arguments, **keywords)
    memory._lock = MemoryLock(memory)
    report.note_place("memory", "file", data_directory(memory))


def _source_of(memory: Any, path: Path) -> MemoryFile | None:
    """None for settings, saved sessions and checkpoints."""
    name = EPISODIC if path.parent == memory.episodic_path else path.stem if path.parent == memory.user_path else ""
    return MemoryFile(Path(os.path.abspath(memory.user_path)), name) if name in NAMES else None


def read_json(stock: Stock, memory: Any, /, filepath: Path, default: Any = None, *more: Any, **keywords: Any) -> Any:
    """Read a file, and note or quarantine one that cannot be read. Stock would treat it as empty and overwrite it."""
    if not hasattr(memory, "_learnpolicy") or not _source_of(memory, filepath):
        return stock(memory, filepath, default, *more, **keywords)
    empty, unread = [] if default is None else default, memory._learnpolicy.unread
    unread.discard(filepath)
    try:
        with open(filepath, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH)  # Some releases of PraisonAI write in place, under this lock.
            data = file.read()
        with contextlib.suppress(ValueError, RecursionError):
            content = json.loads(data.decode("utf-8-sig").strip() or json.dumps(empty))
            if type(content) is type(empty):
                return content
        unread.add(filepath)
        if getattr(memory._lock, "has_others_out", False):
            sidecar.quarantine(filepath)
            unread.discard(filepath)
    except FileNotFoundError:
        unread.discard(filepath)
    except OSError:
        unread.add(filepath)
    return empty


def write_json(stock: Stock, memory: Any, /, filepath: Path, data: Any, *more: Any, **keywords: Any) -> Any:
    """Returns False if nothing was written, as stock does."""
    source = _source_of(memory, filepath)
    with memory._lock if source and isinstance(memory._lock, MemoryLock) else contextlib.nullcontext():
        # Saving would drop the hidden items, which are in no archive.
        if source and (getattr(memory._lock, "hiding", False) or filepath in memory._learnpolicy.unread):
            return False
        with contextlib.suppress(OSError):
            durable.make_directories(filepath.parent)  # An erasure may have removed the directory.
        try:
            is_written = source and _write_and_archive(memory, source, filepath, data)
        except OSError:
            return False
        result = True if is_written else stock(memory, filepath, data, *more, **keywords)
        if result and source and isinstance(memory._lock, MemoryLock):
            memory._lock.note_saved(source.path)
            has_facts = memory._learnpolicy.limit is not None
            if source.name == "long_term" and has_facts and memory._lock.has_others_out:
                with contextlib.suppress(OSError):
                    memory._learnpolicy.written = (hash(source.path.read_bytes()), data)
        return result


def _write_and_archive(memory: Any, source: MemoryFile, path: Path, data: Any) -> bool:
    """Takes out of `data` what is over the limit. Writes it, and returns True, only if something must be archived."""
    held, limit, over = _held(memory), memory._learnpolicy.limit, []
    if limit is not None and source.name == "long_term" and len(data) > limit:
        leaving = set(over_file_limit(data, limit, recalls.unsaved.of(source.path)))
        over = [data[at] for at in sorted(leaving)]
        data[:] = [item for at, item in enumerate(data) if at not in leaving]
        memory._long_term = [item for at, item in enumerate(memory._long_term) if at not in leaving]
    evicted = [(item, "cap") for item in over if held or is_fact(item.get("metadata"))]
    if not (held or evicted):
        return False
    source.repair()
    document = Document(path)
    if held:
        accounted = set(map(_identity, [*keyed(data).values(), *over]))
        evicted += [(item, "deleted") for item in document.items.values() if _identity(item) not in accounted]
    if evicted:
        document.items = keyed(data)
        source.save(document, evicted)
    return bool(evicted)


def _identity(item: Any) -> bytes:
    return encode(as_record(item).get("id") or item)


def add_long_term(stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Where there are facts, stock's limit is lifted for the call, and `write_json` applies it."""
    with memory._lock:
        config = memory.config
        if not any(is_fact(item.metadata) for item in memory._long_term):
            return stock(memory, *arguments, **keywords)
        memory.config, memory._learnpolicy.limit = {**config, "long_term_limit": sys.maxsize}, config["long_term_limit"]
        try:
            return stock(memory, *arguments, **keywords)
        finally:
            memory.config, memory._learnpolicy.limit = config, None


def get_episodic(stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with memory._lock:
        cutoff = age_limit().created_before(time.time())
        return [item for item in stock(memory, *arguments, **keywords) if created(vars(item)) >= cutoff]


def clear_all(stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> Any:
    """Stock unlinks the episodes' files, so under a hold they are first emptied into the archive."""
    with memory._lock:
        for day in sorted(memory.episodic_path.glob("*.json")) if _held(memory) else ():
            memory._read_json(day, [])
            if not memory._write_json(day, []):
                raise OSError("a legal hold is in force and the archive cannot be written, so nothing was cleared")
        return stock(memory, *arguments, **keywords)


def _unless_held(nothing: Any, stock: Stock, memory: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return nothing if _held(memory) else stock(memory, *arguments, **keywords)


# For the methods that delete whole files.
none_if_held, false_if_held = functools.partial(_unless_held, 0), functools.partial(_unless_held, False)
