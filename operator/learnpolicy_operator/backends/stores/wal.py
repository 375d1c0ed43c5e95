"""SQLite files in WAL mode, which a run must not open while pods on other nodes may have them open.

The users of such a file share an index in memory, which works only on one machine. From another, even a reader can
corrupt the file. Everything that connects to a SQLite file calls `refuse` first.
"""

import os
from pathlib import Path

from learnpolicy_operator.backends.roots import Root
from learnpolicy_operator.run.errors import Failure

REASON = "SqliteOnSeveralNodes"
MAGIC = b"SQLite format 3\0"


def is_in_wal_mode(file: Path) -> bool:
    """Call it with no connection to the file open: closing a file drops the process's locks on it."""
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        header = stream.read(19)
    return header.startswith(MAGIC) and header[18:] == b"\2"


def is_left_alone(at: Root, file: Path) -> bool:
    if at.on_several_nodes and file not in at.wal_modes:
        at.wal_modes[file] = os.path.exists(f"{file}-wal") or is_in_wal_mode(file)
    return at.wal_modes.get(file, False)


def refuse(at: Root, file: Path, subject: str) -> None:
    if is_left_alone(at, file):
        raise failure(subject)


def failure(subject: str) -> Failure:
    cause = "is in SQLite's WAL mode, and is left alone because the workload's pods are on several nodes"
    return Failure(REASON, f"{subject} {cause}; keep the pods on one node, or use a database server")
