"""Tie memory, learnt entries, durable runs and tool outputs to the person who is being served."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from learnpolicy import owners, policy, report
from learnpolicy.memory.files import directory_name
from learnpolicy.patching import Stock, around
from learnpolicy.praisonai.memories.backends.base import file_name_part
from learnpolicy.praisonai.turns.people import agent_user, is_shared_id, named, owner, untied_on_failure
from learnpolicy.store.public import is_held

Whose = Callable[[Any, Any], str]
"""Given the object that writes and the metadata, the person to tie the record to, or "" for nobody."""


def note_written(directory: str | os.PathLike[str], below: str) -> Path:
    """The data directory that holds `directory`, usually as `<data>/<below>`. Reports it if no Job will look there."""
    path = Path(os.path.abspath(directory))
    for data in map(Path, policy.current().data_paths):
        if path == data / below:
            return data
    data = path.parents[below.count("/")] if path.match(below) else path
    if not any(map(path.is_relative_to, policy.current().data_paths)):
        report.note_place("files", "file", _publishable(data))
    return data


def _publishable(directory: Path) -> Path:
    """A directory that the agent's code has chosen may be named after a user, so a `*` stands for that part of it."""
    home, working = Path(os.path.expanduser("~")), Path.cwd()
    usual = [home / ".praisonai", working / ".praisonai", Path(os.getenv("PRAISONAI_HOME", "")).expanduser()]
    for each in (directory, *directory.parents):
        if each in usual:
            return each
        if each in (home, working) or len(each.parts) <= 2 or os.path.ismount(each):
            return each if each == directory else each / "*"
    return directory


def _tag_metadata(whose: Whose, stock: Stock) -> Stock:
    position = list(inspect.signature(stock).parameters).index("metadata") - 1
    return around(stock, partial(_tagging, position, whose))


def _tagging(position: int, whose: Whose, stock: Stock, writer: Any, /, *arguments: Any, **keywords: Any) -> Any:
    with untied_on_failure():
        metadata = arguments[position] if position < len(arguments) else keywords.get("metadata")
        if who := whose(writer, metadata):
            if position < len(arguments):
                arguments = (*arguments[:position], owners.tagged(metadata, who), *arguments[position + 1 :])
            else:
                keywords["metadata"] = owners.tagged(metadata, who)
    return stock(writer, *arguments, **keywords)


def _guest_of(user: str) -> str:
    """The person being served, if `user` is the agent's id or a default one rather than theirs. Otherwise "".

    A turn may also write to some other person's store, as an administrator's might. That record is the other person's.
    """
    who = owner()
    is_agents = owners.is_anonymous(user) or user == agent_user() or (named().id and is_shared_id(user))
    return who if who != user and is_agents else ""


def _of_file_item(memory: Any, metadata: Any) -> str:
    user = str(memory.user_id)
    return "" if user == directory_name(owner()) else _guest_of(user)


def _of_learnt(store: Any, metadata: Any) -> str:
    user = str(store.user_id or "")
    is_users_own = Path(store.store_path).parent.parent.parent.name == "learn"
    return _guest_of(user) or ("" if is_users_own or owners.is_anonymous(user) else user)


def _of_row(memory: Any, metadata: Any) -> str:
    """The owner to tag a row with. The file's name is not enough: ann@example.org and ann+example.org share one."""
    user, given = str(memory.cfg.get("user_id") or ""), _named_in(metadata)
    if given:
        return _guest_of(given)
    # The memory that we open for a speaker has the file's name for its id.
    is_speakers = user == file_name_part(owner())
    return owner() if is_speakers else _guest_of(user) or ("" if owners.is_anonymous(user) else user)


def _of_adapters_row(adapter: Any, metadata: Any) -> str:
    """Some of Memory's methods go straight to its adapter, which does not know whose it is."""
    name = Path(adapter.long_db).stem.removeprefix("long_term").removeprefix("_")
    is_theirs = owners.is_anonymous(name) or name in map(file_name_part, (owner(), agent_user()))
    return owner() if is_theirs and not _named_in(metadata) else ""


def _named_in(metadata: Any) -> str:
    return str(metadata.get("user_id") or "") if isinstance(metadata, Mapping) else ""


def _of_run(journal: Any, metadata: Any) -> str:
    if journal._db_path != ":memory:":
        note_written(Path(journal._db_path).parent, "runs")
    return owner()


tag_learnt = partial(_tag_metadata, _of_learnt)
tag_file_item = partial(_tag_metadata, _of_file_item)
tag_row = partial(_tag_metadata, _of_row)
tag_adapters_row = partial(_tag_metadata, _of_adapters_row)
tag_run = partial(_tag_metadata, _of_run)


def store_output(stock: Stock, store: Any, /, *arguments: Any, **keywords: Any) -> Any:
    stored = stock(store, *arguments, **keywords)
    with untied_on_failure():
        if stored:
            _tie(note_written(store.store_dir.parent, "cache/tool_outputs"), Path(stored["path"]))
    return stored


def store_artifact(stock: Stock, store: Any, /, *arguments: Any, **keywords: Any) -> Any:
    stored = stock(store, *arguments, **keywords)
    with untied_on_failure():
        path = Path(stored.path)
        _tie(note_written(store.base_dir, "artifacts"), path, path.with_suffix(".meta.json"))
    return stored


def _tie(data: Path, *files: Path) -> None:
    for file in files if (who := owner()) else ():
        owners.Index(data, owners.FILES).tie(os.path.relpath(file, data), who)


def unless_held(stock: Stock, store: Any, /, *arguments: Any, **keywords: Any) -> Any:
    return 0 if is_held(None) else stock(store, *arguments, **keywords)
