"""What is particular to listed databases. They are also rows of the contract, in test_contract.py."""

import contextlib
import itertools
import json
import sqlite3
import time
import uuid
from collections import Counter
from datetime import UTC, datetime

import pytest

from hack.shell import free_port
from learnpolicy_operator.archive.bucket import Bucket
from learnpolicy_operator.backends.databases import turns
from learnpolicy_operator.backends.databases.drivers import sqlite as sqlite_driver
from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.command import learnpolicy
from tests.support.crashes import crashes
from tests.support.databases import PASSWORD, new_database, rows_in, sql
from tests.support.environments import environment
from tests.support.program import Program
from tests.support.records import days_on

pytestmark = pytest.mark.timeout(300)

HERS, HIS = "zebrafinch", "wolverine"
ANN, BOB = "ann+x@example.org", "bob'; --"
LISTED = [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}]
every_kind = pytest.mark.parametrize("db", ["postgresql", "sqlite", "mongodb"], indirect=True)
servers = pytest.mark.parametrize("db", ["postgresql", "mongodb"], indirect=True)
tables = pytest.mark.parametrize("db", ["postgresql", "sqlite"], indirect=True)
only_postgresql = pytest.mark.parametrize("db", ["postgresql"], indirect=True)
only_mongodb = pytest.mark.parametrize("db", ["mongodb"], indirect=True)

AGENT = """
from praisonaiagents import Agent, MemoryConfig
from praisonai.db.adapter import PraisonAIDB

def agent_of(user, session=None):
    if url.startswith("mongodb"):
        config = {"connection_string": url, "database": url.split("/")[3].split("?")[0], "min_pool_size": 0}
        memory = MemoryConfig(user_id=user, backend="mongodb", config={"config": config})
    else:
        memory = MemoryConfig(user_id=user, session_id=session, db=adapter)
    return Agent(instructions="Help.", memory=memory, llm="local-model", output="silent")

if globals().get("adapter"):
    adapter.close()
adapter = None if url.startswith("mongodb") else PraisonAIDB(database_url=url)
"""


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("databases"), python=environment("databases")) as program:
        yield program


class Database:
    """One database, the agent that writes to it, and the actions on it."""

    def __init__(self, kind, url, program, run, task):
        self.kind, self.url, self.program, self._run, self._task = kind, url, program, run, task
        program.run(AGENT, url=url)

    def talk(self):
        self.program.run("[agent_of(user).chat(text) for user, text in said.items()]", said={ANN: HERS, BOB: HIS})
        return self

    def sql(self, statement, *values):
        if self.kind == "postgresql":
            return sql(self.url, statement.replace("?", "%s"), *values)
        with contextlib.closing(sqlite3.connect(self.url, isolation_level=None)) as connection:
            return connection.execute(statement, values).fetchall()

    def rows(self) -> dict[str, list]:
        return rows_in(self.url)

    def count(self) -> int:
        return sum(map(len, self.rows().values()))

    def run(self, *arguments, **settings):
        return self._run(*arguments, **{"databases": LISTED} | settings)

    def age(self, bucket=None, **settings):
        return self.run("prune", bucket, **{"now": days_on(2), "max_age_days": 1} | settings)

    def erase(self, bucket=None, user=ANN, **settings):
        return self.run("erase", bucket, request={"user_id": user, "name": uuid.uuid4().hex}, **settings)

    def restore(self, bucket=None, **settings):
        return self.run("restore", bucket, request={"name": uuid.uuid4().hex}, **settings)

    def held_on(self, user, bucket=None) -> list[dict]:
        """Without the file memory that an Agent with `db=` also has."""
        task, outcome = self._task("erase", bucket, dry_run=True, databases=LISTED), Outcome(dry_run=True)
        rows = list(export(user, Orders(task, datetime.now(UTC)), outcome))
        assert outcome.result.problems == []
        return rows


