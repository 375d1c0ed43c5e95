"""Reports as out of reach the files that no backend handles, unless they are known or declared to hold no user data.

After an erasure it also reports files and directories whose name is the person's id.
"""

import contextlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from learnpolicy.layout import OWN_DIRECTORY, STORE_NAMES, listing
from learnpolicy.store.source import stem_of
from learnpolicy_operator.backends.protocols import Backend, OutOfReach
from learnpolicy_operator.backends.roots import DataDirectory
from learnpolicy_operator.backends.stores import sqlite_files, wal
from learnpolicy_operator.backends.stores.directories import Parts
from learnpolicy_operator.backends.user_ids import lossy_name, users_in

MAX_NAMED = 8
MAX_DEPTH = 64

# Settings, code, counters and the gateway's own keys. They hold nothing that a user said.
_NO_USER_TEXT = (
    *("config.toml", "config.yaml", "config.yml", "mcp-auth.json", "langfuse.env", ".env", ".gitignore", ".gitkeep"),
    *("plugins/**", "rules/**", "mcp/**", "workflows/**", "costs/**", "usage.db*", "cache/remote-skills/**"),
    *("state/delivery_control.sqlite*", "state/hook_idempotency.sqlite*", "**/.DS_Store"),
    *(".magic-secret", "gateway/.gateway_secret", "gateway-*.pid"),
)
_WRITERS = {
    "knowledge": "Knowledge",
    "knowledge.db": "Knowledge",
    "chroma.sqlite3": "A Chroma database",
    "context_agent.txt": "The context monitor's output",
    "runs": "The run ledger or background jobs",
    "state": "Bots' approvals, channels or deliveries",
    "checkpoints": "Checkpoints",
    "snapshots": "Snapshots",
    "plans": "Plans",
    "todos": "To-do lists",
    "todos.json": "To-do lists",
    "schedules": "Schedules",
    "suggestions.json": "Suggested schedules",
    "workspaces": "Bots' workspaces",
    "worktrees": "Work trees",
    "skills": "Skills, which an agent may write from what it was told",
    "identity.json": "Linked identities",
    "kanban.db": "A kanban board",
    "storage": "Key-value storage",
    "storage.db": "Key-value storage",
    "summaries": "Summaries",
    "traces": "Traces",
}
_BY_USER = ("learn", "memory")
_PUBLISHED = {*_WRITERS, *_BY_USER, "sessions"}
"""Names that PraisonAI chooses. They cannot be user ids, so messages may show them unmasked."""
_KINDS = {
    "link": "Symbolic links, which are not followed",
    "unlisted": "Directories that cannot be listed",
    "session": "Saved sessions outside sessions/",
}
_LIKE_AN_ID = re.compile(r"[^\s/]*@[^\s/]*|\d{4,}|[^\w .+*-]")
_RENAME = "rename or remove them by hand"
_ADVICE = "remove what is personal by hand, or declare in storage.ignore that nothing is"


