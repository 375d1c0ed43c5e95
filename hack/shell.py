"""Running programs, and taking turns between processes."""

import fcntl
import itertools
import secrets
import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# Below those that the system gives to clients, one of which could take a port before its server has started.
_PORTS = range(20_000, 30_000)


class CommandFailed(RuntimeError):
    pass


def run(*command, check: bool = True, text: bool = True, **options) -> subprocess.CompletedProcess:
    words = [str(word) for word in command]
    if options.get("input") is None:
        options["stdin"] = subprocess.DEVNULL
    done = subprocess.run(words, capture_output=True, text=text, check=False, **options)
    if check and done.returncode:
        raise CommandFailed(f"{shlex.join(words)} ended with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr}")
    return done


@contextmanager
def locked(path: Path, *, shared: bool = False) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
        yield


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def free_port() -> int:
    """A TCP port that no other caller gets while this process lives: it holds the UDP port of the same number."""
    first = secrets.randbelow(len(_PORTS))
    for port in itertools.chain(_PORTS[first:], _PORTS[:first]):
        with socket.socket(type=socket.SOCK_DGRAM) as claim, socket.socket() as probe, suppress(OSError):
            claim.bind(("127.0.0.1", port))
            probe.bind(("127.0.0.1", port))
            claim.detach()
            return port
    raise OSError(f"every port from {_PORTS[0]} to {_PORTS[-1]} is in use")