@pytest.fixture
def db(request, shared_program, model, tmp_path, monkeypatch, run, task):
    kind, url = request.param, new_database(request.param, request, tmp_path)
    monkeypatch.setenv("DATABASE_URL", url)
    # The agent has a disk of its own, so that the task's data directory holds only what the runs put there.
    (tmp_path / "pod").mkdir()
    return Database(kind, url, shared_program.begin(tmp_path / "pod", model.url), run, task)


def reasons(result):
    return [problem.reason for problem in result.problems]


def on_volume(data) -> str:
    return "".join(path.read_text(errors="replace") for path in data.rglob("*") if path.is_file())


@every_kind
def test_with_no_data_directory_rows_go_straight_to_the_bucket_and_come_back_as_they_were(db, bucket):
    before, count = db.talk().rows(), db.count()
    result = db.age(bucket, paths=[])
    assert (result.evicted, result.problems, result.shipped, db.count()) == ({"age": count}, [], count, 0)
    result = db.restore(bucket, paths=[])
    assert (result.restored, result.problems, result.out_of_reach, db.rows()) == (count, [], [], before)


@every_kind
def test_a_shared_agents_rows_are_the_speakers_and_it_writes_on_after_an_erasure(db):
    say = "with speaking(user, platform='web'): shared.chat(text)"
    db.program.run("shared = agent_of('support-bot')")
    db.program.run(say, user="ann", text=HERS)
    db.program.run(say, user="bob", text=HIS)
    result = db.erase(user="web:ann")
    assert (result.problems, result.out_of_reach, HERS in str(db.rows()), HIS in str(db.rows())) == (
        [],
        [],
        False,
        True,
    )
    assert db.age().problems == []
    db.program.run(say, user="bob", text="Still here")
    assert "Still here" in str([row for row in db.held_on("web:bob") if row["state"] == "live"])


@every_kind
def test_rows_that_name_nobody_are_named_and_kept(db):
    db.program.run("agent_of(None).chat(text)", text=HERS)
    result = db.erase()
    assert (HERS in str(db.rows()), result.problems) == (True, [])
    assert "name nobody" in result.out_of_reach[0]
    db.age()
    assert "name nobody" in db.erase().out_of_reach[0]


@only_postgresql
def test_the_aged_session_of_an_agent_with_no_id_does_not_make_an_erasure_partial(db):
    db.program.run("with speaking('ann'): agent_of(None).chat(text)", text=HERS)
    assert db.age().evicted == {"age": 3}
    result = db.erase(user="ann")
    assert (result.erased, result.out_of_reach) == (2, [])


@tables
def test_only_whole_turns_age_and_rows_with_no_date_stay(db):
    db.program.run("agent_of('ann', 's').chat('Now')")
    old, new = time.time() - 3 * 86400, time.time() - 60
    rows = [
        ("user", old),
        ("assistant", old + 1),
        ("user", old + 2),
        ("assistant", old + 3),
        ("tool", new),
        ("user", None),
    ]
    for number, (role, at) in enumerate(rows):
        insert = "INSERT INTO praison_messages (id, session_id, role, created_at) VALUES (?, 's', ?, ?)"
        db.sql(insert, f"n{number}", role, at)
    result = db.age(now=None)
    assert db.sql("SELECT id FROM praison_messages WHERE id > 'n' ORDER BY 1") == [(f"n{n}",) for n in (2, 3, 4, 5)]
    assert (result.evicted, result.out_of_reach) == ({"age": 2}, ["Entries with no readable date do not expire (1)"])


