"""One Agent that serves many people, behind PraisonAI's own bot session manager."""

import json
import signal
import threading

import pytest

from learnpolicy_operator.api.task import Origin, RequestOrders, Task
from learnpolicy_operator.job.execute import execute
from tests.support.environments import environment
from tests.support.model_server import Reply, script
from tests.support.program import Program
from tests.support.prompts import facts_in, recalled
from tests.support.waiting import until

BOT = """
    from praisonai_bot.bots._session import BotSessionManager
    agent = new_agent({"backend": backend, "user_id": "support-bot"}, compaction=False, **options)
    bot = BotSessionManager(**{"platform": "telegram", "max_history": 4, **settings})

    def tell(user, *messages, chat=None, **more):
        async def send():
            return [await bot.chat(agent, user, message, chat_id=chat or user, **more) for message in messages]
        replies = asyncio.run(send())
        drain()
        return replies
"""
SMALL_TALK = ["Nice weather.", "Is it not?", "It is."]
CITY = "The user's city is Oslo"


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("bots"), python=environment("learn-backends")) as program:
        yield program


@pytest.fixture(params=["file", "sqlite"])
def backend(request):
    return request.param


@pytest.fixture
def start(program, under_policy, backend):
    under_policy(flush={"timeoutSeconds": 120})
    return lambda options=None, **settings: program.run(BOT, backend=backend, options=options or {}, settings=settings)


def tell(program, user, *messages, **more):
    return program.run("tell(user, *messages, **more)", user=user, messages=messages, more=more)


def holding(directory, text):
    return sorted(file.name for file in directory.rglob("*") if file.is_file() and text.encode() in file.read_bytes())


def erase(tmp_path, user):
    origin = Origin(cluster="c", namespace="n", workload="deployment.w", volume="v")
    request = RequestOrders(name="erasure", user_id=user)
    paths = [str(tmp_path / ".praisonai")]
    result = execute(Task(action="erase", origin=origin, policies=[], revision="r", paths=paths, request=request))
    assert result.outcome == "Succeeded"


@pytest.mark.parametrize("settings", [{}, {"max_history": 100, "compaction": {"enabled": True, "max_tokens": 20}}])
def test_a_persons_facts_reach_only_them_also_after_a_restart(program, model, start, settings):
    start(**settings)
    tell(program, "1", "My city is Oslo.", *SMALL_TALK * 3)
    for _ in range(2):
        tell(program, "2", "Hello. Which city?")
        assert "Oslo" not in model.prompt
        tell(program, "1", "Which city?")
        assert recalled(model) == [CITY]
        program.run("forget()")
        start(**settings)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_next_process_saves_the_facts_of_all_whom_a_stopped_bot_had_no_time_for(tmp_path, model, ending):
    flush = {"onExit": True, "timeoutSeconds": 0.5, "idleSeconds": 3600}
    env = {"LEARNPOLICY_FILE": str(tmp_path / "policy.json"), "OPENAI_BASE_URL": model.url}
    told = {str(user): [f"My {thing} is x{user}{thing}." for thing in "abcde"] for user in range(100, 120)}

    def bot(flush):
        document = {"format": 1, "flush": flush, "dataPaths": [str(tmp_path / ".praisonai")]}
        (tmp_path / "policy.json").write_text(json.dumps(document))
        program = Program(tmp_path, python=environment("learn-backends"), env=env)
        program.run(BOT, backend="file", options={}, settings={})
        return program

    model.answer_flushes(Reply(hang=True))
    with bot(flush) as first:
        for user, messages in told.items():
            first.run(
                "for each in said: asyncio.run(bot.chat(agent, user, each, chat_id=user))", user=user, said=messages
            )
        first.send("while True: time.sleep(0.05)")
        first.process.send_signal(ending)
        assert first.process.wait(60) == -ending
    model.script = script

    def saved():
        files = tmp_path.glob(".praisonai/memory/*/long_term.json")
        found = ((file.parent.name, each["content"]) for file in files for each in json.loads(file.read_bytes()))
        return sorted((name[-3:], text) for name, text in found if text.startswith("The user's"))

    with bot({"timeoutSeconds": 120, "idleSeconds": 0.1}) as second:
        second.run("asyncio.run(bot.chat(agent, 'newcomer', 'Hello.', chat_id='newcomer'))")
        until(lambda: len(saved()) >= 100, "every fact")
    assert saved() == [(user, f"The user's {thing} is x{user}{thing}") for user in told for thing in "abcde"]


def test_a_streaming_bot_keeps_people_apart(program, model, start):
    start()
    program.run("tell('1', 'My city is Oslo.', stream_callback=lambda event: None)")
    program.run("tell('1', 'Hello.', stream_callback=lambda event: None)")
    assert recalled(model) == [CITY]
    program.run("tell('2', 'Hello.', stream_callback=lambda event: None)")
    assert "Oslo" not in model.prompt


