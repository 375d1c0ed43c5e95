"""Finding memory: known names at known depths, and no symlinks."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from learnpolicy import layout
from learnpolicy.layout import OnError
from learnpolicy.memory import files, sqlite
from learnpolicy.store.errors import StoreError
from learnpolicy.store.source import Source, refuse_symlinks
from learnpolicy.store.walk import names_in


def find_memory(data: Path, *, user: str | None = None, on_error: OnError = None) -> Iterator[Source]:
    """File memory, of one user if given, and every database: any of those may hold anybody's rows."""
    if user is None or layout.directory_name(user) == user:
        for directory in layout.subdirectories(data / "memory", on_error, only=user):
            names = names_in(directory, files.NAMES, on_error)
            days = directory / files.EPISODIC
            if files.EPISODIC not in names and not days.is_symlink() and layout.listing(days, on_error):
                names.append(files.EPISODIC)
            yield from (files.MemoryFile(directory, name) for name in names)
    entries = {entry.name: entry.is_file(follow_symlinks=False) for entry in layout.listing(data, on_error)}
    if not (data / layout.OWN_DIRECTORY).is_symlink():
        for directory in layout.subdirectories(sqlite.archives_directory(data), on_error):
            entries.setdefault(f"{directory.name}.db", True)
    for name, usable in sorted(entries.items()):
        if usable and sqlite.is_known(data / name):
            yield sqlite.Database(data / name)


def memory_at(data: Path, scope: str, user: str | None, name: str) -> Source:
    """A memory file or a database, which need not exist."""
    if scope == sqlite.SCOPE and sqlite.STEM.fullmatch(name):
        source: Source = sqlite.Database(data / f"{name}.db")
    elif scope == files.SCOPE and name in files.NAMES and user and layout.directory_name(user) == user:
        source = files.MemoryFile(data / "memory" / user, name)
    else:
        raise StoreError("PraisonAI has no memory of that name")
    refuse_symlinks(data, source.path)
    return source
