"""`flush.onExit`, in processes that stop in each of the usual ways."""

import json
import signal
import sys

import pytest

from learnpolicy import report
from tests.support.environments import environment
from tests.support.model_server import Reply
from tests.support.program import Program
from tests.support.waiting import until

FACT = "The user's city is Oslo"
TERM = -signal.SIGTERM
PROGRAMS = {
    "no handler": ("assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL", TERM),
    "sys.exit": ("signal.signal(signal.SIGTERM, lambda *_: (agent.close(), sys.exit(3)))", 3),
    "os._exit": ("signal.signal(signal.SIGTERM, lambda *_: os._exit(4))", 4),
    # As uvicorn does, once it has shut down.
    "raised again": (
        "old = signal.signal(signal.SIGTERM, lambda n, _: (signal.signal(n, old), signal.raise_signal(n), exit(5)))",
        TERM,
    ),
}


@pytest.fixture
def start(tmp_path, model):
    def start(python="3.11", **flush):
        paths = [str(tmp_path / ".praisonai")]
        (tmp_path / "policy.json").write_text(json.dumps({"format": 1, "flush": flush, "dataPaths": paths}))
        env = {"LEARNPOLICY_FILE": str(tmp_path / "policy.json"), "OPENAI_BASE_URL": model.url}
        return Program(tmp_path, python=environment("attaching", python), env=env)

    return start


def talk(program):
    program.run("import signal; agent = new_agent(compaction=False); agent.chat('My city is Oslo.')")


def saved(tmp_path):
    return FACT in (tmp_path / ".praisonai/memory/alice/long_term.json").read_text()


def stop(program):
    program.process.send_signal(signal.SIGTERM)
    return program.process.wait(60)


@pytest.mark.parametrize("kind", PROGRAMS)
def test_sigterm_flushes_and_the_exit_status_is_the_programs_own(start, tmp_path, kind):
    setup, status = PROGRAMS[kind]
    with start(onExit=True) as program:
        talk(program)
        program.run(setup)
        if kind != "no handler":
            # Python misses a signal that comes just as a read begins, so a program's handler needs a loop that wakes.
            program.send("while True: time.sleep(0.05)")
        assert (stop(program), saved(tmp_path)) == (status, True)
    last = report.read(tmp_path / ".praisonai")[-1]
    assert (last.exited, last.turns_given_up, last.flushes) == (True, 0, {"completed": 1})


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux shows a signal to another thread")
def test_with_no_handler_a_main_thread_that_stays_in_c_is_flushed_and_killed(start, tmp_path):
    with start(onExit=True) as program:
        talk(program)
        # No Python handler runs during os.system, and `cat` lasts until the program's input is closed.
        program.send("os.system(f'kill {os.getpid()}; cat')")
        assert (program.process.wait(60), saved(tmp_path)) == (TERM, True)


def test_an_event_loops_handler_still_runs_and_turns_said_while_draining_are_flushed(start, tmp_path):
    with start(onExit=True) as program:
        program.run("""
            import signal
            async def serve():
                stopping = asyncio.Event()
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
                os.kill(os.getpid(), signal.SIGTERM)
                await stopping.wait()
                await agent.achat("My city is Oslo.")
            agent = new_agent(compaction=False)
            asyncio.run(serve())
            settle()
        """)
        assert saved(tmp_path)


@pytest.mark.parametrize("python", ["3.10", "3.12", "3.14"])
def test_a_program_that_ends_by_itself_flushes(start, tmp_path, python):
    with start(python, onExit=True) as program:
        talk(program)
        assert (program.finish(), saved(tmp_path)) == (0, True)


def test_a_model_that_never_answers_holds_up_the_exit_only_for_the_timeout(start, model, tmp_path):
    model.answer_flushes(Reply(hang=True))
    with start(onExit=True, timeoutSeconds=0.5) as program:
        talk(program)
        assert stop(program) == TERM
    assert report.read(tmp_path / ".praisonai")[-1].turns_given_up == 2


def test_turned_on_in_a_running_process_it_is_reported_until_the_main_thread_can_watch(start, tmp_path):
    with start() as program:
        talk(program)
        policy = tmp_path / "policy.json"
        policy.write_text(json.dumps({**json.loads(policy.read_text()), "flush": {"onExit": True}}))
        until(lambda: program.run("reported('notes')").get("onExitNeedsRestart"), "the note")
        program.run("agent.chat('Hello.')")
        until(lambda: not program.run("reported('notes')")["onExitNeedsRestart"], "the note to go")
        assert (stop(program), saved(tmp_path)) == (TERM, True)


def test_an_agent_that_is_first_imported_in_a_worker_thread_is_flushed(start, tmp_path):
    with start(onExit=True) as program:
        program.run("""
            import praisonaiagents
            from concurrent.futures import ThreadPoolExecutor
            ThreadPoolExecutor().submit(lambda: new_agent(compaction=False).chat("My city is Oslo.")).result()
        """)
        assert (stop(program), saved(tmp_path)) == (TERM, True)


@pytest.mark.parametrize("on_exit", [False, True])
def test_a_signal_that_the_program_blocks_is_kept_for_it(start, on_exit):
    with start(onExit=on_exit) as program:
        program.run("import praisonaiagents, signal; signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})")
        program.process.send_signal(signal.SIGTERM)
        assert program.run("time.sleep(0.2); signal.SIGTERM in signal.sigpending()")
        assert program.finish() == 0


def test_without_it_no_handler_is_set_and_nothing_is_flushed(start, model):
    with start() as program:
        talk(program)
        assert program.run("import _signal; _signal.signal.__module__, _signal.getsignal(15)") == ["_signal", 0]
        assert (stop(program), model.flushes) == (TERM, [])
