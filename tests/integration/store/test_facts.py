"""Facts at their limits, memory under a hold, and memory files that are damaged or gone."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from learnpolicy.memory.files import NAMES, MemoryFile
from learnpolicy.memory.sqlite import MemoryDatabase
from learnpolicy.retention import Limits
from tests.support.program import Program
from tests.support.records import write

TELL = "flush(agent, *(f'My item{n} is {n}.' for n in numbers))"


def fact(number):
    return f"The user's item{number} is {number}"


@pytest.fixture(params=["file", "sqlite"])
def source(request, program, tmp_path):
    program.run("agent = new_agent({'backend': b, 'user_id': 'alice'}, compaction=False)", b=request.param)
    program.run("memory = agent._memory_instance")
    data = tmp_path / ".praisonai"
    return (
        MemoryFile(data / "memory/alice", "long_term")
        if request.param == "file"
        else MemoryDatabase(data / "long_term_alice.db")
    )


on_file = pytest.mark.parametrize("source", ["file"], indirect=True)


def texts(records):
    return [record["content"] for record in records]


def test_at_max_facts_the_one_least_recently_said_or_recalled_is_archived(program, under_policy, source):
    under_policy(flush={"maxFacts": 4}, recall={"maxTokens": 50})
    program.run(TELL, numbers=[0, 1, 2, 3])
    program.run("agent.chat('item0?'); flush(agent, 'Again: My item1 is 1.')")
    program.run(TELL, numbers=[4, 5])
    assert program.run("facts(agent)") == [fact(0), fact(1), fact(4), fact(5)]
    archived = list(source.archived())
    assert [(record["content"], record["reason"]) for record in archived] == [(fact(2), "cap"), (fact(3), "cap")]
    assert source.restore(archived, Limits()).outcomes == ["restored"] * 2
    assert program.run("facts(agent)") == list(map(fact, range(6)))


def test_a_job_applies_max_facts_by_the_recalls_that_were_saved(program, under_policy, source):
    under_policy(flush={}, recall={"maxTokens": 50})
    program.run(TELL, numbers=[0, 1, 2])
    program.run("memory.store_long_term('A note'); agent.chat('item0?')")
    program.run("from learnpolicy.memory.recalls import unsaved; unsaved.save()")
    assert source.prune(Limits(max_facts=2), dry_run=True).evicted == {"cap": 1}
    assert source.prune(Limits(max_facts=2)).evicted == {"cap": 1}
    assert program.run("facts(agent)") == ["A note", fact(0), fact(2)]


@on_file
@pytest.mark.parametrize("held", [False, True])
def test_at_file_memorys_own_limit_facts_are_archived_and_a_note_stays(program, under_policy, source, held):
    metadata = {"source": "pre_compaction_flush", "user_id": "alice"}
    old = [
        {"id": str(n), "content": fact(n), "metadata": metadata, "created_at": n, "importance": 0.9}
        for n in range(1100)
    ]
    write(source.path, old)
    under_policy(flush={}, legalHold=held)
    program.run("memory.add_long_term('note'); agent.chat('One.'); agent.chat('Two.')")
    live, archived = texts(source.records()), texts(source.archived())
    assert (len(live), "note" in live) == (1000, True)
    assert sorted(text for text in live + archived if "item" in text) == sorted(texts(old))
    assert archived[:101] == list(map(fact, range(101)))
    assert any("One." in text for text in archived) == held


@on_file
def test_a_flush_keeps_no_more_facts_than_file_memory_would(program, source):
    program.run("memory.config['long_term_limit'] = 3")
    program.run(TELL, numbers=[0, 1, 2, 3, 4])
    assert (texts(source.archived()), texts(source.records())) == ([fact(0), fact(1)], [fact(2), fact(3), fact(4)])


@pytest.mark.parametrize("held", [False, True])
def test_what_the_agent_deletes_is_archived_only_under_a_hold(program, under_policy, source, held):
    under_policy(legalHold=held)
    assert program.run("""
        ids = [memory.store_long_term(text) for text in ("one", "two")]
        memory.delete_long_term(ids[0]), memory.delete_long_term("nothing"), long_term(agent)
    """) == [True, False, ["two"]]
    program.run("(getattr(memory, 'clear_all', None) or memory.reset_long_term)()")
    assert list(source.records()) == []
    assert texts(source.archived()) == ["one", "two"] * held


@on_file
def test_under_a_hold_no_kind_of_file_memory_loses_anything(program, under_policy, source):
    under_policy(legalHold=True)
    program.run("""
        memory.config.update(short_term_limit=1, long_term_limit=1)
        for text in ("first", "second"):
            memory.add_short_term(text), memory.add_long_term(text), memory.add_entity(text, "thing")
            memory.add_summary(text, "turns", 1), memory.add_episodic(text, date="2020-01-01")
        memory.save_session("kept")
        memory.cleanup_episodic(), memory.delete_session("kept"), memory.clear_all()
    """)
    for name in NAMES:
        kind = MemoryFile(source.path.parent, name)
        assert (name, len(list(kind.archived())), list(kind.records())) == (name, 2, [])
    assert (source.path.parent / "sessions/kept.json").exists()


@on_file
@pytest.mark.parametrize("name", ["long_term", "short_term"])
@pytest.mark.parametrize("damage", [lambda data: data[:-5], lambda data: b"\xff" + data, lambda data: b'{"a": 1}'])
def test_a_damaged_file_is_kept(program, source, name, damage):
    program.run("agent.chat('One.')")
    path = source.path.with_stem(name)
    path.write_bytes(damaged := damage(path.read_bytes()))
    assert program.run("new_agent(compaction=False).chat('Two.')") == "Noted."
    assert [kept.read_bytes() for kept in path.parent.glob("*.corrupt")] == [damaged]
    assert len(json.loads(path.read_bytes())) == 1


@on_file
def test_a_file_saved_by_an_editor_keeps_its_items(program, source):
    program.run("memory.add_long_term('Zoë')")
    source.path.write_text(source.path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert program.run("memory.add_long_term('next'); long_term(agent)") == ["Zoë", "next"]


@on_file
def test_two_processes_lose_no_write_after_an_erasure_took_the_directory(program, source, tmp_path):
    with Program(tmp_path) as other, ThreadPoolExecutor() as pool:
        other.run("from praisonaiagents.memory.file_memory import FileMemory; memory = FileMemory(user_id='alice')")
        add = "time.sleep(max(0, at - time.time())); [memory.add_long_term(f'{name} {n}') for n in range(3)]"
        for _ in range(15):
            shutil.rmtree(source.path.parent)
            at = program.run("time.time() + 0.02")
            runs = [pool.submit(each.run, add, at=at, name=name) for name, each in (("a", program), ("b", other))]
            assert all(run.result() for run in runs)
            assert len(list(source.records())) == 6
