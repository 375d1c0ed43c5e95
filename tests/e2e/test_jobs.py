import json
import time

from prometheus_client.parser import text_string_to_metric_families

from tests.stories.compliance import request
from tests.support.command import learnpolicy
from tests.support.namespace import NEVER, idle, name_of, pod_spec
from tests.support.records import ARCHIVE, PERSONA, numbered
from tests.support.waiting import stays, until


def planted(ns, path=PERSONA, **options):
    volume = ns.volume(**options)
    volume.write(path, numbered(5), 0o640)
    return volume


def command(ns, *arguments):
    return learnpolicy(*arguments, "-n", ns.name, env=ns.cluster.env)


def test_a_job_follows_its_volume_with_the_agents_user_tolerations_and_pull_secrets(ns):
    node = ns.cluster.nodes[1]
    volume = planted(ns, f"team/{PERSONA}", node=node, pinned=False, owner=65535)
    workload = idle(ns.workload())
    spec = pod_spec(workload)
    del spec["securityContext"]  # Only the image says who the agent is.
    spec["containers"][0]["volumeMounts"][0]["subPath"] = "team"
    spec |= {
        "nodeName": node,
        "tolerations": [{"key": "gpu", "operator": "Exists"}],
        "imagePullSecrets": [{"name": "p"}],
    }
    ns.apply(workload)
    group = int(ns.exec(ns.rolled_out()[0], "id", "-g"))  # Some runtimes ignore the image's group.
    volume.sh(f"chgrp -R {group} .")
    ns.policy(maxEntries=2, prune=NEVER)

    assert ns.ready()["lastPrune"]["evicted"] == {"cap": 3}
    assert len(volume.json(f"team/{PERSONA}")) == 2
    for file in (PERSONA, ARCHIVE):
        assert volume.stat(f"team/{file}") == (65535, group, 0o640)
    (pod,) = ns.list("Pod", f"job-name={name_of(ns.jobs()[0])}")
    assert (pod["spec"]["nodeName"], pod["spec"]["imagePullSecrets"]) == (node, [{"name": "p"}])
    assert {"key": "gpu", "operator": "Exists"} in pod["spec"]["tolerations"]
    assert [volume["name"] for volume in pod["spec"]["volumes"]] == ["tmp", "volume"]


def test_a_workload_with_a_long_name_and_no_pods_is_pruned_on_request_with_bounded_history(ns):
    volume, name = planted(ns, access="ReadWriteMany", owner=65535), "a" * 60 + ".b" * 90
    workload = idle(ns.workload(replicas=0))
    workload["metadata"]["name"] = name
    del pod_spec(workload)["securityContext"]
    ns.apply(workload)
    ns.policy(name, maxEntries=4, prune=NEVER)
    assert ns.ready(name)["lastPrune"]["evicted"] == {"cap": 1}

    for count in (5, 6, 7):
        volume.write(PERSONA, numbered(count, f"round {count}"))
        done = command(ns, "prune", name, "--json")
        assert json.loads(done.stdout)["lastPrune"]["evicted"] == {"cap": count - 4}
    until(lambda: len(ns.jobs()) == 3, "the oldest Job to go")


def test_each_claim_of_a_statefulset_is_pruned_and_erased_even_after_a_scale_down(ns):
    volumes = [planted(ns, name=f"data-support-{n}", node=ns.cluster.nodes[n % 2]) for n in range(3)]
    target = {"kind": "StatefulSet", "name": "support"}
    ns.apply(idle(ns.workload(kind="StatefulSet", replicas=2)))
    ns.rolled_out(kind="StatefulSet")
    ns.policy(targetRef=target, maxEntries=3, prune=NEVER)
    status = ns.ready()
    assert (status["pods"], status["lastPrune"]["entries"], len(status["lastPrune"]["jobs"])) == ("2/2", 9, 3)

    request(ns, "LearnErasure", "gone", target, userId="alice", ttlSecondsAfterFinished=10)
    assert ns.condition("LearnErasure", "gone", "Ready", reason="Completed")["message"] == "Erased 15 entries"
    assert [file for volume in volumes for file in volume.files() if "alice" in file] == []
    until(lambda: not ns.get("LearnErasure", "gone") and not ns.jobs("erase"), "the request and its Jobs to go")


def test_a_readwriteoncepod_claim_is_explained_and_pruned_once_it_is_free(ns):
    planted(ns, access="ReadWriteOncePod")
    ns.policy(maxEntries=2, prune=NEVER)
    ns.condition("LearnPolicy", "support", "Ready", "False", "TargetNotFound")
    ns.apply(idle(ns.workload()))
    assert "ReadWriteOncePod" in ns.condition("LearnPolicy", "support", "Pruned", "False", "VolumeInUse")["message"]
    ns.scale(0)
    assert ns.ready()["lastPrune"]["entries"] == 2


