"""Starting a Python program that uses PraisonAI, without the costs that say nothing about the product."""

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
import sys
from functools import cache
from pathlib import Path

FORK_SERVER = Path(__file__).with_name("fork_server.py")
# PraisonAI makes an HTTP client for most turns, and each would parse every certificate that this machine trusts. That
# is a third of a test's time, and the programs reach only plain HTTP on loopback.
NO_TRUST_STORE = {"SSL_CERT_FILE": "", "SSL_CERT_DIR": os.devnull}

_takes_shortcuts = False


def take_shortcuts() -> None:
    """The tests do. The benchmarks do not, since they measure what a user pays."""
    global _takes_shortcuts
    _takes_shortcuts = True


def start(python, *arguments, env, launcher=(), fresh=False, **options) -> "subprocess.Popen | Forked":
    """Like Popen. Importing litellm takes seconds, so the program is forked from a process that has done it.

    A `fresh` one is a new interpreter, for tests of how a program starts, or in which order it imports.
    """
    env = env | NO_TRUST_STORE if _takes_shortcuts else env
    # On macOS, system libraries that the clients load do not survive a fork.
    if _takes_shortcuts and sys.platform == "linux" and not (fresh or launcher) and has_litellm(python):
        return Forked(fork_server(str(python)), arguments, env=env, **options)
    return subprocess.Popen([*launcher, python, *arguments], env=env, text=True, **options)


def has_litellm(python) -> bool:
    return any(Path(python).parents[1].glob("lib/*/site-packages/litellm"))


@cache
def fork_server(python: str) -> socket.socket:
    """Its socket, which this process keeps until it ends."""
    ours, theirs = socket.socketpair()
    with theirs:
        env = os.environ | NO_TRUST_STORE | {"PYTHONPATH": ""}
        actions = [(os.POSIX_SPAWN_DUP2, theirs.fileno(), 0), (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
        os.posix_spawn(python, [python, "-P", FORK_SERVER], env, file_actions=actions)
    return ours


class Forked:
    """The part of Popen that the tests use. fork_server.py gives the protocol."""

    def __init__(self, server, arguments, *, cwd, env, stdin, stdout, stderr, start_new_session=False) -> None:
        self.args, self.returncode, self.stdin, self.stdout = list(map(str, arguments)), None, None, None
        with contextlib.ExitStack() as handed_over:
            self._connection, theirs = socket.socketpair()
            if stdin == subprocess.PIPE:
                stdin, self.stdin = pipe()
                handed_over.enter_context(stdin)
            if stdout == subprocess.PIPE:
                self.stdout, stdout = pipe()
                handed_over.enter_context(stdout)
            files = (handed_over.enter_context(theirs), stdin, stdout, stderr)
            socket.send_fds(server, [b"\0"], [file.fileno() for file in files])
        command = {"arguments": self.args, "cwd": str(cwd), "env": env, "start_new_session": start_new_session}
        self._connection.sendall(json.dumps(command).encode() + b"\n")
        self.pid = self._number()

    def poll(self) -> int | None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.wait(0)
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        if self.returncode is None:
            answers = select.poll()
            answers.register(self._connection, select.POLLIN)
            if not answers.poll(timeout and timeout * 1000):
                raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._number()
            self._connection.close()
        return self.returncode

    def send_signal(self, number: int) -> None:
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self) -> None:
        self.send_signal(signal.SIGKILL)

    def _number(self) -> int:
        with self._connection.makefile("rb", buffering=0) as answers:
            line = answers.readline()
        assert line, "The fork server has ended; its error is in the output of the first test that used it"
        return int(line)

    def __enter__(self) -> "Forked":
        return self

    def __exit__(self, *details) -> None:
        for stream in filter(None, (self.stdout, self.stdin)):
            stream.close()
        self.wait()


def pipe():
    reading, writing = os.pipe()
    return open(reading), open(writing, "w")
