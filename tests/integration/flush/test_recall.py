"""What a real agent's prompt holds of the saved facts."""

import contextlib
import os
import sqlite3

import pytest

from tests.support.model_server import Reply
from tests.support.prompts import recalled

CITY = "The user's city is Oslo"
MANY = [f"The user keeps parcel {number} on shelf {number % 7}" for number in range(300)]


@pytest.fixture(params=["file", "sqlite"])
def backend(request, program, under_policy):
    under_policy(flush={})
    program.run(
        "again = lambda **more: new_agent({'backend': backend, 'user_id': 'alice'}, **more)", backend=request.param
    )
    program.run("agent = again(compaction=False)")
    return request.param


def store(program, model, *facts):
    model.answer_flushes(
        Reply(calls=[("store_memory", {"facts": [{"text": each, "quote": "Message"} for each in facts]})])
    )
    assert program.run("flush(agent, f'Message {time.time()}')")["completed"]


@pytest.mark.parametrize("how", ["sync", "async", "stream"])
@pytest.mark.parametrize("llm", ["gpt-4o-mini", "openai/gpt-4o-mini"])
def test_if_all_facts_fit_all_go_once_and_in_the_order_said(program, model, backend, llm, how):
    facts = ["Marit lives in Bodo", *MANY[:12], "Marit lives in Alta"]
    store(program, model, *facts[:10])
    store(program, model, *facts[10:])
    program.run("say(again(compaction=False, llm=llm), 'Hello.', how)", llm=llm, how=how)
    assert recalled(model) == facts
    assert model.prompt.count("Marit lives in") == 2
    assert model.prompt.count("## Recalled memories") == 1


@pytest.mark.parametrize("tokens", [500, 80])
def test_among_hundreds_the_right_fact_is_recalled_within_the_budget(program, model, backend, under_policy, tokens):
    store(program, model, *MANY[:100], "Marit is allergic to penicillin", *MANY[100:])
    under_policy(flush={}, recall={"enabled": False})
    program.run("again(compaction=False).chat('Any allergies?')")
    assert "## Recalled memories" not in model.prompt
    under_policy(flush={}, recall={"maxTokens": tokens})
    program.run("again(compaction=False).chat('Any allergies?')")
    assert "Marit is allergic to penicillin" in recalled(model)
    section = model.prompt[model.prompt.index("## Recalled") :].partition("Any allergies?")[0]
    assert tokens / 2 < len(section) / 4 * 1.3
    assert len(section) / 4 <= tokens


def test_recall_is_off_where_only_the_code_turns_the_flush_on(program, model, backend, under_policy):
    under_policy(maxEntries=5)
    store(program, model, CITY)
    program.run("agent.chat('Which city?')")
    assert recalled(model) == []
    under_policy(recall={"enabled": True})
    program.run("again(flush=False, compaction=False).chat('Which city?')")
    assert recalled(model) == [CITY]


def test_recall_does_not_push_the_question_out_of_a_small_window(program, model, backend):
    store(program, model, *MANY)
    program.run("again().chat('Where is parcel 7? ' + FILLER)")
    assert MANY[7] in recalled(model)
    assert "Where is parcel 7?" in model.prompt


def test_the_agents_own_prefetch_results_stay(program, model, backend):
    store(program, model, CITY)
    program.run("""
        agent._memory_instance.store_long_term("The city office shuts at five", {"user_id": "alice"})
        agent._memory_config.prefetch = True
        agent.chat("city")
    """)
    assert "- The city office shuts at five" in model.prompt
    assert model.prompt.count(CITY) == 1


def test_a_fact_that_was_deleted_or_has_expired_is_gone_from_the_next_prompt(program, model, backend, under_policy):
    store(program, model, CITY, "The user's pet is a cat")
    program.run("agent.chat('Hello.')")
    program.run("memory = agent._memory_instance; hit = memory.search_long_term('Oslo')[0]")
    program.run("memory.delete_long_term(hit.get('item', hit)['id']); agent.chat('Hello.')")
    assert recalled(model) == ["The user's pet is a cat"]
    under_policy(flush={}, maxAgeDays=1e-9)
    program.run("agent.chat('Hello.')")
    assert "cat" not in model.prompt


@pytest.mark.parametrize("backend", ["file"], indirect=True)
def test_an_edit_that_leaves_the_files_size_and_time_reaches_the_next_prompt(program, model, backend, tmp_path):
    store(program, model, CITY)
    program.run("agent.chat('Hello.')")
    (file,) = tmp_path.rglob("long_term.json")
    before = file.stat()
    file.write_bytes(file.read_bytes().replace(b"Oslo", b"Alta"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    program.run("agent.chat('Hello.')")
    assert recalled(model) == [CITY.replace("Oslo", "Alta")]


@pytest.mark.parametrize("backend", ["sqlite"], indirect=True)
def test_when_recall_fails_the_turn_goes_on_and_that_is_counted(program, model, backend, tmp_path):
    store(program, model, CITY)
    before = program.run("reported('recalls')").get("failed", 0)
    with contextlib.closing(sqlite3.connect(tmp_path / ".praisonai/long_term_alice.db")) as database, database:
        database.execute("ALTER TABLE long_term_memory RENAME COLUMN content TO other")
    assert program.run("agent.chat('Hello.')") == "Noted."
    assert program.run("reported('recalls')")["failed"] == before + 1


def test_a_memory_of_the_programs_own_is_recalled_from_and_cannot_hold_up_a_turn(program, model, under_policy):
    under_policy(flush={})
    program.run("""
        import threading
        class Own(list):
            hang = threading.Event()
            def __bool__(self):
                return True
            def store_long_term(self, text, metadata=None):
                self.append({"text": text, "metadata": metadata})
            def search_long_term(self, query, limit=5):
                self.hang.wait()
                return self[:limit]
        agent = new_agent(compaction=False)
        agent._memory_instance = Own()
        Own.hang.set()
        flush(agent, "My city is Oslo.")
        agent.chat("Hello.")
    """)
    assert recalled(model) == [CITY]
    assert (
        program.run("""
        from unittest import mock
        Own.hang.clear()
        with mock.patch("learnpolicy.praisonai.turns.recalling.DEADLINE", 0.05):
            reply = agent.chat("Hello.")
        Own.hang.set()
        reply
    """)
        == "Noted."
    )
    assert recalled(model) == []
