import contextlib
import hashlib
import itertools
import json
import re
import socket
import threading

import boto3
import pytest

from learnpolicy import Store
from learnpolicy_operator.archive import s3
from learnpolicy_operator.job.actions.audit import audit
from tests.support.crashes import crashes, requests_and
from tests.support.records import ARCHIVE, PERSONA, ago, contents, numbered, record, snapshot, store, write

BOTH = pytest.mark.parametrize("server", ["minio", "seaweedfs"], indirect=True)


def shipped(bucket):
    """From every version, so that an object stored twice shows."""
    objects = [content for key, content in bucket.versions() if key.endswith(".gz")]
    return sorted(json.loads(line)["content"] for content in objects for line in content.splitlines())


def test_an_object_is_one_person_and_one_day_under_the_documented_key(run, bucket, tmp_path):
    write(tmp_path / PERSONA.replace("alice", "a+b@x.com"), store(record("idle", 40, colour="red"), "fresh"))
    result = run("prune", bucket, retention_days=30)
    assert (result.outcome, result.evicted, result.shipped, result.archived) == ("Succeeded", {"idle": 1}, 1, 0)
    (key,) = (key for key in bucket.keys("v1/") if key.endswith(".gz"))
    user, content = hashlib.sha256(b"a+b@x.com").hexdigest(), hashlib.sha256(bucket.read(key)).hexdigest()
    assert key == f"v1/c/team/deployment.support/{user}/data/private/persona/{ago(0)[:10]}/{content}.jsonl.gz"
    (row,) = bucket.records()
    assert (row["colour"], row["reason"], row["learnpolicy"]["user"]) == ("red", "idle", "a+b@x.com")


def test_a_run_with_nothing_to_do_writes_nothing(run, bucket, data, tmp_path):
    write(tmp_path / PERSONA, numbered(3))
    before = snapshot(data)
    assert run("prune", bucket, max_entries=3, retention_days=1).entries == 3
    after = snapshot(data)
    # The first run alone notes that it has read the bucket's erasures.
    (note,) = (data / ".learnpolicy/erased").iterdir()
    assert after == before | {note: after[note]}
    assert run("prune", bucket, max_entries=3, retention_days=1).entries == 3
    assert (snapshot(data), bucket.keys("")) == (after, [])


@BOTH
@pytest.mark.timeout(300)
def test_over_a_thousand_objects_are_shipped_verified_and_purged(run, task, bucket, tmp_path):
    write(tmp_path / ARCHIVE, [record(f"day {days}", evicted_at=ago(days)) for days in range(1100)])
    assert run("prune", bucket).shipped == 1100
    assert audit(task("prune", bucket), verify=True).verification.intact == 1100
    result = run("prune", bucket, purge_after_days=10)
    assert (result.problems, result.purged) == ([], 1089)
    assert shipped(bucket) == sorted(f"day {days}" for days in range(11))
    assert audit(task("prune", bucket), verify=True).is_clean


@BOTH
@pytest.mark.timeout(300)
def test_killed_at_any_step_nothing_is_lost_or_stored_twice(run, task, bucket, tmp_path):
    # Each request is a step too: before it is sent, and with the next file operation, after it has been answered.
    steps = requests_and("write", "replace", "unlink")
    expected = []
    for at in itertools.count():
        write(tmp_path / PERSONA, numbered(2, f"live {at}"))
        write(tmp_path / ARCHIVE, [record(f"stock's {at}"), record(f"older {at}", evicted_at=ago(3))])
        expected += [f"live {at} 0", f"stock's {at}", f"older {at}"]
        crashed = crashes(lambda: run("prune", bucket, max_entries=1), at, steps)
        result = run("prune", bucket, max_entries=1)
        assert (result.problems, result.archived, contents(tmp_path / PERSONA)) == ([], 0, [f"live {at} 1"])
        if not crashed:
            break
    assert at > 10
    assert shipped(bucket) == sorted(expected)
    verification = audit(task("prune", bucket), verify=True).verification
    assert (verification.missing, verification.unrecorded) == ([], [])


