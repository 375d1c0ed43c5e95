"""Erasure, export and restore, on data that PraisonAI wrote."""

import itertools
import shutil
import threading
from datetime import UTC, datetime

import pytest

from learnpolicy import Store
from learnpolicy_operator.archive.bucket import Bucket
from learnpolicy_operator.job.actions.audit import audit
from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.crashes import crashes, requests_and
from tests.support.program import Program
from tests.support.records import ARCHIVE, PERSONA, ago, contents, days_on, numbered, record, store, write

# The first two share a prefix, and the last two a sqlite file.
USERS = ["alice", "alice2", "a+b@x.com", "a_b@x.com"]
PLANT = """
    from praisonaiagents.memory.file_memory import FileMemory
    from praisonaiagents.memory.learn.stores import PersonaStore
    from praisonaiagents.memory.memory import Memory
    from praisonaiagents.session.store import DefaultSessionStore

    for number, user in enumerate(users):
        mark, persona, files = f"<{user}>", PersonaStore(user_id=user, max_entries=1), FileMemory(user_id=user)
        persona.add(f"{mark} evicted"), persona.add(f"{mark} learnt")
        files.add_long_term(mark), files.add_short_term(mark), files.add_entity(mark, "person")
        files.add_episodic(mark), files.add_summary(mark, "turns", 1)
        files.save_session("saved"), files.create_checkpoint("saved")
        database = Memory({"provider": "sqlite", "user_id": user}).memory_adapter
        database.store_long_term(mark, {"user_id": user})
        database._get_ltm_conn().execute("PRAGMA secure_delete = OFF")
        database.delete_memory(database.store_long_term(f"{mark} in a free page " * 999, {"user_id": user}), "long")
        Memory({"provider": "sqlite", "user_id": "alice2"}).memory_adapter.store_short_term(mark, {"user_id": user})
        sessions = DefaultSessionStore()
        sessions.add_message(f"session{number}", "user", mark)
        sessions.set_agent_info(f"session{number}", user_id=user)
"""


@pytest.fixture(scope="session")
def written_by_stock(tmp_path_factory):
    directory = tmp_path_factory.mktemp("stock")
    with Program(directory, attached=False) as stock:
        stock.run(PLANT, users=USERS)
    return directory / ".praisonai"


@pytest.fixture
def people(written_by_stock, data):
    shutil.copytree(written_by_stock, data, dirs_exist_ok=True)


def traces(data, bucket, user):
    files = [(str(path), path.read_bytes()) for path in data.rglob("*") if path.is_file()]
    return [name for name, content in files + bucket.versions() if f"<{user}>".encode() in content]


def exported(task, bucket, user):
    return list(export(user, Orders(task("erase", bucket, dry_run=True), datetime.now(UTC)), Outcome(dry_run=True)))


@pytest.mark.parametrize("shipping", [False, True], ids=["live", "in the bucket"])
@pytest.mark.parametrize("user", ["alice", "a+b@x.com"])
def test_no_byte_of_the_person_is_left_and_nobody_else_loses_anything(run, task, bucket, data, people, user, shipping):
    assert run("prune", bucket, max_age_days=shipping, now=days_on(2)).problems == []
    before = {each: exported(task, bucket, each) for each in USERS}
    assert len(before[user]) == 12
    assert all(f"<{user}>" in str(row["record"]) for row in before[user])

    result = run("erase", bucket, request={"user_id": user, "name": f"erase-{user}"})
    assert (result.erased, result.problems, result.out_of_reach, result.not_found) == (12, [], [], False)
    assert traces(data, bucket, user) == []
    assert {each: exported(task, bucket, each) for each in USERS} == before | {user: []}
    receipts = b"".join(content for key, content in bucket.versions() if "_receipts" in key)
    assert user.encode() not in receipts
    assert audit(task("prune", bucket), verify=True).is_clean


@pytest.mark.timeout(300)
def test_an_erasure_killed_at_any_step_is_finished_by_the_next(run, bucket, data, tmp_path):
    steps = requests_and("unlink", "rmdir")
    for at in itertools.count():
        write(tmp_path / PERSONA, numbered(2, "<alice>"))
        run("prune", bucket, max_entries=1)
        write(data / "memory/alice/long_term.json", [{"content": "<alice>"}])

        def erase(at=at):
            return run("erase", bucket, request={"user_id": "alice", "name": f"request {at}"})

        crashed = crashes(erase, at, steps)
        result = erase()
        assert (result.erased, result.not_found, result.problems, traces(data, bucket, "alice")) == (3, False, [], [])
        if not crashed:
            break
    assert at > 10


