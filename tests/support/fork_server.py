"""Imports the model clients once, and then forks a Python program for each request. See tests.support.starting.

A request is one byte on standard input, which is a socket, with four descriptors: a connection, and the program's
standard input, output and error. On the connection a line of JSON gives the command. The answer is a line with the
process id and, when the program has ended, a line with its exit status. The id stays the program's until the
connection closes, so a signal cannot reach another process.

Neither the library nor PraisonAI is imported before the fork, so the library is loaded in each program as in a pod.
"""

import contextlib
import gc
import importlib
import json
import os
import runpy
import socket
import sys

CLIENTS = ("litellm", "openai.resources.chat", "openai.resources.responses")


def serve() -> dict:
    """Returns only in a program's process, with its command. The server ends when the tests do."""
    requests = socket.socket(fileno=os.dup(0))
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if not os.fork():
            requests.close()
            return supervise(*descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        with contextlib.suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
    os._exit(0)


def supervise(connection: int, *streams: int) -> dict:
    with socket.socket(fileno=connection) as caller, caller.makefile() as lines:
        command = json.loads(lines.readline())
        if not (child := os.fork()):
            if command["start_new_session"]:
                os.setsid()
            caller.sendall(b"%d\n" % os.getpid())
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            return command
        for stream in streams:
            os.close(stream)
        ended = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
        with contextlib.suppress(ConnectionError):
            caller.sendall(b"%d\n" % (ended.si_status if ended.si_code == os.CLD_EXITED else -ended.si_status))
            lines.read()
    os.waitpid(child, 0)
    os._exit(0)


def run(command: dict) -> None:
    """What the interpreter does with `-c CODE` or `SCRIPT ARGUMENTS`."""
    os.chdir(command["cwd"])
    os.environ.clear()
    os.environ.update(command["env"])
    if path := os.environ.get("PYTHONPATH"):
        sys.path[:0] = path.split(os.pathsep)
        sys.modules.pop("sitecustomize", None)
        importlib.import_module("sitecustomize")
    first, *rest = command["arguments"]
    if first == "-c":
        sys.argv, sys.path[:0] = [first, *rest[1:]], [""]
        exec(rest[0], {"__name__": "__main__"})
    else:
        sys.argv, sys.path[:0] = [first, *rest], [os.path.dirname(first)]
        runpy.run_path(first, run_name="__main__")


if __name__ == "__main__":
    for name in CLIENTS:
        importlib.import_module(name)
    gc.freeze()  # Or each program's collections would touch, and so copy, every page.
    run(serve())