def test_a_job_that_cannot_start_says_why_and_runs_when_it_can(ns, s3):
    planted(ns)
    bucket = ns.bucket(s3, "later")
    ns.delete("Secret", "later")
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    ns.apply(quota, idle(ns.workload(replicas=0)))
    until(lambda: ns.get("ResourceQuota", "none").get("status", {}).get("hard"), "the quota to apply")

    def blames(reason, words):
        until(lambda: words in ns.condition("LearnPolicy", "support", "Ready", "False", reason)["message"], words)

    ns.policy(maxEntries=2, prune=NEVER)
    blames("JobCannotStart", "exceeded quota")
    ns.delete("ResourceQuota", "none")
    ns.policy(maxEntries=2, prune=NEVER | {"resources": {"requests": {"cpu": "1000"}}})
    blames("Unschedulable", "Insufficient cpu")
    ns.policy(maxEntries=2, prune=NEVER, archive={"s3": bucket.spec})
    blames("BucketSecretMissing", "Secret later is not in the Job's namespace")
    status = ns.get("LearnPolicy", "support")["status"]
    failing = {each["type"] for each in status["conditions"] if each["status"] == "False"} - {"Flushing"}
    assert (failing, status["lastPrune"]["entries"], status["lastPrune"]["archived"]) == ({"Ready", "Archived"}, 2, 3)
    shown = command(ns, "status")
    assert (shown.returncode, "Secret later" in shown.stdout) == (1, True)
    ns.bucket(s3, "later", bucket.name)
    command(ns, "prune", "support")
    assert ns.ready()["lastPrune"]["shipped"] == len(bucket.records()) == 3


def test_a_bad_store_fails_a_run_in_part_and_a_forged_job_cannot_hide_it(ns, operator):
    volume = planted(ns)
    volume.write(PERSONA.replace("alice", "bob"), numbered(5, "private words"), 0o000)
    ns.apply(idle(ns.workload(replicas=0)))
    ns.policy(maxEntries=2, prune=NEVER)
    condition = ns.condition("LearnPolicy", "support", "Pruned", "False", "PartlyFailed")
    assert "Permission denied" in condition["message"]
    assert len(volume.json(PERSONA)) == 2

    real = ns.jobs()[0]
    annotations = real["metadata"]["annotations"]
    purpose = json.loads(annotations["learnpolicy.dev/run"]) | {"sequence": 99}
    forged = {"learnpolicy.dev/run": json.dumps(purpose), "learnpolicy.dev/result": '{"entries": 12345}'}
    metadata = {"name": "forged", "labels": {"learnpolicy.dev/role": "job"}, "annotations": forged}
    container = {"name": "a", "image": pod_spec(ns.get("Deployment", "support"))["containers"][0]["image"]}
    pod = {"restartPolicy": "Never", "containers": [container | {"command": ["true"]}]}
    ns.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})
    ns.condition("Job", "forged", "Complete")
    stays(lambda: ns.get("LearnPolicy", "support")["status"]["lastPrune"]["entries"] == 2, "the true count", 2)

    (controller,) = operator.pods("controller")
    log = ns.cluster.kubectl("logs", f"--namespace={operator.namespace}", name_of(controller))
    log += ns.kubectl("logs", f"job/{name_of(real)}")
    assert all("message" in json.loads(line) for line in log.splitlines())
    published = log + json.dumps([ns.list("Event"), ns.list("LearnPolicy")])
    assert [word for word in ("bob", "private words") if word in published] == []

    metrics = ns.cluster.http(operator.namespace, f"pods/{name_of(controller)}:8080", "/metrics").text
    labels = f'workload="deployment.support",workload_namespace="{ns.name}"'
    for line in (f"learnpolicy_entries{{{labels}}} 2.0", f"learnpolicy_ready{{{labels}}} 0.0"):
        assert line in metrics.splitlines()
    assert f'learnpolicy_evictions_total{{by="job",reason="cap",{labels}}} 3.0' in metrics.splitlines()


def test_audit_mode_changes_no_byte_and_no_pod(ns):
    volume = planted(ns)
    ns.apply(idle(ns.workload()))
    (pod,) = ns.rolled_out()
    listing = "find . -printf '%p %T@ %s\\n' | sort"
    before = volume.sh(listing)
    ns.policy(maxEntries=2, mode="Audit", prune=NEVER)
    last = ns.ready()["lastPrune"]
    assert (last["dryRun"], last["evicted"]) == (True, {"cap": 3})
    assert volume.sh(listing) == before
    assert ns.pods()[0]["metadata"] == pod["metadata"]


