import json
import secrets

from tests.stories.compliance import cluster_policy
from tests.support.command import learnpolicy
from tests.support.namespace import NEVER, idle, name_of
from tests.support.records import PERSONA, numbered
from tests.support.release import Release
from tests.support.waiting import until


def test_the_claim_of_deleted_jobs_is_listed_pruned_and_exported_and_goes_with_its_data(cluster, namespaces):
    name = f"rules-{secrets.token_hex(3)}"
    ns = namespaces({"compliance": name})
    volume, template = ns.volume(), idle(ns.workload())["spec"]["template"]
    # So that only the pod's probe can tell which user the Jobs need.
    template["spec"] |= {"restartPolicy": "Never", "securityContext": {"runAsUser": 1000}}
    template["spec"]["containers"][0]["command"] = ["true"]

    def listed():
        return cluster.list("LearnLocation", Release.namespace, f"learnpolicy.dev/namespace={ns.name}")

    def command(*arguments):
        done = learnpolicy(*arguments, "-n", ns.name, env=cluster.env)
        assert done.returncode == 0, done.stderr
        return done.stdout

    with cluster_policy(cluster, name) as apply:
        apply(maxAgeDays=365, prune=NEVER)
        ns.condition("ClusterLearnPolicy", name, "Ready", "Unknown", "NoWorkloads")
        for job in ("first", "second", "third"):
            spec = {"ttlSecondsAfterFinished": 0, "template": template}
            ns.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": job}, "spec": spec})
            until(lambda job=job: not ns.get("Job", job), f"Job {job} to come and go", 120)
        volume.write(PERSONA, numbered(2, "old", days=40) | numbered(1, "new"))
        apply(maxAgeDays=30, prune=NEVER)
        until(lambda: list(volume.json(PERSONA)) == ["new 0"], "a prune with no workload", 120)
        ns.condition("ClusterLearnPolicy", name, "Ready", reason="Enforced")

        (location,) = listed()
        assert [user["workload"] for user in location["status"]["users"]] == ["Job/third", "Job/second", "Job/first"]
        shown = cluster.kubectl("get", "learnlocation", name_of(location), f"--namespace={Release.namespace}")
        assert all(word in shown for word in ("directory .praisonai of claim data", "Job/third", "Left", "Succeeded"))
        report = json.loads(command("report", "--json"))
        assert ([each["problems"] for each in report["covered"]], report["uncovered"]) == ([[]], [])
        assert len(command("export", "job/third", "--user", "alice").splitlines()) == 3

        ns.delete("PersistentVolumeClaim", "data")
        until(lambda: [each["spec"]["type"] for each in listed()] == ["Volume"], "the retained volume in its place")
        ns.condition("ClusterLearnPolicy", name, "Ready", "False", "LocationsFailing")
        cluster.kubectl(
            "delete", "learnlocations", "-n", Release.namespace, "-l", f"learnpolicy.dev/namespace={ns.name}"
        )
        ns.condition("ClusterLearnPolicy", name, "Ready", "Unknown", "NoWorkloads")
