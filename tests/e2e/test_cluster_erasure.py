import json
import secrets

import pytest

from hack.shell import CommandFailed
from learnpolicy_operator.api.summary import SummaryReceipt, config_map_name
from tests.stories.compliance import cluster_policy, traces
from tests.support.cluster_erasure import KIND, cluster_erasure
from tests.support.namespace import NEVER, idle
from tests.support.records import PERSONA, numbered
from tests.support.release import Release
from tests.support.waiting import until


# It searches the bucket of every cluster policy, and so would wait for those of other tests.
@pytest.mark.disruptive
@pytest.mark.timeout(600)
def test_one_erasure_reaches_present_deleted_and_held_workloads_and_spares_other_people(cluster, namespaces, s3):
    name = f"ticket-{secrets.token_hex(3)}"
    shop, court, closed = teams = [namespaces({"compliance": name}) for _ in range(3)]
    bucket = shop.bucket(s3, name)
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": s3.env}
    for namespace in (court.name, closed.name, Release.namespace):
        cluster.apply(secret, namespace=namespace)
    volumes = {}
    for ns, workload in ((shop, "support"), (shop, "deleted"), (court, "support"), (closed, "support")):
        volumes[ns, workload] = volume = ns.volume(workload)
        for user in ("alice", "alice2"):
            volume.write(PERSONA.replace("alice", user), numbered(3, f"<{user}>"))

    def found(user):
        """For each workload, the files and object versions that hold this user's marker."""
        return {
            (ns, workload): traces(volume, bucket, f"v1/e2e/{ns.name}/deployment.{workload}/", f"<{user}>")
            for (ns, workload), volume in volumes.items()
        }

    def status(kind=KIND):
        return cluster.get(kind, name).get("status", {})

    def has_only_left(expected):
        now = status()
        left = {(each["namespace"], each["workload"], each["reason"]) for each in now.get("incomplete", ())}
        assert (left, now.get("entries")) == (expected, 7), now
        return True

    with cluster_policy(cluster, name) as apply:
        apply(maxEntries=2, prune=NEVER, archive={"s3": bucket.spec})
        for ns, workload in volumes:
            ns.apply(idle(ns.workload(workload, claim=workload, replicas=int((ns, workload) == (shop, "support")))))
        until(lambda: status("ClusterLearnPolicy").get("covered") == 4, "four to be covered")
        shop.condition("ClusterLearnPolicy", name, "Ready", timeout=240)
        until(lambda: len(bucket.records()) == 8, "an entry of each person to be shipped from each", 120)
        before, others = found("alice"), found("alice2")
        assert [len(places) for places in before.values()] == [2] * 4

        court.policy(legalHold=True)
        shop.delete("Deployment", "deleted")
        cluster.kubectl("delete", "namespace", closed.name)
        with pytest.raises(CommandFailed, match="must not be empty"):
            cluster_erasure(name, "", teams)
        cluster_erasure(name, "alice", teams)
        retained = f"persistentvolume/{closed.name}-support"
        expected = {(court.name, "deployment/support", "LegalHold"), (closed.name, retained, "VolumeRetained")}
        until(lambda: has_only_left(expected), "all that is not held", 240)
        assert status()["workloads"] == {"total": 5, "completed": 3, "partial": 1, "waiting": 0, "held": 1}
        assert list(found("alice").values()) == [[], [], before[court, "support"], [f"./{PERSONA}"]]

        volumes[closed, "support"].sh("rm -r .praisonai")
        others[closed, "support"].pop(0)
        cluster.kubectl("delete", retained)
        for step in ("restart", "status"):
            cluster.kubectl("-n", Release.namespace, "rollout", step, "deployment/learnpolicy-controller")
        court.policy(legalHold=False)
        assert shop.condition(KIND, name, "Ready", timeout=240)["message"] == "Erased 10 entries in 4 workloads"
        assert (list(found("alice").values()), found("alice2")) == ([[]] * 4, others)
        assert len(volumes[shop, "deleted"].json(PERSONA.replace("alice", "alice2"))) == 2

    cluster.kubectl("delete", KIND, name)
    kept = cluster.get("ConfigMap", config_map_name(name), Release.namespace)
    receipt = SummaryReceipt.from_config_map(kept)
    assert (receipt.phase, receipt.entries, receipt.workloads.completed) == ("Completed", 10, 4)
    assert "alice" not in json.dumps(kept)
