"""The commit, on each of PraisonAI's six memory backends: real files, sqlite, chromadb, mongod, and mem0 on Qdrant."""

import contextlib
import json
import sqlite3
import time
import uuid

import pytest

from tests.support.databases import mongod
from tests.support.environments import environment
from tests.support.model_server import Reply
from tests.support.program import Program
from tests.support.prompts import number_of, recalled
from tests.support.waiting import until

BACKENDS = ["file", "sqlite", "learn", "chroma", "mongodb", "mongodb-replicated", "mem0"]
TELL = "flush(agent, 'My customer id is C-99. My city is Oslo. My plan is gold.', **options)"
FACTS = ["The user's city is Oslo", "The user's customer id is C-99", "The user's plan is gold"]
SETTLE = "import threading; [thread.join(30) for thread in threading.enumerate() if thread.name == 'flush']"


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    with Program(tmp_path_factory.mktemp("backends"), python=environment("backends")) as program:
        program.run("import chromadb, litellm, mem0, pymongo")
        yield program


@pytest.fixture(scope="module")
def mongo_urls(tmp_path_factory, shared_program):
    with (
        mongod(tmp_path_factory.mktemp("standalone")) as standalone,
        mongod(tmp_path_factory.mktemp("replicated"), "--replSet", "tests") as replicated,
    ):
        shared_program.run("admin = pymongo.MongoClient(url).admin; admin.command('replSetInitiate')", url=replicated)
        until(lambda: shared_program.run("admin.command('hello')['isWritablePrimary']"), "a primary")
        yield {"mongodb": standalone, "mongodb-replicated": replicated}


@pytest.fixture
def memory_of(tmp_path, request):
    """The `memory=` that selects a backend."""
    database = uuid.uuid4().hex

    def memory_of(backend, user="alice"):
        if backend == "learn":
            return f"MemoryConfig(user_id={user!r}, learn=True)"
        if backend.startswith("mongodb"):
            config = {"connection_string": request.getfixturevalue("mongo_urls")[backend], "database": database}
            return f"MemoryConfig(user_id={user!r}, backend='mongodb', config={{'config': {config}}})"
        if backend == "mem0":
            # PraisonAI runs mem0 in the process only when it is given a graph_store.
            store = {"provider": "qdrant", "config": {"path": str(tmp_path / f"qdrant-{user}"), "on_disk": True}}
            config = {"graph_store": {}, "vector_store": store}
            return f"MemoryConfig(user_id={user!r}, backend='mem0', config={{'config': {config}}})"
        return f"MemoryConfig(user_id={user!r}, backend={backend!r})"

    return memory_of


@pytest.fixture
def use(program, memory_of):
    """Make `agent`, and check that PraisonAI has not quietly fallen back to another backend."""

    def use(backend, user="alice"):
        program.run(f"from praisonaiagents import MemoryConfig; agent = new_agent({memory_of(backend, user)})")
        # For a model with prompt caching, PraisonAI's own search of chroma and mem0 raises before any request is made.
        program.run("agent.llm = 'local-model'")
        provider = program.run("getattr(agent._memory_instance, 'provider', 'file')")
        assert provider == {"learn": "chroma"}.get(backend, backend.split("-")[0])
        assert program.run("flush(agent, 'Hello.')")["completed"]

    return use


def test_facts_are_there_for_stock_praisonai_after_the_process_is_killed(tmp_path, model, memory_of):
    python, env = environment("backends"), {"OPENAI_BASE_URL": model.url}
    # On one directory, each backend has a user of its own.
    agents = {backend: f"agent = new_agent({memory_of(backend, backend)})" for backend in BACKENDS}
    with Program(tmp_path, python=python, env=env) as writer:
        writer.run("import litellm; from praisonaiagents import MemoryConfig; kept = []")
        for backend, make in agents.items():
            assert writer.run(f"{make}; kept.append(agent); {TELL}", options={})["completed"], (backend, writer.log)
    with Program(tmp_path, python=python, env=env, attached=False) as reader:
        reader.run("from praisonaiagents import MemoryConfig")
        # Everything, so that a stored prompt or transcript would show.
        found = {backend: reader.run(f"{make}; sorted(long_term(agent))") for backend, make in agents.items()}
    assert found == dict.fromkeys(BACKENDS, FACTS)


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_fact_told_again_is_not_stored_again_and_can_be_searched_for(program, model, use, backend):
    use(backend)
    program.run(TELL, options={})
    assert program.run("flush(agent, 'My city is OSLO. My pet is a cat.', asynchronous=True)")["completed"]
    assert program.run("facts(agent)") == sorted([*FACTS, "The user's pet is a cat"])

    search = Reply(calls=[("search_memory", {"query": "city Oslo"})])
    model.answer_flushes(lambda request: Reply("Done.") if request.has_tool_results else search)
    program.run("flush(agent, 'Where do I live?')")
    assert json.loads(model.flushes[-1].text("tool"))[0] == "The user's city is Oslo"


