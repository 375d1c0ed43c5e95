"""A user id in the name of a directory is neither published nor left behind, and Chroma's directories hide nothing."""

import contextlib
import itertools
import os
import shutil
import sqlite3

import pytest

from tests.support.crashes import crashes
from tests.support.environments import environment
from tests.support.program import Program
from tests.support.records import days_on
from tests.support.storing import holding, load_writers

SAVE = """
    from praisonaiagents.session.store import DefaultSessionStore
    from learnpolicy.report import recording
    recording._places.clear()  # Those of the tests before this one.
    as_speaker("alice", lambda: DefaultSessionStore(session_dir=directory).add_user_message("s", "zebrafinch"))
    recording.write()
"""


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("program"), python=environment("backends")) as program:
        load_writers(program)
        yield program


@pytest.mark.parametrize(
    "directory", ["chats/alice", "alice/sessions", ".praisonai/alice", ".praisonai/alice/sessions"]
)
def test_a_directory_of_sessions_is_named_without_the_id_in_its_path(program, under_policy, run, data, directory):
    under_policy(dataPaths=[str(data)])
    program.run(SAVE, directory=directory)
    for result in (run(max_age_days=1, age_scope="All"), run("erase", request={"user_id": "bob"})):
        assert any("*" in what for what in result.out_of_reach)
        assert "alice" not in result.model_dump_json()
    assert holding(data / ".learnpolicy", "alice") == []


def test_an_empty_directory_of_a_session_goes_with_the_person_whom_it_is_named_after(program, erase, data):
    program.run("from praisonaiagents import Session; [Session(session_id=id, user_id=id) for id in ('alice', 'bob')]")
    assert erase("alice").out_of_reach == holding(data, "alice") == []
    assert holding(data, "bob") == ["sessions/bob"]


def test_a_file_that_stays_under_the_persons_name_is_named_until_it_is_gone(program, erase, run, data):
    program.run("""
        from praisonaiagents.session.sqlite_transcript_store import SqliteTranscriptStore
        store = SqliteTranscriptStore(db_path=".praisonai/sessions/alice.db")
        as_speaker("alice", lambda: store.add_user_message("s", "zebrafinch"))
    """)
    assert run(max_age_days=1, age_scope="All", now=days_on(2)).evicted
    (named,) = erase("alice").out_of_reach
    assert (named.startswith("sessions/ has"), "alice" in named, holding(data, "zebrafinch")) == (True, False, [])
    for file in data.glob("sessions/alice.db*"):
        file.unlink()
    assert erase("alice", "two").out_of_reach == holding(data, "alice") == []


@pytest.fixture
def chroma(program, data, tmp_path):
    """Alice's directory, which no process has open."""
    program.run("own = agent(MemoryConfig(user_id='alice', backend='chroma'))")
    program.run("own._memory_instance.store_long_term('zebrafinch')")
    (data / "chroma_db_alice").rename(tmp_path / "open")
    return shutil.copytree(tmp_path / "open", data / "chroma_db_alice")


@pytest.mark.parametrize("copy", ["chroma_db_backup", "chroma_db_old_copy", "chroma_db_bob/old"])
def test_a_copy_of_a_chroma_directory_is_named(chroma, erase, data, copy):
    with contextlib.closing(sqlite3.connect(shutil.copytree(chroma, data / copy) / "chroma.sqlite3")) as database:
        # As stock PraisonAI writes them, rows name nobody.
        database.executescript(
            "DELETE FROM embedding_metadata WHERE key IN ('user_id', 'learnpolicy_owner');"
            "DELETE FROM embeddings_queue; VACUUM"
        )
    named = erase("alice").out_of_reach
    assert (chroma.exists(), len(named), "bob" in named[0]) == (False, 1, False)


def test_a_file_in_a_chroma_directory_that_is_not_chromas_stays_and_is_named(chroma, erase, data):
    (chroma / "notes.txt").write_text("Not Chroma's")
    named = " ".join(erase("alice").out_of_reach)
    assert ("chroma_db_*/ holds" in named, "alice" in named, holding(data, "zebrafinch")) == (True, False, [])
    assert [file.name for file in chroma.iterdir()] == ["notes.txt"]


def test_a_damaged_chroma_database_is_gone_after_an_erasure_that_was_killed_at_any_step(chroma, erase, data, tmp_path):
    (chroma / "chroma.sqlite3").write_bytes(b"torn zebrafinch")
    original = chroma.rename(tmp_path / "damaged")
    for at in itertools.count():
        shutil.copytree(original, chroma)
        crashed = crashes(lambda: erase("alice", f"killed{at}"), at, [(os, "unlink"), (os, "rmdir")])  # noqa: B023
        assert erase("alice", f"next{at}").out_of_reach == holding(data, "zebrafinch") == holding(data, "alice") == []
        if not crashed:
            break
    assert at > 2
