"""What an agent stored in a turn with nobody may be anybody's, until identity.memoryUserId says whose it is."""

import pymongo
import pytest

from learnpolicy import owners
from tests.support.command import learnpolicy
from tests.support.databases import new_database
from tests.support.environments import environment
from tests.support.program import Program
from tests.support.records import days_on, record, write
from tests.support.storing import load_writers

pytestmark = pytest.mark.timeout(300)


@pytest.fixture(scope="module")
def shared_program(tmp_path_factory):
    """Stock PraisonAI, which tags nothing, as the library does not in such a turn."""
    with Program(tmp_path_factory.mktemp("stock"), python=environment("databases"), attached=False) as program:
        load_writers(program)
        yield program


@pytest.mark.parametrize("aged", [False, True], ids=["live", "archived"])
@pytest.mark.parametrize(
    ("writer", "database"),
    [
        *((name, None) for name in ("learn_stores", "file_memory", "sqlite_memory", "conversations_in_sqlite")),
        ("conversations", "postgresql"),
        ("mongodb_memory", "mongodb"),
    ],
)
def test_erasing_another_id_is_partial(
    program, data, tmp_path, run, erase, request, monkeypatch, writer, database, aged
):
    settings, arguments = {}, [{"support": "zebrafinch"}]
    if database:
        arguments.append(url := new_database(database, request, tmp_path))
        monkeypatch.setenv("DATABASE_URL", url)
        # The agent gets a disk of its own, so that only the database can give cause for doubt.
        (tmp_path / "pod").mkdir()
        program.begin(tmp_path / "pod", request.getfixturevalue("model").url)
        settings = {"databases": [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}]}
    program.run(f"{writer}(*arguments)", arguments=arguments)
    if database == "mongodb":  # Stock documents have no id at all, and so are always in doubt.
        with pymongo.MongoClient(url) as client:
            for name in ("long_term_memory", "short_term_memory"):
                client.get_database()[name].update_many({}, {"$set": {"metadata.user_id": "support"}})
    if aged:
        assert run(max_age_days=1, age_scope="All", now=days_on(2), **settings).evicted
    assert erase("alice", "before", **settings).not_found

    owners.Index(data, owners.UNNAMED).tie("support", "support")
    result = erase("alice", "after", **settings)
    assert (result.not_found, bool(result.out_of_reach), result.erased) == (False, True, 0)
    assert erase("alice", "personal", memory_user_id=True, **settings).not_found
    assert erase("support", "the-agent", **settings).erased
    assert erase("alice", "last", **settings).not_found


@pytest.mark.parametrize("name", ["support_desk", "support desk", "desk@example.org"])
@pytest.mark.parametrize("writer", ["learn_stores", "sqlite_memory"])
def test_an_id_that_is_spelt_otherwise_on_the_volume_is_in_doubt_too(program, data, erase, writer, name):
    program.run(f"{writer}(said)", said={name: "zebrafinch"})
    owners.Index(data, owners.UNNAMED).tie(name, name)
    assert erase("alice").out_of_reach


@pytest.mark.parametrize(
    ("spec", "code"), [("{}", 1), ("{identity: {header: X}}", 1), ("{identity: {memoryUserId: true}}", 0)]
)
def test_the_policy_decides_on_the_command_line(data, tmp_path, spec, code):
    write(data / "memory/support/long_term.json", [record("zebrafinch")])
    owners.Index(data, owners.UNNAMED).tie("support", "support")
    head = "apiVersion: learnpolicy.dev/v1alpha1\nkind: LearnPolicy\nmetadata: {name: p}\n"
    (tmp_path / "policy.yaml").write_text(f"{head}spec: {spec}")
    done = learnpolicy("erase", "--policy", tmp_path / "policy.yaml", "--data", data, "--user", "alice", "--yes")
    assert (done.returncode, "Nothing matched" in done.stdout) == (code, code == 0)
