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


def find_memory_files(data: Path, *, user: str | None = None, on_error: OnError = None) -> Iterator[Source]:
    """File memory, of one user if given."""
    for only in [None] if user is None else files.directory_names(user):
        for directory in layout.subdirectories(data / "memory", on_error, only=only):
            names = names_in(directory, files.NAMES, on_error)
            days = directory / files.EPISODIC
            if files.EPISODIC not in names and not days.is_symlink() and layout.listing(days, on_error):
                names.append(files.EPISODIC)
            yield from (files.MemoryFile(directory, name, user) for name in names)


def find_databases(data: Path, *, on_error: OnError = None) -> Iterator[sqlite.MemoryDatabase]:
    """Every sqlite memory, also those of which only an archive remains."""
    entries = {entry.name: entry.is_file(follow_symlinks=False) for entry in layout.listing(data, on_error)}
    if not (data / layout.OWN_DIRECTORY).is_symlink():
        for directory in layout.subdirectories(sqlite.archives_directory(data), on_error):
            entries.setdefault(f"{directory.name}.db", True)
    for name, usable in sorted(entries.items()):
        if usable and sqlite.is_known(data / name):
            yield sqlite.MemoryDatabase(data / name)


def memory_file_at(data: Path, user: str, name: str) -> Source:
    """One kind of a user's file memory, which need not exist."""
    if name not in files.NAMES:
        raise StoreError("PraisonAI has no memory of that name")
    source = files.MemoryFile(data / "memory" / files.directory_name(user), name, user)
    refuse_symlinks(data, source.path)
    return source


def database_at(data: Path, name: str) -> sqlite.MemoryDatabase:
    """A sqlite memory, which need not exist."""
    if not sqlite.STEM.fullmatch(name):
        raise StoreError("PraisonAI has no memory of that name")
    database = sqlite.MemoryDatabase(data / f"{name}.db")
    refuse_symlinks(data, database.path)
    return database
