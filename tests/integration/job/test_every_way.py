"""Every way of storing at once, and what a running agent does about sessions and erasures."""

import json
import os
import time

import pytest

from learnpolicy.layout import user_key
from learnpolicy_operator.cli.pages import export
from tests.support.environments import environment
from tests.support.pages import Page
from tests.support.program import Program
from tests.support.records import days_on
from tests.support.storing import holding, load_writers, looking_things_up

ANN, BOB = "telegram:470011", "telegram:520022"
REACHED = """
    learn_stores file_memory sqlite_memory one_session_each one_session_for_all sessions_in_sqlite indexed_sessions
    durable_runs tool_outputs generated_id agents_own_id default_bot conversations_in_sqlite
"""


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("program"), python=environment("learn-backends")) as program:
        load_writers(program)
        yield program


def history(program, session):
    source = "from praisonaiagents.session import get_default_session_store as store; store().get_chat_history(session)"
    return [message["content"] for message in program.run(source, session=session) if message["role"] == "user"]


def places_of(working_directory, text):
    names = (name.removeprefix(".praisonai/") for name in holding(working_directory, text))
    return {name.split("/")[0].removesuffix("-wal") for name in names}


def backdate(file, days):
    session = json.loads(file.read_bytes())
    for message in session["messages"]:
        message["timestamp"] -= days * 86400
    file.write_text(json.dumps(session))


def test_the_marker_is_gone_or_the_result_names_where_it_is(program, model, erase, data, tmp_path, capsysbinary):
    model.script, said = looking_things_up, {ANN: "zebrafinch", BOB: "wolverine"}
    for writer in REACHED.split():
        program.run(f"{writer}(said)", said=said)
    # Chroma has an environment of its own, since installing it changes PraisonAI's default backend.
    with Program(tmp_path, python=environment("backends"), env={"OPENAI_BASE_URL": model.url}) as with_chroma:
        load_writers(with_chroma)
        with_chroma.run("chroma_memory(said); knowledge(said)", said=said)
    assert {"chats.db", "chroma_db_telegram_470011", "knowledge.db"} <= places_of(tmp_path, "zebrafinch")
    his = holding(data, "wolverine")
    assert [what.split(",")[0] for what in erase(ANN).out_of_reach] == ["knowledge.db"]
    assert places_of(tmp_path, "zebrafinch") == {"knowledge.db"}
    assert {name.removesuffix("-wal") for name in his} <= set(holding(data, "wolverine"))

    program.run("beyond_reach(text)", text="zebrafinch")
    named = " ".join(gaps := erase(ANN, "two").out_of_reach)
    left = places_of(tmp_path, "zebrafinch")
    assert left >= {"knowledge.db", "runs", "storage"}
    assert [name for name in left if name not in named] == []
    assert "470011" not in named
    export.write([], [("", what) for what in gaps], ["her"], None)
    page = Page(capsysbinary.readouterr().out.decode())
    assert (page.headings[0], page.internals, "knowledge.db" in page.words) == ("This copy is incomplete", [], False)


def test_what_was_said_with_nobody_named_is_left_and_named_with_the_day_it_ages_out(program, erase, data):
    program.run("""
        nameless = agent(learn=True, execution=ExecutionConfig(durable=True))
        nameless.chat("zebrafinch"), nameless._memory_instance.learn.capture_persona("zebrafinch")
        agent(MemoryConfig(history=True)).chat("zebrafinch")
    """)
    before = holding(data, "zebrafinch")
    named = erase("ann").out_of_reach
    kinds = ["Learnt entries", "Items of file memory", "Saved sessions", "Runs in the journal", "Rows of sqlite memory"]
    assert [each.split(" that name no user")[0] for each in named] == kinds
    assert all("set maxAgeDays" in each for each in named)
    assert {name.removesuffix("-wal") for name in before} <= set(holding(data, "zebrafinch"))
    limits = {"max_age_days": 10, "age_scope": "All", "purge_after_days": 5, "now": days_on(20)}
    assert all(f"age out by {days_on(26):%Y-%m-%d}" in each for each in erase("ann", "two", **limits).out_of_reach)


def test_erasing_an_agents_own_id_leaves_what_the_people_it_served_have_said(program, erase, data):
    program.run("agents_own_id(said)", said={"web:ann": "zebrafinch"})
    program.run("agent(MemoryConfig(user_id='support'))._memory_instance.add_long_term('a note')")
    assert "name no user" in erase("web:bob").out_of_reach[0]
    assert "tied to other ids" in erase("support", "two").out_of_reach[0]
    assert (holding(data, "a note"), bool(holding(data, "zebrafinch"))) == ([], True)
    assert erase("web:ann", "three").out_of_reach == holding(data, "zebrafinch") == []


