"""maxAgeDays on PraisonAI's file and sqlite memory."""

import contextlib
import itertools
import json
import shutil
import sqlite3
import time

import pytest

from learnpolicy.memory.walk import find_databases, find_memory_files
from learnpolicy.retention import Limits
from tests.support.crashes import crashes
from tests.support.records import contents, write

LIMITS = Limits(max_age_days=30)
PLANT = """
    from unittest import mock
    from praisonaiagents.memory.file_memory import FileMemory

    memory = FileMemory(user_id="alice")
    for age in ("old", "new"):
        memory.add_long_term(f"{age} fact")
        memory.add_short_term(f"{age} turn")
        memory.add_entity(f"{age} name", "person")
        memory.add_summary(f"{age} summary", "turns", 1)
        memory.add_episodic(f"{age} episode")
"""
SEEN = "json.dumps([memory.export(), [item.content for item in memory.get_episodic()], memory.get_context()])"


def find_memory(data):
    return [*find_memory_files(data), *find_databases(data)]


@pytest.fixture
def data(program, tmp_path):
    """Each kind of file memory, written by PraisonAI, with one item that is 40 days old."""
    program.run(PLANT)
    for file in (tmp_path / ".praisonai/memory/alice").rglob("*.json"):
        document = json.loads(file.read_bytes())
        for item in document.values() if isinstance(document, dict) else document:
            if isinstance(item, dict) and "old " in json.dumps(item):
                item["created_at"] -= 40 * 86_400
        write(file, document)
    return tmp_path / ".praisonai"


def archived(data):
    return {source.name: list(source.archived()) for source in find_memory(data)}


def test_a_running_agent_neither_returns_nor_keeps_expired_file_memory(program, under_policy, data):
    assert program.run(SEEN).count("old ") >= 5
    under_policy(maxAgeDays=30)
    seen = program.run(SEEN)
    assert "old " not in seen
    assert all(f"new {word}" in seen for word in ("fact", "turn", "name", "summary", "episode"))
    assert {name: [each["reason"] for each in records] for name, records in archived(data).items()} == {
        name: ["age"] for name in ("entities", "episodic", "long_term", "short_term", "summaries")
    }


def test_restored_file_memory_is_read_by_praisonai_as_before(program, data):
    before = sorted(json.dumps(record) for source in find_memory(data) for record in source.records())
    for source in find_memory(data):
        assert source.prune(LIMITS).evicted == {"age": 1}
        assert source.restore(source.archived(), LIMITS).outcomes == ["too_old"]
        assert source.restore(source.archived(), Limits()).outcomes == ["restored"]
    assert sorted(json.dumps(record) for source in find_memory(data) for record in source.records()) == before
    assert "old episode" in program.run(SEEN)


def test_an_erased_memory_is_not_written_back_from_the_cache(program, data):
    shutil.rmtree(data / "memory/alice")
    assert "fact" not in program.run(SEEN)
    assert not (data / "memory/alice").exists()
    program.run("memory.add_summary('later', 'turns', 1)")
    assert [each["summary"] for each in json.loads((data / "memory/alice/summaries.json").read_bytes())] == ["later"]


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_no_write_is_lost_beside_a_prune(program, tmp_path, backend):
    program.run(
        """
        from concurrent.futures import ThreadPoolExecutor
        memory, writer = new_agent({"backend": backend, "user_id": "alice"})._memory_instance, ThreadPoolExecutor(1)
        write = lambda numbers: [memory.store_long_term(f"fact {number}") for number in numbers]
        """,
        backend=backend,
    )
    data = tmp_path / ".praisonai"

    def prune():
        return sum(sum(source.prune(Limits(max_age_days=1e-9)).evicted.values()) for source in find_memory(data))

    # In bursts, because sqlite has no queue for its lock. A writer that never pauses keeps a prune out, and on a slow
    # disk for so long that the prune gives up.
    for first in range(0, 150, 10):
        program.run("burst = writer.submit(write, range(first, first + 10))", first=first)
        evicted = prune()
        while not program.run("burst.done()") or not evicted:
            evicted += prune()
            program.run("burst.done() and burst.result()")
    found = [each["content"] for source in find_memory(data) for each in (*source.records(), *source.archived())]
    assert sorted(found) == sorted(f"fact {number}" for number in range(150))


def test_expired_sqlite_rows_are_not_returned_and_leave_no_bytes_behind(program, under_policy, tmp_path):
    program.run("""
        memory = new_agent({"backend": "sqlite", "user_id": "alice"})._memory_instance
        for age in ("old", "new"):
            memory.store_long_term(f"{age} fact", metadata={"user_id": "alice"})
    """)
    database = tmp_path / ".praisonai/long_term_alice.db"
    with contextlib.closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("UPDATE long_term_memory SET timestamp = datetime('now', '-40 days') WHERE id = 1")
    search = "sorted(hit['text'][:8] for hit in memory.search_long_term('fact'))"
    under_policy(maxAgeDays=30)
    assert program.run(search) == ["new fact"]
    assert b"old fact" not in database.read_bytes()
    (record,) = archived(database.parent)["long_term_alice"]
    assert (record["content"], record["user_id"]) == ("old fact", "alice")

    under_policy()
    (source,) = (each for each in find_memory(database.parent) if each.path == database)
    assert source.restore([record, record], Limits()).outcomes == ["restored", "present"]
    assert program.run(search) == ["new fact", "old fact"]


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_a_crash_at_any_step_of_an_eviction_leaves_each_item_in_one_place(tmp_path, backend):
    def prune(data):
        for source in find_memory(data):
            source.prune(LIMITS)

    for at in itertools.count():
        data = tmp_path / str(at)
        rows = [("a", 1), ("b", 1), ("c", time.time())]
        if backend == "file":
            write(data / "memory/alice/long_term.json", [{"content": text, "created_at": when} for text, when in rows])
        else:
            data.mkdir()
            with contextlib.closing(sqlite3.connect(data / "long_term_alice.db")) as connection, connection:
                connection.execute(
                    "CREATE TABLE long_term_memory (id INTEGER PRIMARY KEY, content, metadata, timestamp)"
                )
                connection.executemany(
                    "INSERT INTO long_term_memory VALUES (NULL, ?, '{}', datetime(?, 'unixepoch'))", rows
                )
        crashed = crashes(lambda data=data: prune(data), at)
        prune(data)
        (source,) = find_memory(data)
        assert ([each["content"] for each in source.records()], contents(source.archive)) == (["c"], ["a", "b"])
        if not crashed:
            break
    assert at > 8