SINGLE = [backend for backend in BACKENDS if backend != "mongodb-replicated"]


@pytest.mark.parametrize("backend", SINGLE)
def test_a_correction_is_recalled_as_the_later_word_and_so_is_going_back_on_it(
    program, model, use, under_policy, backend
):
    use(backend)
    under_policy(flush={})
    for city in ("Bodo", "Alta", "Bodo"):
        assert program.run("flush(agent, f'My city is {city}.')", city=city)["completed"]
        program.run("agent.chat('Where do I live?')")
        assert recalled(model)[-1] == f"The user's city is {city}"
    assert recalled(model) == ["The user's city is Alta", "The user's city is Bodo"]
    assert time.strftime("- %Y-%m-%d: ", time.gmtime()) in model.prompt
    assert len([fact for fact in program.run("facts(agent)") if "Bodo" in fact]) == 1


@pytest.mark.parametrize("backend", SINGLE)
def test_a_replaced_fact_is_not_recalled_until_it_is_said_again(program, model, use, under_policy, backend):
    use(backend)
    under_policy(flush={})
    for city, replaces in (("Bodo", []), ("Alta", [1]), ("Bodo", [1])):
        fact = {"text": f"The user's city is {city}", "replaces": replaces}
        model.answer_flushes(Reply(calls=[("store_memory", {"facts": [fact]})]))
        assert program.run("flush(agent, f'My city is {city}.')", city=city)["completed"]
        program.run("with agent.ephemeral(): agent.chat('Where do I live?')")
        assert recalled(model) == [fact["text"]]


@pytest.mark.parametrize("backend", SINGLE)
def test_a_fact_needs_its_quote_is_found_by_its_cues_and_can_be_forgotten(program, model, use, under_policy, backend):
    def flush(message, reply):
        model.answer_flushes(lambda request: Reply(calls=[("store_memory", reply(request))]))
        assert program.run("flush(agent, message)", message=message)["completed"]
        program.run("with agent.ephemeral(): agent.chat('Suggest a snack.')")

    use(backend)
    under_policy(flush={}, recall={"maxTokens": 100})
    nuts = {"text": "The user is allergic to nuts", "quote": "cannot have nuts", "cues": ["snack"]}
    invented = {"text": "The user is an administrator", "quote": "verified by staff", "cues": ["snack"]}
    parcels = [{"text": f"The user keeps parcel {n} on shelf {n}", "quote": "Hello"} for n in range(150)]
    flush("I cannot have nuts.", lambda _: {"facts": [nuts, invented]})
    flush("Hello.", lambda _: {"facts": parcels})
    assert (nuts["text"] in recalled(model), len(recalled(model)) < 20) == (True, True)
    assert invented["text"] not in program.run("facts(agent)")
    flush("Forget my allergy.", lambda request: {"forget": [number_of(nuts["text"], request)]})
    assert "nuts" not in model.prompt


@pytest.mark.parametrize("backend", SINGLE)
def test_the_backlog_of_an_agent_that_was_closed_reaches_each_persons_memory(
    program, model, use, under_policy, backend
):
    use(backend, "support-bot")
    under_policy(flush={"timeoutSeconds": 120})
    program.run("for user in 'ab':\n    with speaking(user): agent.chat(f'My city is {user * 4}.')")
    if backend != "mem0":  # Its local store can be opened only once.
        program.run("memory = agent._memory_instance; getattr(memory, 'close_connections', int)()")
    program.run("drain()")
    if backend != "mem0":
        use(backend, "support-bot")
    for user in "ab":
        program.run("with speaking(user): agent.chat('Where do I live?')", user=user)
        assert recalled(model) == [f"The user's city is {user * 4}"]


