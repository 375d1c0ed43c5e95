"""File memory and backlogs as a flush and a turn leave them."""

import time
from pathlib import Path

from learnpolicy.fact import Fact, digest_of
from learnpolicy.turns.backlog_file import BacklogFile, directory_of

LONG_TERM = ".praisonai/memory/alice/long_term.json"


def fact(id: str, text: str, said: str = "", days: float = 0, **notes: str) -> dict:
    """`said` is the message that it rests on."""
    at = time.time() - days * 86400
    metadata = Fact(text, at, turn=digest_of(said) if said else "", **notes).metadata()
    return {"id": id, "content": text, "metadata": metadata, "created_at": at}


def verbatim(id: str, said: str) -> dict:
    return {"id": id, "content": f"User: {said}\nAssistant: Noted.", "metadata": {}, "created_at": time.time()}


def waiting(data: Path, user: str, *said: str) -> BacklogFile:
    """Each of the user's messages gets a reply. Their ids are user-0, assistant-0 and so on."""
    file = BacklogFile.of(directory_of(data, "memory", "agent"), user)
    for number, text in enumerate(said):
        common = {"at": time.time(), "user": user, "erasures": []}
        pair = {"user": text, "assistant": "Noted."}
        file.append([{"role": role, "id": f"{role}-{number}", "text": each, **common} for role, each in pair.items()])
    return file
