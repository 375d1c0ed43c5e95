"""Programs that handle an Agent's history themselves, and Agents whose people share a store."""

import contextlib
import sqlite3

import pytest

from tests.support.model_server import Reply, script, text_of
from tests.support.prompts import recalled

CITY = "The user's city is Oslo"
STOP = "from learnpolicy.flush.watches import watches; watches.flush_all(time.monotonic() + 120)"


@pytest.fixture(autouse=True)
def _policy(under_policy):
    under_policy(flush={"timeoutSeconds": 120})


def calling_first_tool(request):
    has_called = any(key in request.messages[-1] for key in ("tool_call_id", "call_id"))
    is_due = request.tools and not (request.is_flush or has_called)
    return Reply(calls=[(next(iter(request.tools)), {})]) if is_due else script(request)


@pytest.mark.parametrize("trimmed", ["agent.chat_history[-4:]", "[dict(each) for each in agent.chat_history[-4:]]"])
def test_trimming_a_history_that_people_share_does_not_make_it_the_speakers(program, model, trimmed):
    before = program.run("reported('notes')").get("sharedHistories", 0)
    program.run(f"""
        agent = new_agent(user="bot", compaction=False)
        for user, message in [("a", "My illness is gout."), ("b", "My city is Oslo."), *[("b", n) for n in "123"]]:
            with speaking(user):
                agent.chat_history = {trimmed}
                agent.chat(message)
            settle()
    """)
    assert recalled(model) == [CITY]
    assert program.run("reported('notes')")["sharedHistories"] == before + 1


def test_a_persons_own_history_is_flushed_though_it_has_a_greeting_in_common_with_the_last(program, model):
    program.run("""
        agent = new_agent(user="bot", compaction=False)
        with speaking("a"):
            agent.chat("Hi.")
        with speaking("b"):
            agent.chat_history = [{"role": "user", "content": text} for text in ("Hi.", "My city is Oslo.")]
            agent.chat("Hello.")
    """)
    program.run(STOP)
    program.run("with speaking('b'): agent.chat('What is my city?')")
    assert recalled(model) == [CITY]


@pytest.mark.parametrize("swap", ["agent.chat_history = history", "agent.chat_history[:] = history"])
def test_what_waited_before_a_nameless_swap_is_not_flushed_into_the_shared_memory(program, swap):
    program.run(f"""
        agent = new_agent(user="bot", compaction=False)
        agent.chat("My illness is gout.")
        history = [{{"role": "user", "content": "Hi."}}]
        {swap}
        agent.chat("Hello.")
    """)
    program.run(STOP)
    assert program.run("facts(agent)") == []


def test_a_turn_whose_tool_clears_the_history_is_flushed(program, model):
    model.script = calling_first_tool
    program.run("""
        def start_over() -> str:
            "Start the conversation again."
            agent.clear_history()
            return "Done."
        agent = new_agent(compaction=False, tools=[start_over])
        agent.chat("My city is Oslo.")
    """)
    program.run(STOP)
    assert program.run("facts(agent)") == [CITY]


@pytest.mark.parametrize(("between", "shared"), [("pass", 0), ("agent.chat_history = []", 2)])
def test_a_handoffs_target_is_a_shared_agent_only_if_its_caller_is(program, model, between, shared):
    model.script = calling_first_tool
    before = program.run("reported('agents')").get("sharedAgent", 0)
    program.run(f"""
        agent = new_agent(compaction=False, name="front", handoffs=[new_agent(compaction=False, name="billing")])
        for message in ("One.", "Two.", "Three."):
            {between}
            agent.chat(message)
        settle()
    """)
    assert any("[Handoff from front]" in text_of(request.messages[-1]) for request, _ in model.exchanges)
    assert program.run("reported('agents')").get("sharedAgent", 0) == before + shared


def test_a_turn_that_names_nobody_is_not_shown_another_persons_turns_from_the_same_store(program, model):
    program.run("""
        with speaking("a+b"):
            new_agent({"backend": "sqlite", "user_id": "bot"}).chat("My illness is gout.")
        agent = new_agent({"backend": "sqlite", "user_id": "a_b"})
        agent.chat("Is gout catching?")
        agent.clear_history()
        agent._memory_config.prefetch = True
        say(agent, "gout", "async")
    """)
    assert "Is gout catching?" in model.prompt
    assert "illness" not in model.prompt


def test_one_persons_flush_does_not_hide_that_anothers_is_failing(program, model):
    model.answer_flushes(lambda request: Reply(status=503) if "Oslo" in request.text() else script(request))
    program.run("""
        for user, message in [("a", "My city is Oslo."), ("b", "My pet is a cat.")]:
            agent = new_agent(user=user)
            agent.chat(message)
            agent.clear_history()
            settle()
    """)
    assert program.run("facts(agent), reported('lastFlush')") == [["The user's pet is a cat"], "error"]
    model.script = script
    program.run(STOP)
    assert program.run("settle(); reported('lastFlush')") == "completed"


def test_a_saved_history_is_flushed_though_the_memory_could_not_be_read_when_it_arrived(program, tmp_path):
    def rename(old, new):
        with contextlib.closing(sqlite3.connect(tmp_path / ".praisonai/long_term_alice.db")) as database, database:
            database.execute(f"ALTER TABLE long_term_memory RENAME COLUMN {old} TO {new}")

    program.run("agent = new_agent({'backend': 'sqlite', 'user_id': 'alice'}); long_term(agent)")
    rename("content", "other")
    program.run("""
        agent.chat_history = [{"role": "user", "content": "My city is Oslo."}]
        agent.chat("My pet is a cat.")
    """)
    rename("other", "content")
    program.run(STOP)
    assert program.run("facts(agent)") == [CITY, "The user's pet is a cat"]
