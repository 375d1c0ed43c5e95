"""Whether another process has a file open. sqlite refuses to write to a database that was removed while open."""

import contextlib
import fcntl
import os
import signal
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def is_open_elsewhere(file: Path) -> Iterator[bool | None]:
    """None where the volume cannot tell. If it is False, whoever opens the file waits until the block has ended.

    The kernel grants a write lease only to the one process that has a file open, in whichever container the others run.
    """
    descriptor = os.open(file, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        try:
            # A process that wants the file makes the kernel signal us. SIGIO would end the run; SIGURG does nothing.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            answer: bool | None = fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_WRLCK
        except BlockingIOError:
            answer = True
        except (OSError, AttributeError):
            answer = None
        yield answer
    finally:
        os.close(descriptor)
