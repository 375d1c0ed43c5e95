import json
import secrets

import pytest

from tests.stories.compliance import cluster_policy, request
from tests.support.command import learnpolicy
from tests.support.namespace import NEVER, has_library, idle
from tests.support.records import ARCHIVE, PERSONA, ago, numbered, record
from tests.support.release import Release
from tests.support.waiting import stays, until


@pytest.fixture
def name():
    return f"rules-{secrets.token_hex(3)}"


def evicted(days):
    return [record(f"evicted {days} days ago", days + 1, evicted_at=ago(days), reason="cap")]


def test_a_hold_stops_a_queued_job_and_outlives_its_policy(ns, s3):
    volume, bucket = ns.volume(), ns.bucket(s3)
    volume.write(ARCHIVE, evicted(20))
    volume.write(PERSONA, numbered(3))
    ns.apply(idle(ns.workload(replicas=0)))
    prune = NEVER | {"serviceAccountName": "later"}
    spec = {"maxEntries": 2, "prune": prune, "archive": {"purgeAfterDays": 10, "s3": bucket.spec}}
    ns.policy(**spec)
    ns.condition("LearnPolicy", "support", "Pruned", "False", "JobCannotStart")
    (queued,) = ns.jobs()
    ns.policy(**spec, legalHold=True)
    until(
        lambda: queued["metadata"]["uid"] not in [job["metadata"]["uid"] for job in ns.jobs()], "the Job to be stopped"
    )
    ns.kubectl("create", "serviceaccount", "later")
    last = ns.ready()["lastPrune"]
    assert (last["purged"], last["evicted"], last["shipped"]) == (0, {"cap": 1}, 2)

    ns.delete("LearnPolicy", "support")
    target = {"targetRef": {"kind": "Deployment", "name": "support"}}
    ns.policy("other", **target, **spec, legalHold=False)
    assert ns.ready("other")["effective"]["legalHold"] == {"value": True, "source": f"LearnPolicy/{ns.name}/support"}
    assert len(bucket.records()) == 2

    ns.delete("LearnPolicy", "other")
    ns.policy(**spec, legalHold=False)
    assert ns.ready()["lastPrune"]["purged"] == 1
    assert [each["content"] for each in bucket.records()] == ["fact 0"]


def test_an_erasure_waits_for_stock_pods_and_runs_once_for_its_name(ns):
    volume = ns.volume()
    volume.write(PERSONA, numbered(3))
    ns.apply(idle(ns.workload()))
    ns.rolled_out()
    ns.policy(rollout="Manual", prune=NEVER)
    request(ns, "LearnErasure", "one", userId="alice")
    ns.condition("LearnErasure", "one", "Ready", "False", "PodsNotInjected")
    ns.policy(prune=NEVER)
    assert ns.condition("LearnErasure", "one", "Ready", timeout=150)["message"] == "Erased 3 entries"

    volume.write(PERSONA, numbered(2, "new"))
    ns.delete("LearnErasure", "one")
    request(ns, "LearnErasure", "one", userId="alice")
    assert "has run before" in ns.condition("LearnErasure", "one", "Ready")["message"]
    assert len(volume.json(PERSONA)) == 2
    ns.delete("LearnErasure", "one")
    request(ns, "LearnErasure", "one", userId="$(HOME)")
    ns.condition("LearnErasure", "one", "Ready", "False", "ReceiptConflict")

    def erase(user):
        done = learnpolicy("erase", "support", "-n", ns.name, "--user", user, "--yes", "--json", env=ns.cluster.env)
        status = json.loads(done.stdout)
        return done.returncode, status["phase"], status["conditions"][0]["reason"], status["entries"]

    assert erase("nobody") == (0, "Completed", "NothingFound", 0)
    volume.write(".praisonai/chroma_db/chroma.sqlite3", "rows")
    assert erase("alice") == (1, "Partial", "Partial", 2)


def test_a_cluster_policy_covers_later_workloads_and_tells_of_those_that_fail_or_leave(cluster, namespaces, name):
    ns = namespaces({"compliance": name})
    ns.volume()
    with cluster_policy(cluster, name) as apply:
        apply(maxEntries=3, prune=NEVER)
        ns.condition("ClusterLearnPolicy", name, "Ready", "Unknown", "NoWorkloads")
        ns.apply(idle(ns.workload()), idle(ns.workload("diskless", claim=None, replicas=0)))
        assert has_library(ns.rolled_out()[0])
        ns.policy(mode="Audit", maxEntries=100, legalHold=True)
        assert ns.ready()["limits"] == "3 entries"

        def summed():
            status = cluster.get("ClusterLearnPolicy", name)["status"]
            failing = [(each["workload"], each["reason"]) for each in status["failingWorkloads"]]
            return status["covered"], status["heldWorkloads"], failing

        expected = (2, [f"{ns.name}/Deployment/support"], [(f"{ns.name}/Deployment/diskless", "NoVolume")])
        until(lambda: summed() == expected, "the sum")
        ns.policy(mode="Audit", legalHold=False)
        ns.ready()
        ns.delete("LearnPolicy", "support")
        cluster.kubectl("label", "namespace", ns.name, "compliance-")
        until(lambda: "NoLongerCovered" in [event["reason"] for event in ns.list("Event")], "the Event")
        report = json.loads(learnpolicy("report", "--json", "-n", ns.name, env=cluster.env).stdout)
        assert [each["why"].split(":")[0] for each in report["uncovered"]][1] == "It was covered until recently"