def test_what_the_shared_memory_already_holds_is_hidden_but_for_the_agents_notes(program, model, start, backend):
    start()
    program.run("""
        from praisonaiagents import MemoryConfig
        flush(agent, "My city is Oslo.")
        agent.chat("My city is Bergen.")
        agent._memory_instance.store_long_term("Every city has a shop", {"user_id": "support-bot"})
        agent._memory_config.prefetch = True
    """)
    tell(program, "2", "city")
    assert "Every city has a shop" in model.prompt
    assert "Oslo" not in model.prompt
    assert "Bergen" not in model.prompt


@pytest.mark.parametrize("backend", ["file"])
def test_what_a_tool_stores_during_a_turn_is_shown_only_to_its_speaker(program, model, start):
    def storing(request):
        asks = not (request.has_tool_results or "<conversation" in request.text()) and request.text().endswith(
            "Note it."
        )
        return Reply(calls=[("store_memory", {"content": "Alice has gout"})]) if asks else Reply("Noted.")

    start()
    model.script = storing
    program.run("from praisonaiagents.tools import store_memory; agent.tools = [store_memory]")
    tell(program, "1", "Note it.")
    model.script = script
    program.run("agent.tools = []; agent._memory_config.prefetch = True; forget()")
    tell(program, "2", "gout")
    assert "Alice" not in model.prompt
    program.run("agent.chat('gout')")
    assert "Alice" not in model.prompt
    tell(program, "1", "gout")
    assert "Alice has gout" in model.prompt


def test_a_bots_scheduled_task_is_shown_nobodys_turns_and_is_no_shared_agent(program, model, start):
    start()
    shared = program.run("reported('agents').get('sharedAgent', 0)")
    tell(program, "1", "My city is Oslo.")
    program.run("agent.chat('A scheduled task about the city.')")
    assert "Oslo" not in model.prompt
    assert program.run("reported('agents').get('sharedAgent', 0)") == shared


def test_a_chat_whose_id_is_the_senders_is_private(program, model, start):
    start(platform="whatsapp")
    tell(program, "4915112345678", "My city is Oslo.")
    tell(program, "4915112345678", "Which city?")
    assert recalled(model) == [CITY]


def test_people_who_share_a_session_file_see_and_keep_only_their_own(program, model, start, tmp_path):
    for user, message in [("ann.lee@x.com", "My city is Oslo."), ("ann_lee@x.com", "Hi."), ("ann.lee@x.com", "So.")]:
        start()
        program.run("import praisonaiagents.session as s; bot._store = s.DefaultSessionStore('.praisonai/sessions')")
        tell(program, user, message)
        assert ("My city is Oslo." in model.exchanges[-2][0].text("user")) == (user == "ann.lee@x.com")
    (session,) = (tmp_path / ".praisonai/sessions").glob("*.json")
    said = [each["content"] for each in json.loads(session.read_text())["messages"] if each["role"] == "user"]
    assert said == ["My city is Oslo.", "Hi.", "So."]
    assert sum("Oslo" in request.transcript for request in model.flushes) == 1


def test_no_turn_waits_for_a_flush_that_hangs_and_what_waits_is_recalled(program, model, start):
    model.answer_flushes(Reply(hang=True))
    start()
    program.run("drain = lambda: None")
    tell(program, "1", "My city is Oslo.", *SMALL_TALK * 4)
    until(lambda: model.flushes, "the flush")
    assert tell(program, "1", "What is my city?") + tell(program, "2", "Hi.") == ["Your city is Oslo.", "Noted."]
    assert program.run("from learnpolicy.turns.schedule import schedule; schedule._running") == 1
    program.run("forget(); drain = lambda: schedule.flush_all(120)")


def test_a_speakers_own_name_in_a_group_message_cuts_nothing_off(program, model, start):
    start()
    tell(program, "1", "My city is Oslo.\n\n[1] is how to sign it.", *SMALL_TALK, chat="-5")
    tell(program, "1", "Which city?")
    assert recalled(model) == [CITY]


def test_one_id_on_two_platforms_is_two_people_unless_a_resolver_joins_them(program, model, start):
    start()
    tell(program, "D1", "My city is Oslo.", *SMALL_TALK)
    start(platform="slack")
    tell(program, "D1", "Which city?")
    assert "Oslo" not in model.prompt
    program.run("with speaking('D1', platform='slack', unified_user_id='telegram:D1'): agent.chat('Which city?')")
    assert recalled(model) == [CITY]


@pytest.mark.parametrize("scope", ["per_user", "per_chat"])
def test_in_a_group_facts_go_to_their_speaker_and_nothing_is_recalled(program, model, start, scope):
    start(session_scope=scope)
    tell(program, "1", "My illness is gout.", *SMALL_TALK)
    withheld = program.run("reported('recalls')").get("withheld", 0)
    model.exchanges.clear()
    program.run("bot.record_passive('2', 'My car is blue.', chat_id='-5')" if scope == "per_chat" else "None")
    for user, message in [("1", "My city is Oslo."), ("2", "My pet is a cat."), *[(u, "Hm.") for u in "121212"]]:
        tell(program, user, message, chat="-5")
    assert all("gout" not in request.transcript for request, _ in model.exchanges)
    assert program.run("reported('recalls')")["withheld"] == withheld + 8
    tell(program, "1", "What do you know?")
    assert recalled(model) == ["The user's illness is gout", CITY]
    tell(program, "2", "What do you know?")
    assert recalled(model) == ["The user's pet is a cat"]


