"""Finding learn stores: known names, and no symlinks."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from learnpolicy import layout
from learnpolicy.layout import STORE_NAMES, OnError
from learnpolicy.store.errors import StoreError
from learnpolicy.store.learn import LearnFile
from learnpolicy.store.source import Source, is_stock_temporary, refuse_symlinks, stem_of

_LIVE_FILES = {f"{name}.json" for name in STORE_NAMES}


def find_stores(data: Path, *, user: str | None = None, on_error: OnError = None) -> Iterator[Source]:
    """The stores at `<data>/learn/<scope>/<user>/<store>.json`, also those of which only other files remain.

    With no `user`, deeper ones too: stock PraisonAI makes a directory of each part of an id such as a/b.
    """
    only = None if user is None else layout.directory_name(user)
    for scope in layout.subdirectories(data / "learn", on_error):
        scope_name = layout.owner(scope.name)[0] or scope.name
        users = layout.subdirectories(scope, on_error, only=only)
        directories = deque((each, *layout.owner(each.name)) for each in users)
        while directories:
            directory, owner, key = directories.popleft()
            entries = layout.listing(directory, on_error)
            alone = all(entry.name in _LIVE_FILES and entry.is_file(follow_symlinks=False) for entry in entries)
            for name in [entry.name[:-5] for entry in entries] if alone else _names_among(entries, STORE_NAMES):
                store = LearnFile(directory / f"{name}.json", scope=scope_name, user=user or owner, user_key=key)
                store.is_alone = alone
                yield store
            for entry in () if alone or user is not None else entries:
                if entry.is_dir(follow_symlinks=False):
                    nested = nested_id((below := directory / entry.name).relative_to(scope).parts)
                    directories.append((below, nested, layout.user_key(nested)))


def nested_id(parts: Sequence[str]) -> str:
    """The id that these directories spell. A path has lost the second slash of one such as https://example.org/a."""
    return "/".join((parts[0] + "/" * parts[0].endswith(":"), *parts[1:]))


def find_shared_stores(store_path: Path, *, on_error: OnError = None) -> Iterator[Source]:
    """The stores at `<store_path>/<store>.json`, which all users share."""
    for name in names_in(store_path, STORE_NAMES, on_error):
        yield LearnFile(store_path / f"{name}.json")


def store_at(data: Path, scope: str, user_id: str, name: str) -> Source:
    """A user's store, which need not exist."""
    path = layout.store_directory(data, scope, user_id) / _file_name(name)
    refuse_symlinks(data, path)
    return LearnFile(path, scope=scope, user=user_id)


def shared_store_at(store_path: Path, name: str) -> Source:
    path = store_path / _file_name(name)
    refuse_symlinks(store_path, path)
    return LearnFile(path)


def _file_name(name: str) -> str:
    if name not in STORE_NAMES:
        raise StoreError(f"there is no store called {name!r}; use one of {', '.join(STORE_NAMES)}")
    return f"{name}.json"


def names_in(directory: Path, known: Collection[str], on_error: OnError) -> list[str]:
    """Which of the known stores have files in a directory. One whose live file is not a regular file is left alone."""
    return _names_among(layout.listing(directory, on_error), known)


def _names_among(entries: list[os.DirEntry[str]], known: Collection[str]) -> list[str]:
    files: set[str] = set()
    others: set[str] = set()
    for entry in entries:
        (files if entry.is_file(follow_symlinks=False) else others).add(entry.name)
    usable = [name for name in known if f"{name}.json" not in others]
    stems = set(map(stem_of, files))
    found = [name for name in usable if name in stems]
    # A writer killed during its first write leaves only a temporary file. Give it to one store, so that it is purged
    # and erased.
    return found or (usable[:1] if any(map(is_stock_temporary, files)) else [])
