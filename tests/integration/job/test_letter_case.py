"""An id that differs only in letter case may be the same person's, or another's. It is named, and not erased."""

import pymongo
import pytest

from learnpolicy.layout import user_key
from tests.support.databases import CONVERSATION_TABLES, new_database, sql
from tests.support.records import numbered, record, write

LOWER, MIXED = "maria@example.com", "Maria@Example.com"
LISTED = [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}]


def assert_named(result, other, spelling):
    (message,) = result.out_of_reach
    assert ("letter case" in message, spelling in message, user_key(other)[:8] in message) == (True, True, True)
    assert (result.not_found, "maria" in message.lower()) == (False, False)


@pytest.mark.parametrize("path", ["learn/private/{}/persona.json", "memory/{}/long_term.json"])
def test_a_directory_beside_the_persons_is_named_until_that_id_is_erased(erase, data, path):
    content = numbered(1) if path.startswith("learn") else [record("fact")]
    _, other = (write(data / path.format(user), content) for user in (LOWER, MIXED))
    result = erase(LOWER)
    assert (result.erased, other.exists()) == (1, True)
    assert_named(result, MIXED, "capitals at 1, 7")
    assert (erase(MIXED, "two").out_of_reach, erase(LOWER, "three").out_of_reach) == ([], [])


def test_what_was_shipped_under_the_id_in_lower_case_is_named(run, erase, bucket, data):
    write(data / f"learn/private/{LOWER}/persona.archive.json", [record("old")])
    assert run("prune", bucket).shipped == 1
    assert_named(erase(MIXED, bucket=bucket, paths=[]), LOWER, "no capitals")


@pytest.mark.parametrize("kind", ["postgresql", "mongodb"])
def test_rows_are_named(request, erase, tmp_path, monkeypatch, kind):
    monkeypatch.setenv("DATABASE_URL", url := new_database(kind, request, tmp_path))
    if kind == "mongodb":
        with pymongo.MongoClient(url) as client:
            client.get_database().long_term_memory.insert_one({"content": "Hi", "metadata": {"user_id": MIXED}})
    else:
        sql(url, f"{CONVERSATION_TABLES} INSERT INTO praison_sessions (session_id, user_id) VALUES ('s', '{MIXED}')")
    assert_named(erase(LOWER, databases=LISTED), MIXED, "capitals at 1, 7")
    assert erase("maria@examplexcom", "two", databases=LISTED).out_of_reach == []
