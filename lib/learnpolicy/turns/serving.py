"""Whether this process serves requests. Once it does, it always has."""

from __future__ import annotations

import contextlib
import os
import sys
import time
import traceback

from learnpolicy.turns import scope

LOOK_EVERY = 1.0

_LISTENING = "0A"

_serves = False
_looked_at = -LOOK_EVERY


def note_request() -> None:
    global _serves
    _serves = True


def serves_requests() -> bool:
    """A server whose framework we do not know, such as gRPC's, is known by the port that it listens on."""
    global _serves, _looked_at
    if not _serves and scope.current.get().request:
        _serves = True
    if not _serves and time.monotonic() - _looked_at >= LOOK_EVERY:
        with contextlib.suppress(OSError):  # Not Linux.
            if (listening := _listening()) and (own := listening & _own_sockets()):
                _serves = _serves or bool(own - _of_socketserver())
        _looked_at = time.monotonic()
    return _serves


def _listening() -> set[str]:
    """Each table has its listening sockets first, and is slow to read to its end."""
    found = set()
    for table in ("tcp", "tcp6"):
        with contextlib.suppress(FileNotFoundError), open(f"/proc/self/net/{table}", "rb", 256) as file:
            file.readline()
            for fields in (line.decode().split() for line in file):
                if fields[3] != _LISTENING:
                    break
                found.add(f"socket:[{fields[9]}]")
    return found


def _own_sockets() -> set[str]:
    found = set()
    for descriptor in os.listdir("/proc/self/fd"):
        with contextlib.suppress(OSError):
            found.add(os.readlink(f"/proc/self/fd/{descriptor}"))
    return found


def _of_socketserver() -> set[str]:
    """The standard library's servers mostly give health and metrics. They count once a turn runs in their request."""
    frames = (frame for top in sys._current_frames().values() for frame, _ in traceback.walk_stack(top))
    serving = (frame for frame in frames if frame.f_code.co_name == "serve_forever")
    servers = [frame.f_locals["self"] for frame in serving if frame.f_globals.get("__name__") == "socketserver"]
    return {f"socket:[{os.fstat(server.fileno()).st_ino}]" for server in servers}