class Inventory(Backend[DataDirectory]):
    looks_in = DataDirectory

    def __init__(self, backends: Sequence[Backend[Any]]) -> None:
        self._backends = backends

    def stores(self, at: DataDirectory, user: str | None = None) -> Iterator[OutOfReach]:
        if at.on_several_nodes:
            yield from _in_wal_mode(at, user)
        if user is None and not at.terms.max_age_days:
            return
        # A scheduled run does not walk every user's directory a second time.
        skipped = {OWN_DIRECTORY, *(_BY_USER if user is None else ())}
        left = Counter(
            (sqlite_files.database_of(parts)[0], len(parts) > 1 or kind == "unlisted", kind)
            for parts, kind in self._unaccounted(at, skipped)
        )
        # A custom session directory is often named after a user whom we know from nowhere else, so mask its name.
        ids = _ids(at, user, {name for name, _, kind in left if kind == "session"}) if left else []
        verb = "age" if user is None else "search"
        for (name, is_directory, kind), count in sorted(left.items())[:MAX_NAMED]:
            subject = f"{_masked(name, ids)}{'/' * is_directory} holds what we cannot {verb}"
            what = _KINDS.get(kind) or _WRITERS.get(name, "Unknown files")
            yield OutOfReach(f"{subject}: {what} ({count}); {_ADVICE}")
        for name in _in_the_working_directory(at):
            subject = f"{name}, beside the data directory, holds what we cannot {verb}"
            yield OutOfReach(f"{subject}: {_WRITERS[name]}; {_ADVICE}")
        if len(left) > MAX_NAMED:
            yield OutOfReach(f"{len(left) - MAX_NAMED} more names in the data directory hold unknown files")

    def ids_like(self, at: DataDirectory, user: str) -> Iterator[str]:
        """A name may have `_` for the id's signs, so only its letters are taken from it."""
        for name in _ids_in_names(at):
            if len(name) == len(user) and lossy_name(name).lower() == lossy_name(user).lower():
                yield "".join(new if old.isalpha() else old for old, new in zip(user, name, strict=True))

    def finish_erasure(self, at: DataDirectory, user: str) -> Iterator[OutOfReach]:
        """Report what the agent's own code has named after the person. Backends remove the names that they know."""
        if at.is_shared(user):
            return
        spellings, left = {user, lossy_name(user), lossy_name(user).replace(".", "_")}, Counter[str]()
        for parts, entry in _walk(at, {OWN_DIRECTORY, *_BY_USER}):
            if entry and (spellings - _PUBLISHED) & {*parts, Path(entry.name).stem}:
                if parts[0] == "sessions":  # PraisonAI makes a session's directory again when it needs it.
                    with contextlib.suppress(OSError):
                        os.rmdir(entry)
                # Files that no backend handles are left out, because `stores` has reported them already.
                if _is_empty_directory(entry) or (entry.is_file() and self._is_accounted_for(at, parts, entry)):
                    left[
                        _masked(parts[0], _ids(at, user, set())) + "/" if len(parts) > 1 else "The data directory"
                    ] += 1
        for directory, count in sorted(left.items())[:MAX_NAMED]:
            yield OutOfReach(
                f"{directory} has files or directories with the user's id as their name ({count}); {_RENAME}"
            )

    def _unaccounted(self, at: DataDirectory, skipped: set[str]) -> Iterator[tuple[Parts, str]]:
        for parts, entry in _walk(at, skipped):
            if entry is None:
                yield parts, "unlisted"
            elif entry.is_symlink():
                yield parts, "link"
            elif entry.is_file() and not self._is_accounted_for(at, parts, entry):
                yield parts, "session" if _is_stray_session(parts, entry) else "file"

    def _is_accounted_for(self, at: DataDirectory, parts: Parts, entry: os.DirEntry[str]) -> bool:
        try:
            if _is_left_alone(at, parts) or any(backend.claims(at, parts) for backend in self._backends):
                return True
            if Path(entry.path).parent in at.terms.store_paths and stem_of(entry.name) in STORE_NAMES:
                return True
            return not entry.stat().st_size or _is_unused_database(at, parts)
        except FileNotFoundError:
            return True
        except OSError:
            return False


def _walk(at: DataDirectory, skipped: set[str]) -> Iterator[tuple[Parts, os.DirEntry[str] | None]]:
    """Yield each entry that no pattern ignores. A directory that cannot be listed is yielded again, with None."""
    patterns = [_pattern(each) for each in (*_NO_USER_TEXT, *at.terms.ignore)]
    waiting: list[Parts] = [()]
    while waiting:
        directory = waiting.pop()
        try:
            entries = listing(at.path.joinpath(*directory))
        except OSError:
            if directory != ("lost+found",):  # It is root's, on every new ext4 volume.
                yield directory or (".",), None
            continue
        for entry in entries:
            parts = (*directory, entry.name)
            if parts[0] in skipped or any(_covers(pattern, parts) for pattern in patterns):
                continue
            yield parts, entry
            if entry.is_dir(follow_symlinks=False):
                if len(parts) >= MAX_DEPTH:
                    yield parts, None
                elif Path(entry.path) not in at.terms.directories:  # Another data directory is walked separately.
                    waiting.append(parts)


def _is_left_alone(at: DataDirectory, parts: Parts) -> bool:
    database = sqlite_files.database_of(parts)
    is_searched = database[0] not in _BY_USER and database[-1].endswith(sqlite_files.SUFFIXES)
    return is_searched and wal.is_left_alone(at, at.path.joinpath(*database))