def test_a_prune_in_flight_ships_nothing_after_an_erasure(run, bucket, data, tmp_path, monkeypatch):
    write(tmp_path / ARCHIVE, [record("<alice>")])
    erasure = threading.Thread(target=lambda: run("erase", bucket, request={"user_id": "alice"}))
    ship = Bucket.ship

    def slowly(*arguments):
        erasure.start()
        erasure.join(1.5)
        ship(*arguments)

    monkeypatch.setattr(Bucket, "ship", slowly)
    assert run("prune", bucket).shipped == 1
    erasure.join()
    assert traces(data, bucket, "alice") == []


def test_what_cannot_be_told_apart_or_reached_is_named(run, data, people, tmp_path):
    with Program(tmp_path, attached=False) as stock:
        stock.run("""
            from praisonaiagents.memory.memory import Memory
            Memory({"provider": "sqlite", "user_id": "a+b@x.com"}).memory_adapter.store_long_term("whose?")
        """)
    write(tmp_path / "shared/persona.json", numbered(1))
    write(data / "chroma_db_a_b_x.com/chroma.sqlite3", "damaged")
    write(data / ".learnpolicy/reports/a.json", {"format": 1, "places": [{"kind": "memory", "backend": "mem0"}]})
    result = run("erase", request={"user_id": "a+b@x.com"}, store_paths=[str(tmp_path / "shared")])
    named = " ".join(result.out_of_reach)
    assert all(words in named for words in ("rows that name none", "Chroma", "shared by all users", "mem0"))
    assert b"whose?" in (data / "long_term_a_b_x.com.db").read_bytes()


def test_an_id_that_matches_nothing_says_so(run, bucket, people):
    assert run("erase", bucket, request={"user_id": "alic"}).not_found


@pytest.mark.parametrize("from_bucket", [False, True])
def test_a_restore_moves_entries_back_refuses_the_too_old_and_archives_what_it_displaces(
    run, task, bucket, tmp_path, from_bucket
):
    bucket, limits = bucket if from_bucket else None, {"max_entries": 2, "retention_days": 30, "max_age_days": 90}
    path = write(tmp_path / PERSONA, store(record("idle", 40), record("other", 40), record("ancient", 99), "a", "b"))
    run("prune", bucket, **limits)
    result = run("restore", bucket, request={"user_id": "alice", "entry_ids": ["idle", "ancient"]}, **limits)
    assert (result.restored, result.refused, result.evicted, result.problems) == (1, 1, {"cap": 1}, [])
    assert run("prune", bucket, **limits).evicted == {}
    assert contents(path) == ["b", "idle"]
    assert "reason" not in Store(path).get("idle")
    archived = [each["content"] for each in bucket.records()] if bucket else contents(tmp_path / ARCHIVE)
    assert sorted(archived) == ["a", "ancient", "other"]
    assert audit(task("prune", bucket), verify=True).is_clean
    assert run("restore", bucket, request={"user_id": "alice", "entry_ids": ["idle"]}).already_done


def test_memory_comes_back_from_the_bucket(run, task, bucket, people):
    def live():
        return sorted(str(row) for row in exported(task, bucket, "a+b@x.com") if "evicted" not in str(row))

    before = live()
    run("prune", bucket, max_age_days=1, age_scope="Memory", now=days_on(2))
    result = run("restore", bucket, request={"user_id": "a+b@x.com"})
    assert (result.restored, result.problems, result.out_of_reach) == (9, [], [])
    assert [row for row in live() if "persona" not in row] == [row for row in before if "persona" not in row]


@pytest.mark.timeout(300)
def test_a_restore_killed_at_any_step_is_finished_by_the_next(run, bucket, tmp_path):
    steps = requests_and("replace")
    for at in itertools.count():
        user = f"user{at}"
        write(tmp_path / ARCHIVE.replace("alice", user), [record(f"{user} {n}", evicted_at=ago(1)) for n in "ab"])
        run("prune", bucket)

        def restore(user=user):
            return run("restore", bucket, request={"user_id": user, "name": user, "entry_ids": [f"{user} a"]})

        crashed = crashes(restore, at, steps)
        assert restore().problems == []
        assert contents(tmp_path / PERSONA.replace("alice", user)) == [f"{user} a"]
        if not crashed:
            break
    assert sorted(each["content"] for each in bucket.records()) == sorted(f"user{n} b" for n in range(at + 1))
