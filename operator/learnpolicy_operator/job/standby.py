"""A reader pod's own process. It does nothing, and ends once nobody has used the pod for a while.

A command line that was killed thus leaves no pod that keeps an agent's volume attached to a node.
"""

import signal
import sys
import tempfile
import time
from pathlib import Path

IDLE_SECONDS = 60
IN_USE = Path(tempfile.gettempdir(), "learnpolicy-in-use")
"""`answer` touches it for as long as it runs."""


def stand_by(idle_seconds: float = IDLE_SECONDS) -> None:
    IN_USE.touch()
    while (left := IN_USE.stat().st_mtime + idle_seconds - time.time()) > 0:
        time.sleep(left)


if __name__ == "__main__":
    # The first process of a container ignores a signal that it has no handler for.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    stand_by()