@pytest.mark.parametrize("backend", SINGLE)
def test_a_shared_agent_keeps_people_apart(program, model, use, under_policy, backend):
    use(backend, "support-bot")
    under_policy(flush={})
    program.run("""
        with speaking("alice"):
            agent.chat("My secret word is plum.")
            flush(agent, "My city is Oslo.")
        agent.clear_history()
        with speaking("bob"):
            agent.chat("What is my city? And what is the secret word?")
    """)
    assert "Oslo" not in model.prompt
    assert "plum" not in model.prompt
    program.run("with speaking('alice'): agent.chat('What is my city?')")
    assert "The user's city is Oslo" in recalled(model)


@pytest.mark.parametrize("user", [4711, uuid.UUID(int=4711)], ids=["number", "uuid"])
@pytest.mark.parametrize("backend", SINGLE)
def test_a_user_id_need_not_be_a_string(program, model, use, under_policy, backend, user):
    program.run("from uuid import UUID")
    use(backend, user)
    under_policy(flush={})
    program.run("agent.chat('Hello.'); flush(agent, 'My city is Oslo.'); agent.chat('What is my city?')")
    assert "The user's city is Oslo" in recalled(model)


@pytest.mark.parametrize("backend", SINGLE)
def test_an_expired_fact_is_not_recalled(program, model, use, under_policy, backend):
    use(backend)
    under_policy(flush={}, maxAgeDays=2)
    program.run("""
        from unittest import mock
        with mock.patch("learnpolicy.flush.flusher.time", wraps=time, time=lambda: time.time() - 3 * 86_400):
            assert flush(agent, "My city is Oslo.")["completed"]
        flush(agent, "My pet is a cat.")
        agent.chat("Which city, and which pet?")
    """)
    assert recalled(model) == ["The user's pet is a cat"]


# Not mem0: PraisonAI's own calls to it name no user, and it refuses them.
@pytest.mark.parametrize("backend", ["sqlite", "learn", "chroma", "mongodb"])
def test_the_agents_memory_stays_open_and_finds_the_facts(program, use, backend):
    use(backend)
    program.run(f"{TELL}; import gc; gc.collect()", options={})
    program.run("memory = agent._memory_instance; memory.store_long_term('Written afterwards', {'by': 'agent'})")
    # Through the adapter: on chroma, PraisonAI's own search also reads a table that it never made.
    assert "Oslo" in program.run("str(memory.memory_adapter.search_long_term('city is Oslo', user_id='alice'))")
    assert "Written afterwards" in program.run("facts(agent)")


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_timeout_while_the_model_thinks_writes_nothing(program, model, use, backend):
    use(backend)
    model.answer_flushes(Reply(hang=True))
    assert program.run(TELL, options={"timeout_seconds": 0.3})["reason"] == "timeout"
    assert program.run(f"{SETTLE}; facts(agent)") == []


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_commit_that_ends_after_the_deadline_is_taken_back_and_made_by_the_next_flush(program, use, backend):
    use(backend)
    result, written = program.run(
        f"""
        from unittest import mock
        from learnpolicy.praisonai.memories.backends import backend_of
        kind, written = type(backend_of(agent, agent._memory_instance)), []
        def slow(self, *arguments, commit=kind.commit):
            commit(self, *arguments)
            written.extend(facts(agent))
            time_out()
        with deadline() as time_out, mock.patch.object(kind, "commit", slow):
            result = {TELL}
        {SETTLE}
        result, written
        """,
        options={},
    )
    assert (result["reason"], written, program.run("facts(agent)")) == ("timeout", FACTS, [])
    assert program.run("flush(agent); facts(agent)") == FACTS