@contextlib.contextmanager
def goes_silent(server, on_upload):
    """A proxy to the server. When an object is uploaded it calls `on_upload`, and no answer ever comes."""

    def pass_on(source, sink):
        with contextlib.suppress(OSError):
            while chunk := source.recv(1 << 16):
                if re.match(rb"PUT \S+\.gz ", chunk):
                    return on_upload()
                sink.sendall(chunk)
        return None

    def serve():
        with contextlib.suppress(OSError):
            while True:
                client = sockets.enter_context(listener.accept()[0])
                port = int(server.endpoint.rsplit(":", 1)[1])
                upstream = sockets.enter_context(socket.create_connection(("127.0.0.1", port)))
                for pair in ((client, upstream), (upstream, client)):
                    threading.Thread(target=pass_on, args=pair, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as sockets:
        threading.Thread(target=serve, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


@BOTH
def test_an_agent_writes_while_an_upload_hangs_and_the_next_run_finishes(run, bucket, tmp_path, monkeypatch):
    write(tmp_path / PERSONA, numbered(2))
    agent = Store(tmp_path / PERSONA, max_entries=1)
    with (
        monkeypatch.context() as brief,
        goes_silent(bucket.server, lambda: agent.add_many([("meanwhile", None)], timeout=0)) as endpoint,
    ):
        brief.setattr(s3, "READ_SECONDS", 2)
        brief.setenv("AWS_MAX_ATTEMPTS", "1")
        result = run("prune", bucket, endpoint=endpoint, max_entries=1)
    assert [(problem.reason, problem.retry) for problem in result.problems] == [("BucketUnreachable", True)]
    assert contents(tmp_path / PERSONA) == ["meanwhile"]
    assert run("prune", bucket).shipped == 2
    assert shipped(bucket) == ["fact 0", "fact 1"]


@BOTH
@pytest.mark.parametrize("reason", ["BucketUnreachable", "BucketDenied", "BucketMissing"])
def test_with_the_bucket_down_or_refusing_the_limits_hold_and_nothing_is_destroyed(
    run, bucket, tmp_path, monkeypatch, reason
):
    write(tmp_path / PERSONA, numbered(2))
    write(tmp_path / ARCHIVE, [record("due", evicted_at=ago(9))])
    with monkeypatch.context() as broken, socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{unheard.getsockname()[1]}" if reason == "BucketUnreachable" else None
        if reason == "BucketDenied":
            broken.setenv("AWS_SECRET_ACCESS_KEY", "wrong-secret")
        if reason == "BucketMissing":
            broken.setattr(bucket, "name", "no-such-bucket")
        result = run("prune", bucket, endpoint=endpoint, max_entries=1, purge_after_days=5)
    assert (result.outcome, [problem.reason for problem in result.problems]) == ("PartlyFailed", [reason])
    assert (result.evicted, result.archived, result.purged) == ({"cap": 1}, 2, 0)
    assert "wrong-secret" not in result.model_dump_json()
    assert run("prune", bucket).shipped == 2


def test_verify_finds_a_changed_object_and_an_unexplained_loss(run, task, bucket, tmp_path):
    write(tmp_path / ARCHIVE, [record(str(days), evicted_at=ago(days)) for days in range(3)])
    run("prune", bucket)
    changed, gone, _ = (key for key in bucket.keys("v1/") if key.endswith(".gz"))
    bucket.client.put_object(Bucket=bucket.name, Key=changed, Body=b"other")
    bucket.client.delete_object(Bucket=bucket.name, Key=gone)
    found = audit(task("prune", bucket), verify=True).verification
    assert (found.intact, len(found.changed), len(found.missing)) == (1, 1, 1)
    assert changed.endswith(found.changed[0])
    assert gone.endswith(found.missing[0])


def test_the_documented_bucket_policy_keeps_a_namespace_to_its_own_prefix(
    run, bucket, tmp_path, monkeypatch, pytestconfig
):
    manual = (pytestconfig.rootpath / "docs/compliance.md").read_text()
    policy = re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1]
    policy = policy.replace("agent-archives", bucket.name).replace("prod/v1/default/agents/", "v1/c/team/")
    sts = boto3.client("sts", endpoint_url=bucket.server.endpoint, region_name="us-east-1")
    role = {"RoleArn": "arn:minio:iam:::role/any", "RoleSessionName": "team"}
    limited = sts.assume_role(**role, Policy=json.dumps(json.loads(policy)))["Credentials"]
    write(tmp_path / ARCHIVE, [record("theirs", evicted_at=ago(9))])
    run("prune", bucket, namespace="team-b")
    for name, field in {"ACCESS_KEY_ID": "AccessKeyId", "SECRET_ACCESS_KEY": "SecretAccessKey"}.items():
        monkeypatch.setenv(f"AWS_{name}", limited[field])
    monkeypatch.setenv("AWS_SESSION_TOKEN", limited["SessionToken"])

    write(tmp_path / ARCHIVE, [record("ours", evicted_at=ago(9))])
    assert run("prune", bucket, holds=["P"]).shipped == 1
    assert run("prune", bucket, releases=["P"], purge_after_days=1, purge_policy="P").purged == 1
    refused = run("erase", bucket, namespace="team-b", request={"user_id": "alice"})
    assert [problem.reason for problem in refused.problems] == ["BucketDenied"]
    client = boto3.Session().client("s3", endpoint_url=bucket.server.endpoint, region_name="us-east-1")
    (theirs,) = (key for key in bucket.keys("v1/c/team-b/") if key.endswith(".gz"))
    for call in (client.get_object, client.put_object, client.delete_object):
        with pytest.raises(client.exceptions.ClientError, match="AccessDenied"):
            call(Bucket=bucket.name, Key=theirs)
    assert shipped(bucket) == ["theirs"]