def test_a_bots_old_turns_keep_their_age_are_not_loaded_and_are_archived(program, under_policy, model, run, data):
    program.run("talk = new_bot(); talk(ann, 'zebrafinch')", ann=ANN)
    backdate(file := data / "sessions/bot_telegram_470011.json", days=9)
    under_policy(maxAgeDays=5, ageScope="Memory")
    program.run("talk(ann, 'second')")
    assert history(program, file.stem) == ["zebrafinch", "second"]
    assert run("prune", max_age_days=5, age_scope="Memory").evicted == {}
    assert "Saved sessions are not covered" in " ".join(run("prune", max_age_days=5, age_scope="Memory").out_of_reach)

    under_policy(maxAgeDays=5)
    program.run("talk(ann, 'third')")
    assert history(program, file.stem) == ["second", "third"]
    assert "zebrafinch" in file.read_text()
    assert run("prune", max_age_days=5).evicted == {"age": 2}
    assert "zebrafinch" not in file.read_text()
    assert history(program, file.stem) == ["second", "third"]


def test_a_running_bot_does_not_save_an_erased_conversation_again(program, erase, data):
    program.run("talk = new_bot(); talk(ann, 'zebrafinch')", ann=ANN)
    assert erase(ANN).out_of_reach == holding(data, "470011") == []
    program.run("talk(ann, 'Hello again.')")
    assert (holding(data, "zebrafinch"), history(program, "bot_telegram_470011")) == ([], ["Hello again."])


def test_a_copy_of_a_loaded_history_keeps_its_times_and_its_owners(program, erase, data):
    program.run("agent(MemoryConfig(user_id='ann', history=True, session_id='s')).chat('zebrafinch')")
    backdate(data / "sessions/s.json", days=9)
    program.run("agent(MemoryConfig(user_id='bob', history=True, session_id='s', auto_save='copy')).start('wolverine')")
    first = json.loads((data / "sessions/copy.json").read_bytes())["messages"][0]
    assert (first["content"], first["metadata"]["learnpolicy_owner"]) == ("zebrafinch", user_key("ann"))
    assert first["timestamp"] < time.time() - 86400
    assert erase("ann").out_of_reach == []
    assert history(program, "copy") == history(program, "s") == ["wolverine"]


def test_under_a_hold_an_agent_destroys_no_session_and_no_tool_output(program, under_policy, model, data):
    model.script = looking_things_up
    program.run("one_session_each(said); tool_outputs(said)", said={"ann": "zebrafinch"})
    (output,) = data.glob("cache/tool_outputs/*/*.txt")
    os.utime(output, (1, 1)), os.utime(output.parent, (1, 1))
    under_policy(legalHold=True)
    assert history(program, "s0") == ["zebrafinch"]
    program.run("store().delete_session('s0'); tool_outputs({'bob': 'wolverine'})")
    assert history(program, "s0") == []
    assert output.exists() and "zebrafinch" in (data / "sessions/s0.json").read_text()


def test_an_emptied_database_goes_once_no_process_has_it_open(program, erase, run, data):
    program.run("own = agent(MemoryConfig(user_id='alice', backend='sqlite')); own.chat('zebrafinch')")
    assert erase("alice").out_of_reach == holding(data, "zebrafinch") == []
    run("prune")
    assert (data / "long_term_alice.db").exists()
    program.run("own._memory_instance.memory_adapter.close_connections()")
    run("prune")
    assert holding(data, "alice") == []


def test_an_open_chroma_directory_loses_its_text_at_once_and_goes_after_a_restart(model, erase, data, tmp_path):
    with Program(tmp_path, python=environment("backends"), env={"OPENAI_BASE_URL": model.url}) as running:
        load_writers(running)
        running.run("own = agent(MemoryConfig(user_id='alice', backend='chroma')); memory = own._memory_instance")
        running.run("memory.store_long_term('zebrafinch')")
        assert "open in a running agent" in erase("alice").out_of_reach[0]
        assert holding(data, "zebrafinch") == []
        hits = running.run("memory.store_long_term('later'); memory.memory_adapter.search_long_term('zebrafinch')")
        assert [hit["text"] for hit in hits] == ["later"]
    assert erase("alice", "two").out_of_reach == holding(data, "alice") == []
