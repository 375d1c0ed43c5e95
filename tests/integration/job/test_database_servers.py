"""Database servers as teams set them up: shared, read-only, behind TLS, or named by the agent's own URL."""

import os
import shutil
import ssl
import time
import uuid
from datetime import UTC, datetime
from ipaddress import ip_address

import pymongo
import pytest
from cryptography import x509

from hack.cluster.credentials import Authority
from learnpolicy.databases import reported_as
from learnpolicy_operator.backends.databases import failures
from learnpolicy_operator.backends.registry import not_reached, open_databases
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.databases import CONVERSATION_TABLES, PASSWORD, new_database, postgresql, rows_in, sql
from tests.support.waiting import until

LISTED = {"databases": [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}], "paths": []}
ANN = {"request": {"user_id": "ann"}}
HER_ROWS = f"""{CONVERSATION_TABLES}
INSERT INTO praison_sessions (session_id, user_id, created_at) VALUES ('s', 'ann', 1);
INSERT INTO praison_messages (id, session_id, role, content, created_at) VALUES ('m', 's', 'user', 'Hi', 1)
"""


def reasons(result):
    return [problem.reason for problem in result.problems]


@pytest.fixture
def url(request, tmp_path):
    return new_database("postgresql", request, tmp_path)


@pytest.fixture
def on(run, monkeypatch):
    def on(url, *arguments, **settings):
        monkeypatch.setenv("DATABASE_URL", url)
        return run(*arguments, **LISTED | settings)

    return on


def team_in(url):
    """The URL of a new user, who has a schema with PraisonAI's tables."""
    role = f"team{uuid.uuid4().hex}"
    sql(url, f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'; CREATE SCHEMA AUTHORIZATION {role}")
    sql(own := url.replace("//agent:", f"//{role}:"), HER_ROWS)
    return own, role


def test_two_teams_with_a_schema_each_do_not_meet(on, url, task, monkeypatch):
    (first, _), (second, _) = team_in(url), team_in(url)
    assert on(first, holds=["A"]).problems == []
    monkeypatch.setattr(failures, "BUSY_SECONDS", 1)
    with open_databases(Orders(task(**LISTED), datetime.now(UTC)), Outcome(dry_run=False)):
        assert on(second, namespace="other").problems == []
        assert reasons(on(first)) == ["DatabaseBusy"]
    erased = on(second, "erase", namespace="other", **ANN)
    assert (erased.erased, erased.problems, erased.out_of_reach) == (2, [], [])
    assert (on(first, "erase", **ANN).held, len(rows_in(first)["messages"])) == (True, 1)


def test_a_user_who_sees_both_schemas_heeds_the_holds_of_both(on, url):
    (first, _), (second, _) = team_in(url), team_in(url)
    on(first)
    on(second, namespace="other", holds=["B"])
    assert (on(url, "erase", **ANN).held_by, len(rows_in(second)["messages"])) == (["B"], 1)


def test_marks_that_cannot_be_read_stop_a_user_whose_tables_their_owner_can_reach(on, url):
    (first, reader), (second, owner) = team_in(url), team_in(url)
    on(first, holds=["A"])
    sql(url, f"GRANT USAGE ON SCHEMA {owner} TO {reader}; GRANT ALL ON ALL TABLES IN SCHEMA {owner} TO {reader}")
    assert (reasons(on(second, "erase", **ANN)), len(rows_in(second)["messages"])) == (["DatabasePermissionDenied"], 1)


def test_a_read_only_session_is_named_also_where_there_is_nothing_to_write(on, url):
    sql(url, HER_ROWS)
    on(url)
    sql(url, f"ALTER DATABASE {url.rpartition('/')[2]} SET default_transaction_read_only = on")
    results = [on(url, "erase", **ANN), on(url, "erase", request={"user_id": "bob"}), on(url)]
    assert [reasons(result) for result in results] == [["DatabaseReadOnly"]] * 3
    assert on(url, "erase", dry_run=True, **ANN).erased == 2


def test_the_systems_trust_store_is_the_one_that_python_uses(on, tmp_path, monkeypatch):
    authority = Authority(tmp_path / "tls")
    authority.issue("server", "CN=server", x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))]))
    with postgresql(tmp_path / "server") as server:
        url, data = f"{server}/postgres", tmp_path / "server/data"
        for name in ("server.crt", "server.key"):
            os.chmod(file := shutil.copy(tmp_path / "tls" / name, data), 0o600)
            os.chown(file, data.stat().st_uid, data.stat().st_gid)
        for statement in (HER_ROWS, "ALTER SYSTEM SET ssl = on", "SELECT pg_reload_conf()"):
            sql(url, statement)
        until(lambda: sql(url, "SHOW ssl") == [("on",)], "PostgreSQL to offer TLS")
        assert reasons(on(f"{url}?sslrootcert=system")) == ["DatabaseUnreachable"]
        paths = ssl.get_default_verify_paths()._replace(cafile=str(tmp_path / "tls/ca.crt"))
        monkeypatch.setattr(ssl, "get_default_verify_paths", lambda: paths)
        assert on(f"{url}?sslrootcert=system").problems == []
        by_another_name = url.replace("127.0.0.1", "localhost") + "?sslrootcert=system&hostaddr=127.0.0.1"
        assert reasons(on(by_another_name)) == ["DatabaseUnreachable"]


def test_memory_is_found_where_praisonai_puts_it_whatever_the_url_names(request, on, task, tmp_path):
    url = new_database("mongodb", request, tmp_path)
    document = {"content": "Hi", "metadata": {"user_id": "ann"}, "created_at": time.time()}
    reported = [reported_as("mongodb", "praisonai")]
    with pymongo.MongoClient(url) as client:
        request.addfinalizer(lambda: pymongo.MongoClient(url).drop_database("praisonai"))
        assert reasons(on(url, "erase", **ANN)) == ["DatabaseTablesMissing"]
        client.praisonai.long_term_memory.insert_one({**document})
        erased = on(url, "erase", **ANN)
        assert (erased.erased, erased.problems, client.praisonai.long_term_memory.find_one()) == (1, [], None)
        assert not_reached(Orders(task(**LISTED), datetime.now(UTC)), reported) == []

        for database in (client.praisonai, client.get_database()):
            database.long_term_memory.insert_one({**document})
        assert (on(url, "erase", **ANN).erased, client.praisonai.long_term_memory.count_documents({})) == (1, 1)
        assert not_reached(Orders(task(**LISTED), datetime.now(UTC)), reported) == reported
