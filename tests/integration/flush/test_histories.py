"""Programs that handle an Agent's history themselves, and Agents whose people share a store."""

import pytest

from learnpolicy import erasures
from tests.support.model_server import Reply, script, text_of
from tests.support.prompts import recalled

CITY = "The user's city is Oslo"


@pytest.fixture(autouse=True)
def _policy(under_policy):
    under_policy(flush={"timeoutSeconds": 120})


def calling_first_tool(request):
    has_called = any(key in request.messages[-1] for key in ("tool_call_id", "call_id"))
    is_due = request.tools and not (request.is_flush or has_called)
    return Reply(calls=[(next(iter(request.tools)), {})]) if is_due else script(request)


@pytest.mark.parametrize("how", ["sync", "async", "stream"])
@pytest.mark.parametrize("llm", ["gpt-4o-mini", "openai/gpt-4o-mini"])
def test_each_named_person_has_their_own_history_on_one_agent(program, model, llm, how):
    program.run("agent = new_agent({'backend': 'sqlite', 'user_id': 'bot'}, compaction=False, llm=llm)", llm=llm)
    program.run("agent.chat_history.append({'role': 'user', 'content': 'An example.'})")
    for user, message in [("a", "One."), ("b", "Two."), ("a", "Three.")]:
        program.run("with speaking(user): say(agent, message, how)", user=user, message=message, how=how)
    shown = [set(request.text("user").split("\n")) for request, _ in model.exchanges]
    assert shown[1:] == [{"An example.", "Two."}, {"An example.", "One.", "Three."}]


def test_what_was_said_in_private_does_not_enter_a_groups_prompt(program, model):
    program.run("""
        agent = new_agent(MemoryConfig(user_id="bot", learn=True, history=True), compaction=False)
        with speaking("a", chat_id="a"):
            agent.chat("My illness is gout.")
            agent.memory.learn().capture_persona("Has gout")
        with speaking("a", chat_id="-5"):
            agent.chat("Which illness?")
    """)
    assert "gout" not in model.prompt


def test_a_history_that_the_program_assigns_before_it_names_the_person_is_theirs(program, model):
    histories = program.run("""
        agent, histories = new_agent(user="bot", compaction=False), {"a": [], "b": []}
        for user, message in [("a", "One."), ("b", "Two."), ("a", "Three.")]:
            agent.chat_history = histories[user]
            with speaking(user):
                agent.chat(message)
            histories[user] = list(agent.chat_history)
        {user: [each["content"] for each in history[::2]] for user, history in histories.items()}
    """)
    assert histories == {"a": ["One.", "Three."], "b": ["Two."]}


@pytest.mark.parametrize(
    ("between", "noted"),
    [
        ("agent.chat_history = agent.chat_history[-2:]", None),
        ("agent.chat_history = []", None),
        ("kept, agent = agent.chat_history, new_agent(); agent.chat_history = list(kept)", 2),
    ],
)
def test_a_history_that_the_program_keeps_for_itself_is_reported(program, model, between, noted):
    program.run(f"""
        agent = new_agent()
        for message in ("One.", "Two."):
            agent.chat(message)
            {between}
    """)
    assert program.run("reported('notes').get('assignedHistories')") == noted


@pytest.mark.parametrize("between", ["pass", "agent.chat_history = agent.chat_history[-20:]"])
def test_examples_that_the_program_assigns_at_the_start_carry_nobodys_words_to_another(program, model, between):
    program.run(f"""
        agent = new_agent(user="bot", compaction=False)
        agent.chat_history = [{{"role": "user", "content": "An example."}}]
        for user, message in [("a", "One."), ("b", "Two."), ("a", "Three."), ("", "Four.")]:
            with speaking(user):
                agent.chat(message)
            {between}
    """)
    shown = [request.text("user").removeprefix("An example.") for request, _ in model.exchanges]
    assert shown == ["\nOne.", "\nTwo.", "\nOne.\nThree.", "\nFour."]


@pytest.mark.parametrize("user", ["", "alice"])
def test_an_erasure_takes_their_words_out_of_a_history_that_the_program_trims(program, model, tmp_path, user):
    turn = "with speaking(user): agent.chat(message); agent.chat_history = agent.chat_history[-20:]"
    program.run("agent = new_agent({'backend': 'sqlite', 'user_id': 'bot' if user else 'alice'})", user=user)
    program.run(turn, message="My illness is gout.")
    (notices := tmp_path / ".praisonai/.learnpolicy/erasures").mkdir()
    erasures.announce(notices, "alice")
    program.run(turn, message="Hello.")
    assert model.exchanges[-1][0].text("user") == "Hello."


def test_an_entity_that_is_noted_in_a_persons_turn_is_theirs(program, model):
    program.run("""
        agent = new_agent(user="bot", compaction=False)
        with speaking("a"):
            agent._memory_instance.add_entity("Lund", "doctor", {"treats": "gout"})
    """)
    for user in "ba":
        program.run("with speaking(user): agent.chat('Hello.')", user=user)
        assert ("gout" in model.prompt) == (user == "a")


