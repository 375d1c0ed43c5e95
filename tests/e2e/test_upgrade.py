"""From the first release to the working tree."""

import pytest

from hack import images as builder
from hack.paths import ROOT
from hack.shell import run
from tests.stories.compliance import request
from tests.support.namespace import NEVER, name_of
from tests.support.records import PERSONA
from tests.support.release import Release
from tests.support.waiting import until

FIRST_RELEASE = "0a642ae"
pytestmark = [pytest.mark.disruptive, pytest.mark.xdist_group("disruptive")]


@pytest.fixture
def first_release(cluster, operator, tmp_path):
    archive = tmp_path / "source.tar"
    if run("git", "archive", f"--output={archive}", FIRST_RELEASE, cwd=ROOT, check=False).returncode:
        pytest.skip(f"this checkout does not have commit {FIRST_RELEASE}")
    run("tar", "-xf", archive, cwd=tmp_path)
    release = Release(cluster, builder.operator(tmp_path), tmp_path / "charts/learnpolicy")
    if cluster.get("Deployment", "learnpolicy-controller", release.namespace):
        operator.uninstall()
    cluster.kubectl("delete", "--all", f"--namespace={release.namespace}", "pods,configmaps")
    cluster.delete("Secret", "learnpolicy-seal", release.namespace)
    release.install()
    yield release
    operator.ensure()


def test_an_upgrade_keeps_agents_holds_receipts_and_shipped_objects(first_release, operator, ns, s3):
    volume, bucket = ns.volume(), ns.bucket(s3)
    spec = {"maxEntries": 2, "prune": NEVER, "archive": {"s3": bucket.spec}}
    ns.policy(**spec)
    ns.condition("LearnPolicy", "support", "Ready", "False", "TargetNotFound")
    ns.apply(ns.workload())
    ns.ready()
    (pod,) = ns.rolled_out()
    agent = ns.agent(pod)
    assert agent.learn("alice", ["a", "b", "c", "d"]) == [1, 2, 2, 2]
    ns.policy("support", **spec, legalHold=True)
    ns.ready()
    # A hold that only the ledger has: its policy is gone, and its workload has yet to come.
    ns.policy("later", legalHold=True)
    ns.condition("LearnPolicy", "later", "Ready", "False", "TargetNotFound")
    ns.delete("LearnPolicy", "later")
    shipped, jobs = bucket.keys(), {name_of(job) for job in ns.jobs()}
    assert len(bucket.records()) == 2
    assert [key for key in shipped if "receipts" in key]

    operator.install()
    ns.policy("successor", targetRef={"kind": "Deployment", "name": "later"})
    effective = until(lambda: ns.get("LearnPolicy", "successor").get("status", {}).get("effective"), "its settings")
    assert effective["legalHold"] == {"value": True, "source": f"LearnPolicy/{ns.name}/later"}
    ns.ready()
    assert {name_of(job) for job in ns.jobs()} == jobs
    assert set(shipped) <= set(bucket.keys())

    request(ns, "LearnErasure", "gone", userId="alice")
    ns.condition("LearnErasure", "gone", "Ready", "False", "LegalHold")
    assert agent.learn("alice", ["e"]) == [2]
    ns.policy("later", legalHold=False, mode="Audit")
    ns.policy(**spec, legalHold=False)
    until(lambda: ns.get("LearnErasure", "gone")["status"].get("entries"), "the erasure", 150)
    assert (ns.get("LearnErasure", "gone")["status"]["entries"], bucket.records()) == (5, [])
    assert PERSONA not in volume.files()
    (same,) = ns.pods()
    assert (name_of(same), same["status"]["containerStatuses"][0]["restartCount"]) == (name_of(pod), 0)