@tables
def test_messages_are_not_restored_into_a_session_that_is_now_somebody_elses(db):
    db.program.run("agent_of(user, 's').chat(text)", user=ANN, text=HERS)
    db.age()
    db.program.run("agent_of(user, 's').chat(text)", user=BOB, text=HIS)
    result = db.restore()
    assert (result.restored, HERS in str(db.rows()), len(result.out_of_reach)) == (0, False, 1)


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_run_that_is_killed_while_rows_go_straight_to_the_bucket_loses_and_repeats_none(db, bucket, monkeypatch):
    monkeypatch.setattr(turns, "BATCH_ROWS", 3)
    steps = [(sqlite_driver.Sqlite, "change"), (Bucket, "ship")]
    before, count = db.talk().rows(), db.count()
    for at in itertools.count():
        crashed = crashes(lambda: db.age(bucket), at, steps)
        assert db.age(bucket).problems == []
        assert Counter(row["state"] for user in (ANN, BOB) for row in db.held_on(user, bucket)) == {"shipped": count}
        crashes(lambda: db.restore(bucket), at, steps)
        assert (db.restore(bucket).problems, db.rows()) == ([], before), at
        if not crashed:
            break
    assert at > 4


@only_postgresql
def test_no_message_of_a_live_agent_is_lost_while_its_session_ages(db, data):
    talk = """
        import threading
        agent = agent_of('ann', 's'); agent.chat('First')
        def talk():
            for number in range(300):
                agent._persist_message('user', f'turn {number}.')
                time.sleep(0.003)
        thread = threading.Thread(target=talk); thread.start()
    """
    db.program.run(talk)
    while db.program.run("thread.is_alive()"):
        assert db.age().problems == []
    contents = Counter(row["record"].get("content") for row in db.held_on("ann"))
    assert [contents[f"turn {number}."] for number in range(300)] == [1] * 300


@servers
def test_with_no_archive_nothing_is_evicted(db, bucket):
    before = db.talk().rows()
    assert reasons(db.age(paths=[])) == ["NoArchive"]
    assert db.age(bucket, paths=[], endpoint=f"http://127.0.0.1:{free_port()}").problems
    assert db.rows() == before


@every_kind
def test_a_second_workload_reports_a_conflict_and_its_hold_binds_the_first(db):
    before = db.talk().rows()
    assert db.run("prune").problems == []
    second = {"namespace": "other", "paths": []}
    assert reasons(db.age(**second, holds=["Q"])) == ["Conflict"]
    assert (db.erase().held, db.rows()) == (True, before)
    db.run("prune", releases=["P"])
    assert db.erase().held
    db.run("prune", **second, releases=["Q"])
    assert "c/team/deployment.support" in db.erase(**second).out_of_reach[0]
    assert HERS not in str(db.rows())


@servers
def test_each_mistake_has_its_own_message_and_changes_nothing(db, data, monkeypatch, caplog):
    before, port = db.talk().rows(), db.url.rpartition(":")[2].partition("/")[0]
    server, name = db.url.rpartition("/")[0], db.url.rpartition("/")[2].partition("?")[0]
    is_mongodb = db.kind == "mongodb"
    mistakes = {
        "DatabaseLoginRefused": db.url.replace("//", "//agent:wrong-s3cret@")
        if is_mongodb
        else db.url.replace(PASSWORD, "wrong-s3cret"),
        "DatabaseUnreachable": db.url.replace(f":{port}/", f":{free_port()}/")
        + "&serverSelectionTimeoutMS=200" * is_mongodb,
        "DatabaseTablesMissing": f"{server}/postgres",
        "UnknownDatabaseScheme": "oracle://agent:s3cret@127.0.0.1/db",
        "InvalidDatabaseUrl": f"{db.kind}://agent:%zzs3cret@127.0.0.1:{port}/db",
        "DatabaseUrlMissing": "",
    }
    for reason, url in mistakes.items():
        monkeypatch.setenv("DATABASE_URL", url)
        for result in (db.age(), db.erase()):
            assert reasons(result) == [reason]
            published = result.model_dump_json() + caplog.text + on_volume(data)
            assert [secret for secret in ("s3cret", "127.0.0.1", name) if secret in published] == []
    assert db.rows() == before
    if not is_mongodb:
        assert sql(f"{server}/postgres", "SELECT to_regclass('learnpolicy_marks')") == [(None,)]


