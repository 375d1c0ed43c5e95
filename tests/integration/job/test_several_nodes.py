"""SQLite's write-ahead log needs memory that its users share, so a Job must not open such a file from another node."""

import contextlib
import sqlite3
from datetime import UTC, datetime

import pytest

from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.databases import CONVERSATION_TABLES
from tests.support.records import PERSONA, contents, numbered, write

MEMORY = """
CREATE TABLE long_term_memory (id INTEGER PRIMARY KEY, content TEXT, metadata TEXT, timestamp TEXT);
INSERT INTO long_term_memory VALUES (1, 'Hi', '{"user_id": "alice"}', '2001-01-01T00:00:00+00:00');
"""
SESSIONS = "CREATE TABLE sessions (session_id, data, agent_name, gateway_session_id, agent_id, updated_at)"
CONVERSATIONS = CONVERSATION_TABLES.partition("CREATE INDEX")[0]
FILES = {
    "long_term_alice.db": MEMORY,
    "sessions/sessions.db": SESSIONS,
    "runs/journal.db": "CREATE TABLE journal (run_id, seq, kind, payload, created_at)",
    "state/bot/dlq.sqlite": "CREATE TABLE entries (ts, platform, user_id, prompt)",
    "chroma_db_alice/chroma.sqlite3": "CREATE TABLE embedding_metadata (id)",
    "chats/all.db": CONVERSATIONS,
}
AGEING = {"max_entries": 1, "max_age_days": 30, "age_scope": "All"}


def database(file, script, mode="WAL"):
    file.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(file)) as connection:
        connection.executescript(f"PRAGMA journal_mode = {mode}; {script}")
    return file


def reasons(result):
    return {problem.reason for problem in result.problems}


@pytest.fixture
def opened(monkeypatch):
    """The files that the runs have connected to."""
    addresses, connect = [], sqlite3.connect

    def noting(address, **options):
        addresses.extend([address] if options.get("uri") else [])
        return connect(address, **options)

    monkeypatch.setattr(sqlite3, "connect", noting)
    return addresses


@pytest.fixture
def exported(task):
    def exported(**settings):
        outcome = Outcome(dry_run=True)
        list(export("alice", Orders(task("erase", dry_run=True, **settings), datetime.now(UTC)), outcome))
        return outcome.result

    return exported


@pytest.mark.parametrize("name", FILES)
def test_a_file_in_wal_mode_is_named_and_never_opened_and_the_rest_is_done(run, exported, data, opened, name):
    before = (file := database(data / name, FILES[name])).read_bytes()
    persona = write(data.parent / PERSONA, numbered(2))
    results = [run(on_several_nodes=True), run(on_several_nodes=True, **AGEING), exported(on_several_nodes=True)]
    assert contents(persona) == ["fact 1"]
    results.append(run("erase", request={"user_id": "alice"}, on_several_nodes=True))
    assert [reasons(result) for result in results] == [{"SqliteOnSeveralNodes"}] * 4
    assert not any("alice" in result.model_dump_json() for result in results)
    assert (opened, file.read_bytes(), persona.exists()) == ([], before, False)


def test_a_listed_file_in_wal_mode_is_named_and_never_opened(run, exported, tmp_path, monkeypatch, opened):
    monkeypatch.setenv("DATABASE_URL", str(database(tmp_path / "chats.db", CONVERSATIONS)))
    settings = {"databases": [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}], "on_several_nodes": True}
    results = [run(**settings), exported(**settings), run("erase", request={"user_id": "alice"}, **settings)]
    assert ([reasons(result) for result in results], opened) == ([{"SqliteOnSeveralNodes"}] * 3, [])


def test_rows_are_not_restored_into_a_file_in_wal_mode(run, data, opened):
    database(data / "long_term_alice.db", MEMORY)
    assert run(max_age_days=30).evicted == {"age": 1}
    opened.clear()
    result = run("restore", request={}, on_several_nodes=True)
    assert (reasons(result), result.restored, opened) == ({"SqliteOnSeveralNodes"}, 0, [])
    assert run("restore", request={}).restored == 1


def test_saved_sessions_wait_for_an_index_that_would_keep_their_words(run, data):
    session = {"session_id": "s", "user_id": "alice", "messages": [{"role": "user", "content": "Hi", "timestamp": 1}]}
    file = write(data / "sessions/s.json", session)
    index = database(data / "sessions/sessions_index.db", "CREATE TABLE session_fts (session_id, content)")
    assert run("erase", request={"user_id": "alice"}, on_several_nodes=True).erased == 0
    assert file.exists()
    index.rename(data / "usage.db")  # It holds no user's text, and is no concern of a run's.
    result = run("erase", request={"user_id": "alice"}, on_several_nodes=True)
    assert (result.problems, file.exists()) == ([], False)


@pytest.mark.parametrize(("mode", "on_several_nodes"), [("DELETE", True), ("WAL", False)])
def test_any_other_sqlite_file_is_pruned(run, data, mode, on_several_nodes):
    database(data / "long_term_alice.db", MEMORY, mode)
    result = run(max_age_days=30, on_several_nodes=on_several_nodes)
    assert (result.evicted, result.problems) == ({"age": 1}, [])
