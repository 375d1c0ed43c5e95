"""A forked program must end as a fresh one does, or the tests that use it would say nothing about a pod."""

import signal

import pytest

from tests.support.program import Program

pytestmark = [pytest.mark.parametrize("fresh", [False, True]), pytest.mark.xdist_group("starting")]


@pytest.mark.parametrize("attached", [False, True])
def test_a_program_has_its_own_environment_and_the_library_only_if_attached(tmp_path, fresh, attached):
    with Program(tmp_path, fresh=fresh, attached=attached, env={"COLOUR": "red"}) as program:
        seen = program.run("import praisonaiagents; os.getcwd(), os.environ['COLOUR'], 'learnpolicy' in sys.modules")
    assert seen == [str(tmp_path), "red", attached]


def test_a_program_runs_its_exit_handlers_and_gives_its_status(tmp_path, fresh):
    with Program(tmp_path, fresh=fresh) as program:
        program.send("import atexit; atexit.register(print, 'the end', file=sys.stderr); sys.exit(3)")
        assert (program.finish(), program.log) == (3, "the end\n")


def test_a_signal_ends_a_program(tmp_path, fresh):
    with Program(tmp_path, fresh=fresh) as program:
        assert (program.run("os.getpid()"), program.process.poll()) == (program.process.pid, None)
        program.process.send_signal(signal.SIGTERM)
        assert program.process.wait(60) == -signal.SIGTERM
