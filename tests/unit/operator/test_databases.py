"""What the controller does for a workload that lists a database."""

import pytest

from learnpolicy_operator.api.result import Result
from tests.support.controller import NAMESPACE, Controller

LISTED = {"storage": {"databases": [{"env": "DATABASE_URL"}]}}
PREFIX = "LEARNPOLICY_AGENT_0_"
TARGET = {"targetRef": {"kind": "Deployment", "name": "support"}}
URL = {"name": "DATABASE_URL", "value": "postgresql://u:$(PASSWORD)@db/app?x=$$(NO)"}


def secret(name, key="k"):
    return {"name": name, "valueFrom": {"secretKeyRef": {"name": "s", "key": key}}}


@pytest.fixture
def cluster():
    return Controller()


def container_of_the_job(cluster):
    (job,) = [job for job in cluster.api.all("Job") if "status" not in job]
    return job["spec"]["template"]["spec"]["containers"][0]


def test_the_job_gets_the_variable_with_its_references_and_no_other(cluster):
    env = [secret("PASSWORD"), secret("OPENAI_API_KEY", "o"), URL]
    cluster.deployment(claim=None, env=env, envFrom=[{"secretRef": {"name": "all"}}])
    cluster.policy(**LISTED)
    container = container_of_the_job(cluster)
    assert [each for each in container["env"] if each["name"].startswith(PREFIX)] == [
        secret(f"{PREFIX}PASSWORD"),
        {"name": f"{PREFIX}DATABASE_URL", "value": f"postgresql://u:$({PREFIX}PASSWORD)@db/app?x=$$(NO)"},
    ]
    assert not container.get("envFrom")
    cluster.run_jobs()
    assert (cluster.condition("Ready")["status"], cluster.condition("Flushing")["status"]) == ("True", "Unknown")


def test_a_reference_that_env_does_not_define_comes_from_env_from(cluster):
    cluster.deployment(env=[URL], envFrom=[{"secretRef": {"name": "all"}, "prefix": "PASS"}])
    cluster.policy(**LISTED)
    assert container_of_the_job(cluster)["envFrom"] == [{"secretRef": {"name": "all"}, "prefix": f"{PREFIX}PASS"}]


def test_a_cluster_policys_variable_does_not_make_a_workload_without_it_ready(cluster):
    cluster.deployment(claim=None)
    cluster.cluster_policy(**LISTED)
    cluster.policy()
    assert (cluster.run_jobs(), cluster.condition("Ready")["reason"]) == ([], "NoVolume")


def test_a_variable_that_is_not_listed_is_named_and_another_name_for_a_listed_one_is_not(cluster):
    others = [secret("MONGODB_URI"), {"name": "CHATS", "value": "mysql://db/x"}, {"name": "REDIS_URL", "value": ""}]
    aliases = [{"name": "POSTGRES_URL", "value": "$(DATABASE_URL)"}, {"name": "POSTGRES_HOST", "value": "db"}]
    cluster.deployment(env=[URL, *others, *aliases])
    cluster.policy(**LISTED)
    cluster.run_jobs()
    cluster.apply("LearnErasure", "one", spec=TARGET | {"userId": "ann"})
    cluster.run_jobs()
    status = cluster.api.objects["LearnErasure", NAMESPACE, "one"]["status"]
    assert (status["phase"], [what.split()[2] for what in status["outOfReach"]]) == (
        "Partial",
        ["MONGODB_URI", "CHATS"],
    )


def test_a_conflict_is_the_reason_whatever_else_the_run_did(cluster):
    cluster.deployment(env=[URL])
    cluster.policy(**LISTED)
    problem = {"step": "prune", "reason": "Conflict", "message": "Ruled by another"}
    cluster.run_jobs(Result(outcome="PartlyFailed", problems=[problem]))
    assert cluster.condition("Ready")["reason"] == "Conflict"


def test_with_no_claim_and_no_pod_an_erasure_completes(cluster):
    cluster.deployment(claim=None, env=[URL])
    cluster.policy(**LISTED)
    cluster.run_jobs()
    cluster.apply("LearnErasure", "one", spec=TARGET | {"userId": "ann"})
    cluster.run_jobs()
    assert cluster.api.objects["LearnErasure", NAMESPACE, "one"]["status"]["phase"] == "Completed"