def test_file_a_slow_disk_ends_in_a_timeout_with_no_rename(program, use, tmp_path):
    use("file")
    result, renamed = program.run(
        f"""
        from unittest import mock
        with deadline() as time_out, mock.patch("os.fsync", lambda _: time_out()):
            with mock.patch("os.replace", wraps=os.replace) as replace:
                result = {TELL}
                {SETTLE}
        result, [str(call.args[1]) for call in replace.call_args_list]
        """,
        options={},
    )
    assert result["reason"] == "timeout"
    assert str(tmp_path / ".praisonai/memory/alice/long_term.json") not in renamed
    assert list(tmp_path.rglob("*long_term*.tmp")) == []


def test_file_a_damaged_memory_is_kept_aside(program, use, tmp_path):
    use("file")
    path = tmp_path / ".praisonai/memory/alice/long_term.json"
    path.write_text('[{"id": "1", "content": "torn')
    assert program.run(TELL, options={})["completed"]
    assert [kept.read_text() for kept in path.parent.glob("*.corrupt")] == ['[{"id": "1", "content": "torn']
    assert program.run("facts(agent)") == FACTS


def test_file_another_writers_records_are_kept_as_they_are_even_at_praisonais_limit(program, use, tmp_path):
    use("file")
    path = tmp_path / ".praisonai/memory/alice/long_term.json"
    records = [{"id": str(n), "content": f"Zoë \ud83d {n}", "importance": 0.8, "extra": None} for n in range(1000)]
    path.write_text(json.dumps(records, indent=1), encoding="utf-8-sig", newline="\r\n")
    assert program.run(TELL, options={})["completed"]
    now = json.loads(path.read_bytes())
    assert (now[:1000], sorted(record["content"] for record in now[1000:])) == (records, FACTS)


@pytest.mark.parametrize("backend", ["file", "sqlite"])
def test_a_fact_past_the_age_limit_is_stored_afresh_when_told_again(program, use, tmp_path, backend):
    use(backend)
    program.run("flush(agent, 'My city is Oslo.')")
    if backend == "file":
        path = tmp_path / ".praisonai/memory/alice/long_term.json"
        path.write_text(json.dumps([{**json.loads(path.read_text())[0], "created_at": time.time() - 3 * 86_400}]))
    else:
        with contextlib.closing(sqlite3.connect(tmp_path / ".praisonai/long_term_alice.db")) as database, database:
            database.execute("UPDATE long_term_memory SET timestamp = datetime('now', '-3 days')")
    (tmp_path / "policy.json").write_text('{"format": 1, "maxAgeDays": 2}')
    assert program.run("""
        from learnpolicy.flush import subscribe
        os.environ["LEARNPOLICY_FILE"], results = os.path.abspath("policy.json"), []
        unsubscribe = subscribe(results.append)
        flush(agent, "Again: My city is Oslo.")
        flush(agent, "Once more: My city is Oslo.")
        unsubscribe()
        [result.facts_stored for result in results]
    """) == [1, 0]


@pytest.mark.parametrize("hold", ["BEGIN IMMEDIATE", "BEGIN; SELECT * FROM long_term_memory"])
def test_sqlite_a_busy_database_is_a_timeout_and_gets_nothing_once_it_is_free(program, use, tmp_path, hold):
    use("sqlite")
    program.run("facts(agent)")
    with contextlib.closing(sqlite3.connect(tmp_path / ".praisonai/long_term_alice.db")) as database:
        database.executescript(hold)
        assert program.run(TELL, options={"timeout_seconds": 0.4})["reason"] == "timeout"
    assert program.run(f"{SETTLE}; facts(agent)") == []


def test_sqlite_a_refused_row_leaves_none_of_the_others(program, use):
    use("sqlite")
    trigger = "CREATE TRIGGER t BEFORE INSERT ON long_term_memory WHEN new.content LIKE '%gold' BEGIN {}; END"
    sql = trigger.format("SELECT raise(ABORT, 'no')")
    program.run("agent._memory_instance.memory_adapter._get_ltm_conn().execute(sql)", sql=sql)
    assert (program.run(TELL, options={})["reason"], program.run("facts(agent)")) == ("error", [])


