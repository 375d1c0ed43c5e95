"""Watching for SIGTERM leaves a program's signals as they were. Each test is a process, with no PraisonAI."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux says which process wrote to a socket")

# No Python handler runs during os.system, and `cat` lasts until the process's input is closed.
PRELUDE = """
import asyncio, os, signal, socket
from learnpolicy.flush import stopping, wakeup

def signalled_in_c():
    os.system(f"kill {os.getpid()}; cat")
"""
TERM = -signal.SIGTERM


@pytest.fixture
def status_of(tmp_path):
    def status_of(source):
        (tmp_path / "policy.json").write_text(json.dumps({"format": 1, "flush": {"onExit": True}}))
        env = os.environ | {"LEARNPOLICY_FILE": str(tmp_path / "policy.json")}
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(source)]
        with subprocess.Popen(command, env=env, cwd=tmp_path, stdin=subprocess.PIPE) as process:
            return process.wait(60)

    return status_of


def test_a_process_in_c_code_dies_before_its_first_turn_too(status_of):
    assert status_of("stopping.arm(); signalled_in_c()") == TERM


def test_so_does_one_whose_event_loop_has_come_and_gone(status_of):
    source = """
        async def serve():
            heard = asyncio.Event()
            asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, heard.set)
            stopping.arm()
            os.kill(os.getpid(), signal.SIGUSR1)
            await heard.wait()
        asyncio.run(serve())
        signalled_in_c()
    """
    assert status_of(source) == TERM


def test_so_does_a_forked_child_and_its_parent_lives(status_of):
    source = """
        stopping.arm()
        if not (child := os.fork()):
            stopping.arm()
            signalled_in_c()
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM
        stopping._begin_if_unheard()
        assert not stopping.is_signalled()
    """
    assert status_of(source) == 0


def test_a_signal_to_a_child_that_has_only_just_forked_is_not_taken_for_the_parents(status_of):
    source = """
        import ctypes
        signal.signal(signal.SIGUSR1, lambda *_: None)
        signal.signal(signal.SIGUSR2, lambda *_: None)
        wakeup.listen()
        if not (child := ctypes.PyDLL(None).fork()):  # With none of the hooks that os.fork runs.
            signal.raise_signal(signal.SIGUSR1)
            os._exit(0)
        os.waitpid(child, 0)
        signal.raise_signal(signal.SIGUSR2)
        assert wakeup.arrived() == {signal.SIGUSR2}
    """
    assert status_of(source) == 0


def test_a_handler_that_puts_the_default_back_is_left_to_drain(status_of):
    source = """
        stopping.arm()
        signal.signal(signal.SIGTERM, lambda number, _: signal.signal(number, signal.SIG_DFL))
        signal.raise_signal(signal.SIGTERM)
        stopping._begin_if_unheard()
    """
    assert status_of(source) == 0


def test_the_program_sees_only_its_own_wakeup_descriptor(status_of):
    source = """
        stopping.arm()
        receiver, sender = socket.socketpair()
        sender.setblocking(False)
        signal.signal(signal.SIGUSR1, lambda *_: None)
        assert signal.set_wakeup_fd(sender.fileno()) == -1
        signal.raise_signal(signal.SIGUSR1)
        assert receiver.recv(1)[0] == signal.SIGUSR1
        assert (signal.set_wakeup_fd(-1), signal.set_wakeup_fd(-1)) == (sender.fileno(), -1)
    """
    assert status_of(source) == 0
