"""How a user id shows in the names and the bytes of PraisonAI's files."""

import contextlib
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from learnpolicy import owners
from learnpolicy.layout import user_key
from learnpolicy_operator.backends.json_object import Readable

_CHUNK = 1 << 20
_LONGEST_MENTION = 2048
_NAMED_AFTER_A_USER = re.compile(r"(?:long|short)_term_(.+)\.db|chroma_db_(.+)")
_MENTION = re.compile(rb'"%s": ?"([0-9a-f]{64})"|"user_id": ?("(?:[^"\\]|\\.){1,1000}")' % owners.FIELD.encode())


def lossy_name(user_id: str) -> str:
    """What is left of an id in the name of a sqlite file or a chroma directory."""
    return "".join(letter if letter.isalnum() or letter in "-_." else "_" for letter in user_id.strip())


def users_in(names: Iterable[str]) -> Iterator[str]:
    """The lossy names of the ids that these entries of a data directory are named after."""
    return (match[1] or match[2] for match in map(_NAMED_AFTER_A_USER.fullmatch, names) if match)


def sole_owner(name: str) -> str | None:
    """The user id, if only one id can have this lossy name. An underscore may stand for any other character."""
    return name if name and "_" not in name else None


def mentions(file: Path, user: str) -> bool:
    """Whether the bytes name this user as JSON does. It works where a file is too damaged to parse."""
    spellings = {json.dumps(user), json.dumps(user, ensure_ascii=False)}
    needles = [f'"user_id":{gap}{spelling}'.encode() for spelling in spellings for gap in ("", " ")]
    needles.append(user_key(user).encode())
    overlap, tail = max(map(len, needles)), b""
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            window = tail + chunk
            if any(needle in window for needle in needles):
                return True
            tail = window[-overlap:]
    return False


def keys_mentioned(stream: Readable) -> set[str]:
    """The keys of the users whom the bytes name. It stops once there are two."""
    keys, tail = set[str](), b""
    while len(keys) < 2 and (chunk := stream.read(_CHUNK)):
        window = tail + chunk
        for key, user in _MENTION.findall(window):
            with contextlib.suppress(ValueError):
                keys.add(key.decode() or user_key(json.loads(user)))
        tail = window[-_LONGEST_MENTION:]
    return keys
