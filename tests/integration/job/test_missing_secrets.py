"""A Job's pod starts without a Secret or ConfigMap that its task names."""

from datetime import UTC, datetime

import pytest

from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import CREDENTIAL_VARIABLES, TASK_VARIABLE, Destination
from learnpolicy_operator.job.actions.export import export
from learnpolicy_operator.job.execute import execute
from learnpolicy_operator.run.orders import Orders
from learnpolicy_operator.run.outcome import Outcome
from tests.support.records import ARCHIVE, PERSONA, ago, contents, numbered, record, write
from tests.support.s3_proxy import s3_proxy

SECRET, TRUST = {"secretName": "keys"}, {"caBundle": {"configMapName": "trust"}}


@pytest.fixture
def proxy(server, tmp_path, monkeypatch):
    """In a pod that has no variables from a Secret, and whose user has credentials that would work."""
    profile = "\n".join(["[default]", *(f"{name.lower()} = {value}" for name, value in server.env.items())])
    (tmp_path / "credentials").write_text(profile)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CA_BUNDLE", str(tmp_path / "trust/ca.crt"))
    monkeypatch.setenv(TASK_VARIABLE, "{}")
    for name in CREDENTIAL_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    with s3_proxy(server) as proxy:
        yield proxy


@pytest.fixture
def spec(bucket, proxy):
    return lambda access, **more: S3.model_validate({"bucket": bucket.name, "endpoint": proxy.endpoint} | access | more)


@pytest.mark.parametrize(
    ("access", "reason", "named"),
    [(SECRET, "BucketSecretMissing", "Secret keys"), (TRUST, "BucketCaMissing", "ConfigMap trust")],
)
def test_the_limits_apply_and_the_archive_waits(task, proxy, spec, tmp_path, access, reason, named):
    def task_to(action, **settings):
        return task(action, **settings).model_copy(update={"s3": spec(access)})

    persona = write(tmp_path / PERSONA, numbered(2))
    archive = write(tmp_path / ARCHIVE, [record("due", evicted_at=ago(20))])
    pruned = execute(task_to("prune", max_entries=1, purge_after_days=10, purge_policy="P"))
    assert (pruned.evicted, pruned.archived, pruned.purged, pruned.empty_buckets) == ({"cap": 1}, 2, 0, [])
    (problem,) = pruned.problems
    assert (problem.step, problem.reason, problem.retry, named in problem.message) == ("ship", reason, False, True)
    erased, exported = execute(task_to("erase", request={"user_id": "alice"})), Outcome(dry_run=True)
    assert len(list(export("alice", Orders(task_to("erase", dry_run=True), datetime.now(UTC)), exported))) == 3
    assert [[each.reason for each in result.problems] for result in (erased, exported.result)] == [[reason]] * 2
    assert (contents(persona), contents(archive), proxy.seen) == (["fact 1"], ["due", "fact 0"], [])


@pytest.mark.parametrize("has_present", [True, False])
def test_an_earlier_bucket_is_not_tried_with_credentials_that_no_policy_names(task, proxy, spec, has_present):
    earlier = Destination(s3=spec({"secretName": "old-keys"}, prefix="old"), cluster="c")
    result = execute(task(earlier=[earlier]).model_copy(update={"s3": spec(SECRET) if has_present else None}))
    assert ("Secret old-keys" in result.out_of_reach[0], proxy.seen) == (True, [])


def test_the_command_line_uses_its_users_own_credentials(task, spec, monkeypatch):
    monkeypatch.delenv(TASK_VARIABLE)
    assert execute(task().model_copy(update={"s3": spec(SECRET | TRUST)})).problems == []


def test_a_database_with_no_url_is_named_and_the_rest_is_pruned_and_shipped(run, bucket, tmp_path):
    write(tmp_path / PERSONA, numbered(2))
    result = run("prune", bucket, max_entries=1, databases=[{"name": "db.url", "variable": "URL", "prefix": "AGENT_"}])
    assert ([each.reason for each in result.problems], result.shipped) == (["DatabaseUrlMissing"], 1)