def test_past_the_bound_the_history_used_longest_ago_is_forgotten(program, model):
    program.run("""
        from unittest import mock
        agent = new_agent({"backend": "sqlite", "user_id": "bot"}, compaction=False)
        with mock.patch("learnpolicy.turns.histories.MAX_HISTORIES", 2):
            for user in "abcb":
                with speaking(user):
                    agent.chat(f"Is it {user}?")
    """)
    assert model.exchanges[-1][0].text("user") == "Is it b?\nIs it b?"
    program.run("with speaking('a'): agent.chat('Again?')")
    assert model.exchanges[-1][0].text("user") == "Again?"


@pytest.mark.parametrize("store", ["{}", "{'store_path': 'elsewhere'}", "{'backend': 'sqlite'}"])
def test_what_is_learnt_in_a_persons_turn_is_in_their_prompt_alone(program, model, tmp_path, store):
    model.script = calling_first_tool
    program.run(f"""
        from praisonaiagents import LearnConfig
        def remember() -> str:
            "Remember."
            agent.memory.learn().capture_persona("Has gout")
            return "Done."
        agent = new_agent(MemoryConfig(user_id="bot", learn=LearnConfig(**{store})), tools=[remember])
        agent.memory.learn().capture_persona("Everybody likes tea")
        with speaking("a"):
            agent.chat("Hello.")
        agent.tools = []
    """)
    for user in "ba":
        program.run("with speaking(user): agent.chat('Hello.')", user=user)
        assert ("Has gout" in model.prompt, "likes tea" in model.prompt) == (user == "a", True)
    assert (tmp_path / ".praisonai/learn/private/a/persona.json").exists() == (store == "{}")


def test_agents_that_share_a_saved_session_show_and_flush_only_their_own_persons_messages(program, model):
    program.run("""
        for user, message in [("alice", "My city is Oslo."), ("bob", "Hello.")]:
            agent = new_agent(MemoryConfig(user_id=user, history=True), compaction=False)
            agent.chat(message)
        drain()
    """)
    assert "Oslo" not in model.prompt
    assert program.run("facts(agent)") == []
    program.run("new_agent(MemoryConfig(user_id='alice', history=True), compaction=False).chat('Hello.')")
    assert "My city is Oslo." in model.exchanges[-1][0].text("user")


def test_a_session_from_before_the_policy_is_flushed_once_under_its_own_date(program, model, under_policy):
    start = "agent = new_agent(MemoryConfig(user_id='alice', session_id='s'), flush=False, compaction=False)"
    under_policy()
    program.run(f"{start}; agent.chat('My city is Oslo.')")
    program.run("agent._session_store._modify_session_locked('s', lambda s: setattr(s.messages[0], 'timestamp', 1e9))")
    under_policy(flush={})
    for _ in range(2):
        program.run("from learnpolicy.praisonai.turns import loaded; loaded._checked.clear()")
        program.run(f"{start}; agent.chat('Hello.'); drain()")
    assert sum("Oslo" in request.transcript for request in model.flushes) == 1
    assert f"- 2001-09-09: {CITY}" in model.prompt


def test_a_user_id_that_is_a_number_has_its_own_file_memory(program, model, tmp_path):
    program.run("new_agent(user=4711).chat('My city is Oslo.'); drain(); new_agent(user=4711).chat('Hello.')")
    assert recalled(model) == [CITY]
    assert [file.parent.name for file in tmp_path.rglob("long_term.json") if "Oslo" in file.read_text()] == ["4711"]


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.parametrize(("backend", "wipe"), [("file", "clear_all"), ("sqlite", "reset_all")])
def test_what_the_program_has_wiped_stays_gone(program, model, tmp_path, backend, wipe, named):
    program.run(
        """
        agent = new_agent({"backend": backend, "user_id": "bot"})
        with speaking("a" if named else ""):
            agent.chat("My city is Oslo.")
            getattr(agent._memory_instance, wipe)()
            agent.clear_history()
            drain()
            agent.chat("Which city?")
    """,
        backend=backend,
        wipe=wipe,
        named=named,
    )
    assert (model.flushes, "Oslo" in model.prompt) == ([], False)


@pytest.mark.parametrize("swap", ["agent.chat_history = history", "agent.chat_history[:] = history"])
def test_what_waited_before_a_nameless_swap_is_not_flushed_into_the_shared_memory(program, swap):
    program.run(f"""
        agent = new_agent(user="bot", compaction=False)
        agent.chat("My illness is gout.")
        history = [{{"role": "user", "content": "Hi."}}]
        {swap}
        agent.chat("Hello.")
    """)
    program.run("drain()")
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
    program.run("drain()")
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
        drain()
    """)
    assert program.run("facts(agent), reported('lastFlush')") == [["The user's pet is a cat"], "error"]
    model.script = script
    program.run("drain()")
    assert program.run("settle(); reported('lastFlush')") == "completed"
