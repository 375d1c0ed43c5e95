"""Running programs, and taking turns between processes."""

import fcntl
import shlex
import socket
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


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
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