def _in_wal_mode(at: DataDirectory, user: str | None) -> Iterator[OutOfReach]:
    """The backends pass over these files, since they cannot tell whose they are without opening them."""
    found = set()
    for parts, entry in _walk(at, {OWN_DIRECTORY, *_BY_USER}):
        with contextlib.suppress(OSError):
            if entry and entry.is_file(follow_symlinks=False) and _is_left_alone(at, parts):
                found.add((sqlite_files.database_of(parts)[0], len(parts) > 1))
    ids = _ids(at, user, set()) if found else []
    for name, is_directory in sorted(found)[:MAX_NAMED]:
        subject = f"A file in {_masked(name, ids)}/" if is_directory else _masked(name, ids)
        yield OutOfReach(subject, wal.failure(subject))


def _in_the_working_directory(at: DataDirectory) -> Iterator[str]:
    """PraisonAI writes these to the working directory, which is the parent of a project's `.praisonai`."""
    if at.path.name == ".praisonai" and at.path.parent not in at.terms.directories:
        for name in ("knowledge.db", "context_agent.txt"):
            is_ignored = any(_covers(_pattern(each), (name,)) for each in at.terms.ignore)
            if not is_ignored and os.path.lexists(at.path.parent / name):
                yield name


def _is_empty_directory(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir(follow_symlinks=False) and os.path.isdir(entry) and not listing(Path(entry), lambda _: None)


def _is_stray_session(parts: Parts, entry: os.DirEntry[str]) -> bool:
    """Whether this is a saved session outside sessions/. One sign is the lock file that PraisonAI leaves beside it."""
    is_session = "sessions" in parts[1:-1] or (entry.name.endswith(".json") and os.path.lexists(f"{entry.path}.lock"))
    return is_session and len(parts) > 1 and parts[0] not in _PUBLISHED


def _is_unused_database(at: DataDirectory, parts: Parts) -> bool:
    """Whether this SQLite file has never held a row. A bot creates several at its start, and may not use them."""
    parts = sqlite_files.database_of(parts)
    if parts[0] not in ("state", "runs") or not sqlite_files.may_be_database(parts):
        return False
    if not sqlite_files.schema_of(at, path := at.path.joinpath(*parts)):
        return False
    with sqlite_files.opened(at, path) as connection:
        # sqlite's own tables too: a counter in sqlite_sequence shows that there have been rows.
        names = [row[0] for row in connection.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
        quoted = (name.replace('"', '""') for name in names)
        has_rows = any(connection.execute(f'SELECT 1 FROM "{name}" LIMIT 1').fetchall() for name in quoted)
        return not (has_rows or connection.execute("PRAGMA freelist_count").fetchone()[0])


def _pattern(text: str) -> Parts:
    return tuple(part for part in text.split("/") if part not in ("", "."))


def _covers(pattern: Parts, parts: Parts) -> bool:
    """`*` stays within a name, and `**` stands for any number of names. A directory's pattern covers all below it."""
    reached = {0}
    for step in pattern:
        if step == "**":
            reached = set(range(min(reached), len(parts) + 1))
        elif not (reached := {at + 1 for at in reached if at < len(parts) and fnmatchcase(parts[at], step)}):
            return False
    return bool(pattern) and len(parts) in reached


def _ids_in_names(at: DataDirectory) -> set[str]:
    """As the names of directories and files spell them."""
    scopes = [Path(entry.path) for entry in listing(at.path / "learn", lambda _: None)]
    found = {entry.name for directory in (at.path / "memory", *scopes) for entry in listing(directory, lambda _: None)}
    return found.union(users_in(entry.name for entry in listing(at.path, lambda _: None)))


def _ids(at: DataDirectory, user: str | None, suspects: set[str]) -> list[str]:
    """Every spelling of every id that is known here, the longest first."""
    found = _ids_in_names(at) | suspects
    found |= {user, user.rpartition(":")[2], user.partition("@")[0]} if user else set()
    return sorted({spelling for each in found for spelling in (each, lossy_name(each)) if spelling}, key=len)[::-1]


def _masked(name: str, ids: Iterable[str]) -> str:
    """The first part of a path, with `*` for whatever may be a user id, so that it can go into a message."""
    if name in _PUBLISHED:
        return name
    for each in ids:
        if each.lower() in name.lower():
            # A very short id is inside most words by chance.
            edges = (r"(?<![^\W_])", r"(?![^\W_])") if len(each) < 4 else ("", "")
            name = re.sub(re.escape(each).join(edges), "*", name, flags=re.IGNORECASE)
    return _LIKE_AN_ID.sub("*", name)[:60]