@servers
def test_a_database_that_a_pod_reports_or_a_variable_names_is_out_of_reach_until_it_is_listed(
    db, tmp_path, monkeypatch
):
    home = tmp_path / "other"
    (home / ".praisonai").mkdir(parents=True)
    (home / "policy.json").write_text(json.dumps({"format": 1, "dataPaths": [str(home / ".praisonai")]}))
    env = {
        "LEARNPOLICY_FILE": str(home / "policy.json"),
        "OPENAI_BASE_URL": db.program.run("os.environ['OPENAI_BASE_URL']"),
    }
    with Program(home, python=environment("databases"), env=env) as program:
        program.run(f"{AGENT}\nagent_of('ann').chat('Hello')", url=db.url)
        assert program.finish() == 0
    paths = [str(home / ".praisonai")]
    assert db.erase(paths=paths).out_of_reach == []
    variable, reported = sorted(db.erase(paths=paths, databases=[]).out_of_reach, reverse=True)
    assert ("DATABASE_URL" in variable, db.kind in reported) == (True, True)


@only_mongodb
def test_an_erasure_with_no_data_directory_tells_running_agents_through_the_database(db):
    db.talk().program.run("from learnpolicy.praisonai.memories.backends import backend_of")
    db.program.run("agent = agent_of(user)", user=ANN)
    tokens = "len(backend_of(agent, agent._memory_instance).erasure_tokens())"
    db.erase(user=BOB, paths=[])
    assert db.program.run(tokens) == 0
    db.erase(paths=[])
    assert db.program.run(tokens) == 1


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
def test_a_sqlite_file_in_a_data_directory_needs_no_listing_and_ages_only_under_all(db, data, monkeypatch):
    db.url = str(data / "chats.db")
    db.program.run(AGENT, url=db.url)
    monkeypatch.delenv("DATABASE_URL")
    before, count = db.talk().rows(), db.count()
    result = db.age(databases=[], age_scope="Memory")
    assert (result.evicted, ["ageScope" in what for what in result.out_of_reach]) == ({}, [True])
    assert db.age(databases=[]).evicted == {"age": count}
    assert (db.restore(databases=[]).restored, db.rows()) == (count, before)
    result = db.erase(databases=[])
    assert (result.problems, result.out_of_reach, HERS in on_volume(data), HIS in on_volume(data)) == (
        [],
        [],
        False,
        True,
    )


@pytest.mark.parametrize("db", ["sqlite"], indirect=True)
@pytest.mark.parametrize(("path", "is_erased"), [("chats/long_term.db", True), ("long_term.db", False)])
def test_conversations_in_a_file_with_a_memorys_name_are_erased_or_named(db, data, monkeypatch, path, is_erased):
    (data / "chats").mkdir()
    monkeypatch.delenv("DATABASE_URL")
    db.program.run(AGENT, url=str(data / path))
    result = db.talk().erase(databases=[])
    assert (HERS not in on_volume(data), not result.out_of_reach) == (is_erased, is_erased)


@only_postgresql
def test_the_command_line_needs_no_data_directory(db, tmp_path):
    db.talk()
    policy = tmp_path / "policy.yaml"
    spec = {"storage": {"databases": [{"env": "DATABASE_URL"}]}}
    policy.write_text(json.dumps({"apiVersion": "learnpolicy.dev/v1alpha1", "kind": "LearnPolicy", "spec": spec}))
    exported = learnpolicy("export", "--policy", policy, "--user", ANN)
    assert (exported.returncode, HERS in exported.stdout, HIS in exported.stdout) == (0, True, False)
    erased = learnpolicy("erase", "--policy", policy, "--user", ANN, "--yes")
    assert (erased.returncode, HERS in str(db.rows())) == (0, False)
    unlisted = learnpolicy("export", "--policy", policy, "--user", BOB, env={"MONGODB_URL": "mongodb://127.0.0.1:1"})
    assert (unlisted.returncode, "MONGODB_URL" in unlisted.stderr) == (1, True)
