"""Under `flush.onExit`, a process ends as it would have without us. Each test is a process, with no PraisonAI."""

import json
import os
import signal
import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a signal to another thread")

# No Python handler runs during os.system, and `cat` lasts until the process's input is closed.
PRELUDE = """
import asyncio, ctypes, multiprocessing, os, signal, sys, threading, time
from learnpolicy.flush import one_shot, stopping

def signalled_in_c():
    os.system(f"kill {os.getpid()}; cat")
"""
GEVENT = "import gevent.monkey; gevent.monkey.patch_all()"
TERM = -signal.SIGTERM


@pytest.fixture
def status_of(tmp_path):
    def status_of(source, first=""):
        (tmp_path / "policy.json").write_text(json.dumps({"format": 1, "flush": {"onExit": True}}))
        env = os.environ | {"LEARNPOLICY_FILE": str(tmp_path / "policy.json")}
        command = [sys.executable, "-W", "ignore", "-c", first + PRELUDE + textwrap.dedent(source)]
        with (
            (tmp_path / "stderr").open("w") as errors,
            subprocess.Popen(command, env=env, cwd=tmp_path, stdin=subprocess.PIPE, stderr=errors) as process,
        ):
            try:
                status = process.wait(60)
            finally:
                process.kill()
        assert (tmp_path / "stderr").read_text() == ""
        return status

    return status_of


@pytest.mark.parametrize(
    "before",
    [
        "pass",
        "os.closerange(3, 1024)",
        "asyncio.new_event_loop().add_signal_handler(signal.SIGUSR1, print)",
        "signal.signal(15, lambda *_: signal.signal(15, signal.SIG_DFL)); signal.raise_signal(15)",
    ],
)
def test_a_process_with_no_handler_dies_while_its_main_thread_is_in_c(status_of, before):
    assert status_of(f"stopping.arm(); {before}; signalled_in_c()") == TERM


def test_so_does_a_forked_child_and_its_parent_lives(status_of):
    source = """
        stopping.arm()
        if not (child := os.fork()):
            stopping.arm()
            signalled_in_c()
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM
    """
    assert status_of(source) == 0


def test_a_child_that_is_terminated_as_it_starts_dies(status_of):
    source = """
        stopping.arm()
        for _ in range(50):
            child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(30,))
            child.start()
            child.terminate()
            child.join()
            assert child.exitcode == -signal.SIGTERM
    """
    assert status_of(source) == 0


def test_a_child_with_nothing_to_flush_dies_at_once_wherever_it_is(status_of):
    source = """
        stopping.arm()
        for setup in (int, lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL)):
            if not (child := os.fork()):
                setup()
                signalled_in_c()
            assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM
    """
    assert status_of(source) == 0


def test_a_child_whose_turns_run_in_another_thread_flushes(status_of):
    source = """
        stopping.watches.flush_all = lambda until: open("flushed", "w").close()
        stopping.arm()
        if not (child := os.fork()):
            (worker := threading.Thread(target=stopping.arm)).start()
            worker.join()
            signalled_in_c()
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGTERM
        assert os.path.exists("flushed")
    """
    assert status_of(source) == 0


def test_a_child_does_not_die_of_a_signal_that_its_parent_got(status_of):
    source = """
        stopping._begin = lambda fatal: None  # Not yet noticed, or outlived, as by a container's first process.
        stopping.arm()
        def fork():
            while not one_shot.has_fired(signal.SIGTERM):
                time.sleep(0.01)
            child = os.fork() or os._exit(7)
            os._exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
        threading.Thread(target=fork).start()
        signalled_in_c()
    """
    assert status_of(source) == 7


def test_our_thread_has_nothing_to_import_that_a_forked_child_would_find_locked(status_of):
    source = "signal.signal(15, print); stopping.arm(); assert one_shot._library.cache_info().currsize"
    assert status_of(source) == 0


@pytest.mark.parametrize("handler", ["signal.SIG_DFL", "signal.SIG_IGN", "print"])
def test_a_handler_that_is_set_after_a_fatal_signal_comes_too_late(status_of, handler):
    source = f"""
        stopping.watches.flush_all = lambda until: has_set.wait()
        has_set = threading.Event()
        stopping.arm()
        signal.raise_signal(signal.SIGTERM)
        signal.signal(signal.SIGTERM, {handler})
        has_set.set()
        sys.stdin.read()
    """
    assert status_of(source) == TERM


def test_the_flush_runs_with_no_signal_blocked(status_of):
    source = """
        stopping.watches.flush_all = lambda until: stopping._exit_now(len(mask()))
        mask = lambda: signal.pthread_sigmask(signal.SIG_BLOCK, ())
        stopping.arm()
        signalled_in_c()
    """
    assert status_of(source) == 0


def test_a_program_that_ends_during_the_flush_still_dies_by_the_signal(status_of):
    source = """
        stopping.watches.flush_all = lambda until: threading.get_native_id() == os.getpid() or time.sleep(60)
        stopping.arm()
        signal.raise_signal(signal.SIGTERM)
    """
    assert status_of(source) == TERM


@pytest.mark.parametrize(
    "steps",
    [
        "signal.signal(15, lambda *_: signal.signal(15, signal.SIG_DFL)); signal.raise_signal(15)",
        "signal.signal(15, lambda *_: None); signal.raise_signal(15); signal.raise_signal(15)",
        "ctypes.CDLL(None).signal(15, None)",
    ],
)
def test_what_the_program_does_with_the_signal_is_not_taken_for_a_fatal_one(status_of, steps):
    assert status_of(f"stopping.arm(); {steps}; assert not one_shot.has_fired(15)") == 0


def test_under_gevent_the_programs_handler_runs(status_of):
    source = """
        stopping.arm()
        heard = []
        signal.signal(signal.SIGTERM, lambda *_: heard.append(True))
        os.system(f"(sleep 0.5; kill {os.getpid()}) &")  # By then the main thread waits in gevent's hub.
        while not heard:
            time.sleep(1)
        sys.exit(3)
    """
    assert status_of(source, first=GEVENT) == 3


def test_under_gevent_no_other_greenlet_runs_with_signals_blocked(status_of):
    source = """
        other = gevent.spawn(signal.pthread_sigmask, signal.SIG_BLOCK, ())
        stopping.arm()
        assert other.get() == set()
    """
    assert status_of(source, first=GEVENT) == 0
