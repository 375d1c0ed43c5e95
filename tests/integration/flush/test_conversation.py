"""Real agents that talk until they compact."""

import json

import pytest

from tests.support.model_server import Reply
from tests.support.program import Program
from tests.support.waiting import until

FACT = "The user's customer id is C-99"


@pytest.mark.parametrize("asynchronous", [False, True])
def test_a_fact_survives_compaction_on_file_memory_and_another_agent_recalls_it(program, model, asynchronous):
    program.run("agent = new_agent(); converse(agent, 'My customer id is C-99.', asynchronous=a)", a=asynchronous)
    assert program.run("facts(agent)") == [FACT]
    recalled = program.run("new_agent(compaction=False).chat('What is my customer id?')")
    assert recalled == "Your customer id is C-99."
    assert FACT in model.prompt
    stranger = program.run("new_agent(user='bob', compaction=False).chat('What is my customer id?')")
    assert stranger == "I do not know your customer id."


def test_with_the_flush_off_no_fact_is_stored_and_the_model_is_not_asked(program, model):
    assert program.run("agent = new_agent(flush=False); converse(agent, 'My customer id is C-99.'); facts(agent)") == []
    assert model.flushes == []


def test_a_policy_turns_the_flush_on_and_off_in_a_running_agent(program, tmp_path):
    policy = tmp_path / "policy.json"
    policy.write_text(json.dumps({"format": 1, "flush": {}}))
    program.run("os.environ.update(LEARNPOLICY_FILE=path, PRAISONAI_PRE_COMPACTION_FLUSH='off')", path=str(policy))
    program.run("agent = new_agent(flush=False); converse(agent, 'My customer id is C-99.')")
    policy.write_text(json.dumps({"format": 1}))
    assert program.run("converse(agent, 'My city is Oslo.'); facts(agent)") == [FACT]


@pytest.mark.parametrize("asynchronous", [False, True])
def test_each_message_is_flushed_once(program, model, asynchronous):
    program.run("converse(new_agent(), turns=14, asynchronous=a)", a=asynchronous)
    sent = "".join(request.text("user") for request in model.flushes)
    assert [sent.count(f"Turn {turn}.") for turn in range(8)] == [1] * 8


def test_facts_outlast_an_outage_though_the_history_is_gone(program, model):
    working = model.script
    model.answer_flushes(Reply(status=503))
    program.run("agent = new_agent(); converse(agent, 'My customer id is C-99.', asynchronous=True)")
    program.run("agent.clear_history()")  # As compaction does on PraisonAI's LiteLLM path.
    model.script = working
    assert program.run("drain(); facts(agent)") == [FACT]


def test_the_agent_answers_and_compacts_though_the_flush_hangs(program, model):
    model.answer_flushes(Reply(hang=True))
    replies, reasons = program.run("""
        from learnpolicy.flush import subscribe
        reasons = []
        unsubscribe = subscribe(lambda result: reasons.append(result.reason))
        replies = converse(new_agent(flush={'timeout_seconds': 0.2}), 'My customer id is C-99.')
        unsubscribe()
        replies, reasons
    """)
    assert replies == ["Noted."] * 8
    assert "timeout" in reasons
    assert "C-99" not in model.exchanges[-1][0].text("user")


def test_the_flush_has_none_of_the_agents_tools_and_does_not_set_off_another(program, model):
    program.run("""
        def refund(order: str) -> str:
            "Refund an order."
        agent = new_agent(tools=[refund])
        flush(agent, "My customer id is C-99. " + FILLER * 10)
    """)
    assert [sorted(request.tools) for request, _ in model.exchanges] == [["search_memory", "store_memory"]]
    assert program.run("agent.chat_history") == []


def test_a_search_shows_the_model_facts_and_not_the_turns_stored_verbatim(program, model):
    program.run("agent = new_agent(); flush(agent, 'My customer id is C-99.'); agent.chat('My customer tier is gold.')")
    search = Reply(calls=[("search_memory", {"query": "customer"})])
    model.answer_flushes(lambda request: Reply("Done.") if request.has_tool_results else search)
    program.run("flush(agent, 'My customer tier is gold.')")
    assert json.loads(model.flushes[-1].text("tool")) == [FACT]


def test_what_waits_for_one_user_does_not_reach_the_next_users_memory(program, model):
    working = model.script
    model.answer_flushes(Reply(status=503))
    program.run("agent = new_agent(); flush(agent, 'My customer id is C-99.')")
    model.script = working
    program.run("agent._memory_instance = new_agent(user='bob')._memory_instance; flush(agent, 'My city is Oslo.')")
    assert program.run("facts(agent)") == ["The user's city is Oslo"]


def test_callers_get_praisonais_own_result_with_its_reasons(program):
    assert program.run("""
        from types import SimpleNamespace
        from praisonaiagents import PreCompactionMemoryFlushConfig as Config
        from praisonaiagents.compaction import MemoryFlushResult, run_pre_compaction_flush_sync as run
        agent, told = new_agent(), [{"role": "user", "content": "My customer id is C-99."}]
        stand_in = SimpleNamespace(llm="gpt-4o-mini", _memory_instance=agent._memory_instance)
        results = [
            run(agent, told, False),
            run(new_agent(memory=False), told),
            run(agent, []),
            run(agent, told, Config()),
            run(stand_in, told, config=Config(min_turns_to_flush=1, timeout_seconds="15")),
        ]
        [result.reason for result in results if type(result) is MemoryFlushResult], facts(agent)
    """) == [["disabled", "no_memory", "empty", "below_minimum", "completed"], [FACT]]


@pytest.mark.parametrize("llm", ["gpt-4o-mini", "openai/gpt-4o-mini"])
def test_an_agent_that_has_flushed_can_be_collected(program, llm):
    program.run(
        """
        import gc, weakref
        from learnpolicy.praisonai.turns.people import _seen
        agent = new_agent(llm=llm)
        flush(agent, "My customer id is C-99.")
        agent.chat("This turn waits in the backlog.")
        key, reference = id(agent), weakref.ref(agent)
        del agent
    """,
        llm=llm,
    )
    until(lambda: program.run("gc.collect(); reference() is None and key not in _seen"), "the agent to go", 20)


def test_a_server_that_never_answers_does_not_hold_up_the_processs_exit(tmp_path, model):
    model.answer_flushes(lambda request: (tmp_path / "asked").touch() or Reply(hang=True))
    with Program(tmp_path, env={"OPENAI_BASE_URL": model.url}) as program:
        program.run("""
            from praisonaiagents.compaction import run_pre_compaction_flush
            async def leave_a_flush_running():
                told = [{"role": "user", "content": "Hello."}] * 2
                task = asyncio.create_task(run_pre_compaction_flush(agent, told, {"timeout_seconds": 3600}))
                while not (os.path.exists("asked") or task.done()):
                    await asyncio.sleep(0.05)
                assert not task.done()
            agent = new_agent()
            agent.chat("Hello.")
            asyncio.run(leave_a_flush_running())
        """)
        assert program.finish(timeout=30) == 0
