"""When a real agent's backlog is flushed, what goes into it, and that nothing is missing meanwhile."""

import re

import pytest

from tests.support.model_server import Reply, script
from tests.support.waiting import until

CLIENTS = {"openai": "gpt-4o-mini", "litellm": "openai/gpt-4o-mini"}
AGENTS = {
    "compaction": "new_agent(llm=llm)",
    "a tool": "new_agent(llm=llm, tools=[refund])",
    "context": "new_agent(llm=llm, compaction=False, context=True)",
}
TALK = """
    for n in range(first, last):
        say(agent, f"My item{n} is {n}. {FILLER * size}", how)
    settle()
"""


def fact(number):
    return f"The user's item{number} is {number}"


def shown(request):
    """The items that a request holds as messages."""
    return {int(number) for number in re.findall(r"My item(\d+) is", request.text("user"))}


def dropped(model, count):
    last = next(request for request, _ in reversed(model.exchanges) if not request.is_flush)
    return set(range(count)) - shown(last)


def talk(program, first, last, how="sync", size=1):
    program.run(TALK, first=first, last=last, how=how, size=size)


@pytest.fixture(autouse=True)
def _policy(under_policy, program):
    under_policy(flush={"timeoutSeconds": 120})
    program.run("import litellm")


@pytest.fixture
def small_window(program):
    """A model whose window PraisonAI takes to be 2,500 tokens."""
    program.run("""
        from unittest import mock
        patch = mock.patch("praisonaiagents.context.budgeter._litellm_model_info", lambda _: {
            "max_input_tokens": 2500, "max_output_tokens": 100
        })
        patch.start()
    """)
    yield
    program.run("patch.stop()")


@pytest.mark.usefixtures("small_window")
@pytest.mark.parametrize("how", ["sync", "async", "stream"])
@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("kind", AGENTS)
def test_whatever_is_dropped_is_in_the_prompt_and_is_flushed_once(program, model, kind, client, how):
    program.run(f"agent = {AGENTS[kind]}", llm=CLIENTS[client])
    talk(program, 0, 8, how, size=3)
    program.run("say(agent, 'What is my item0?', how)", how=how)
    assert "item0 is 0" in model.prompt
    assert program.run("drain(); facts(agent)") == list(map(fact, range(8)))
    sent = "".join(request.text("user") for request in model.flushes)
    assert [sent.count(f"My item{number} is") for number in range(8)] == [1] * 8


def test_a_conversation_is_flushed_after_a_silence(program, under_policy):
    under_policy(flush={"idleSeconds": 0.2})
    program.run("agent = new_agent(); agent.chat('My item0 is 0.')")
    until(lambda: program.run("facts(agent)") == [fact(0)], "the flush")


def test_a_conversation_is_flushed_at_its_tenth_turn_and_leaves_the_backlog(program, model, tmp_path):
    program.run("agent = new_agent(compaction=False)")
    talk(program, 0, 9)
    assert model.flushes == []
    talk(program, 9, 10)
    assert [shown(request) for request in model.flushes] == [set(range(10))]
    assert list(tmp_path.glob(".praisonai/.learnpolicy/backlog/*/*")) == []


def test_once_the_window_is_full_a_flush_runs_for_every_third_turn(program, model):
    program.run("agent = new_agent({'backend': 'sqlite', 'user_id': 'alice'})")
    program.run("agent.execution.max_context_tokens = 1500")
    talk(program, 0, 15)
    model.exchanges.clear()
    for number in range(15, 27):
        talk(program, number, number + 1)
    assert 1 < len(model.flushes) <= 4


def test_what_waits_is_recalled_to_a_new_agent_within_a_fifth_of_the_budget(program, model):
    program.run("agent = new_agent({'backend': 'sqlite', 'user_id': 'alice'}, compaction=False)")
    program.run("agent.chat(' '.join(f'My shelf{n} is number {n}.' for n in range(50)) + ' My allergy is nuts.')")
    reply = program.run("new_agent({'backend': 'sqlite', 'user_id': 'alice'}, name='x').chat('What is my allergy?')")
    assert (reply, model.flushes) == ("Your allergy is nuts.", [])
    assert 100 < len(model.exchanges[-1][0].text("user")) < 450


@pytest.mark.parametrize("refusal", [Reply(status=503), Reply(status=400), Reply("How can I help?")])
def test_while_every_flush_fails_messages_wait_and_are_tried_again(program, model, under_policy, refusal):
    under_policy(flush={"idleSeconds": 0.02})
    model.answer_flushes(refusal)
    given_up = program.run("reported('turnsGivenUp')")
    program.run("agent = new_agent(compaction=False); agent.chat('My item0 is 0.')")
    until(lambda: len(model.flushes) > 4 * (1 if refusal.status == 503 else 4), "several tries")
    assert program.run("reported('lastFlush')") == "error"
    model.script = script
    until(lambda: fact(0) in program.run("facts(agent)"), "the retry")
    assert program.run("reported('turnsGivenUp')") == given_up


def test_credentials_are_not_written_to_the_backlog(program, model, tmp_path):
    model.script = lambda request: Reply("What is your password?" if "Hi" in request.text("user")[-3:] else "tulip88!")
    program.run("agent = new_agent(compaction=False); agent.chat('Hi.'); agent.chat('tulip88')")
    program.run("agent.chat('My city is Oslo and my card is 4111 1111 1111 1111.')")
    waiting = next(tmp_path.glob(".praisonai/.learnpolicy/backlog/*/*.jsonl")).read_text()
    assert ("My city is Oslo" in waiting, "4111" in waiting) == (True, False)
    assert '"text":"tulip88"' not in waiting


def test_where_the_backlog_cannot_be_written_it_is_kept_in_ram_and_that_is_reported(program, tmp_path):
    (tmp_path / ".praisonai/.learnpolicy").mkdir(parents=True)
    (tmp_path / ".praisonai/.learnpolicy/backlog").touch()
    counts = "reported('notes').get('backlogInMemory', 0), reported('turnsOverdue')"
    notes, in_ram = program.run(counts)
    program.run("agent = new_agent(); agent.chat('My item0 is 0.')")
    assert program.run(counts) == [notes + 1, in_ram + 2]
    assert program.run("drain(); facts(agent), reported('turnsOverdue')") == [[fact(0)], in_ram]


def test_a_turn_that_a_guardrail_refused_is_not_flushed(program, model):
    program.run("agent = new_agent(compaction=False, guardrails=lambda output: (False, 'No.'))")
    talk(program, 0, 3)
    assert (program.run("drain(); agent.chat_history"), model.flushes) == ([], [])


def test_an_ephemeral_turn_is_not_flushed(program, model):
    program.run("""
        agent = new_agent(compaction=False)
        with agent.ephemeral():
            agent.chat("My item0 is 0.")
    """)
    talk(program, 1, 2)
    assert program.run("drain(); facts(agent)") == [fact(1)]


def test_a_stream_that_its_reader_leaves_is_flushed(program):
    program.run("agent = new_agent(); chunks = agent.iter_stream('My item0 is 0.'); next(chunks); chunks.close()")
    assert program.run("del chunks; drain(); facts(agent)") == [fact(0)]


def test_a_fault_of_ours_does_not_reach_the_agent_and_is_reported(program):
    assert program.run("""
        from unittest import mock
        from learnpolicy.report import recording
        with mock.patch("learnpolicy.turns.schedule.FlushSchedule.use", side_effect=KeyError("Oslo")):
            reply = new_agent().chat("Hello.")
        reply, recording._hooks.pop("turns")
    """) == ["Noted.", "could not follow a turn: KeyError"]
