"""Each way in which PraisonAI drops turns. Whatever a prompt lacks must be in memory, and so come back by recall."""

import re

import pytest

from tests.support.model_server import Reply, script
from tests.support.prompts import recalled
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


def assert_saved(program, numbers):
    assert numbers, "Nothing was dropped, so nothing was tested"
    assert set(map(fact, numbers)) <= set(program.run("facts(agent)"))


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
def test_no_turn_leaves_a_prompt_unsaved(program, model, kind, client, how):
    program.run(f"agent = {AGENTS[kind]}", llm=CLIENTS[client])
    talk(program, 0, 9, how, size=3)
    gone = dropped(model, 9)
    if not gone:  # On some of these paths PraisonAI lets the prompt grow.
        assert (kind, how) in {("compaction", "stream"), ("context", "async")}
        assert model.flushes == []
        return
    assert_saved(program, gone)
    sent = "".join(request.text("user") for request in model.flushes)
    assert [sent.count(f"My item{number} is") for number in gone] == [1] * len(gone)


@pytest.mark.parametrize("how", ["sync", "async"])
@pytest.mark.parametrize("client", CLIENTS)
def test_the_turn_that_drops_a_fact_already_recalls_it(program, model, client, how):
    program.run("agent = new_agent({'backend': 'sqlite', 'user_id': 'alice'}, llm=llm)", llm=CLIENTS[client])
    program.run("agent.execution.max_context_tokens = 900")
    with_drops = 0
    for number in range(12):
        talk(program, number, number + 1, how, size=2 if number == 9 else 1)
        gone = dropped(model, number + 1)
        with_drops += bool(gone)
        assert set(map(fact, gone)) <= set(recalled(model))
    assert with_drops or (client, how) == ("litellm", "sync")


@pytest.mark.parametrize("how", ["sync", "async"])
@pytest.mark.parametrize("client", CLIENTS)
def test_turns_dropped_to_recover_from_the_providers_limit_are_saved(program, model, client, how):
    refusal = b'{"error": {"code": "context_length_exceeded", "message": "The maximum context length is 9."}}'
    model.script = lambda request: (
        Reply(status=400, raw=refusal) if not request.is_flush and len(shown(request)) > 6 else script(request)
    )
    # Through litellm, PraisonAI recovers only on the chat API, which it uses for a model that it does not know.
    llm = "openai/local-model" if client == "litellm" else CLIENTS[client]
    program.run("agent = new_agent(llm=llm, compaction=False)", llm=llm)
    talk(program, 0, 7, how)
    assert_saved(program, dropped(model, 7))


def test_turns_compacted_inside_the_tool_loop_are_saved(program, model):
    def with_a_call(request):
        is_last = not request.is_flush and 5 in shown(request) and not request.has_tool_results
        return Reply(calls=[("refund", {"order": "1"})]) if is_last else script(request)

    model.script = with_a_call
    llm = "openai/local-model"
    program.run("agent = new_agent(llm=llm, compaction=False, context=False, tools=[refund])", llm=llm)
    talk(program, 0, 5)
    assert model.flushes == []
    program.run("agent.llm_instance._resolve_context_window = lambda: 500; del agent.llm_instance._loop_compactor")
    talk(program, 5, 6)
    assert_saved(program, dropped(model, 6))


@pytest.mark.parametrize(
    "drop",
    [
        "agent.prune_history(keep_last=2)",
        "agent.clear_history()",
        "agent.delete_history_matching('item1')",
        "agent.chat_history = agent.chat_history[-2:]",
        "del agent.chat_history[:4]",
    ],
)
def test_turns_taken_out_of_the_history_are_saved_before_the_next_prompt(program, model, drop):
    program.run("agent = new_agent(compaction=False)")
    talk(program, 0, 3)
    assert model.flushes == []
    program.run(drop)
    talk(program, 3, 4)
    assert dropped(model, 4)
    assert set(map(fact, dropped(model, 4))) <= set(recalled(model))


SAVED_SESSION = (
    "new_agent(MemoryConfig(user_id='alice', history=True, history_limit=4, session_id='s'), compaction=False)"
)


def test_a_new_agent_for_each_turn_saves_what_history_limit_leaves_out(program, model):
    program.run("""
        from praisonaiagents import MemoryConfig
        from praisonaiagents.session import DefaultSessionStore
        store = DefaultSessionStore(session_dir="sessions")
    """)
    for number in range(9):
        program.run(f"agent = {SAVED_SESSION}; agent._session_store = store; agent._session_store_initialized = True")
        talk(program, number, number + 1)
        assert set(map(fact, dropped(model, number + 1))) <= set(recalled(model))
    assert len(dropped(model, 9)) == 6
    assert len(model.flushes) == 3


