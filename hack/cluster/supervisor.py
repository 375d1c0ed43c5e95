"""Keeps a cluster's programs running, as a kubelet does its static pods.

Each has logs/<name> and pids/<name> in the cluster's directory, and stays down while held/<name> exists.
"""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn


class Supervisor:
    def __init__(self, directory: Path):
        self.directory = directory
        self._commands: dict[str, list[str]] = {}
        self._processes: dict[str, subprocess.Popen] = {}
        for name in ("logs", "pids", "held"):
            (directory / name).mkdir()

    def start(self, name: str, *command) -> int:
        self._commands[name] = [str(word) for word in command]
        with (self.directory / "logs" / name).open("ab") as log:
            process = subprocess.Popen(self._commands[name], stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        self._processes[name] = process
        (self.directory / "pids" / name).write_text(str(process.pid))
        return process.pid

    def watch(self) -> NoReturn:
        while True:
            # As PID 1 this process inherits every container's shim, and has to reap them.
            with suppress(ChildProcessError):
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            for name, process in self._processes.items():
                if process.poll() is not None and not (self.directory / "held" / name).exists():
                    self.start(name, *self._commands[name])
            time.sleep(0.5)