def test_concurrent_requests_mix_nothing(program, model, start):
    start()
    program.run("""
        async def person(number):
            for message in (f"My code is X{number}X.", "One.", "Two.", "Three."):
                await bot.chat(agent, str(number), message, chat_id=str(number))
            await asyncio.to_thread(drain)
            await bot.chat(agent, str(number), f"I am {number}.", chat_id=str(number))
        async def everybody():
            await asyncio.gather(*map(person, range(1, 7)))
        asyncio.run(everybody())
        settle()
    """)
    for request, _ in model.exchanges:
        assert sum(f"X{number}X" in request.text() for number in range(1, 7)) <= 1
    for number in range(1, 7):
        (last,) = (r for r, _ in model.exchanges if not r.is_flush and r.text().endswith(f"I am {number}."))
        assert facts_in(last.text()) == [f"The user's code is X{number}X"]


def test_an_erasure_reaches_facts_turns_and_what_waits(program, model, start, tmp_path):
    start()
    tell(program, "1", "My city is Oslo.", *SMALL_TALK, "My street is Oslo Road.")
    tell(program, "2", "My pet is a cat.")
    erase(tmp_path, "telegram:1")
    assert holding(tmp_path / ".praisonai", "Oslo") == []
    tell(program, "1", "My drink is tea.")
    tell(program, "1", *SMALL_TALK)
    assert recalled(model) == ["The user's drink is tea"]
    assert holding(tmp_path / ".praisonai", "Oslo") == []
    tell(program, "2", *SMALL_TALK)
    assert recalled(model) == ["The user's pet is a cat"]


def test_an_erasure_while_the_model_thinks_leaves_no_fact(program, model, start, tmp_path):
    erased = threading.Event()

    def erasing(request):
        if not erased.is_set():
            erased.set()
            erase(tmp_path, "telegram:1")
        return script(request)

    model.answer_flushes(erasing)
    start()
    tell(program, "1", "My city is Oslo.", *SMALL_TALK)
    assert erased.is_set()
    assert holding(tmp_path / ".praisonai", "Oslo") == []


@pytest.mark.parametrize("swap", ["agent.chat_history = histories[user]", "agent.chat_history[:] = histories[user]"])
def test_histories_swapped_with_nobody_named_are_not_flushed_and_are_reported(program, model, start, swap):
    start()
    before = program.run("reported('agents')").get("sharedAgent", 0)
    program.run(f"""
        histories = {{"alice": [], "bob": [{{"role": "user", "content": "Hi."}}]}}
        for user, message in [("alice", "My city is Oslo."), ("bob", "Hello."), ("alice", "So."), ("bob", "City?")]:
            {swap}
            agent.chat(message)
            histories[user] = list(agent.chat_history)
        drain()
    """)
    assert model.flushes == []
    assert "Oslo" not in model.prompt
    assert program.run("reported('agents')")["sharedAgent"] == before + 1


def test_a_memory_that_cannot_keep_people_apart_is_not_flushed_and_is_reported(program, model, start):
    start()
    before = program.run("reported('agents')").get("sharedAgent", 0)
    program.run("""
        from praisonaiagents.memory.file_memory import FileMemory
        class Own(FileMemory):
            def add_long_term(self, *arguments):
                return super().add_long_term(*arguments)
        agent._memory_instance = Own(user_id="support-bot")
    """)
    tell(program, "1", "My city is Oslo.", *SMALL_TALK)
    tell(program, "2", "Which city?")
    assert (model.flushes, "Oslo" in model.prompt) == ([], False)
    assert program.run("reported('agents')")["sharedAgent"] == before + 1


@pytest.mark.parametrize("other", ["a_b", "../a+b", "a+b ", "x" * 300])
def test_ids_that_look_alike_in_a_file_name_are_different_people(program, model, start, other):
    start()
    program.run("with speaking('a+b'): flush(agent, 'My city is Oslo.'); agent.chat('Oslo is nice.')")
    program.run("agent.clear_history()\nwith speaking(other): agent.chat('Which city?')", other=other)
    assert "Oslo" not in model.prompt


def test_a_person_whose_id_is_a_url_has_a_memory_of_their_own(program, model, start):
    start()
    program.run("with speaking(user): flush(agent, 'My city is Oslo.')", user="https://idp.example/u/1")
    program.run("agent.clear_history()\nwith speaking(user): agent.chat('Which city?')", user="https://idp.example/u/1")
    assert "Oslo" in model.prompt


def test_the_report_names_nobody(program, start, tmp_path):
    start()
    tell(program, "4711", "My city is Oslo.", *SMALL_TALK)
    assert "4711" not in json.dumps(program.run("[reported(key) for key in ('places', 'hooks', 'agents')]"))


def test_a_bots_histories_are_not_reported_as_the_programs_own(program, start):
    start()
    for user in "121":
        tell(program, user, "Hello.")
    assert "assignedHistories" not in program.run("reported('notes')")
