"""PostgreSQL hides rows from a user who is under row-level security, and raises no error by itself."""

import uuid
from datetime import UTC, datetime

import pytest

from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.databases import CONVERSATION_TABLES, PASSWORD, new_database, rows_in, sql

LISTED = {"databases": [{"name": "DATABASE_URL", "variable": "DATABASE_URL"}]}


@pytest.mark.parametrize("table", ["praison_sessions", "praison_messages"])
def test_hidden_rows_are_an_error_until_the_user_may_see_them(request, tmp_path, monkeypatch, run, task, table):
    url, role = new_database("postgresql", request, tmp_path), f"role{uuid.uuid4().hex}"
    sql(
        url,
        f"""{CONVERSATION_TABLES}
        INSERT INTO praison_sessions (session_id, user_id, created_at) VALUES ('s', 'ann', 1);
        INSERT INTO praison_messages (id, session_id, role, content, created_at) VALUES ('m', 's', 'user', 'Hi', 1);
        CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}';
        GRANT ALL ON SCHEMA public TO {role};
        GRANT ALL ON ALL TABLES IN SCHEMA public TO {role};
        ALTER TABLE {table} ENABLE ROW LEVEL SECURITY""",
    )
    monkeypatch.setenv("DATABASE_URL", url.replace("//agent:", f"//{role}:"))
    before, exported = rows_in(url), Outcome(dry_run=True)
    list(export("ann", Orders(task("erase", dry_run=True, **LISTED), datetime.now(UTC)), exported))
    erased = run("erase", request={"user_id": "ann"}, **LISTED)
    for result in (exported.result, erased, run(max_age_days=1, **LISTED)):
        assert ([each.reason for each in result.problems], result.not_found) == (["DatabasePermissionDenied"], False)
        assert "row-level security" in result.problems[0].message
    assert rows_in(url) == before

    sql(url, f"ALTER ROLE {role} BYPASSRLS")
    erased = run("erase", request={"user_id": "ann"}, **LISTED)
    assert (erased.erased, erased.problems, rows_in(url)) == (2, [], {"sessions": [], "messages": []})