def test_the_bucket_is_purged_after_the_workload_and_then_the_namespace_are_gone(cluster, namespaces, s3, name):
    ns = namespaces({"compliance": name})
    volume, bucket = ns.volume(), ns.bucket(s3, name)
    bucket.client.put_bucket_versioning(Bucket=bucket.name, VersioningConfiguration={"Status": "Enabled"})
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": s3.env}
    cluster.apply(secret, namespace=Release.namespace)
    volume.write(ARCHIVE, evicted(40) + evicted(20) + evicted(5))
    ns.apply(idle(ns.workload(replicas=0)))

    def versions():
        return sum(key.endswith(".gz") for key, _ in bucket.versions())

    ns.policy(prune=NEVER, archive={"s3": bucket.spec})
    assert ns.ready()["lastPrune"]["shipped"] == versions() == 3
    ns.delete("Deployment", "support")
    ns.policy(prune=NEVER, archive={"s3": bucket.spec, "purgeAfterDays": 30})
    until(lambda: versions() == 2, "a purge with no workload")
    ns.delete("LearnPolicy", "support")

    with cluster_policy(cluster, name) as apply:
        ns.apply(idle(ns.workload(replicas=0)))
        apply(prune=NEVER, archive={"s3": bucket.spec, "purgeAfterDays": 30})
        ns.condition("ClusterLearnPolicy", name, "Ready")
        stays(lambda: versions() == 2, "nothing else is due", 1)
        ns.remove()
        until(lambda: not cluster.get("Namespace", ns.name), "the namespace to go")
        apply(prune=NEVER, archive={"s3": bucket.spec, "purgeAfterDays": 10})
        # Another test's cluster-wide hold may pause the sweep for a while.
        until(lambda: versions() == 1, "a purge with no namespace", 200)
        assert [each["content"] for each in bucket.records()] == ["evicted 5 days ago"]


def test_what_a_cluster_policy_kept_outlasts_a_relabelling_and_a_deletion(cluster, namespaces, s3, name):
    ns = namespaces({"compliance": name})
    volume, bucket = ns.volume(), ns.bucket(s3)
    volume.write(ARCHIVE, evicted(40))
    ns.apply(idle(ns.workload(replicas=0)))

    def pruned():
        assert learnpolicy("prune", "support", "-n", ns.name, "--yes", env=cluster.env).returncode in (0, 1)
        status = ns.get("LearnPolicy", "support")["status"]
        return status["lastPrune"]["outcome"], status["effective"]["archive.purgeAfterDays"]["value"]

    with cluster_policy(cluster, name) as apply:
        apply(prune=NEVER, archive={"purgeAfterDays": 2555})
        ns.condition("ClusterLearnPolicy", name, "Ready")
        ns.policy(prune=NEVER, archive={"s3": bucket.spec, "purgeAfterDays": 30})
        assert ns.ready()["lastPrune"]["shipped"] == 1

        cluster.kubectl("label", "namespace", ns.name, "compliance-")
        until(lambda: name in ns.condition("LearnPolicy", "support", "Archived")["message"], "the explanation")
        assert (pruned(), len(bucket.records())) == (("Succeeded", 2555), 1)

        ns.delete("Deployment", "support")
        assert name in ns.condition("LearnPolicy", "support", "Archived", "False", "KeptByClusterPolicy")["message"]
        assert (pruned(), len(bucket.records())) == (("Succeeded", 2555), 1)
    until(lambda: not bucket.records(), "the team's time to apply once the cluster policy is gone")


def test_a_hold_on_one_workload_holds_for_another_in_its_directory_until_it_is_lifted(ns):
    volume = ns.volume()
    volume.write(ARCHIVE, evicted(20))
    volume.write(PERSONA, numbered(3))
    ns.apply(idle(ns.workload(replicas=0)), idle(ns.workload("twin", replicas=0)))
    ns.policy(prune=NEVER)
    ns.ready()
    ns.policy("twin", legalHold=True)
    ns.condition("LearnPolicy", "twin", "Ready", "False", "Conflict")
    ns.policy(prune=NEVER, archive={"purgeAfterDays": 10})
    assert (ns.ready()["lastPrune"]["purged"], len(volume.json(ARCHIVE))) == (0, 1)
    request(ns, "LearnErasure", "one", userId="alice")
    assert "twin" in ns.condition("LearnErasure", "one", "Ready", "False", "LegalHold")["message"]

    ns.delete("Deployment", "twin")
    ns.policy("twin", legalHold=False)
    assert "Erased" in ns.condition("LearnErasure", "one", "Ready", timeout=150)["message"]


def test_a_cluster_policy_counts_every_failing_workload_and_names_only_fifty(cluster, namespaces, name):
    ns = namespaces({"compliance": name})
    ns.apply(*(idle(ns.workload(f"diskless-{n}", claim=None, replicas=0)) for n in range(52)))
    with cluster_policy(cluster, name) as apply:
        apply(maxEntries=3, prune=NEVER)

        def counted():
            status = cluster.get("ClusterLearnPolicy", name).get("status", {})
            return status.get("failing"), len(status.get("failingWorkloads", ()))

        until(lambda: counted() == (52, 50), "the counts")
