from functools import cache

import botocore.session
import pytest

from learnpolicy_operator.api.policy import S3
from learnpolicy_operator.api.task import Origin, RequestOrders, Task
from learnpolicy_operator.job.execute import execute
from tests.support.databases import mongod, postgresql
from tests.support.minio import minio_server
from tests.support.seaweedfs import seaweedfs_server
from tests.support.services import Bucket


@pytest.fixture(scope="session", autouse=True)
def service_models_read_once():
    """Each run makes its own boto3 session, and reading S3's description again would be most of a short run's time."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(botocore.session, "create_loader", cache(botocore.session.create_loader))
        yield


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    with minio_server(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory):
    with seaweedfs_server(tmp_path_factory.mktemp("seaweedfs")) as server:
        yield server


@pytest.fixture(scope="session")
def postgres(tmp_path_factory):
    with postgresql(tmp_path_factory.mktemp("postgresql")) as url:
        yield url


@pytest.fixture(scope="session")
def mongo(tmp_path_factory):
    with mongod(tmp_path_factory.mktemp("mongodb")) as url:
        yield url.partition("/?")[0]


@pytest.fixture
def server(request, monkeypatch):
    """MinIO, unless a test is parametrized with the names of servers."""
    chosen = request.getfixturevalue(kind := getattr(request, "param", "minio"))
    # Retries only slow the tests of failures, but a busy SeaweedFS answers 500 now and then.
    for name, value in (chosen.env | {"AWS_MAX_ATTEMPTS": "1" if kind == "minio" else "3"}).items():
        monkeypatch.setenv(name, value)
    return chosen


@pytest.fixture
def bucket(server):
    made = Bucket(server, server.bucket(), "")
    made.client.put_bucket_versioning(Bucket=made.name, VersioningConfiguration={"Status": "Enabled"})
    return made


@pytest.fixture
def data(tmp_path):
    (tmp_path / ".praisonai").mkdir()
    return tmp_path / ".praisonai"


@pytest.fixture
def task(data):
    def task(action="prune", bucket=None, *, endpoint=None, namespace="team", request=None, **settings):
        s3 = bucket and S3.model_validate({"bucket": bucket.name, "endpoint": endpoint or bucket.server.endpoint})
        origin = Origin(cluster="c", namespace=namespace, workload="deployment.support", volume="data")
        given = {
            "paths": [str(data)],
            "request": None if request is None else RequestOrders(**{"name": "one"} | request),
        }
        return Task(action=action, origin=origin, policies=["P"], revision="r", s3=s3, **given | settings)

    return task


@pytest.fixture
def run(task):
    return lambda *arguments, now=None, **settings: execute(task(*arguments, **settings), now=now)


@pytest.fixture
def erase(run, data):
    def erase(user, name="one", **settings):
        for report in data.glob(".learnpolicy/reports/*"):  # They name the directories of this process's other tests.
            report.unlink()
        result = run("erase", request={"user_id": user, "name": name}, **settings)
        assert result.problems == []
        return result

    return erase
