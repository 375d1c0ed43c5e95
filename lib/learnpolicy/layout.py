"""Where things are in a data directory."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import quote, unquote

STORE_NAMES = ("decisions", "feedback", "improvements", "insights", "patterns", "persona", "threads")
OWN_DIRECTORY = ".learnpolicy"

OnError = Callable[[OSError], None] | None

_MAX_NAME_BYTES = 255
_RESERVED = "%lp"
_QUOTED = "%lp-"
_HASHED = "%lp="
_UNSAFE = re.compile("[/\0\ud800-\udfff]")


def directory_name(user_id: str) -> str:
    """The name of a user's directory: the id itself, or an encoded form if the id is not safe as a file name."""
    unsafe = user_id in ("", ".", "..") or user_id.startswith(_RESERVED) or _UNSAFE.search(user_id)
    name = _QUOTED + quote(user_id, safe="@", errors="surrogatepass") if unsafe else user_id
    return name if len(name.encode()) <= _MAX_NAME_BYTES else hashed_name(user_id)


def hashed_name(user_id: str) -> str:
    return _HASHED + user_key(user_id)


def user_key(user_id: str) -> str:
    return hashlib.sha256(user_id.encode("utf-8", "surrogatepass")).hexdigest()


def owner(name: str) -> tuple[str | None, str]:
    """The id and key of the user whose directory has this name. The id is None if the name is a hash."""
    if re.fullmatch(f"{_HASHED}[0-9a-f]{{64}}", name):
        return None, name.removeprefix(_HASHED)
    if name.startswith(_QUOTED):
        try:
            user_id = unquote(name.removeprefix(_QUOTED), errors="surrogatepass")
        except UnicodeError:
            user_id = name
        if directory_name(user_id) == name:
            return user_id, user_key(user_id)
    return name, user_key(name)


def store_directory(data: Path, scope: str, user_id: str) -> Path:
    return data / "learn" / directory_name(scope) / directory_name(user_id)


def holds_directory(data: Path) -> Path:
    return data / OWN_DIRECTORY / "holds"


def is_held(data: Path) -> bool:
    """Whether a legal hold has left its marker. True also if the markers cannot be read."""
    try:
        return bool(os.listdir(holds_directory(data)))
    except FileNotFoundError:
        return False
    except OSError:
        return True


def listing(directory: Path, on_error: OnError = None) -> list[os.DirEntry[str]]:
    """What a directory holds, by name. One that is absent holds nothing."""
    try:
        with os.scandir(directory) as entries:
            return sorted(entries, key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        if on_error is None:
            raise
        on_error(error)
        return []


def subdirectories(directory: Path, on_error: OnError = None, *, only: str | None = None) -> list[Path]:
    """The real directories in a real directory, or just the one named `only`. Symlinks are not followed."""
    if os.path.islink(directory):
        return []
    if only is not None:
        # Not checked with is_dir(), which would hide a permission error. The caller's listing reports one.
        return [] if os.path.islink(directory / only) else [directory / only]
    return [directory / entry.name for entry in listing(directory, on_error) if entry.is_dir(follow_symlinks=False)]
