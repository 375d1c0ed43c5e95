"""What becomes of the backlog in processes that stop in each of the usual ways."""

import json
import signal

import pytest

from learnpolicy import report
from tests.support.environments import environment
from tests.support.model_server import Reply
from tests.support.program import Program

FACT = "The user's city is Oslo"
TERM = -signal.SIGTERM
PROGRAMS = {
    "no handler": ("pass", TERM),
    "sys.exit": ("signal.signal(signal.SIGTERM, lambda *_: (agent.close(), sys.exit(3)))", 3),
    # As uvicorn does, once it has shut down.
    "raised again": (
        "old = signal.signal(signal.SIGTERM, lambda n, _: (signal.signal(n, old), signal.raise_signal(n)))",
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
    # Python misses a signal that comes just as a read begins, so a handler needs a loop that wakes.
    program.send("while True: time.sleep(0.05)")
    program.process.send_signal(signal.SIGTERM)
    return program.process.wait(60)


@pytest.mark.parametrize("kind", PROGRAMS)
def test_sigterm_flushes_and_the_exit_status_is_the_programs_own(start, tmp_path, kind):
    setup, status = PROGRAMS[kind]
    with start(onExit=True) as program:
        talk(program)
        program.run(setup)
        assert (stop(program), saved(tmp_path)) == (status, True)
    last = report.read(tmp_path / ".praisonai")[-1]
    assert (last.exited, last.turns_given_up, last.flushes) == (True, 0, {"completed": 1})


@pytest.mark.parametrize("python", ["3.10", "3.12", "3.14"])
def test_a_program_that_ends_by_itself_flushes(start, tmp_path, python):
    with start(python) as program:
        talk(program)
        assert (program.finish(), saved(tmp_path)) == (0, True)


def test_a_model_that_never_answers_holds_up_the_exit_only_for_the_timeout(start, model, tmp_path):
    model.answer_flushes(Reply(hang=True))
    with start(onExit=True, timeoutSeconds=0.5) as program:
        talk(program)
        assert stop(program) == TERM
    assert report.read(tmp_path / ".praisonai")[-1].turns_given_up == 0
    assert "Oslo" in next(tmp_path.glob(".praisonai/.learnpolicy/backlog/*/*.jsonl")).read_text()


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_process_flushes_what_a_killed_one_has_left(start, model, tmp_path, ending):
    with start() as program:
        talk(program)
        program.process.send_signal(ending)
        assert (program.process.wait(60), model.flushes) == (-ending, [])
    with start() as program:
        program.run("new_agent(user='bob').chat('Hello.'); settle()")
        assert saved(tmp_path)


def test_through_litellm_a_program_that_ends_by_itself_flushes(tmp_path, model):
    (tmp_path / "policy.json").write_text(json.dumps({"format": 1, "flush": {"timeoutSeconds": 120}}))
    env = {"LEARNPOLICY_FILE": str(tmp_path / "policy.json"), "OPENAI_BASE_URL": model.url}
    with Program(tmp_path, env=env, fresh=True) as program:
        program.run("new_agent(llm='openai/gpt-4o-mini').chat('My city is Oslo.')")
        assert (program.finish(), saved(tmp_path)) == (0, True)


def test_a_forked_child_dies_of_sigterm_and_flushes_nothing_of_its_parents(start, model):
    with start(onExit=True) as program:
        talk(program)
        status = program.run("""
            if not (child := os.fork()):
                os.kill(os.getpid(), signal.SIGTERM)
                time.sleep(60)
            os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        """)
        assert (status, model.flushes) == (TERM, [])


def test_turned_on_in_a_running_process_it_is_reported_until_the_main_thread_can_watch(start, tmp_path):
    with start() as program:
        talk(program)
        policy = tmp_path / "policy.json"
        policy.write_text(json.dumps({**json.loads(policy.read_text()), "flush": {"onExit": True}}))
        program.run("import concurrent.futures as f; f.ThreadPoolExecutor().submit(agent.chat, 'Hello.').result()")
        assert program.run("reported('notes')")["onExitNeedsRestart"]
        program.run("agent.chat('Hello.')")
        assert not program.run("reported('notes')")["onExitNeedsRestart"]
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
        assert program.run("signal.getsignal(signal.SIGTERM) is signal.SIG_DFL")
        assert (stop(program), model.flushes) == (TERM, [])
