"""Every kind of workload, and workloads that have no claim of their own."""

import json

import pytest

from tests.stories.compliance import cluster_policy
from tests.support.namespace import NEVER, has_library, idle, name_of, pod_spec
from tests.support.records import PERSONA, numbered
from tests.support.waiting import until


def as_kind(kind, deployment, **more):
    template, name = deployment["spec"]["template"], deployment["metadata"]["name"]
    if kind == "DaemonSet":
        spec = {"selector": deployment["spec"]["selector"], "template": template}
        return deployment | {"kind": kind, "spec": spec}
    template["spec"]["restartPolicy"] = "Never"
    job = {"backoffLimit": 0, "template": template}
    spec = job if kind == "Job" else {"schedule": "@yearly", "suspend": True, "jobTemplate": {"spec": job}}
    return {"apiVersion": "batch/v1", "kind": kind, "metadata": {"name": name}, "spec": spec | more}


def test_a_cluster_policy_covers_every_kind_and_names_a_bare_pod(cluster, namespaces):
    ns, node = namespaces({"compliance": "kinds"}), cluster.nodes[0]
    volumes = {name: ns.volume(name) for name in ("daemon", "nightly", "once")}
    for volume in volumes.values():
        volume.write(PERSONA, numbered(5))
    daemon, nightly, once = (idle(ns.workload(name, claim=name, node=node)) for name in volumes)
    bare = idle(ns.workload("bare", claim=None))["spec"]["template"]
    pod_spec(once)["containers"][0]["command"] = ["false"]
    nightly["spec"]["template"]["metadata"]["labels"] |= {"learnpolicy.dev/role": "job"}
    ns.apply(as_kind("DaemonSet", daemon), as_kind("CronJob", nightly), as_kind("Job", once, suspend=True))
    ns.apply({"apiVersion": "v1", "kind": "Pod", "metadata": bare["metadata"] | {"name": "bare"}, "spec": bare["spec"]})
    until(lambda: ns.pods("daemon"), "the DaemonSet's first pod")

    with cluster_policy(cluster, "kinds") as apply:
        apply(maxEntries=2, rollout="Auto", prune=NEVER)
        missed = ns.condition("ClusterLearnPolicy", "kinds", "Ready", "False", "PodsNotCovered")
        assert f"{ns.name}/bare" in missed["message"]
        ns.delete("Pod", "bare")
        ns.kubectl("create", "job", "by-hand", "--from=cronjob/nightly")
        ns.patch("Job", "once", {"spec": {"suspend": False}})
        ns.condition("Job", "once", "Failed")
        ready = ns.condition("ClusterLearnPolicy", "kinds", "Ready", timeout=180)
        assert ready["message"] == "All 3 workloads are Ready"
        assert [[has_library(pod) for pod in ns.pods(name)] for name in volumes] == [[True]] * 3
        assert [len(volume.json(PERSONA)) for volume in volumes.values()] == [2, 2, 2]


def gateway(ns):
    """As PraisonAI's gateway chart: no volume, and no workingDir."""
    workload = ns.workload(claim=None, env={"HOME": "/home/praison"})
    spec = pod_spec(workload)
    (container,) = spec["containers"]
    del spec["volumes"], container["volumeMounts"], container["workingDir"], container["securityContext"]
    container["env"] = [variable for variable in container["env"] if variable["name"] != "PRAISONAI_HOME"]
    return workload


def agents_api(ns):
    """As its agents-api chart: an init container, an emptyDir, a composed URL, and a database of the same name."""
    workload, database = gateway(ns), idle(ns.workload("postgres", "StatefulSet", claim=None))
    for each in (workload, database):
        each["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/name"] = "praisonai-agents-api"
    spec, mounts = pod_spec(workload), [{"name": "config", "mountPath": "/config"}]
    image = pod_spec(database)["containers"][0]["image"]
    spec["volumes"] = [{"name": "config", "emptyDir": {}}]
    spec["initContainers"] = [
        {"name": "seed", "image": image, "command": ["touch", "/config/a"], "volumeMounts": mounts}
    ]
    spec["containers"][0]["volumeMounts"] = mounts
    spec["containers"][0]["env"] += [
        {"name": "POSTGRES_PASSWORD", "value": "example"},
        {"name": "DATABASE_URL", "value": "postgresql://praison:$(POSTGRES_PASSWORD)@postgres/praison"},
    ]
    ns.apply(database)
    return workload


