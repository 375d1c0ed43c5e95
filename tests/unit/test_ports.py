"""The ports on which the tests and the demo start their servers."""

import subprocess
import sys
from pathlib import Path

TAKE = """
import sys
from hack.shell import free_port
print(*(free_port() for _ in range(200)), flush=True)
sys.stdin.read()
"""


def test_no_port_is_given_twice_or_can_be_taken_by_a_client():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": Path(__file__).parents[2]}
    command = [sys.executable, "-c", TAKE]
    with subprocess.Popen(command, **pipes) as one, subprocess.Popen(command, **pipes) as another:
        ports = [int(port) for process in (one, another) for port in process.stdout.readline().split()]
    assert len(set(ports)) == 400
    assert max(ports) < 32_768
