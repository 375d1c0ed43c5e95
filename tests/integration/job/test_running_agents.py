"""What an erased person said leaves a running agent's RAM, under a policy with no flush and no identity too."""

import json

import pytest

from learnpolicy import owners
from learnpolicy.layout import user_key
from tests.support.environments import environment
from tests.support.model_server import Reply, script
from tests.support.program import Program
from tests.support.storing import holding, load_writers

ANN, BOB, SECRET = "telegram:470011", "telegram:520022", "zebrafinch"
OWN = "own = agent(MemoryConfig(user_id=ann, {})); talk = lambda who, text: own.start(text)"
SHARED = "own = agent({}); talk = lambda who, text: as_speaker(who, lambda: own.start(text))"
SETUPS = {
    "plain": OWN.format(""),
    "sqlite": OWN.format("backend='sqlite'"),
    "history": OWN.format("history=True"),
    "session": OWN.format("history=True, session_id='s', auto_save='copy'"),
    "auto_save": OWN.format("auto_save='copy'"),
    "db": "from praisonai.db.adapter import PraisonAIDB; os.makedirs('.praisonai', exist_ok=True); "
    + OWN.format("db=PraisonAIDB(database_url='.praisonai/chats.db')"),
    "async": "own = agent(MemoryConfig(user_id=ann)); talk = lambda who, text: say(own, text, 'async')",
    "no_memory": SHARED.format(""),
    "one_for_all": SHARED.format("MemoryConfig(user_id='support', history=True, auto_save='copy')"),
    "bot": "talk = new_bot()",
    "bot_with_no_store": "talk = new_bot(saves=False)",
}
POLICIES = {"limits": {"maxEntries": 100}, "flush": {"flush": {"enabled": True}}}


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("program"), python=environment("learn-backends")) as program:
        load_writers(program)
        yield program


@pytest.fixture
def talk(program, data, under_policy, model, setup, policy):
    def repeating(request):
        return Reply(text=f"It is {SECRET}.") if "?" in request.text() and SECRET in request.text() else script(request)

    model.script = repeating
    under_policy(**POLICIES[policy])
    program.run(SETUPS[setup], ann=ANN)
    return lambda who, text: program.run("talk(who, text); settle()", who=who, text=text)


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("setup", SETUPS)
def test_what_she_said_is_not_shown_or_saved_again_and_what_she_says_later_is(talk, model, erase, data):
    talk(ANN, f"The word is {SECRET}.")
    erase(ANN)
    talk(ANN, "Which word was it? Now it is wolverine.")
    assert (SECRET in model.prompt, holding(data, SECRET)) == (False, [])
    talk(ANN, "Thank you.")
    assert "wolverine" in model.prompt


@pytest.mark.parametrize("policy", POLICIES)
@pytest.mark.parametrize("setup", ["plain", "session", "db", "bot", "bot_with_no_store"])
def test_a_turn_that_is_under_way_saves_nothing_from_before_it(talk, model, erase, data):
    def erasing(request):
        model.script = script
        erase(ANN)
        return script(request)

    talk(ANN, f"The word is {SECRET}.")
    model.script = erasing
    talk(ANN, "Hello.")
    assert holding(data, SECRET) == []
    talk(ANN, "Hello again.")
    assert (SECRET in model.prompt, holding(data, SECRET)) == (False, [])


@pytest.mark.parametrize("policy", ["limits"])
@pytest.mark.parametrize("setup", ["no_memory", "one_for_all", "bot"])
def test_others_keep_their_turns_and_are_not_shown_hers(talk, model, erase, data):
    talk(BOB, "Hello."), talk(BOB, "Mine is wolverine.")
    talk(ANN, "Hello."), talk(ANN, f"The word is {SECRET}.")
    erase(ANN)
    talk(BOB, "Thank you.")
    assert ("wolverine" in model.prompt, SECRET in model.prompt, holding(data, SECRET)) == (True, False, [])


def test_another_persons_agent_drops_what_it_loaded_from_a_session_that_they_share(program, under_policy, model, erase):
    under_policy(maxEntries=100)
    program.run("one_session_for_all({'ann': word})", word=SECRET)
    program.run("his = agent(MemoryConfig(user_id='bob', history=True)); his.chat('wolverine')")
    assert SECRET in model.prompt
    erase("ann")
    program.run("his.chat('Hello.')")
    assert ("wolverine" in model.prompt, SECRET in model.prompt) == (True, False)


def test_a_groups_history_that_the_program_keeps_loses_only_her_turns(program, under_policy, model, erase, data):
    under_policy(maxEntries=100)
    program.run("""
        own, kept = agent(), []
        def talk(user, text):
            global kept
            with speaking(user, chat_id="group"):
                own.chat_history = kept
                own.chat(text)
                kept, own.chat_history = own.chat_history, []
        talk("bob", "wolverine"), talk("bob", "Hello."), talk("ann", "zebrafinch")
    """)
    erase("ann")
    program.run("talk('ann', 'I am back.')")
    assert ("wolverine" in model.prompt, SECRET in model.prompt) == (True, False)


@pytest.mark.parametrize("policy", POLICIES)
def test_turns_that_auto_save_repeats_after_a_restart_keep_their_time_and_owner(program, under_policy, data, policy):
    """PraisonAI appends the history that it has loaded to the session that it came from."""
    under_policy(**POLICIES[policy])
    setup = SHARED.format("MemoryConfig(user_id='support', history=True, auto_save='desk')")
    program.run(setup + "; talk(ann, 'Hello.'); talk(ann, word); talk(bob, 'Hi.')", ann=ANN, bob=BOB, word=SECRET)
    program.run(setup + "; talk(bob, 'Me again.'); talk(ann, 'And me.')", ann=ANN, bob=BOB)
    messages = json.loads((data / "sessions/desk.json").read_bytes())["messages"]
    copies = [(each["timestamp"], owners.key_in(each["metadata"])) for each in messages if each["content"] == SECRET]
    assert set(copies) == {(copies[0][0], user_key(ANN))}
