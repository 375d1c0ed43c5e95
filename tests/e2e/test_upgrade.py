"""From the last release to the working tree."""

import json
import secrets

import pytest

from hack import images as builder
from hack.paths import ROOT
from hack.shell import run
from tests.stories.compliance import request
from tests.support.cluster_erasure import KIND, cluster_erasure
from tests.support.command import learnpolicy
from tests.support.namespace import NEVER, idle, name_of
from tests.support.records import PERSONA, numbered
from tests.support.release import Release
from tests.support.waiting import until

LAST_RELEASE = "e5dc5f5"
pytestmark = [pytest.mark.disruptive, pytest.mark.xdist_group("disruptive"), pytest.mark.timeout(900)]


@pytest.fixture
def last_release(cluster, operator, tmp_path):
    archive = tmp_path / "source.tar"
    if run("git", "archive", f"--output={archive}", LAST_RELEASE, cwd=ROOT, check=False).returncode:
        pytest.skip(f"this checkout does not have commit {LAST_RELEASE}")
    run("tar", "-xf", archive, cwd=tmp_path)
    release = Release(cluster, builder.operator(tmp_path), tmp_path / "charts/learnpolicy")
    operator.remove_every_trace()
    release.install()
    yield release
    operator.ensure()


def earlier_config_maps(cluster):
    families = ("learnpolicy-ledger", "learnpolicy-departed.", "learnpolicy-evidence.")
    found = cluster.list("ConfigMap", Release.namespace)
    return {name_of(each): each["data"] for each in found if name_of(each).startswith(families)}


def test_an_upgrade_keeps_agents_holds_receipts_buckets_and_erasures(last_release, cluster, operator, namespaces, s3):
    name = f"ticket-{secrets.token_hex(3)}"
    ns, closed = namespaces(), namespaces()
    volume, bucket, theirs = ns.volume(), ns.bucket(s3), closed.bucket(s3)
    closed.volume().write(PERSONA, numbered(3))
    closed.apply(idle(closed.workload(replicas=0)))
    closed.policy(maxEntries=2, prune=NEVER, archive={"s3": theirs.spec})
    spec = {"maxEntries": 2, "prune": NEVER, "archive": {"s3": bucket.spec}}
    ns.policy(**spec)
    ns.condition("LearnPolicy", "support", "Ready", "False", "TargetNotFound")
    ns.apply(ns.workload())
    ns.ready(), closed.ready()
    closed.remove()
    (pod,) = ns.rolled_out()
    agent = ns.agent(pod)
    assert agent.learn("alice", ["a", "b", "c", "d"]) == [1, 2, 2, 2]
    assert agent.learn("bob", ["b"]) == [1]
    request(ns, "LearnErasure", "finished", userId="bob", ttlSecondsAfterFinished=0)
    until(lambda: not ns.get("LearnErasure", "finished"), "the first erasure to come and go")
    # A hold that only the controller and the markers have: its policy is gone.
    target = {"targetRef": {"kind": "Deployment", "name": "support"}}
    ns.policy("case", **target, legalHold=True, mode="Audit")
    until(lambda: [key for key in bucket.keys() if "_holds/" in key], "the hold's marker")  # noqa: SIM118
    ns.ready()
    ns.delete("LearnPolicy", "case")
    until(lambda: f"learnpolicy-departed.{closed.name}" in earlier_config_maps(cluster), "the namespace to be noted")
    cluster_erasure(name, "alice", [ns, closed])
    ns.condition(KIND, name, "Ready", "False", "LegalHold")
    shipped, jobs = bucket.keys(), {name_of(job) for job in ns.jobs()}
    before = earlier_config_maps(cluster)
    assert len(bucket.records()) == 2

    operator.install()
    hold = f"LearnPolicy/{ns.name}/case"
    listed = {
        (e["spec"]["namespace"], e["spec"]["type"]): e["status"]
        for e in cluster.list("LearnLocation", Release.namespace)
    }
    assert [[each["policy"] for each in listed[ns.name, kind]["holds"]] for kind in ("Directory", "Prefix")] == [
        [hold]
    ] * 2
    assert listed[closed.name, "Prefix"]["access"]["bucket"]["s3"]["bucket"] == theirs.name
    assert ns.ready()["effective"]["legalHold"] == {"value": True, "source": hold}
    assert {name_of(job) for job in ns.jobs()} <= jobs
    assert set(shipped) <= set(bucket.keys())
    assert agent.learn("alice", ["e"]) == [2]
    assert cluster.get(KIND, name)["status"]["workloads"]["held"] == 1

    ns.policy("case", **target, legalHold=False, mode="Audit")
    ns.condition(KIND, name, "Ready", "False", "Partial", timeout=150)
    status = cluster.get(KIND, name)["status"]
    assert (status["entries"], bucket.records(), PERSONA in volume.files()) == (5, [], False)
    ((where, why),) = [(each["namespace"], each["message"]) for each in status["incomplete"]]
    assert (where, f"s3://{theirs.name}/" in why, len(theirs.records())) == (closed.name, True, 1)
    ns.ready()
    report = json.loads(learnpolicy("report", "--verify", "--json", "-n", ns.name, env=cluster.env).stdout)
    ours = [each for each in report["erasures"] if each["name"] in ("finished", name)]  # Others are cluster-wide.
    assert sorted((each["name"], each["phase"]) for each in ours) == [("finished", "Completed"), (name, "Partial")]
    assert [(each["faults"], each["notChecked"]) for each in report["verified"]] == [([], [])]
    (same,) = ns.pods()
    assert (name_of(same), same["status"]["containerStatuses"][0]["restartCount"]) == (name_of(pod), 0)
    assert earlier_config_maps(cluster) == before
    cluster.delete(KIND, name)
