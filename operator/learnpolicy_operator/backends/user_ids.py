"""How a user id shows in the names and the bytes of PraisonAI's files."""

import json
from pathlib import Path

_CHUNK = 1 << 20


def lossy_name(user_id: str) -> str:
    """What is left of an id in the name of a sqlite file or a chroma directory."""
    return "".join(letter if letter.isalnum() or letter in "-_." else "_" for letter in user_id.strip())


def sole_owner(name: str) -> str | None:
    """The one id that has this lossy name. An underscore may stand for any sign, and so for several people."""
    return name if name and "_" not in name else None


def mentions(file: Path, user: str) -> bool:
    """Whether the bytes name this user as JSON does. It works where a file is too damaged to parse."""
    spellings = {json.dumps(user), json.dumps(user, ensure_ascii=False)}
    needles = [f'"user_id":{gap}{spelling}'.encode() for spelling in spellings for gap in ("", " ")]
    overlap, tail = max(map(len, needles)), b""
    with file.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            window = tail + chunk
            if any(needle in window for needle in needles):
                return True
            tail = window[-overlap:]
    return False