def audit_and_delete_the_pod(ns, workload, pod):
    ns.patch("LearnPolicy", "support", {"spec": {"mode": "Audit"}})
    assert (
        "keep the mounts of claim data" in ns.condition("LearnPolicy", "support", "Ready", "True", "Audited")["message"]
    )
    ns.delete("Pod", pod)
    assert not has_library(ns.rolled_out()[0])


def mount_the_claim_elsewhere_too(ns, workload, pod):
    spec = pod_spec(workload)
    spec["volumes"].append({"name": "own", "persistentVolumeClaim": {"claimName": "data", "readOnly": True}})
    spec["containers"][0]["volumeMounts"] = [{"name": "own", "mountPath": "/elsewhere"}]
    ns.apply(workload)
    assert ns.exec(ns.rolled_out()[0], "sh", "-c", "touch /elsewhere/a 2>&1 || true").count("Read-only") == 1


@pytest.mark.parametrize(
    ("shape", "replace"), [(gateway, audit_and_delete_the_pod), (agents_api, mount_the_claim_elsewhere_too)]
)
def test_a_lent_claim_keeps_what_an_agent_learns_with_no_change_to_its_chart(ns, shape, replace):
    volume, workload = ns.volume(), shape(ns)
    ns.apply(workload)
    (stock,) = ns.rolled_out()
    paths = ns.exec(stock, "sh", "-c", "echo $HOME/.praisonai ${PWD%/}/.praisonai").split()
    ns.policy(maxEntries=2, rollout="Auto", prune=NEVER, storage={"claimName": "data", "paths": paths})
    ns.ready()
    (pod,) = ns.rolled_out()
    assert ns.agent(pod).learn("alice", ["a", "b", "c"]) == [1, 2, 2]
    assert len(volume.json(f"home/praison/{PERSONA}")) == 2
    replace(ns, workload, pod)
    agent = ns.agent(ns.rolled_out()[0])
    assert sorted(agent.entries("alice")) == ["b", "c"]
    agent.learn("bob", ["d"])
    assert f"home/praison/{PERSONA.replace('alice', 'bob')}" in volume.files()
    assert not any(map(has_library, ns.pods("postgres")))


def test_a_hold_stops_a_running_job_and_an_edited_job_is_run_again(ns):
    ns.volume().write(PERSONA, numbered(5))
    silent = idle(ns.workload("silent", claim=None))
    pod_spec(silent)["containers"][0]["command"] = ["nc", "-ll", "-p", "9000", "-e", "sleep", "600"]
    ns.apply(silent, idle(ns.workload(replicas=0)))
    keys = {"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    ns.apply({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s3"}, "stringData": keys})
    endpoint = f"http://{ns.rolled_out('silent')[0]['status']['podIP']}:9000"
    archive = {"purgeAfterDays": 1, "s3": {"bucket": "silent", "endpoint": endpoint, "secretName": "s3"}}
    ns.policy(maxEntries=2, prune=NEVER, archive=archive)
    running = name_of(until(lambda: [job for job in ns.jobs() if job["status"].get("ready")], "a running Job")[0])
    ns.patch("LearnPolicy", "support", {"spec": {"legalHold": True}})
    until(lambda: not ns.get("Job", running) or "deletionTimestamp" in ns.get("Job", running)["metadata"], "its end")

    def held():
        return [job for job in ns.jobs() if "holds" in job["metadata"]["annotations"]["learnpolicy.dev/run"]]

    (job,) = until(held, "a Job under the hold")
    purpose = json.loads(job["metadata"]["annotations"]["learnpolicy.dev/run"]) | {"at": "2099-01-01T00:00:00Z"}
    ns.patch("Job", name_of(job), {"metadata": {"annotations": {"learnpolicy.dev/run": json.dumps(purpose)}}})
    until(lambda: [new for new in held() if new["metadata"]["uid"] != job["metadata"]["uid"]], "another Job", 120)
    ns.patch("LearnPolicy", "support", {"spec": {"legalHold": False}})