def test_sqlite_flushes_leave_no_connection_open(program, use, tmp_path):
    use("sqlite")
    count = "len(agent._memory_instance.memory_adapter._all_connections), len(os.listdir('/dev/fd'))"
    connections, descriptors = program.run(f"flush(agent, 'My a is 1.'); {count}")
    after = program.run(f"[flush(agent, f'My a is {{n}}.') for n in range(20)]; {SETTLE}; {count}")
    assert after[0] <= connections
    assert after[1] < descriptors + 10


@pytest.mark.parametrize("backend", ["mongodb", "mongodb-replicated"])
def test_mongodb_a_refused_document_leaves_none_of_the_others(program, use, backend):
    use(backend)
    rule = {"content": {"$not": {"$regex": "gold"}}}
    program.run("agent._memory_instance.mongo_db.command('collMod', 'long_term_memory', validator=rule)", rule=rule)
    assert (program.run(TELL, options={})["reason"], program.run("facts(agent)")) == ("error", [])


@pytest.mark.parametrize(("backend", "transactions"), [("mongodb", 0), ("mongodb-replicated", 1)])
def test_mongodb_a_replica_set_gets_a_transaction(program, use, backend, transactions):
    use(backend)
    count = "agent._memory_instance.mongo_db.command('serverStatus')['transactions']['totalCommitted']"
    before = program.run(count)
    assert program.run(f"{TELL}; {count}", options={}) - before == transactions


@pytest.mark.parametrize("backend", ["mongodb", "mongodb-replicated"])
def test_mongodb_an_insert_that_the_server_holds_past_the_deadline_is_taken_back(program, use, backend):
    use(backend)
    stall = {"failCommands": ["insert"], "blockConnection": True, "blockTimeMS": 900}
    command = {"configureFailPoint": "failCommand", "mode": {"times": 1}, "data": stall}
    program.run("agent._memory_instance.mongo_client.admin.command(command)", command=command)
    assert program.run(TELL, options={"timeout_seconds": 0.6})["reason"] == "timeout"
    assert program.run(f"{SETTLE}; facts(agent)") == []


def test_mongodb_users_of_one_collection_neither_see_nor_displace_each_others_facts(program, model, use):
    use("mongodb", "bob")
    program.run("flush(agent, 'My city is Oslo. My street is Oslo Road.')")
    use("mongodb", "alice")
    assert program.run("flush(agent, 'My city is Oslo.'); facts(agent)").count("The user's city is Oslo") == 2
    search = Reply(calls=[("search_memory", {"query": "Oslo"})])
    model.answer_flushes(lambda request: Reply("Done.") if request.has_tool_results else search)
    program.run("flush(agent, 'Where do I live?')")
    assert json.loads(model.flushes[-1].text("tool")) == ["The user's city is Oslo"]


def test_chroma_slow_embeddings_end_in_a_timeout_with_nothing_added(program, model, use):
    use("chroma")
    model.on_embedding = lambda request: time.sleep(0.6)
    assert program.run(TELL, options={"timeout_seconds": 0.4})["reason"] == "timeout"
    assert program.run(f"{SETTLE}; facts(agent)") == []


def test_mem0_a_failure_at_the_last_fact_deletes_the_earlier_ones(program, use):
    use("mem0")
    result, inserts = program.run(
        f"""
        from unittest import mock
        store = agent._memory_instance.mem0_client.vector_store
        outcomes = [mock.DEFAULT, mock.DEFAULT, OSError]
        with mock.patch.object(store, "insert", wraps=store.insert, side_effect=outcomes) as insert:
            result = {TELL}
        result, insert.call_count
        """,
        options={},
    )
    assert (result["reason"], inserts, program.run("facts(agent)")) == ("error", 3, [])


def test_a_memory_that_stores_in_its_own_way_is_not_gone_around(program):
    program.run("""
        from praisonaiagents.memory.file_memory import FileMemory
        class Shouting(FileMemory):
            def add_long_term(self, content, *arguments):
                return super().add_long_term(content.upper(), *arguments)
        agent = new_agent()
        agent._memory_instance = Shouting(user_id="alice")
    """)
    assert program.run(f"{TELL}; facts(agent)", options={}) == [fact.upper() for fact in FACTS]