def test_mistakes_become_conditions_that_say_what_to_do(ns):
    planted(ns)
    ns.apply(idle(ns.workload(replicas=0)), idle(ns.workload("twin", replicas=0)))
    ns.policy(prune={"schedule": "every hour"})
    assert "five fields" in ns.condition("LearnPolicy", "support", "Ready", "False", "InvalidSchedule")["message"]
    ns.policy(containers=["agnet"], prune={"suspend": True})
    assert "some of: agent" in ns.condition("LearnPolicy", "support", "Ready", "False", "ContainerNotFound")["message"]
    ns.policy(prune={"suspend": True})
    ns.policy("typo")
    # Before the twin, so that it is the older of the two whether or not they are made in the same second.
    ns.policy("the-second", targetRef={"kind": "Deployment", "name": "support"})
    ns.policy("twin")
    assert "fix spec.targetRef" in ns.condition("LearnPolicy", "typo", "Ready", "False", "TargetNotFound")["message"]
    assert "shares a data directory" in ns.condition("LearnPolicy", "twin", "Ready", "False", "Conflict")["message"]
    assert "support rules" in ns.condition("LearnPolicy", "the-second", "Ready", "False", "Conflict")["message"]
    assert ns.jobs() == []
    ns.delete("LearnPolicy", "support")
    ns.ready("the-second")


def test_a_job_past_its_deadline_says_so(ns):
    planted(ns)
    ns.apply(idle(ns.workload(replicas=0)))
    ns.policy(prune=NEVER | {"resources": {"requests": {"cpu": "1000"}}})
    (job,) = until(ns.jobs, "the Job")
    assert (job["spec"]["activeDeadlineSeconds"], job["spec"]["backoffLimit"] > 0) == (3600, True)
    ns.patch("Job", name_of(job), {"spec": {"activeDeadlineSeconds": 1}})
    until(lambda: "raise jobs.deadlineSeconds" in command(ns, "status").stdout, "the explanation")


def test_the_plugin_takes_kubectls_options_and_restores(ns):
    volume = planted(ns)
    ns.apply(idle(ns.workload(replicas=0)))
    ns.policy(maxEntries=2, prune=NEVER)
    ns.ready()
    context = ns.cluster.kubectl("config", "current-context").strip()
    everywhere = learnpolicy("status", "-A", "--json", "--context", context, "--kubeconfig", ns.cluster.kubeconfig)
    assert ns.name in [policy["namespace"] for policy in json.loads(everywhere.stdout)]
    assert command(ns, "status", "--context", "absent").returncode == 2
    assert command(ns, "restore", "support", "--user", "alice", "--id", "fact 0").returncode == 0
    assert list(volume.json(PERSONA)) == ["fact 4", "fact 0"]


def test_metrics_tell_of_the_backlog_uninjected_pods_flushes_and_admissions(ns, s3, operator):
    volume = planted(ns)
    report = {"flushes": {"timeout": 2}, "recalls": {"recalled": 5}, "turnsOverdue": 3, "updatedAt": time.time() - 600}
    volume.write(".praisonai/.learnpolicy/reports/a.json", {"format": 1, "places": []} | report)
    ns.apply(idle(ns.workload()))
    ns.rolled_out()
    spec = {"maxEntries": 2, "prune": NEVER, "rollout": "Manual"}
    ns.policy(**spec)
    ns.condition("LearnPolicy", "support", "Pruned")

    def metric(component, name, **labels):
        pages = (
            ns.cluster.http(operator.namespace, f"pods/{name_of(pod)}:8080", "/metrics").text
            for pod in operator.pods(component)
        )
        samples = (
            sample for page in pages for family in text_string_to_metric_families(page) for sample in family.samples
        )
        return sum(
            each.value
            for each in samples
            if each.name == f"learnpolicy_{name}" and labels.items() <= each.labels.items()
        )

    def ours(name, **labels):
        return metric("controller", name, workload_namespace=ns.name, **labels)

    until(lambda: ours("last_success_timestamp_seconds") > time.time() - 600, "the last success")
    assert (ours("uninjected_pods"), ours("flushes_total", outcome="timeout")) == (1, 2)
    assert (ours("recalls_total", outcome="recalled"), ours("turns_given_up_total")) == (5, 3)
    ns.condition("LearnPolicy", "support", "Flushing", "False", "TurnsGivenUp")
    shown = command(ns, "status", "support").stdout
    assert [line in shown for line in ("Recalls: 5 recalled", "given up: 3", "recall.maxTokens: 500")] == [True] * 3
    ns.policy(**spec, archive={"s3": ns.bucket(s3).spec | {"bucket": "no-such-bucket"}})
    until(lambda: ours("unshipped_entries") == 3, "the backlog")
    assert metric("webhook", "admission_seconds_count") > 0