def test_a_history_from_an_earlier_process_is_flushed_from_where_that_one_got_to(program, model):
    program.run("agent = new_agent(compaction=False)")
    talk(program, 0, 3)
    program.run("agent.prune_history(keep_last=4)")
    talk(program, 3, 5)
    assert program.run("facts(agent)") == [fact(0), fact(1), fact(2)]
    model.exchanges.clear()
    program.run("forget(); history = agent.chat_history; agent = new_agent(compaction=False)")
    program.run("agent.chat_history = history")
    talk(program, 5, 6)
    program.run("agent.clear_history()")
    talk(program, 6, 7)
    assert [shown(request) for request in model.flushes] == [{3, 4, 5}]


def test_agents_that_drop_nothing_make_no_flush_call(program, model):
    program.run("""
        team = [new_agent(compaction=False, tools=[refund]), new_agent(compaction=False)]
        for n in range(6):
            team[n % 2].chat("Yes.")
        new_agent(compaction=False).chat("My city is Oslo.")
        settle()
    """)
    assert model.flushes == []


def test_a_conversation_that_has_ended_is_flushed_a_little_later(program, model):
    program.run("""
        from unittest import mock
        with mock.patch("learnpolicy.flush.watch.ENDED_AFTER", 0.01):
            new_agent().chat("My item0 is 0.")
            agent = new_agent()
            agent.chat("Hello.")
    """)
    until(lambda: program.run("facts(agent)") == [fact(0)], "the flush")


def test_once_the_window_is_full_a_flush_runs_behind_every_third_reply(program, model):
    program.run(
        "agent = new_agent({'backend': 'sqlite', 'user_id': 'alice'}); agent.execution.max_context_tokens = 1500"
    )
    talk(program, 0, 15)
    model.exchanges.clear()
    for number in range(15, 27):
        before = len(model.exchanges)
        talk(program, number, number + 1)
        assert not model.exchanges[before][0].is_flush
    assert len(model.flushes) == 4


def test_turns_whose_flush_failed_are_tried_again_though_the_user_is_silent(program, model):
    model.answer_flushes(Reply(status=503))
    program.run("from learnpolicy.flush import watch; watch.FIRST_RETRY, usual = 0.01, watch.FIRST_RETRY")
    overdue = program.run("reported('turnsOverdue')")
    program.run("agent = new_agent(compaction=False); agent.chat('My item0 is 0.'); agent.clear_history()")
    talk(program, 1, 2)
    assert program.run("reported('turnsOverdue')") > overdue
    model.script = script
    until(lambda: fact(0) in program.run("facts(agent)"), "the retry")
    program.run("settle(); watch.FIRST_RETRY = usual")
    assert program.run("reported('turnsOverdue')") == overdue


def test_turns_that_the_model_never_understands_are_counted_as_given_up(program, model):
    model.answer_flushes(Reply("How can I help?"))
    before = program.run("reported('turnsGivenUp')")
    program.run("agent = new_agent()")
    talk(program, 0, 14)
    assert program.run("reported('turnsGivenUp')") > before
    assert "completed" not in program.log


def test_a_history_that_is_cleared_is_flushed_with_no_further_turn(program):
    program.run("agent = new_agent(); agent.chat('My item0 is 0.'); agent.clear_history(); settle()")
    assert program.run("facts(agent)") == [fact(0)]


def test_a_turn_that_a_guardrail_refused_is_not_flushed(program, model):
    program.run("agent = new_agent(compaction=False, guardrails=lambda output: (False, 'No.'))")
    talk(program, 0, 3)
    assert (model.flushes, program.run("agent.chat_history")) == ([], [])


def test_an_ephemeral_turn_is_not_flushed(program, model):
    program.run("""
        agent = new_agent(compaction=False)
        with agent.ephemeral():
            agent.chat("My item0 is 0.")
    """)
    talk(program, 1, 3)
    assert model.flushes == []


def test_a_fault_of_ours_does_not_reach_the_agent_and_is_reported(program):
    assert program.run("""
        from unittest import mock
        from learnpolicy.report import recording
        with mock.patch("learnpolicy.flush.watch.Watch.begin_turn", side_effect=KeyError("Oslo")):
            reply = new_agent().chat("Hello.")
        reply, recording._hooks.pop("turns")
    """) == ["Noted.", "could not follow a turn: KeyError"]
